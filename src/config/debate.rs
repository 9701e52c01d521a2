//! The settings of debates: the `[debate]` table, the modes, and the teams that are defined in
//! `playbooks/debates/`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::files::{self, PLAYBOOKS};
use super::source::Source;
use super::{Error, Language, Profiles};

/// The words that name every team, in place of a list.
pub const ALL_TEAMS: [&str; 2] = ["all_teams", "全部团队"];
pub const MIN_SIDES: usize = 2;
pub const MAX_SIDES: usize = 24;
const DEFAULT_MAX_TEAMS: usize = 5;
const DEFAULT_TIMEOUT_SECONDS: u64 = 300;
const MAX_TIMEOUT_SECONDS: u64 = 3600;
const MAX_VIEWPOINT_CHARS: usize = 4000;
const MAX_TITLE_CHARS: usize = 40;
const MAX_WEIGHT: u32 = 5;

/// How the sides of a debate take their turns and reach a result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "&str", try_from = "String")]
pub enum DebateMode {
    SequentialReview,
    ParallelDebate,
    AdversarialDebate,
    JuryPanel,
    DynamicAssembly,
    MetaReview,
    RiskPriorityMatrix,
    CrossTeamConflictDetector,
}

impl DebateMode {
    /// Every mode, with its name and its Chinese alias.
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

    /// Reads a name or an alias. The error lists the modes that exist.
    pub fn parse(typed: &str) -> Result<Self, String> {
        let word = typed.trim().to_lowercase().replace('-', "_");
        for (mode, name, alias) in Self::ALL {
            if word == name || word == alias {
                return Ok(mode);
            }
        }
        let known = Self::names().join(", ");
        Err(format!(
            "there is no debate mode `{typed:.64}`. Use one of: {known}"
        ))
    }
}

impl From<DebateMode> for &str {
    fn from(mode: DebateMode) -> Self {
        DebateMode::ALL
            .into_iter()
            .find(|(known, ..)| *known == mode)
            .map_or("", |(_, name, _)| name)
    }
}

impl TryFrom<String> for DebateMode {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        Self::parse(&typed)
    }
}

impl fmt::Display for DebateMode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str((*self).into())
    }
}

/// A point of view that can take a side in a debate, such as security or performance.
#[derive(Debug)]
pub struct Team {
    pub name: String,
    /// In the fleet's language.
    pub title: String,
    /// Its Chinese title in lower case, by which people may name it in either language.
    alias: Option<String>,
    /// How much its vote counts in a jury.
    pub weight: u32,
    /// The words of a question that make this team relevant to it, in lower case.
    pub topics: Vec<String>,
    /// What it cares about and what evidence it demands.
    pub viewpoint: String,
}

/// The limits of debates, and the teams that can take part.
#[derive(Debug)]
pub struct DebateSettings {
    /// How many teams take part when none are named.
    pub max_teams: usize,
    /// The time limit for one statement.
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
struct FrontMatter {
    title: Option<String>,
    title_zh: Option<String>,
    weight: Option<u32>,
    topics: Vec<String>,
}

impl DebateSettings {
    pub(super) fn load(
        home: &Path,
        source: &Source,
        table: Table,
        language: Language,
    ) -> Result<Self, Error> {
        let max_teams = table.max_teams.unwrap_or(DEFAULT_MAX_TEAMS);
        source.check_range("debate.max_teams", max_teams, MIN_SIDES..=MAX_SIDES)?;

        let seconds = table.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        if !(1..=MAX_TIMEOUT_SECONDS).contains(&seconds) {
            let fix = format!("write seconds, from 1 to {MAX_TIMEOUT_SECONDS}");
            return Err(source.error("debate.timeout", fix));
        }
        Ok(Self {
            max_teams,
            timeout: Duration::from_secs(seconds),
            teams: load_teams(home, language)?,
        })
    }

    /// Finds a team by its name or its Chinese title.
    pub fn team(&self, typed: &str) -> Option<&Team> {
        let typed = typed.trim().to_lowercase();
        if let Some(team) = self.teams.iter().find(|team| team.name == typed) {
            return Some(team);
        }
        self.teams
            .iter()
            .find(|team| team.alias.as_ref() == Some(&typed))
    }

    /// The teams that one word names: a single team, or all of them.
    pub fn teams_named(&self, typed: &str) -> Option<&[Team]> {
        if let Some(team) = self.team(typed) {
            return Some(std::slice::from_ref(team));
        }
        if ALL_TEAMS.contains(&typed.to_lowercase().as_str()) {
            return Some(&self.teams);
        }
        None
    }

    /// The distinct teams that a list names. An empty list is valid: the gateway then chooses. The
    /// error for an unknown name lists the teams that exist.
    pub fn resolve_teams(&self, names: &[String]) -> Result<Vec<&Team>, String> {
        let mut teams: Vec<&Team> = Vec::new();
        for name in names {
            let Some(named) = self.teams_named(name) else {
                let known: Vec<_> = self.teams.iter().map(|team| team.name.as_str()).collect();
                let known = known.join(", ");
                return Err(format!(
                    "there is no debate team `{name:.64}`. Use some of: {known}"
                ));
            };
            for team in named {
                if !teams.iter().any(|earlier| earlier.name == team.name) {
                    teams.push(team);
                }
            }
        }
        if !names.is_empty() && !(MIN_SIDES..=MAX_SIDES).contains(&teams.len()) {
            return Err(format!("name {MIN_SIDES} to {MAX_SIDES} teams, or none"));
        }
        Ok(teams)
    }
}

/// A team of the home replaces the built-in one of the same name.
fn load_teams(home: &Path, language: Language) -> Result<Vec<Team>, Error> {
    let parse = |file: &Path, text: &str| {
        Team::parse(file, text, language).map_err(|problem| Error::of_file(file, problem))
    };
    let mut teams = BTreeMap::new();
    for (file, text) in files::built_in_folder(&PLAYBOOKS, "debates") {
        let team = parse(file, text)?;
        teams.insert(team.name.clone(), team);
    }
    for file in files::list_folder(&home.join("playbooks/debates")) {
        let extension = file.extension().unwrap_or_default();
        if extension.eq_ignore_ascii_case("md") && !files::is_hidden(&file) {
            let team = parse(&file, &files::read_prose(&file)?)?;
            teams.insert(team.name.clone(), team);
        }
    }
    Ok(teams.into_values().collect())
}

impl Team {
    fn parse(file: &Path, text: &str, language: Language) -> Result<Self, String> {
        let name = files::lowercase_stem(file);
        if !Profiles::is_valid_name(&name) {
            let problem = "a team's name has up to 32 letters, digits, _ and -; rename the file";
            return Err(problem.into());
        }

        let (front_matter, body) = split_front_matter(text)?;
        let viewpoint = body.trim();
        if !(1..=MAX_VIEWPOINT_CHARS).contains(&viewpoint.chars().count()) {
            return Err(format!(
                "say in 1 to {MAX_VIEWPOINT_CHARS} characters what it cares about and what \
                 evidence it demands"
            ));
        }

        let weight = front_matter.weight.unwrap_or(1);
        if !(1..=MAX_WEIGHT).contains(&weight) {
            return Err(format!("write a `weight` from 1 to {MAX_WEIGHT}"));
        }

        let alias = front_matter.title_zh.as_deref().map(str::to_lowercase);
        let title = match language {
            Language::Chinese => front_matter.title_zh.or(front_matter.title),
            Language::English => front_matter.title,
        };
        let title = title.unwrap_or_else(|| name.clone());
        if !(1..=MAX_TITLE_CHARS).contains(&title.chars().count()) || title.contains('\n') {
            return Err(format!(
                "write a title of one line and up to {MAX_TITLE_CHARS} characters"
            ));
        }

        let topics = front_matter
            .topics
            .iter()
            .map(|topic| topic.trim().to_lowercase())
            .filter(|topic| !topic.is_empty())
            .collect();
        Ok(Self {
            name,
            title,
            alias,
            weight,
            topics,
            viewpoint: viewpoint.into(),
        })
    }
}

/// Returns the YAML between two `---` lines at the top of a team's file, and the rest of the file.
fn split_front_matter(text: &str) -> Result<(FrontMatter, &str), String> {
    let Some(rest) = text.strip_prefix("---\n") else {
        return Ok((FrontMatter::default(), text));
    };
    let Some((yaml, body)) = rest.split_once("\n---") else {
        return Err("its header has no closing `---` line; add one".into());
    };
    if yaml.trim().is_empty() {
        return Ok((FrontMatter::default(), body));
    }
    let front_matter = serde_saphyr::from_str(yaml).map_err(|error| {
        format!("its header may have title, title_zh, weight and topics, as YAML: {error}")
    })?;
    Ok((front_matter, body))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::load;

    #[test]
    fn a_home_adds_and_replaces_teams() {
        let built_in = load(&[], &[("LANG", "zh")]).unwrap().debates;
        assert_eq!(built_in.teams.len(), 16);
        assert_eq!(built_in.team("安全").unwrap().title, "安全");
        assert!(
            built_in
                .teams
                .iter()
                .all(|team| team.viewpoint.contains("You demand") && !team.topics.is_empty())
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
            .resolve_teams(&["NIGHT", "data", "night"].map(String::from))
            .unwrap();
        let named: Vec<_> = named
            .iter()
            .map(|team| (team.viewpoint.as_str(), team.weight))
            .collect();
        assert_eq!(named, [("Sleep.", 1), ("Rows.", 3)]);
        assert_eq!(own.resolve_teams(&["all_teams".into()]).unwrap().len(), 17);
        assert!(
            own.resolve_teams(&["data".into(), "nope".into()])
                .unwrap_err()
                .contains("frontend, night, observability")
        );
        assert!(
            own.resolve_teams(&["data".into()])
                .unwrap_err()
                .contains("2 to 24")
        );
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
        for (mode, name, alias) in DebateMode::ALL {
            assert_eq!(serde_json::json!(mode), name);
            assert_eq!(DebateMode::parse(alias), Ok(mode));
            let error = serde_json::from_str::<DebateMode>("\"duel\"").unwrap_err();
            assert!(error.to_string().contains(name));
        }
    }
}
