//! Parses what follows `/debate`, without any I/O.

use super::parse::{is_separator, parse_number, split_first_word};
use crate::config::Profiles;
use crate::config::debate::{ALL_TEAMS, DebateMode};
use crate::team::debate::DebateRefusal;

const COMMAS: [char; 3] = [',', '，', '、'];
/// A Chinese word of up to this length may be meant as a team's title.
const MAX_ALIAS_CHARS: usize = 4;

/// What to do with an existing debate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FollowUp {
    Show,
    Task,
    Retry,
}

/// The parts of `[mode] [team,team,…] <question>`.
pub struct DebateArguments<'a> {
    pub mode: Option<DebateMode>,
    pub sides: Vec<String>,
    pub question: &'a str,
}

/// Parses `show|task|retry <number>`.
pub fn parse_follow_up(text: &str) -> Option<(FollowUp, u64)> {
    let words: Vec<_> = text.split_whitespace().collect();
    let [verb, number] = words[..] else {
        return None;
    };
    let follow_up = match verb.to_lowercase().as_str() {
        "show" | "查看" => FollowUp::Show,
        "task" | "任务" => FollowUp::Task,
        "retry" | "重试" => FollowUp::Retry,
        _ => return None,
    };
    Some((follow_up, parse_number(number)?))
}

/// What looks like a misspelt mode is refused, because a wrong guess would cost money.
pub fn parse_arguments(
    text: &str,
    is_side: impl Fn(&str) -> bool,
) -> Result<DebateArguments<'_>, DebateRefusal> {
    let (word, rest) = take_word(text);
    let mode = DebateMode::parse(word).ok();
    let text = if mode.is_some() { rest } else { text };
    if let Some((sides, question)) = parse_sides(text, &is_side) {
        return Ok(DebateArguments {
            mode,
            sides,
            question,
        });
    }

    let (next_word, _) = take_word(rest);
    let next_names: Vec<_> = next_word.split(COMMAS).collect();
    let is_followed_by_sides = next_names.len() > 1 && next_names.iter().all(|name| is_side(name));
    let is_unknown_name = word.is_ascii() && Profiles::is_valid_name(word) && !is_side(word);
    if mode.is_none() && is_unknown_name && (word.contains('_') || is_followed_by_sides) {
        return Err(DebateRefusal::unknown_mode(word));
    }
    Ok(DebateArguments {
        mode,
        sides: Vec::new(),
        question: text,
    })
}

/// The list of sides at the start of `text`, if there is one, and what follows it.
fn parse_sides(text: &str, is_side: impl Fn(&str) -> bool) -> Option<(Vec<String>, &str)> {
    let (mut word, mut rest) = take_word(text);
    if ALL_TEAMS.contains(&word.to_lowercase().as_str()) {
        return Some((vec![word.into()], rest));
    }

    let mut names: Vec<_> = word.split(COMMAS).collect();
    let mut has_spaces = false;
    while word.ends_with(COMMAS) && !rest.is_empty() {
        let (next_word, following) = take_word(rest);
        word = next_word;
        rest = following;
        has_spaces = true;
        names.extend(word.split(COMMAS));
    }
    names.retain(|name| !name.is_empty());

    let is_number = names
        .iter()
        .all(|name| name.chars().all(|c| c.is_ascii_digit()));
    if names.len() <= 1 || is_number {
        return None;
    }

    // "Security, or speed?" and "安全，还是速度" are questions, while "security,sped" is a list with
    // a typing mistake.
    let are_all_sides = names.iter().all(|name| is_side(name));
    let look_like_names = names
        .iter()
        .all(|name| is_side(name) || is_ascii_name(name));
    let are_short = names
        .iter()
        .all(|name| name.chars().count() <= MAX_ALIAS_CHARS);
    let has_a_side = names.iter().any(|name| is_side(name));
    let look_like_aliases = are_short && has_a_side && !rest.is_empty();
    let is_meant_as_list = !has_spaces && (look_like_names || look_like_aliases);
    if !are_all_sides && !is_meant_as_list {
        return None;
    }
    Some((names.into_iter().map(String::from).collect(), rest))
}

fn is_ascii_name(word: &str) -> bool {
    word.is_ascii() && Profiles::is_valid_name(word.trim_start_matches('@'))
}

/// The first word, and the text from the next word on.
fn take_word(text: &str) -> (&str, &str) {
    let (word, rest) = split_first_word(text);
    (word, rest.trim_start_matches(is_separator))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mode_and_the_sides_are_told_from_the_question() {
        let cases = [
            ("Postgres or SQLite?", "||Postgres or SQLite?"),
            ("Jury-Panel: ship it?", "jury_panel||ship it?"),
            (
                "jury_panel security,data ship it?",
                "jury_panel|security data|ship it?",
            ),
            ("security, data: ship it?", "|security data|ship it?"),
            ("陪审团 安全、数据 上线吗", "jury_panel|安全 数据|上线吗"),
            ("安全、法务 上线吗", "|安全 法务|上线吗"),
            ("all_teams ship it?", "|all_teams|ship it?"),
            ("security,dta ship it?", "|security dta|ship it?"),
            ("security, or speed?", "||security, or speed?"),
            ("安全，还是速度", "||安全，还是速度"),
            ("security first?", "||security first?"),
            (
                "Is security, data loss aside, fine?",
                "||Is security, data loss aside, fine?",
            ),
            ("10,000 users or fewer?", "||10,000 users or fewer?"),
            ("\"user_id\" or email?", "||\"user_id\" or email?"),
            (
                "jury_panel user_id or email?",
                "jury_panel||user_id or email?",
            ),
            ("jury_pannel ship it?", "no mode jury_pannel"),
            ("duel security,data ship it?", "no mode duel"),
            ("jury_panel security,data", "jury_panel|security data|"),
        ];
        for (typed, expected) in cases {
            let is_side = |name: &str| ["security", "data", "安全", "数据"].contains(&name);
            let parsed = match parse_arguments(typed, is_side) {
                Ok(DebateArguments {
                    mode,
                    sides,
                    question,
                }) => {
                    let mode = mode.map_or("", Into::into);
                    format!("{mode}|{}|{question}", sides.join(" "))
                }
                Err(DebateRefusal::UnknownMode(word, _)) => format!("no mode {word}"),
                Err(other) => other.to_string(),
            };
            assert_eq!(parsed, expected, "{typed}");
        }
    }

    #[test]
    fn a_follow_up_is_a_verb_and_a_number_and_nothing_else() {
        assert_eq!(parse_follow_up("任务 #3"), Some((FollowUp::Task, 3)));
        assert_eq!(parse_follow_up("show 3 tabs?"), None);
        assert_eq!(parse_follow_up("retry now"), None);
    }
}
