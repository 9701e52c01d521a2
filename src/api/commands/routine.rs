//! `/routine [list | show | add | pause | resume | run | remove]` manages the chat's routines.

use super::parse::parse_number;
use super::{Invocation, MessageContext, replies};
use crate::base::text::truncate_end;
use crate::chat::markdown::code_block;
use crate::chat::{Card, Text, Tone};
use crate::config::{BotId, Profiles, Room, RoutineSpec};
use crate::store::Result;
use crate::team::room::Mentions;
use crate::team::routine::{
    RoutineAction, RoutineCommand, RoutineRefusal, RoutineSummary, RoutineTransaction,
};

/// As many as fit on a card.
const PAGE_SIZE: usize = 6;
const MAX_SCHEDULE_CHARS: usize = 40;
const MAX_NAME_CHARS: usize = 40;

#[derive(Debug, PartialEq)]
enum Subcommand<'a> {
    List {
        page: usize,
    },
    Show(u64),
    Add {
        bot: Option<BotId>,
        schedule: String,
        prompt: &'a str,
    },
    Change(RoutineAction, u64),
    NoSuchBot(String),
    Invalid,
}

pub async fn run(
    context: &mut MessageContext<'_>,
    room: &Room,
    invocation: &Invocation,
) -> Result<Card> {
    let subcommand = parse_subcommand(context.argument_text(), &context.config.profiles);
    let is_from_lead = context.is_from_lead();
    let place = &context.incoming.place;
    let mut routines = RoutineTransaction::new(&mut context.transaction, context.config);
    let zone = routines.zone_name();

    let command = match subcommand {
        Subcommand::Invalid => return Ok(Card::info(Text::new("routine_usage"))),
        Subcommand::NoSuchBot(name) => return Ok(replies::not_in_room(&name)),
        Subcommand::List { page } => return Ok(list(routines.list(place).await?, page, &zone)),
        Subcommand::Show(id) => return Ok(show(routines.list(place).await?, id, &zone)),
        Subcommand::Change(action, id) => RoutineCommand::Change(action, id),
        Subcommand::Add {
            bot,
            schedule,
            prompt,
        } => {
            let bot = bot.or(invocation.leading_bot(context.text));
            RoutineCommand::Add {
                bot: bot.unwrap_or_else(|| room.coordinator().clone()),
                title: String::new(),
                schedule,
                prompt: prompt.into(),
            }
        }
    };
    let action = match command {
        RoutineCommand::Change(action, _) => Some(action),
        _ => None,
    };
    // A member may stop work, and so may pause a routine.
    if action != Some(RoutineAction::Pause) && !is_from_lead {
        return Ok(Card::warning(Text::new("routine_needs_a_lead")));
    }

    let summary = match routines.execute(&command, place).await? {
        Ok(summary) => summary,
        Err(refusal) => return Ok(refusal_card(refusal)),
    };
    let text = Text::new("routine_changed")
        .with("verb", action)
        .with("it", shorten(summary))
        .with("zone", zone);
    Ok(Card::info(text))
}

fn refusal_card(refusal: RoutineRefusal) -> Card {
    let text = Text::new("routine_refused")
        .with("refusal", refusal)
        .with("name", ());
    Card::warning(text)
}

fn shorten(summary: RoutineSummary) -> RoutineSummary {
    RoutineSummary {
        prompt: String::new(),
        schedule: truncate_end(&summary.schedule, MAX_SCHEDULE_CHARS),
        ..summary
    }
}

fn list(summaries: Vec<RoutineSummary>, page: usize, zone: &str) -> Card {
    let page_count = summaries.len().div_ceil(PAGE_SIZE).max(1);
    let page = page.clamp(1, page_count);
    let shown: Vec<_> = summaries
        .into_iter()
        .skip((page - 1) * PAGE_SIZE)
        .take(PAGE_SIZE)
        .map(shorten)
        .collect();
    let next_page = (page < page_count).then_some(page + 1);
    let text = Text::new("routines")
        .with("routines", shown)
        .with("zone", zone)
        .with("in_full", false)
        .with("more", next_page);
    Card::info(text)
}

fn show(summaries: Vec<RoutineSummary>, id: u64, zone: &str) -> Card {
    let Some(summary) = summaries.into_iter().find(|summary| summary.id == id) else {
        return refusal_card(RoutineRefusal::NoRoutine(id));
    };
    let prompt = code_block(&summary.prompt);
    let text = Text::new("routines")
        .with("routines", [shorten(summary)])
        .with("zone", zone)
        .with("in_full", true)
        .with("more", ());
    Card::task(Tone::Info, text, prompt)
}

fn parse_subcommand<'a>(text: &'a str, profiles: &Profiles) -> Subcommand<'a> {
    // In Chinese, no space need follow the verb.
    let verb_end = text.find(|c: char| !c.is_alphabetic());
    let (verb, rest) = text.split_at(verb_end.unwrap_or(text.len()));
    let rest = rest.trim_start_matches([':', '：']).trim();
    // People write "run now 3" too.
    let id = rest
        .split_whitespace()
        .find(|word| *word != "now")
        .and_then(parse_number);

    let change = |action| id.map_or(Subcommand::Invalid, |id| Subcommand::Change(action, id));
    match verb.to_lowercase().as_str() {
        "" => id.map_or(Subcommand::List { page: 1 }, Subcommand::Show),
        "list" | "列表" => Subcommand::List {
            page: rest.parse().unwrap_or(1),
        },
        "show" | "查看" => id.map_or(Subcommand::Invalid, Subcommand::Show),
        "add" | "添加" | "新建" => parse_add(rest, profiles),
        "pause" | "暂停" => change(RoutineAction::Pause),
        "resume" | "恢复" | "启用" => change(RoutineAction::Resume),
        "run" | "运行" | "立即运行" => change(RoutineAction::Run),
        "remove" | "delete" | "删除" => change(RoutineAction::Remove),
        _ => Subcommand::Invalid,
    }
}

/// Parses `[@bot] <schedule> | <prompt>`. Only the first bar counts, so the prompt may hold a pipe.
fn parse_add<'a>(text: &'a str, profiles: &Profiles) -> Subcommand<'a> {
    let Some((before_bar, prompt)) = text.split_once(['|', '｜']) else {
        return Subcommand::Invalid;
    };
    // `[bot:name]` means the same as `@name`.
    let before_bar = match RoutineSpec::split_name(before_bar) {
        Some((bot, rest)) => format!("@{bot} {rest}"),
        None => before_bar.into(),
    };
    let (mentions, schedule) = Mentions::extract(&before_bar, profiles);

    // An `@word` on its own is a cron schedule such as `@daily`. Before other words it is a name.
    let words: Vec<_> = schedule.split_whitespace().collect();
    if let [name, _, ..] = words[..]
        && name.starts_with('@')
    {
        return Subcommand::NoSuchBot(truncate_end(name, MAX_NAME_CHARS));
    }
    if mentions.bots.len() > 1 {
        return Subcommand::Invalid;
    }
    Subcommand::Add {
        bot: mentions.bots.into_iter().next(),
        schedule: schedule.trim().into(),
        prompt: prompt.trim(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subcommands_are_parsed_in_both_languages() {
        let config = crate::config::tests::load(&[], &[]).unwrap();
        let add = |bot: Option<&str>, schedule: &str, prompt| Subcommand::Add {
            bot: bot.map(BotId::new),
            schedule: schedule.into(),
            prompt,
        };
        let cases = [
            ("", Subcommand::List { page: 1 }),
            ("列表 2", Subcommand::List { page: 2 }),
            ("#3", Subcommand::Show(3)),
            ("Run now 3", Subcommand::Change(RoutineAction::Run, 3)),
            ("暂停3", Subcommand::Change(RoutineAction::Pause, 3)),
            ("remove", Subcommand::Invalid),
            ("every Monday, look", Subcommand::Invalid),
            ("add every 5m look", Subcommand::Invalid),
            (
                "add @daily | make | tail, tell @b_coder",
                add(None, "@daily", "make | tail, tell @b_coder"),
            ),
            (
                "添加 @架构 每天 9:00｜巡检",
                add(Some("a_architect"), "每天 9:00", "巡检"),
            ),
            (
                "add [bot:B_Coder] 0 9 * * 1 | a\nb",
                add(Some("b_coder"), "0 9 * * 1", "a\nb"),
            ),
            (
                "add @nobody every 5m | look",
                Subcommand::NoSuchBot("@nobody".into()),
            ),
        ];
        for (typed, expected) in cases {
            assert_eq!(
                parse_subcommand(typed, &config.profiles),
                expected,
                "{typed}"
            );
        }
    }
}
