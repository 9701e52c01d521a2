//! The commands that take a task's number: `/show`, `/comment`, `/unblock`, `/retry`, `/submit`,
//! `/cancel` and `/revert`.

use super::parse::{parse_number, split_first_word};
use super::{Command, MessageContext, replies};
use crate::chat::settings::room_at;
use crate::chat::{Card, Incoming, Span, Text};
use crate::config::{Room, TaskId};
use crate::jobs::attachments::Attachments;
use crate::store::Result;
use crate::team::board::{BoardError, BoardTransaction, Comment, TaskRefusal, view};

pub async fn run(context: &mut MessageContext<'_>, command: Command) -> Result<Card> {
    let (number, text) = split_first_word(context.argument_text());
    let Some(id) = parse_number(number).map(TaskId) else {
        return Ok(replies::name_a_task(command));
    };
    act_on_task(context, command, id, text.trim()).await
}

/// `text` is what follows the task's number. A reply to a task's card comes here too, as a comment.
pub async fn act_on_task(
    context: &mut MessageContext<'_>,
    command: Command,
    id: TaskId,
    text: &str,
) -> Result<Card> {
    let task = match context.visible_task(id).await? {
        Ok(task) => task,
        Err(refusal) => return Ok(refusal.card()),
    };
    if command == Command::Show {
        return view::card(&context.services.store, &task).await;
    }
    let may_start_work = !matches!(command, Command::Comment | Command::Cancel);
    if may_start_work && let Some(notice) = context.halt_notice() {
        return Ok(notice);
    }

    let room = room_at(&mut context.transaction, context.config, &task.place).await?;
    let mut board = BoardTransaction::open(&mut context.transaction, context.config).await?;
    let result = apply(&mut board, command, id, text, &context.incoming, room).await;
    if let Err(refusal) = BoardError::split(result)? {
        return Ok(refusal.card());
    }
    let is_blocked = board.task(id).await?.run.block.is_some();
    board.close().await?;

    let reply = Text::new("task_steered")
        .with("id", id)
        .with("command", command.name())
        .with("is_blocked", is_blocked);
    Ok(Card::info(reply))
}

/// `room` is the task's own, if it still exists.
async fn apply(
    board: &mut BoardTransaction<'_, '_>,
    command: Command,
    id: TaskId,
    text: &str,
    incoming: &Incoming,
    room: Option<Room>,
) -> Result<(), BoardError> {
    let sender = &incoming.sender;
    let by = replies::display_name(sender);
    match (command, room) {
        (Command::Comment, _) => {
            let comment = Comment {
                by,
                text: text.into(),
                is_amendment: true,
                attached: attached_files(incoming),
            };
            board.comment(id, comment).await
        }
        (Command::Unblock, _) => board.unblock(id, &by, text).await,
        (Command::Retry, _) => board.retry(id, &by).await,
        (Command::Revert, Some(room)) => {
            board.revert(id, &room, Some(sender.clone())).await?;
            Ok(())
        }
        (Command::Submit, _) => board.submit(id, sender, text).await,
        (Command::Cancel, _) => board.cancel(id, &by).await,
        _ => Err(TaskRefusal::NoTask(id).into()),
    }
}

fn attached_files(incoming: &Incoming) -> Option<Attachments> {
    let files = Span::files(&incoming.spans);
    if files.is_empty() {
        return None;
    }
    Some(Attachments {
        via: incoming.place.via.clone(),
        files,
        quote: None,
    })
}
