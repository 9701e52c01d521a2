//! `/continue [<task>… | talk]` ends a pause, and gives a fresh budget to what a cap cut off.

use super::parse::parse_number;
use super::{Invocation, MessageContext};
use crate::chat::{Card, Text};
use crate::config::{Room, TaskId};
use crate::jobs::control::Selection;
use crate::store::Result;
use crate::team::JOB_KINDS;
use crate::team::board::{BoardError, BoardTransaction};

/// What the command is to continue.
#[derive(Debug, PartialEq)]
enum Target {
    /// All that is paused in the chat.
    Everything,
    /// All that is paused in the chat, except tasks.
    Talk,
    Tasks(Vec<TaskId>),
}

pub async fn run(
    context: &mut MessageContext<'_>,
    room: &Room,
    invocation: &Invocation,
) -> Result<Card> {
    if let Some(notice) = context.halt_notice() {
        return Ok(notice);
    }
    let selection = match parse_target(&invocation.arguments) {
        None => return Ok(Card::warning(Text::new("continue_usage"))),
        Some(Target::Tasks(ids)) => return continue_tasks(context, &ids).await,
        Some(Target::Talk) => Selection::AllButTasks,
        Some(Target::Everything) => Selection::Everything,
    };

    let continued = JOB_KINDS
        .continue_in(&mut context.chat_scope(room), selection)
        .await?;
    let text_key = if continued.anything {
        "continuing"
    } else {
        "nothing_to_continue"
    };
    Ok(Card::info(
        Text::new(text_key).with("tasks", continued.tasks),
    ))
}

async fn continue_tasks(context: &mut MessageContext<'_>, ids: &[TaskId]) -> Result<Card> {
    let store = &context.services.store;
    let task_scope = context.task_scope().await?;
    for &id in ids {
        if let Err(refusal) = BoardError::split(task_scope.task(store, id).await)? {
            return Ok(refusal.card());
        }
    }

    let mut board = BoardTransaction::open(&mut context.transaction, context.config).await?;
    let resumed = board.continue_tasks(ids).await?;
    board.close().await?;
    if resumed.is_empty() {
        let text = Text::new("task_not_paused").with("tasks", ids);
        return Ok(Card::warning(text));
    }
    Ok(Card::info(Text::new("continuing").with("tasks", resumed)))
}

/// `None` if the arguments are not understood. They are never taken to mean everything.
fn parse_target(arguments: &[String]) -> Option<Target> {
    let text = arguments.join(" ").to_lowercase();
    let words: Vec<_> = text
        .split([' ', ',', '，', '、'])
        .filter(|word| !word.is_empty())
        .collect();
    let numbers = match words.as_slice() {
        [] => return Some(Target::Everything),
        ["talk" | "讨论"] => return Some(Target::Talk),
        ["task" | "任务", numbers @ ..] | numbers => numbers,
    };

    let mut ids: Vec<TaskId> = numbers
        .iter()
        .map(|word| parse_number(word).map(TaskId))
        .collect::<Option<_>>()?;
    ids.sort_unstable();
    ids.dedup();
    if ids.is_empty() {
        return None;
    }
    Some(Target::Tasks(ids))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bare_command_means_everything() {
        let cases = [
            ("", Some(Target::Everything)),
            ("Talk", Some(Target::Talk)),
            ("62", Some(Target::Tasks(vec![TaskId(62)]))),
            (
                "task #62, 7、62",
                Some(Target::Tasks(vec![TaskId(7), TaskId(62)])),
            ),
            ("任务 62。", Some(Target::Tasks(vec![TaskId(62)]))),
            ("task", None),
            ("6two", None),
            ("debate 3", None),
            ("the login task", None),
        ];
        for (text, expected) in cases {
            let arguments: Vec<_> = text.split_whitespace().map(String::from).collect();
            assert_eq!(parse_target(&arguments), expected, "{text}");
        }
    }
}
