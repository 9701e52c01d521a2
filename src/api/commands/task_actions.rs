//! The commands that take a task's number: `/show`, `/diff`, `/comment`, `/unblock`, `/retry`,
//! `/submit`, `/cancel`, `/revert`, `/merge` and `/mend`. In a reply to a task's card, the number may
//! be left out.

use super::parse::{parse_number, split_first_word};
use super::{Command, MessageContext, replies};
use crate::chat::settings::room_at;
use crate::chat::{Card, Incoming, Span, Text};
use crate::config::{Room, TaskId};
use crate::jobs::attachments::Attachments;
use crate::store::Result;
use crate::team::board::message_tasks::{self, TaskEffect};
use crate::team::board::{BoardError, BoardJob, BoardTransaction, Comment, TaskRefusal, view};

const MIN_COMMIT_CHARS: usize = 7;

pub async fn run(context: &mut MessageContext<'_>, command: Command) -> Result<Option<Card>> {
    let arguments = context.argument_text();
    let (number, text) = split_first_word(arguments);
    if let Some(id) = parse_number(number).map(TaskId) {
        return act_on_task(context, command, id, text.trim()).await;
    }
    match context.task_replied_to().await? {
        Some((id, _)) => act_on_task(context, command, id, arguments).await,
        None => Ok(Some(replies::name_a_task(command))),
    }
}

/// `text` is what follows the task's number. There is no reply if a job will post one.
pub async fn act_on_task(
    context: &mut MessageContext<'_>,
    command: Command,
    id: TaskId,
    text: &str,
) -> Result<Option<Card>> {
    let task = match context.visible_task(id).await? {
        Ok(task) => task,
        Err(refusal) => return Ok(Some(refusal.card())),
    };
    if command == Command::Show {
        let card = view::card(&context.services.store, context.config, &task).await?;
        return Ok(Some(card));
    }
    if command == Command::Diff {
        let job = BoardJob::Diff(id, context.incoming.place.clone());
        job.enqueue_pinned(&task, &mut context.transaction);
        return Ok(None);
    }
    let may_start_work = !matches!(command, Command::Comment | Command::Cancel);
    if may_start_work && let Some(notice) = context.halt_notice() {
        return Ok(Some(notice));
    }

    let room = room_at(&mut context.transaction, context.config, &task.place).await?;
    let origin = context.origin_of(&context.incoming.key);
    let mut board = BoardTransaction::open(&mut context.transaction, context.config).await?;
    let result = apply(&mut board, command, id, text, &context.incoming, room).await;
    if let Err(refusal) = BoardError::split(result)? {
        return Ok(Some(refusal.card()));
    }
    if matches!(command, Command::Comment | Command::Unblock) && !text.is_empty() {
        board.note_member_links(id, text).await?;
        message_tasks::add(board.transaction, &origin, id, TaskEffect::commented(text)).await?;
    }
    let is_blocked = board.task(id).await?.run.block.is_some();
    board.close().await?;

    let reply = Text::new("task_steered")
        .with("id", id)
        .with("command", command.name())
        .with("is_blocked", is_blocked);
    Ok(Some(Card::info(reply)))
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
    let comment = Comment {
        attached: attached_files(incoming),
        ..Comment::amendment(&by, text)
    };
    match (command, room) {
        (Command::Comment, _) => board.comment(id, comment).await,
        (Command::Unblock, _) => board.unblock(id, comment).await,
        (Command::Retry, _) => board.retry(id, &by).await,
        (Command::Revert, Some(room)) => {
            board.revert(id, &room, Some(sender.clone())).await?;
            Ok(())
        }
        (Command::Mend, Some(room)) => {
            board.mend(id, &room, sender.clone()).await?;
            Ok(())
        }
        (Command::Merge, _) => board.merge(id, commit_in(text), &by, &incoming.place).await,
        (Command::Submit, _) => board.submit(id, sender, text).await,
        (Command::Cancel, _) => board.cancel(id, &by).await,
        _ => Err(TaskRefusal::NoTask(id).into()),
    }
}

/// The card's button adds the head that it shows. A person may add any words.
fn commit_in(text: &str) -> &str {
    let is_commit = text.len() >= MIN_COMMIT_CHARS && text.chars().all(|c| c.is_ascii_hexdigit());
    if is_commit { text } else { "" }
}

fn attached_files(incoming: &Incoming) -> Option<Attachments> {
    let files = Span::attachments(&incoming.spans);
    if files.is_empty() {
        return None;
    }
    Some(Attachments {
        via: incoming.place.via.clone(),
        files,
        quote: None,
    })
}
