//! The files that a proposal may change. A name from the model is only looked up among these files,
//! and is never followed as a path.

use std::collections::BTreeSet;
use std::fs::{self, DirEntry};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::agents_md::{self, AGENTS_MD};
use super::plain_file;
use super::problem::FileProblem;
use crate::config::files::{PLAYBOOKS, PROFILES, built_in};
use crate::config::{Config, MAX_SKILLS, Profile, Profiles};

const SKILLS_FOLDER: &str = "playbooks/skills/";
const WORKFLOWS_FOLDER: &str = "playbooks/workflows/";
const MAX_SKILL_NAME_CHARS: usize = 64;

/// A file that a proposal may change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Target {
    /// The `AGENTS.md` of the project with this name.
    #[serde(rename = "conventions")]
    AgentsMd(String),
    /// A path within the home.
    #[serde(rename = "home")]
    HomeFile(String),
}

impl Target {
    /// Every SOUL, memory, skill and workflow, and the `AGENTS.md` of `project`.
    pub fn all(config: &Config, project: Option<&str>) -> BTreeSet<Self> {
        let mut paths = vec![String::from("SOUL.md")];
        for bot in config.profiles.iter() {
            paths.extend(bot_files(config, bot));
        }
        for name in config.workflows.keys() {
            paths.push(workflow_file(config, name));
        }

        let mut targets: BTreeSet<_> = paths.into_iter().map(Self::HomeFile).collect();
        if let Some(project) = project.and_then(|name| config.project(name)) {
            targets.insert(Self::AgentsMd(project.name.clone()));
        }
        targets
    }

    /// Finds one of [`Self::all`] by its name, or else a new skill that all bots would get.
    pub fn find(config: &Config, project: Option<&str>, name: &str) -> Option<Self> {
        for target in Self::all(config, project) {
            if target.name() == name {
                return Some(target);
            }
        }
        can_add_skill(config, name).then(|| Self::HomeFile(name.into()))
    }

    /// The name under which the model and the leads see the file.
    pub fn name(&self) -> String {
        match self {
            Self::AgentsMd(project) => format!("projects/{project}/{AGENTS_MD}"),
            Self::HomeFile(path) => path.clone(),
        }
    }

    pub fn is_workflow(&self) -> bool {
        matches!(self, Self::HomeFile(path) if path.starts_with(WORKFLOWS_FOLDER))
    }

    /// `None` if there is no such file.
    pub async fn read(&self, config: &Config) -> Result<Option<String>, FileProblem> {
        match self {
            Self::AgentsMd(project) => agents_md::read(config, project).await,
            Self::HomeFile(path) => plain_file::read(&config.home, path),
        }
    }

    /// The text that is in force while the file does not exist. It may be empty.
    pub fn built_in_text(&self, config: &Config) -> &'static str {
        let Self::HomeFile(path) = self else {
            return "";
        };
        let components: Vec<_> = path.split('/').collect();
        let text = if let ["profiles", bot, "SOUL.md"] = components[..] {
            built_in_soul(config, &bot.to_lowercase())
        } else if let Some(name) = path.strip_prefix("playbooks/") {
            built_in(&PLAYBOOKS, name)
        } else {
            None
        };
        text.unwrap_or_default()
    }
}

/// Prefers the SOUL in the fleet's language.
fn built_in_soul(config: &Config, bot: &str) -> Option<&'static str> {
    let names = [
        format!("{bot}/SOUL.{}.md", config.language.code()),
        format!("{bot}/SOUL.md"),
    ];
    names.iter().find_map(|name| built_in(&PROFILES, name))
}

/// The paths of a bot's SOUL, memory and skills within the home.
fn bot_files(config: &Config, bot: &Profile) -> Vec<String> {
    let Ok(bot_folder) = Profiles::folder(&config.home, &bot.id) else {
        return Vec::new();
    };
    let Some(bot_folder) = path_within_home(config, &bot_folder) else {
        return Vec::new();
    };
    let own_skills_folder = format!("{bot_folder}/skills/");

    let mut files = vec![
        format!("{bot_folder}/SOUL.md"),
        format!("{bot_folder}/MEMORY.md"),
    ];
    for skill in bot.skills.iter() {
        let Some(folder) = skill.folder() else {
            // A built-in skill is changed by a file that takes its place.
            files.push(format!("{SKILLS_FOLDER}{}/SKILL.md", skill.name));
            continue;
        };
        // The links in a skill's folder have been resolved, so the folder may be anywhere.
        if let Some(folder) = path_within_home(config, folder)
            && (folder.starts_with(SKILLS_FOLDER) || folder.starts_with(&own_skills_folder))
        {
            files.push(format!("{folder}/SKILL.md"));
        }
    }
    files
}

fn path_within_home(config: &Config, path: &Path) -> Option<String> {
    let relative = path.strip_prefix(&config.home).ok()?;
    Some(relative.to_str()?.to_owned())
}

/// The path of a workflow's file. If the home has one, it is spelled as it is on disk, which may be
/// with capitals.
fn workflow_file(config: &Config, name: &str) -> String {
    let lowercase_name = format!("{name}.toml");
    let name_on_disk = folder_entries(&config.home.join(WORKFLOWS_FOLDER))
        .into_iter()
        .filter_map(|entry| entry.file_name().into_string().ok())
        .find(|found| found.ends_with(".toml") && found.to_lowercase() == lowercase_name);
    let file_name = name_on_disk.unwrap_or(lowercase_name);
    format!("{WORKFLOWS_FOLDER}{file_name}")
}

/// Whether `path` is a valid place for a new skill, and every bot has room for one more.
fn can_add_skill(config: &Config, path: &str) -> bool {
    let Some(name) = path
        .strip_prefix(SKILLS_FOLDER)
        .and_then(|rest| rest.strip_suffix("/SKILL.md"))
    else {
        return false;
    };
    let is_name_char = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let has_valid_length = (1..=MAX_SKILL_NAME_CHARS).contains(&name.chars().count());
    if !has_valid_length || !name.chars().all(is_name_char) {
        return false;
    }

    // A `SKILL.md` in a category's folder would hide the skills in it.
    let entries = folder_entries(&config.home.join(SKILLS_FOLDER).join(name));
    if entries.iter().any(|entry| entry.path().is_dir()) {
        return false;
    }
    let mut bots = config.profiles.iter();
    bots.all(|bot| bot.skills.len() < MAX_SKILLS)
}

/// Leaves out what cannot be read. A missing folder has no entries.
fn folder_entries(folder: &Path) -> Vec<DirEntry> {
    match fs::read_dir(folder) {
        Ok(entries) => entries.flatten().collect(),
        Err(_) => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};

    use super::*;
    use crate::config::FLEET_FILE;
    use crate::config::tests::{BASE, load};

    fn test_config() -> Config {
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
    fn only_files_that_guide_the_bots_can_be_named() {
        let config = test_config();
        let allowed = [
            "SOUL.md",
            "projects/app/AGENTS.md",
            "profiles/hermes/SOUL.md",
            "profiles/B_Coder/MEMORY.md",
            "profiles/B_Coder/skills/ops/deploy/SKILL.md",
            "playbooks/skills/multi-bot-dev-team/SKILL.md",
            "playbooks/skills/发布/SKILL.md",
            "playbooks/workflows/trio.toml",
            "playbooks/workflows/Solo.toml",
        ];
        let forbidden = [
            "fleet.toml",
            ".env",
            "profiles/hermes/profile.toml",
            "cards/texts/en.toml",
            "projects/other/AGENTS.md",
            "profiles/new/SOUL.md",
            "playbooks/workflows/new.toml",
            "playbooks/workflows/solo.toml",
            "/SOUL.md",
            "playbooks/skills/../SKILL.md",
            "playbooks/skills/category/SKILL.md",
            "playbooks/skills/x/run.sh",
        ];
        let is_found = |name| Target::find(&config, Some("app"), name).is_some();
        for name in allowed {
            assert!(is_found(name), "{name}");
        }
        for name in forbidden {
            assert!(!is_found(name), "{name}");
        }
    }

    #[test]
    fn a_built_in_soul_is_the_one_in_force() {
        let config = test_config();
        let soul = Target::HomeFile("profiles/B_Coder/SOUL.md".into()).built_in_text(&config);
        assert_eq!(soul.trim(), config.profiles.find("b_coder").unwrap().soul);
    }

    #[test]
    fn whatever_is_typed_no_setting_is_found() {
        let config = test_config();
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
        let allowed = regex::RegexSet::new([
            r"^SOUL\.md$",
            r"^profiles/hermes/SOUL\.md$",
            r"^playbooks/skills/\w+/SKILL\.md$",
            r"^playbooks/workflows/trio\.toml$",
        ])
        .unwrap();
        let settings = ProptestConfig {
            cases: 1000,
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let check = |(start, steps, end): (&str, Vec<&str>, &str)| {
            let name = format!("{start}{}{end}", steps.concat());
            let is_found = Target::find(&config, None, &name).is_some();
            prop_assert_eq!(is_found, allowed.is_match(&name), "{}", name);
            Ok(())
        };
        let mut runner =
            TestRunner::new_with_rng(settings, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
        runner.run(&(starts, steps, ends), check).unwrap();
    }
}
