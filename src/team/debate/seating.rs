//! Who takes part: the sides that were named, or the teams nearest to the question. Pure.

use std::cmp::Reverse;

use serde::Serialize;

use super::record::{Motion, Side};
use crate::base::text::truncate_end;
use crate::config::debate::{DebateMode, MAX_SIDES, MIN_SIDES, Team};
use crate::config::{Config, Profile, Room};

/// They fill the seats that the question's words leave empty.
const USUAL: [&str; 5] = [
    "architecture",
    "business",
    "security",
    "reliability",
    "testing",
];
/// A topic in the question counts as this many in the background.
const QUESTION_COUNTS: usize = 3;

/// Why a debate does not begin.
#[derive(Debug, PartialEq, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case", tag = "kind", content = "detail")]
pub enum DebateRefusal {
    #[error("There is no mode `{}`. Use one of: {}.", .0, .1.join(", "))]
    Mode(String, Vec<String>),
    #[error("There is no team `{}`. Use some of: {}.", .0, .1.join(", "))]
    Team(String, Vec<String>),
    #[error("A debate needs {0} to {1} different sides.")]
    Sides(usize, usize),
    #[error("A question has 1 to {0} characters.")]
    Length(usize),
    #[error("This chat already has {0} open debates. Wait for one, or stop them.")]
    Busy(usize),
}

impl DebateRefusal {
    pub fn of_mode(typed: &str) -> Self {
        Self::Mode(
            truncate_end(typed, 64),
            DebateMode::names().map(String::from).into(),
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

/// The lead bot rules, and so is never a side.
fn bot<'a>(config: &'a Config, room: &Room, name: &str) -> Option<&'a Profile> {
    config
        .profiles
        .find(name)
        .map(|bot| &**bot)
        .filter(|bot| room.bots.contains(&bot.id) && bot.id != *room.lead())
}

pub fn is_a_side(config: &Config, room: &Room, name: &str) -> bool {
    config.debates.team(name).is_some() || bot(config, room, name).is_some()
}

/// What a request that names no mode gets, and with which sides.
pub fn usual(config: &Config, room: &Room, named: Vec<String>) -> (DebateMode, Vec<String>) {
    let others = || {
        room.bots
            .iter()
            .skip(1)
            .take(config.debates.max_teams)
            .map(|bot| format!("@{bot}"))
            .collect()
    };
    match named.is_empty() {
        true if room.bots.len() > MIN_SIDES => (DebateMode::AdversarialDebate, others()),
        true => (DebateMode::DynamicAssembly, named),
        false
            if named.iter().any(|name| {
                config.debates.team(name).is_none() && bot(config, room, name).is_some()
            }) =>
        {
            (DebateMode::AdversarialDebate, named)
        }
        false => (DebateMode::ParallelDebate, named),
    }
}

pub fn seat(config: &Config, room: &Room, motion: &Motion) -> Result<Vec<Side>, DebateRefusal> {
    let (debates, mut sides) = (&config.debates, Vec::<Side>::new());
    for name in &motion.teams {
        let meant = match bot(config, room, name).filter(|_| debates.team(name).is_none()) {
            Some(bot) => {
                vec![Side {
                    name: bot.id.to_string(),
                    title: bot.appearance.title.clone(),
                    weight: 1,
                    is_bot: true,
                }]
            }
            None => {
                let bots = room.bots.iter().skip(1).map(ToString::to_string);
                let known = debates
                    .teams
                    .iter()
                    .map(|team| team.name.clone())
                    .chain(bots);
                let teams = debates
                    .teams_named(name)
                    .ok_or_else(|| DebateRefusal::Team(truncate_end(name, 64), known.collect()))?;
                teams.iter().map(Side::from).collect()
            }
        };
        for side in meant {
            sides.extend(
                sides
                    .iter()
                    .all(|known| known.name != side.name)
                    .then_some(side),
            );
        }
    }
    let (is_free, is_dynamic) = (
        motion.teams.is_empty(),
        motion.mode == DebateMode::DynamicAssembly,
    );
    if is_free {
        sides = debates.teams.iter().map(Side::from).collect();
    }
    if is_free || is_dynamic {
        let (question, background) = (
            motion.question.to_lowercase(),
            motion.background.to_lowercase(),
        );
        sides.sort_by_cached_key(|side| {
            let topics = debates
                .team(&side.name)
                .into_iter()
                .flat_map(|team| &team.topics);
            let hits = topics
                .map(|it| QUESTION_COUNTS * mentions(&question, it) + mentions(&background, it));
            (
                Reverse(hits.sum::<usize>()),
                USUAL
                    .iter()
                    .position(|name| *name == side.name)
                    .unwrap_or(USUAL.len()),
            )
        });
    }
    if is_free {
        sides.truncate(if is_dynamic {
            MAX_SIDES
        } else {
            debates.max_teams
        });
    }
    match sides.len() {
        MIN_SIDES..=MAX_SIDES => Ok(sides),
        _ => Err(DebateRefusal::Sides(MIN_SIDES, MAX_SIDES)),
    }
}

/// 1 or 0. A Latin topic must begin a word, so that "api" is not found in "rapid".
fn mentions(text: &str, topic: &str) -> usize {
    let is_latin = |c: char| c.is_ascii_alphanumeric();
    let begins_a_word = |at: usize| {
        !topic.starts_with(is_latin) || !text.get(..at).is_some_and(|it| it.ends_with(is_latin))
    };
    text.match_indices(topic)
        .any(|(at, _)| begins_a_word(at))
        .into()
}
