//! `[debate]`, the modes, and the teams in `playbooks/debates/`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::files::{self, PLAYBOOKS};
use super::source::Source;
use super::{Error, Language, Profiles};

/// In place of a list, it names every team.
pub const ALL_TEAMS: [&str; 2] = ["all_teams", "全部团队"];
pub const FEWEST_SIDES: usize = 2;
pub const MAX_SIDES: usize = 24;
const DEFAULT_TEAMS: usize = 5;
const DEFAULT_TIMEOUT: u64 = 300;
const LONGEST_TIMEOUT: u64 = 3600;
const LONGEST_VIEW: usize = 4000;
const LONGEST_TITLE: usize = 40;
const HEAVIEST: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum Mode {
    SequentialReview,
    ParallelDebate,
    AdversarialDebate,
    JuryPanel,
    DynamicAssembly,
    MetaReview,
    RiskPriorityMatrix,
    CrossTeamConflictDetector,
}

impl Mode {
    /// Each with its name and its Chinese alias.
    pub const ALL: [(Self, &str, &str); 8] = [
        (Self::SequentialReview, "sequential_review", "顺序评审"),
        (Self::ParallelDebate, "parallel_debate", "并行辩论"),
        (Self::AdversarialDebate, "adversarial_debate", "对抗辩论"),
        (Self::JuryPanel, "jury_panel", "陪审团"),
        (Self::DynamicAssembly, "dynamic_assembly", "动态组队"),
        (Self::MetaReview, "meta_review", "元评审"),
        (Self::RiskPriorityMatrix, "risk_priority_matrix", "风险矩阵"),
        (
            Self::CrossTeamConflictDetector,
            "cross_team_conflict_detector",
            "冲突检测",
        ),
    ];

    pub fn names() -> [&'static str; 8] {
        Self::ALL.map(|(_, name, _)| name)
    }

    /// The error lists the real ones.
    pub fn parse(typed: &str) -> Result<Self, String> {
        let word = typed.trim().to_lowercase().replace('-', "_");
        let found = Self::ALL
            .into_iter()
            .find(|(_, name, alias)| word == *name || word == *alias);
        let unknown = || {
            format!(
                "there is no debate mode `{typed:.64}`. Use one of: {}",
                Self::names().join(", ")
            )
        };
        found.map(|(mode, ..)| mode).ok_or_else(unknown)
    }
}

impl From<Mode> for &str {
    fn from(mode: Mode) -> Self {
        Mode::ALL
            .into_iter()
            .find(|(known, ..)| *known == mode)
            .map_or("", |(_, name, _)| name)
    }
}

impl TryFrom<String> for Mode {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        Self::parse(&typed)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str((*self).into())
    }
}

/// A point of view.
#[derive(Debug)]
pub struct Team {
    pub name: String,
    /// In the fleet's language.
    pub title: String,
    alias: Option<String>,
    /// What its vote counts in a jury.
    pub weight: u32,
    /// Words of a question that call for it, in lower case.
    pub topics: Vec<String>,
    pub view: String,
}

#[derive(Debug)]
pub struct Debates {
    /// How many take part when none are named.
    pub max_teams: usize,
    /// For one statement.
    pub timeout: Duration,
    /// In the order of their names.
    pub teams: Vec<Team>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    max_teams: Option<usize>,
    timeout: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Header {
    title: Option<String>,
    title_zh: Option<String>,
    weight: Option<u32>,
    topics: Vec<String>,
}

impl Debates {
    pub(super) fn load(
        home: &Path,
        source: &Source,
        table: Table,
        language: Language,
    ) -> Result<Self, Error> {
        let (max_teams, timeout) = (
            table.max_teams.unwrap_or(DEFAULT_TEAMS),
            table.timeout.unwrap_or(DEFAULT_TIMEOUT),
        );
        if !(FEWEST_SIDES..=MAX_SIDES).contains(&max_teams) {
            return Err(source.error(
                "debate.max_teams",
                format!("write a number from {FEWEST_SIDES} to {MAX_SIDES}"),
            ));
        }
        if !(1..=LONGEST_TIMEOUT).contains(&timeout) {
            return Err(source.error(
                "debate.timeout",
                format!("write seconds, from 1 to {LONGEST_TIMEOUT}"),
            ));
        }
        let mut teams = BTreeMap::new();
        let mut add = |file: &Path, text: &str| {
            let team = Team::read(file, text, language)
                .map_err(|problem| Error::new(file, "", problem))?;
            teams.insert(team.name.clone(), team);
            Ok::<_, Error>(())
        };
        for file in PLAYBOOKS
            .get_dir("debates")
            .into_iter()
            .flat_map(|folder| folder.files())
        {
            add(file.path(), file.contents_utf8().unwrap_or_default())?;
        }
        let own = std::fs::read_dir(home.join("playbooks/debates"))
            .into_iter()
            .flatten()
            .flatten();
        for file in own
            .filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
            .map(|it| it.path())
        {
            if file
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("md"))
            {
                add(&file, &files::read_prose(&file)?)?;
            }
        }
        Ok(Self {
            max_teams,
            timeout: Duration::from_secs(timeout),
            teams: teams.into_values().collect(),
        })
    }

    /// By its name or its Chinese title.
    pub fn team(&self, typed: &str) -> Option<&Team> {
        let typed = typed.trim().to_lowercase();
        let by_alias = || {
            self.teams
                .iter()
                .find(|team| team.alias.as_ref() == Some(&typed))
        };
        self.teams
            .iter()
            .find(|team| team.name == typed)
            .or_else(by_alias)
    }

    /// One team, or all of them.
    pub fn meant_by(&self, typed: &str) -> Option<&[Team]> {
        let all = || {
            ALL_TEAMS
                .contains(&typed.to_lowercase().as_str())
                .then_some(&self.teams[..])
        };
        self.team(typed).map(std::slice::from_ref).or_else(all)
    }

    /// The distinct teams that a list means. The error lists the real ones. An empty list leaves
    /// the choice to code.
    pub fn check(&self, names: &[String]) -> Result<Vec<&Team>, String> {
        let mut teams: Vec<&Team> = Vec::new();
        for name in names {
            let Some(meant) = self.meant_by(name) else {
                let known: Vec<_> = self.teams.iter().map(|team| team.name.as_str()).collect();
                return Err(format!(
                    "there is no debate team `{name:.64}`. Use some of: {}",
                    known.join(", ")
                ));
            };
            for team in meant {
                teams.extend(
                    teams
                        .iter()
                        .all(|known| known.name != team.name)
                        .then_some(team),
                );
            }
        }
        match names.is_empty() || (FEWEST_SIDES..=MAX_SIDES).contains(&teams.len()) {
            true => Ok(teams),
            false => Err(format!("name {FEWEST_SIDES} to {MAX_SIDES} teams, or none")),
        }
    }
}

impl Team {
    fn read(file: &Path, text: &str, language: Language) -> Result<Self, String> {
        let name = file
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        if !Profiles::is_name(&name) {
            return Err(
                "a team's name has up to 32 letters, digits, _ and -; rename the file".into(),
            );
        }
        let (header, view) = match text.strip_prefix("---\n") {
            Some(rest) => rest
                .split_once("\n---")
                .ok_or("its header has no closing `---` line; add one")?,
            None => ("", text),
        };
        let Header {
            title,
            title_zh,
            weight,
            topics,
        } = match header.trim() {
            "" => Header::default(),
            _ => serde_saphyr::from_str(header).map_err(|error| {
                format!("its header may have title, title_zh, weight and topics, as YAML: {error}")
            })?,
        };
        let (view, weight) = (view.trim(), weight.unwrap_or(1));
        if !(1..=LONGEST_VIEW).contains(&view.chars().count()) {
            return Err(format!(
                "say in 1 to {LONGEST_VIEW} characters what it cares about and what evidence it \
                 demands"
            ));
        }
        if !(1..=HEAVIEST).contains(&weight) {
            return Err(format!("write a `weight` from 1 to {HEAVIEST}"));
        }
        let alias = title_zh.as_ref().map(|title| title.to_lowercase());
        let title = title_zh
            .filter(|_| language == Language::Chinese)
            .or(title)
            .unwrap_or_else(|| name.clone());
        if !(1..=LONGEST_TITLE).contains(&title.chars().count()) || title.contains('\n') {
            return Err(format!(
                "write a title of one line and up to {LONGEST_TITLE} characters"
            ));
        }
        let topics = topics
            .iter()
            .map(|topic| topic.trim().to_lowercase())
            .filter(|topic| !topic.is_empty());
        Ok(Self {
            name,
            title,
            alias,
            weight,
            topics: topics.collect(),
            view: view.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::load;

    #[test]
    fn a_home_adds_and_replaces_teams() {
        let built_in = load(&[], &[("LANG", "zh")]).unwrap().debates;
        assert_eq!(
            (
                built_in.teams.len(),
                built_in.team("安全").unwrap().title.as_str()
            ),
            (16, "安全")
        );
        assert!(
            built_in
                .teams
                .iter()
                .all(|team| team.view.contains("You demand") && !team.topics.is_empty())
        );

        let files = [
            ("playbooks/debates/Night.md", "Sleep."),
            (
                "playbooks/debates/data.md",
                "---\r\nweight: 3\r\n---\r\nRows.",
            ),
        ];
        let own = load(&files, &[]).unwrap().debates;
        let named = own
            .check(&["NIGHT", "data", "night"].map(String::from))
            .unwrap();
        let named: Vec<_> = named
            .iter()
            .map(|team| (team.view.as_str(), team.weight))
            .collect();
        assert_eq!(
            (named, own.check(&["all_teams".into()]).unwrap().len()),
            (vec![("Sleep.", 1), ("Rows.", 3)], 17)
        );
        assert!(
            own.check(&["data".into(), "nope".into()])
                .unwrap_err()
                .contains("frontend, night, observability")
        );
        assert!(own.check(&["data".into()]).unwrap_err().contains("2 to 24"));
    }

    #[test]
    fn a_bad_team_names_its_file_and_the_fix() {
        let cases = [
            ("a.md", "", "what evidence"),
            ("a b.md", "x", "rename the file"),
            ("a.md", "---\nweight: 2\nx", "closing"),
            ("a.md", "---\nweight: 9\n---\nx", "1 to 5"),
            ("a.md", "---\nwieght: 2\n---\nx", "wieght"),
        ];
        for (name, text, fix) in cases {
            let error = load(&[(&format!("playbooks/debates/{name}"), text)], &[]).unwrap_err();
            assert!(error.contains(name) && error.contains(fix), "{error}");
        }
    }

    #[test]
    fn a_mode_is_stored_by_its_name_and_a_wrong_one_lists_them_all() {
        for (mode, name, alias) in Mode::ALL {
            assert_eq!(
                (serde_json::json!(mode), Mode::parse(alias)),
                (name.into(), Ok(mode))
            );
            assert!(
                serde_json::from_str::<Mode>("\"duel\"")
                    .unwrap_err()
                    .to_string()
                    .contains(name)
            );
        }
    }
}
