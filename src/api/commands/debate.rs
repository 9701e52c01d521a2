//! `/debate [mode] [team,team,…] <question>` starts a debate, and `/debate show|task|retry
//! <number>` follows one up.

use super::debate_arguments::{FollowUp, parse_arguments, parse_follow_up};
use super::{MessageContext, replies};
use crate::base::text::truncate_end;
use crate::chat::settings::room_at;
use crate::chat::{Card, Quote, Text};
use crate::config::debate::DebateMode;
use crate::config::{ChatId, Config, Room};
use crate::store::Result;
use crate::team::board::{BoardError, BoardTransaction, TaskOptions, TaskRequest};
use crate::team::debate::index::{DebateIndex, DebateRequest};
use crate::team::debate::{Debate, DebateEnding, DebateRecord, cards, is_a_side};

/// Below the length that the board accepts for a request.
const MAX_TASK_CHARS: usize = 15_000;

/// There is no reply if a debate or a task starts, because that posts its own card.
pub async fn run(context: &mut MessageContext<'_>, room: &Room) -> Result<Option<Card>> {
    let config = context.config;
    let text = context.argument_text();
    if let Some((follow_up, number)) = parse_follow_up(text) {
        return run_follow_up(context, follow_up, number).await;
    }

    let arguments = match parse_arguments(text, |name| is_a_side(config, room, name)) {
        Ok(arguments) => arguments,
        Err(refusal) => return Ok(Some(refusal.card())),
    };
    if arguments.question.is_empty() {
        return Ok(Some(usage(config)));
    }
    if let Some(notice) = context.halt_notice() {
        return Ok(Some(notice));
    }

    let request = DebateRequest {
        question: arguments.question.into(),
        quote: context.incoming.quote.clone().map(Quote::sanitized),
        mode: arguments.mode,
        teams: arguments.sides,
    };
    let store = &context.services.store;
    let place = &context.incoming.place;
    let index = DebateIndex::read(&mut context.transaction).await?;
    match index.prepare(store, config, room, place, request).await? {
        Ok(record) => {
            index.start(&mut context.transaction, config, record);
            Ok(None)
        }
        Err(refusal) => Ok(Some(refusal.card())),
    }
}

fn usage(config: &Config) -> Card {
    let modes = DebateMode::ALL.map(|(_, name, alias)| (name, alias));
    let teams = &config.debates.teams;
    let teams: Vec<_> = teams.iter().map(|team| (&team.name, &team.title)).collect();
    let text = Text::new("debate_usage")
        .with("modes", modes)
        .with("teams", teams);
    Card::info(text)
}

async fn run_follow_up(
    context: &mut MessageContext<'_>,
    follow_up: FollowUp,
    number: u64,
) -> Result<Option<Card>> {
    let chat = &context.incoming.place.chat;
    let record = match DebateRecord::read(&mut context.transaction, number).await? {
        Some(record) if record.place.chat == *chat || *chat == ChatId::console() => record,
        _ => return Ok(Some(refusal_card(number, "unknown"))),
    };
    if follow_up == FollowUp::Show {
        let debate = Debate::load(&context.services.store, number).await?;
        return Ok(debate.map(|debate| cards::report(&debate, context.config.language)));
    }
    if let Some(task) = record.stage_of.or(record.task) {
        let text = Text::new("debate_has_task")
            .with("id", number)
            .with("number", task);
        return Ok(Some(Card::warning(text)));
    }
    if let Some(notice) = context.halt_notice() {
        return Ok(Some(notice));
    }

    let index = DebateIndex::read(&mut context.transaction).await?;
    if follow_up == FollowUp::Task {
        return create_task(context, record).await;
    }
    if let Some(DebateEnding::Verdict(_)) = record.ending {
        return Ok(Some(refusal_card(number, "decided")));
    }
    if index.find_open(number).is_some() {
        return Ok(Some(refusal_card(number, "open")));
    }
    let reply = match index.reopen(&mut context.transaction, &record) {
        Ok(()) => Card::info(Text::new("debate_reopened").with("id", number)),
        Err(refusal) => refusal.card(),
    };
    Ok(Some(reply))
}

/// Makes a task of the verdict, in the debate's own room even if it is asked for in the console.
async fn create_task(
    context: &mut MessageContext<'_>,
    mut record: DebateRecord,
) -> Result<Option<Card>> {
    let number = record.number;
    let Some(DebateEnding::Verdict(verdict)) = &record.ending else {
        return Ok(Some(refusal_card(number, "undecided")));
    };
    let Some(room) = room_at(&mut context.transaction, context.config, &record.place).await? else {
        return Ok(Some(replies::not_a_room()));
    };

    let decision = &verdict.decision;
    let question = &record.motion.question;
    let markdown = &verdict.markdown;
    let text = format!(
        "{decision}\n\nDecided in debate {number}, on the question: {question}\n\n{markdown}"
    );
    let text = truncate_end(&text, MAX_TASK_CHARS);
    let request = TaskRequest {
        requester: Some(context.incoming.sender.clone()),
        ..TaskRequest::new(text, TaskOptions::default(), &record.place)
    };

    let mut board = BoardTransaction::open(&mut context.transaction, context.config).await?;
    let task = match BoardError::split(board.create(&room, request).await)? {
        Ok(task) => task,
        Err(refusal) => return Ok(Some(refusal.card())),
    };
    board.close().await?;
    record.task = Some(task);
    record.save(&mut context.transaction);
    Ok(None)
}

/// `kind` tells the template why the follow-up is not possible.
fn refusal_card(number: u64, kind: &str) -> Card {
    let text = Text::new("debate_cannot")
        .with("id", number)
        .with("kind", kind);
    Card::warning(text)
}
