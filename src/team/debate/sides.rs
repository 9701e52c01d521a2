//! Chooses who takes part in a debate: the teams and bots that were named, or else the teams whose
//! topics are nearest to the question.

use std::cmp::Reverse;

use serde::Serialize;

use super::record::{Motion, Side};
use crate::base::text::truncate_end;
use crate::config::debate::{DebateMode, MAX_SIDES, MIN_SIDES, Team};
use crate::config::{Config, Profile, Room};

/// Among teams that are equally near to the question, these come first.
const PREFERRED_TEAMS: [&str; 5] = [
    "architecture",
    "business",
    "security",
    "reliability",
    "testing",
];
/// A topic in the question counts as much as this many topics in the background.
const QUESTION_TOPIC_WEIGHT: usize = 3;
/// How much of an unknown name a refusal repeats.
const MAX_UNKNOWN_NAME_CHARS: usize = 64;

/// Why a debate does not begin.
#[derive(Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case", tag = "kind", content = "detail")]
pub enum DebateRefusal {
    #[error("There is no mode `{}`. Use one of: {}.", .0, .1.join(", "))]
    #[serde(rename = "mode")]
    UnknownMode(String, Vec<String>),
    #[error("There is no team `{}`. Use some of: {}.", .0, .1.join(", "))]
    #[serde(rename = "team")]
    UnknownTeam(String, Vec<String>),
    #[error("A debate needs {0} to {1} different sides.")]
    #[serde(rename = "sides")]
    SideCount(usize, usize),
    #[error("A question has 1 to {0} characters.")]
    #[serde(rename = "length")]
    QuestionLength(usize),
    #[error("This chat already has {0} open debates. Wait for one, or stop them.")]
    #[serde(rename = "busy")]
    TooManyOpen(usize),
}

impl DebateRefusal {
    pub fn unknown_mode(typed: &str) -> Self {
        Self::UnknownMode(
            truncate_end(typed, MAX_UNKNOWN_NAME_CHARS),
            DebateMode::names().map(String::from).into(),
        )
    }

    fn unknown_team(config: &Config, room: &Room, typed: &str) -> Self {
        let teams = config.debates.teams.iter().map(|team| team.name.clone());
        let bots = room.bots.iter().skip(1).map(ToString::to_string);
        Self::UnknownTeam(
            truncate_end(typed, MAX_UNKNOWN_NAME_CHARS),
            teams.chain(bots).collect(),
        )
    }
}

impl From<&Team> for Side {
    fn from(team: &Team) -> Self {
        Self {
            name: team.name.clone(),
            title: team.title.clone(),
            weight: team.weight,
            is_bot: false,
        }
    }
}

impl From<&Profile> for Side {
    fn from(bot: &Profile) -> Self {
        Self {
            name: bot.id.to_string(),
            title: bot.appearance.title.clone(),
            weight: 1,
            is_bot: true,
        }
    }
}

/// Whether `name` means a team, or a bot that can be a side in this room.
pub fn is_a_side(config: &Config, room: &Room, name: &str) -> bool {
    config.debates.team(name).is_some() || find_bot(config, room, name).is_some()
}

/// The bot of the room that `name` means, unless a team has that name too. The coordinator is the
/// judge, and so is never a side.
fn find_bot<'a>(config: &'a Config, room: &Room, name: &str) -> Option<&'a Profile> {
    if config.debates.team(name).is_some() {
        return None;
    }
    let bot: &Profile = config.profiles.find(name)?;
    let can_be_side = room.bots.contains(&bot.id) && bot.id != *room.coordinator();
    can_be_side.then_some(bot)
}

/// The mode, and the names of the sides, for a request that names no mode.
pub fn default_mode_and_sides(
    config: &Config,
    room: &Room,
    names: Vec<String>,
) -> (DebateMode, Vec<String>) {
    if !names.is_empty() {
        let has_bots = names
            .iter()
            .any(|name| find_bot(config, room, name).is_some());
        let mode = if has_bots {
            DebateMode::AdversarialDebate
        } else {
            DebateMode::ParallelDebate
        };
        return (mode, names);
    }

    // The first bot is the coordinator, which cannot be a side.
    let other_bots = room.bots.iter().skip(1);
    if other_bots.len() < MIN_SIDES {
        return (DebateMode::DynamicAssembly, names);
    }
    let names = other_bots
        .take(config.debates.max_teams)
        .map(|bot| format!("@{bot}"))
        .collect();
    (DebateMode::AdversarialDebate, names)
}

/// The sides of a debate, in the order of their seats.
pub fn choose(config: &Config, room: &Room, motion: &Motion) -> Result<Vec<Side>, DebateRefusal> {
    let is_dynamic = motion.mode == DebateMode::DynamicAssembly;
    let mut sides: Vec<Side>;
    if motion.teams.is_empty() {
        sides = config.debates.teams.iter().map(Side::from).collect();
        sort_by_relevance(config, motion, &mut sides);
        // A dynamic assembly keeps the further teams, so that they can be called in.
        let max_sides = if is_dynamic {
            MAX_SIDES
        } else {
            config.debates.max_teams
        };
        sides.truncate(max_sides);
    } else {
        sides = resolve_names(config, room, &motion.teams)?;
        if is_dynamic {
            sort_by_relevance(config, motion, &mut sides);
        }
    }

    if !(MIN_SIDES..=MAX_SIDES).contains(&sides.len()) {
        return Err(DebateRefusal::SideCount(MIN_SIDES, MAX_SIDES));
    }
    Ok(sides)
}

/// The sides that `names` mean, once each.
fn resolve_names(
    config: &Config,
    room: &Room,
    names: &[String],
) -> Result<Vec<Side>, DebateRefusal> {
    let mut sides: Vec<Side> = Vec::new();
    for name in names {
        for side in resolve_name(config, room, name)? {
            if sides.iter().all(|known| known.name != side.name) {
                sides.push(side);
            }
        }
    }
    Ok(sides)
}

/// A name means one bot, one team, or all teams.
fn resolve_name(config: &Config, room: &Room, name: &str) -> Result<Vec<Side>, DebateRefusal> {
    if let Some(bot) = find_bot(config, room, name) {
        return Ok(vec![Side::from(bot)]);
    }
    let Some(teams) = config.debates.teams_named(name) else {
        return Err(DebateRefusal::unknown_team(config, room, name));
    };
    Ok(teams.iter().map(Side::from).collect())
}

/// Puts the sides first whose topics the motion mentions most.
fn sort_by_relevance(config: &Config, motion: &Motion, sides: &mut [Side]) {
    let question = motion.question.to_lowercase();
    let background = motion.background.to_lowercase();
    sides.sort_by_cached_key(|side| {
        let relevance = match config.debates.team(&side.name) {
            Some(team) => {
                QUESTION_TOPIC_WEIGHT * count_topics(team, &question)
                    + count_topics(team, &background)
            }
            None => 0,
        };
        let preference = PREFERRED_TEAMS
            .iter()
            .position(|name| *name == side.name)
            .unwrap_or(PREFERRED_TEAMS.len());
        (Reverse(relevance), preference)
    });
}

fn count_topics(team: &Team, text: &str) -> usize {
    let topics = team.topics.iter();
    topics.filter(|topic| has_topic(text, topic)).count()
}

/// A Latin topic must begin a word, so that "api" is not found in "rapid".
fn has_topic(text: &str, topic: &str) -> bool {
    let is_latin = |c: char| c.is_ascii_alphanumeric();
    if !topic.starts_with(is_latin) {
        return text.contains(topic);
    }
    text.match_indices(topic)
        .any(|(start, _)| !text[..start].ends_with(is_latin))
}
