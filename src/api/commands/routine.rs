//! `/routine [list | show | add | pause | resume | run | remove]`.

use super::steer::number;
use super::{Context, Invocation};
use crate::base::text::truncate_end;
use crate::chat::access::Role;
use crate::chat::markdown::code_block;
use crate::chat::{Card, Text, Tone};
use crate::config::{BotId, Profiles, Room, RoutineSpec};
use crate::store::Result;
use crate::team::room::Mentions;
use crate::team::routine::{
    RoutineAction, RoutineCommand, RoutineRefusal, RoutineSummary, RoutineTransaction,
};

/// So many fit on a card.
const PAGE: usize = 6;

#[derive(Debug, PartialEq)]
enum Wish<'a> {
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
    Unclear,
}

pub async fn run(context: &mut Context<'_>, room: &Room, invocation: &Invocation) -> Result<Card> {
    let (wish, place) = (
        read(context.rest(), &context.config.profiles),
        &context.incoming.place,
    );
    let mut desk = RoutineTransaction::new(&mut context.transaction, context.config);
    let zone = desk.zone_name();
    let order = match wish {
        Wish::Unclear => return Ok(Card::info(Text::new("routine_usage"))),
        Wish::NoSuchBot(name) => {
            return Ok(Card::warning(Text::new("not_in_room").with("bot", name)));
        }
        Wish::List { page } => return Ok(list(desk.list(place).await?, page, &zone)),
        Wish::Show(id) => return Ok(show(desk.list(place).await?, id, &zone)),
        Wish::Change(verb, id) => RoutineCommand::Change(verb, id),
        Wish::Add {
            bot,
            schedule,
            prompt,
        } => {
            let in_front = invocation
                .bots
                .first()
                .filter(|_| context.text.starts_with('@'))
                .cloned();
            let bot = bot.or(in_front).unwrap_or_else(|| room.lead().clone());
            RoutineCommand::Add {
                bot,
                title: String::new(),
                schedule,
                prompt: prompt.into(),
            }
        }
    };
    let verb = if let RoutineCommand::Change(verb, _) = order {
        Some(verb)
    } else {
        None
    };
    // A member may stop work, and so may pause.
    if verb != Some(RoutineAction::Pause) && context.role < Some(Role::Lead) {
        return Ok(Card::warning(Text::new("routine_needs_a_lead")));
    }
    Ok(match desk.execute(&order, place).await? {
        Ok(line) => Card::info(
            Text::new("routine_changed")
                .with("verb", verb)
                .with("it", brief(line))
                .with("zone", zone),
        ),
        Err(refusal) => refused(refusal),
    })
}

fn refused(refusal: RoutineRefusal) -> Card {
    Card::warning(
        Text::new("routine_refused")
            .with("refusal", refusal)
            .with("name", ()),
    )
}

fn brief(line: RoutineSummary) -> RoutineSummary {
    RoutineSummary {
        prompt: String::new(),
        schedule: truncate_end(&line.schedule, 40),
        ..line
    }
}

fn list(lines: Vec<RoutineSummary>, page: usize, zone: &str) -> Card {
    let pages = lines.len().div_ceil(PAGE).max(1);
    let page = page.clamp(1, pages);
    let shown: Vec<_> = lines
        .into_iter()
        .skip((page - 1) * PAGE)
        .take(PAGE)
        .map(brief)
        .collect();
    let text = Text::new("routines")
        .with("routines", shown)
        .with("zone", zone)
        .with("in_full", false);
    Card::info(text.with("more", (page < pages).then_some(page + 1)))
}

fn show(lines: Vec<RoutineSummary>, id: u64, zone: &str) -> Card {
    let Some(line) = lines.into_iter().find(|line| line.id == id) else {
        return refused(RoutineRefusal::NoRoutine(id));
    };
    let (prompt, text) = (
        code_block(&line.prompt),
        Text::new("routines").with("routines", [brief(line)]),
    );
    Card::task(
        Tone::Info,
        text.with("zone", zone)
            .with("in_full", true)
            .with("more", ()),
        prompt,
    )
}

fn read<'a>(text: &'a str, profiles: &Profiles) -> Wish<'a> {
    let (word, rest) = text.split_at(
        text.find(|c: char| !c.is_alphabetic())
            .unwrap_or(text.len()),
    );
    let rest = rest.trim_start_matches([':', '：']).trim();
    let id = rest
        .split_whitespace()
        .find(|word| *word != "now")
        .and_then(number);
    let change = |verb| id.map_or(Wish::Unclear, |id| Wish::Change(verb, id));
    match word.to_lowercase().as_str() {
        "" => id.map_or(Wish::List { page: 1 }, Wish::Show),
        "list" | "列表" => Wish::List {
            page: rest.parse().unwrap_or(1),
        },
        "show" | "查看" => id.map_or(Wish::Unclear, Wish::Show),
        "add" | "添加" | "新建" => addition(rest, profiles),
        "pause" | "暂停" => change(RoutineAction::Pause),
        "resume" | "恢复" | "启用" => change(RoutineAction::Resume),
        "run" | "运行" | "立即运行" => change(RoutineAction::Run),
        "remove" | "delete" | "删除" => change(RoutineAction::Remove),
        _ => Wish::Unclear,
    }
}

/// `[@bot] <schedule> | <prompt>`. Only the first bar divides, so the prompt may hold a pipe.
fn addition<'a>(text: &'a str, profiles: &Profiles) -> Wish<'a> {
    let Some((front, prompt)) = text.split_once(['|', '｜']) else {
        return Wish::Unclear;
    };
    let front =
        RoutineSpec::split_name(front).map_or(front.into(), |(bot, rest)| format!("@{bot} {rest}"));
    let (Mentions { bots, .. }, schedule) = Mentions::take(&front, profiles);
    // A lone `@daily` is cron's.
    match schedule.split_whitespace().collect::<Vec<_>>()[..] {
        [name, _, ..] if name.starts_with('@') => Wish::NoSuchBot(truncate_end(name, 40)),
        _ if bots.len() > 1 => Wish::Unclear,
        _ => Wish::Add {
            bot: bots.into_iter().next(),
            schedule: schedule.trim().into(),
            prompt: prompt.trim(),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_follows_the_command() {
        let config = crate::config::tests::load(&[], &[]).unwrap();
        let add = |bot: Option<&str>, schedule: &str, prompt| Wish::Add {
            bot: bot.map(BotId::new),
            schedule: schedule.into(),
            prompt,
        };
        let cases = [
            ("", Wish::List { page: 1 }),
            ("列表 2", Wish::List { page: 2 }),
            ("#3", Wish::Show(3)),
            ("Run now 3", Wish::Change(RoutineAction::Run, 3)),
            ("暂停3", Wish::Change(RoutineAction::Pause, 3)),
            ("remove", Wish::Unclear),
            ("every Monday, look", Wish::Unclear),
            ("add every 5m look", Wish::Unclear),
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
                Wish::NoSuchBot("@nobody".into()),
            ),
        ];
        for (typed, expected) in cases {
            assert_eq!(read(typed, &config.profiles), expected, "{typed}");
        }
    }
}
