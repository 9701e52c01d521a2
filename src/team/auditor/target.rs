//! The files that a proposal may be for. A name is only ever looked up among them, and never
//! followed.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Problem, conventions, plain_file};
use crate::config::files::{PLAYBOOKS, PROFILES, built_in};
use crate::config::{Config, MAX_SKILLS, Profile, Profiles, Skill};

const SKILLS: &str = "playbooks/skills/";
const WORKFLOWS: &str = "playbooks/workflows/";
const LONGEST_SKILL_NAME: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The `AGENTS.md` of this project.
    Conventions(String),
    /// A path within the home.
    Home(String),
}

impl Target {
    pub fn all(config: &Config, project: Option<&str>) -> BTreeSet<Self> {
        let of_bots = config.profiles.iter().flat_map(|bot| files_of(config, bot));
        let workflows = config
            .workflows
            .keys()
            .map(|name| workflow_file(config, name));
        let in_home = of_bots
            .chain(workflows)
            .chain(["SOUL.md".into()])
            .map(Self::Home);
        let project = project.and_then(|name| config.project(name));
        in_home
            .chain(project.map(|project| Self::Conventions(project.name.clone())))
            .collect()
    }

    /// One of [`Self::all`], or a new skill for every bot.
    pub fn find(config: &Config, project: Option<&str>, name: &str) -> Option<Self> {
        let known = Self::all(config, project)
            .into_iter()
            .find(|target| target.name() == name);
        known.or_else(|| is_new_skill(config, name).then(|| Self::Home(name.into())))
    }

    pub fn name(&self) -> String {
        match self {
            Self::Conventions(project) => format!("projects/{project}/{}", conventions::FILE),
            Self::Home(path) => path.clone(),
        }
    }

    pub fn is_workflow(&self) -> bool {
        matches!(self, Self::Home(path) if path.starts_with(WORKFLOWS))
    }

    /// `None` if there is no such file.
    pub async fn read(&self, config: &Config) -> Result<Option<String>, Problem> {
        match self {
            Self::Conventions(project) => conventions::read(config, project).await,
            Self::Home(path) => plain_file::read(&config.home, path),
        }
    }

    /// What counts while there is no such file.
    pub fn built_in(&self, config: &Config) -> &'static str {
        let Self::Home(path) = self else { return "" };
        let soul = |bot: &str| {
            let names = [
                format!("{bot}/SOUL.{}.md", config.language.code()),
                format!("{bot}/SOUL.md"),
            ];
            names.iter().find_map(|name| built_in(&PROFILES, name))
        };
        let text = match path.split('/').collect::<Vec<_>>()[..] {
            ["profiles", bot, "SOUL.md"] => soul(&bot.to_lowercase()),
            _ => path
                .strip_prefix("playbooks/")
                .and_then(|name| built_in(&PLAYBOOKS, name)),
        };
        text.unwrap_or_default()
    }
}

fn files_of(config: &Config, bot: &Profile) -> Vec<String> {
    let within_home =
        |path: &Path| Some(path.strip_prefix(&config.home).ok()?.to_str()?.to_owned());
    let Some(own) = Profiles::folder(&config.home, &bot.id)
        .ok()
        .and_then(|folder| within_home(&folder))
    else {
        return Vec::new();
    };
    // A skill's folder is known with its links resolved, so it may be anywhere.
    let is_in_place = |folder: &String| {
        folder.starts_with(SKILLS) || folder.starts_with(&format!("{own}/skills/"))
    };
    let folder_of = |skill: &Skill| match skill.folder() {
        Some(folder) => within_home(folder).filter(is_in_place),
        None => Some(format!("{SKILLS}{}", skill.name)),
    };
    let skills = bot
        .skills
        .iter()
        .filter_map(folder_of)
        .map(|folder| format!("{folder}/SKILL.md"));
    skills
        .chain(["SOUL.md", "MEMORY.md"].map(|name| format!("{own}/{name}")))
        .collect()
}

/// The home's own, in whatever case it is spelled.
fn workflow_file(config: &Config, name: &str) -> String {
    let usual = format!("{name}.toml");
    let entries = std::fs::read_dir(config.home.join(WORKFLOWS))
        .into_iter()
        .flatten()
        .flatten();
    let mut names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let own = names.find(|own| own.ends_with(".toml") && own.to_lowercase() == usual);
    format!("{WORKFLOWS}{}", own.unwrap_or(usual))
}

fn is_new_skill(config: &Config, path: &str) -> bool {
    let Some(name) = path
        .strip_prefix(SKILLS)
        .and_then(|rest| rest.strip_suffix("/SKILL.md"))
    else {
        return false;
    };
    // A `SKILL.md` in a category's folder would hide the skills in it.
    let mut entries = std::fs::read_dir(config.home.join(SKILLS).join(name))
        .into_iter()
        .flatten()
        .flatten();
    (1..=LONGEST_SKILL_NAME).contains(&name.chars().count())
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "-_".contains(c))
        && !entries.any(|entry| entry.path().is_dir())
        && config
            .profiles
            .iter()
            .all(|bot| bot.skills.len() < MAX_SKILLS)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};

    use super::*;
    use crate::config::FLEET_FILE;
    use crate::config::tests::{BASE, load};

    fn home() -> Config {
        let fleet = format!("{BASE}[projects.app]\npath = 'app'\n[projects.other]\npath = 'app'");
        let files = [
            (FLEET_FILE, fleet.as_str()),
            ("app/a", ""),
            ("profiles/B_Coder/skills/ops/deploy/SKILL.md", "Steps"),
            ("playbooks/skills/category/inner/SKILL.md", "Steps"),
            (
                "playbooks/workflows/Solo.toml",
                built_in(&PLAYBOOKS, "workflows/solo.toml").unwrap(),
            ),
        ];
        load(&files, &[("LANG", "zh")]).unwrap()
    }

    #[test]
    fn only_what_the_bots_are_told_can_be_named() {
        let config = home();
        let open = "SOUL.md projects/app/AGENTS.md profiles/hermes/SOUL.md \
                    profiles/B_Coder/MEMORY.md profiles/B_Coder/skills/ops/deploy/SKILL.md \
                    playbooks/skills/multi-bot-dev-team/SKILL.md playbooks/skills/发布/SKILL.md \
                    playbooks/workflows/trio.toml playbooks/workflows/Solo.toml";
        let closed = "fleet.toml .env profiles/hermes/profile.toml cards/texts/en.toml \
                      projects/other/AGENTS.md profiles/new/SOUL.md playbooks/workflows/new.toml \
                      playbooks/workflows/solo.toml /SOUL.md playbooks/skills/../SKILL.md \
                      playbooks/skills/category/SKILL.md playbooks/skills/x/run.sh";
        for (names, expected) in [(open, true), (closed, false)] {
            for name in names.split_whitespace() {
                assert_eq!(
                    Target::find(&config, Some("app"), name).is_some(),
                    expected,
                    "{name}"
                );
            }
        }
    }

    #[test]
    fn a_built_in_soul_is_the_one_in_force() {
        let config = home();
        let soul = Target::Home("profiles/B_Coder/SOUL.md".into()).built_in(&config);
        assert_eq!(soul.trim(), config.profiles.find("b_coder").unwrap().soul);
    }

    #[test]
    fn whatever_is_typed_no_setting_is_found() {
        let config = home();
        let starts = prop::sample::select(vec![
            "",
            "playbooks/skills/",
            "playbooks/workflows/",
            "profiles/hermes/",
        ]);
        let steps = prop::collection::vec(
            prop::sample::select(vec!["../", "./", "/", "x/", "skills/", "\\"]),
            0..3,
        );
        let ends = prop::sample::select(vec![
            "SKILL.md",
            "SOUL.md",
            "trio.toml",
            FLEET_FILE,
            "profile.toml",
            ".env",
        ]);
        let sound = r"^(SOUL\.md|profiles/hermes/SOUL\.md|playbooks/(skills/\w+/SKILL\.md|workflows/trio\.toml))$";
        let sound = regex::Regex::new(sound).unwrap();
        let settings = ProptestConfig {
            cases: 1000,
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let check = |(start, steps, end): (&str, Vec<&str>, &str)| {
            let name = format!("{start}{}{end}", steps.concat());
            prop_assert_eq!(
                Target::find(&config, None, &name).is_some(),
                sound.is_match(&name),
                "{}",
                name
            );
            Ok(())
        };
        let mut runner =
            TestRunner::new_with_rng(settings, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        runner.run(&(starts, steps, ends), check).unwrap();
    }
}
