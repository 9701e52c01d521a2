//! `/debate [mode] [team,team,…] <question>`, and `/debate show|task|retry <number>`.

use super::Context;
use super::steer::number;
use crate::base::text::truncate_end;
use crate::chat::settings::room_at;
use crate::chat::{Card, Quote, Text};
use crate::config::debate::{ALL_TEAMS, DebateMode};
use crate::config::{ChatId, Profiles, Room};
use crate::store::Result;
use crate::team::board::{self, BoardError, BoardTransaction, TaskOptions};
use crate::team::debate::docket::{DebateIndex, DebateRequest};
use crate::team::debate::{Debate, DebateRecord, DebateRefusal, Ending, cards, is_a_side};

const COMMAS: [char; 3] = [',', '，', '、'];
/// Within what the board takes as a request.
const LONGEST_TASK: usize = 15_000;
/// Of a Chinese word that may be meant as a team's title.
const LONGEST_ALIAS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Action {
    Show,
    Task,
    Retry,
}

/// A debate's or a task's own card is the answer.
pub async fn run(context: &mut Context<'_>, room: &Room) -> Result<Option<Card>> {
    let (text, config) = (context.rest(), context.config);
    if let Some((action, number)) = action(text) {
        return follow_up(context, action, number).await;
    }
    let (mode, teams, question) = match read(text, |name| is_a_side(config, room, name)) {
        Ok((.., "")) => {
            let teams: Vec<_> = config
                .debates
                .teams
                .iter()
                .map(|team| (&team.name, &team.title))
                .collect();
            let modes = DebateMode::ALL.map(|(_, name, alias)| (name, alias));
            return Ok(Some(Card::info(
                Text::new("debate_usage")
                    .with("modes", modes)
                    .with("teams", teams),
            )));
        }
        Ok(read) => read,
        Err(refusal) => return Ok(Some(refusal.card())),
    };
    if let Some(halted) = context.halt_notice() {
        return Ok(Some(halted));
    }
    let quote = context.incoming.quote.clone().map(Quote::sanitized);
    let request = DebateRequest {
        question: question.into(),
        quote,
        mode,
        teams,
    };
    let docket = DebateIndex::read(&mut context.transaction).await?;
    let admitted = docket
        .admit(
            &context.services.store,
            config,
            room,
            &context.incoming.place,
            request,
        )
        .await?;
    Ok(admitted
        .map(|record| docket.start(&mut context.transaction, config, record))
        .err()
        .map(|it| it.card()))
}

async fn follow_up(context: &mut Context<'_>, action: Action, number: u64) -> Result<Option<Card>> {
    let cannot = |kind: &str| {
        Text::new("debate_cannot")
            .with("id", number)
            .with("kind", kind)
    };
    let (config, here) = (context.config, &context.incoming.place.chat);
    let record = DebateRecord::read(&mut context.transaction, number).await?;
    let Some(record) =
        record.filter(|record| record.place.chat == *here || *here == ChatId::console())
    else {
        return Ok(Some(Card::warning(cannot("unknown"))));
    };
    if action == Action::Show {
        return Ok(Debate::load(&context.services.store, number)
            .await?
            .map(|it| cards::report(&it, config.language)));
    }
    if let Some(task) = record.stage_of.or(record.task) {
        return Ok(Some(Card::warning(
            Text::new("debate_has_task")
                .with("id", number)
                .with("number", task),
        )));
    }
    if let Some(halted) = context.halt_notice() {
        return Ok(Some(halted));
    }
    let docket = DebateIndex::read(&mut context.transaction).await?;
    Ok(match (action, &record.ending) {
        (Action::Task, Some(Ending::Verdict(verdict))) => {
            let (decision, question, markdown) = (
                &verdict.decision,
                &record.motion.question,
                &verdict.markdown,
            );
            let text = format!(
                "{decision}\n\nDecided in debate {number}, on the question: \
                 {question}\n\n{markdown}"
            );
            make_task(context, record, text).await?
        }
        (Action::Task, _) => Some(Card::warning(cannot("undecided"))),
        (_, Some(Ending::Verdict(_))) => Some(Card::warning(cannot("decided"))),
        _ if docket.entry(number).is_some() => Some(Card::warning(cannot("open"))),
        _ => Some(match docket.reopen(&mut context.transaction, &record) {
            Ok(()) => Card::info(Text::new("debate_reopened").with("id", number)),
            Err(refusal) => refusal.card(),
        }),
    })
}

/// In the debate's own room, also when it is asked for in the console.
async fn make_task(
    context: &mut Context<'_>,
    record: DebateRecord,
    text: String,
) -> Result<Option<Card>> {
    let Some(room) = room_at(&mut context.transaction, context.config, &record.place).await? else {
        return Ok(Some(super::not_a_room()));
    };
    let request = board::TaskRequest::new(
        truncate_end(&text, LONGEST_TASK),
        TaskOptions::default(),
        &record.place,
    );
    let request = board::TaskRequest {
        by: Some(context.incoming.sender.clone()),
        ..request
    };
    let mut desk = BoardTransaction::open(&mut context.transaction, context.config).await?;
    let task = match BoardError::split(desk.create(&room, request).await)? {
        Ok(task) => task,
        Err(refusal) => return Ok(Some(refusal.card())),
    };
    desk.close().await?;
    DebateRecord {
        task: Some(task),
        ..record
    }
    .save(&mut context.transaction);
    Ok(None)
}

fn action(text: &str) -> Option<(Action, u64)> {
    let [word, id] = text.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let action = match word.to_lowercase().as_str() {
        "show" | "查看" => Action::Show,
        "task" | "任务" => Action::Task,
        "retry" | "重试" => Action::Retry,
        _ => return None,
    };
    Some((action, number(id)?))
}

fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text
        .split_once(|c: char| c.is_whitespace() || ":：".contains(c))
        .unwrap_or((text, ""));
    (
        word,
        rest.trim_start_matches(|c: char| c.is_whitespace() || ":：".contains(c)),
    )
}

/// The mode, the sides and the question. What looks like a misspelt mode is refused, since a guess
/// would cost money.
fn read(
    text: &str,
    is_a_side: impl Fn(&str) -> bool,
) -> Result<(Option<DebateMode>, Vec<String>, &str), DebateRefusal> {
    let (word, rest) = first_word(text);
    let mode = DebateMode::parse(word).ok();
    let text = if mode.is_some() { rest } else { text };
    if let Some((sides, question)) = sides(text, &is_a_side) {
        return Ok((mode, sides, question));
    }
    let following: Vec<_> = first_word(rest).0.split(COMMAS).collect();
    let is_followed_by_sides = following.len() > 1 && following.iter().all(|name| is_a_side(name));
    let is_a_name = word.is_ascii() && Profiles::is_valid_name(word) && !is_a_side(word);
    if mode.is_none() && is_a_name && (word.contains('_') || is_followed_by_sides) {
        return Err(DebateRefusal::of_mode(word));
    }
    Ok((mode, Vec::new(), text))
}

/// A list at the start of `text`, and what follows it.
fn sides(text: &str, is_a_side: impl Fn(&str) -> bool) -> Option<(Vec<String>, &str)> {
    let (mut word, mut rest) = first_word(text);
    if ALL_TEAMS.contains(&word.to_lowercase().as_str()) {
        return Some((vec![word.into()], rest));
    }
    let (mut names, mut is_spaced): (Vec<_>, _) = (word.split(COMMAS).collect(), false);
    while word.ends_with(COMMAS) && !rest.is_empty() {
        ((word, rest), is_spaced) = (first_word(rest), true);
        names.extend(word.split(COMMAS));
    }
    names.retain(|name| !name.is_empty());
    // "Security, or speed?" and "安全，还是速度" are questions, while "security,sped" is a slip.
    let is_a_name = |name: &&str| {
        is_a_side(name) || name.is_ascii() && Profiles::is_valid_name(name.trim_start_matches('@'))
    };
    let are_aliases = names.iter().all(|it| it.chars().count() <= LONGEST_ALIAS)
        && names.iter().any(|it| is_a_side(it));
    let is_tight = !is_spaced && (names.iter().all(is_a_name) || are_aliases && !rest.is_empty());
    let is_a_number = names
        .iter()
        .all(|name| name.chars().all(|c| c.is_ascii_digit()));
    (names.len() > 1 && !is_a_number && (is_tight || names.iter().all(|name| is_a_side(name))))
        .then(|| (names.into_iter().map(String::from).collect(), rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_comes_before_the_question() {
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
            let read = match read(typed, |name| {
                ["security", "data", "安全", "数据"].contains(&name)
            }) {
                Ok((mode, sides, question)) => {
                    format!(
                        "{}|{}|{question}",
                        mode.map_or("", Into::into),
                        sides.join(" ")
                    )
                }
                Err(DebateRefusal::Mode(word, _)) => format!("no mode {word}"),
                Err(other) => other.to_string(),
            };
            assert_eq!(read, expected, "{typed}");
        }
        assert_eq!(
            ["任务 #3", "show 3 tabs?", "retry now"].map(action),
            [Some((Action::Task, 3)), None, None]
        );
    }
}
