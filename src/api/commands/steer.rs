//! The commands about one task: `/show`, `/comment`, `/unblock`, `/retry`, `/submit`, `/cancel` and
//! `/revert`, each with its number.

use super::parse::split_name;
use super::{Command, Context};
use crate::chat::settings::room_at;
use crate::chat::{Card, Span, Text};
use crate::config::TaskId;
use crate::jobs::attachments::Attached;
use crate::store::Result;
use crate::team::board::view::{self, TaskScope};
use crate::team::board::{BoardError, BoardTransaction, Comment, TaskRefusal};

pub(super) fn number(word: &str) -> Option<u64> {
    word.trim_start_matches(['#', '＃'])
        .trim_end_matches([',', '，', '.', '。'])
        .parse()
        .ok()
}

pub async fn run(context: &mut Context<'_>, command: Command) -> Result<Option<Card>> {
    let (word, words) = split_name(context.rest());
    let Some(id) = number(word).map(TaskId) else {
        return Ok(Some(Card::warning(
            Text::new("name_a_task").with("command", command.name()),
        )));
    };
    steer(context, command, id, words.trim()).await
}

/// A reply to a task's card comes here too, as a comment.
pub async fn steer(
    context: &mut Context<'_>,
    command: Command,
    id: TaskId,
    words: &str,
) -> Result<Option<Card>> {
    let (store, config) = (&context.services.store, context.config);
    let task = match BoardError::split(
        TaskScope::from(store, config, &context.incoming.place)
            .await?
            .task(store, id)
            .await,
    )? {
        Ok(task) if command == Command::Show => return view::card(store, &task).await.map(Some),
        Ok(task) => task,
        Err(refusal) => return Ok(Some(refusal.card())),
    };
    if let Some(halted) = context
        .halt_notice()
        .filter(|_| !matches!(command, Command::Comment | Command::Cancel))
    {
        return Ok(Some(halted));
    }
    let (incoming, room) = (
        &context.incoming,
        room_at(&mut context.transaction, config, &task.place).await?,
    );
    let by = incoming
        .sender
        .name
        .clone()
        .unwrap_or_else(|| incoming.sender.id.to_string());
    let files = Span::files(&incoming.spans);
    let attached = (!files.is_empty()).then(|| Attached {
        via: incoming.place.via.clone(),
        files,
        quote: None,
    });
    let mut desk = BoardTransaction::open(&mut context.transaction, config).await?;
    let done = match (command, room) {
        (Command::Comment, _) => {
            desk.comment(
                id,
                Comment {
                    by,
                    text: words.into(),
                    amends: true,
                    attached,
                },
            )
            .await
        }
        (Command::Unblock, _) => desk.unblock(id, &by, words).await,
        (Command::Retry, _) => desk.retry(id, &by).await,
        (Command::Revert, Some(room)) => desk
            .revert(id, &room, Some(incoming.sender.clone()))
            .await
            .map(drop),
        (Command::Submit, _) => desk.submit(id, &incoming.sender, words).await,
        (Command::Cancel, _) => desk.cancel(id, &by).await,
        _ => Err(TaskRefusal::NoTask(id).into()),
    };
    if let Err(refusal) = BoardError::split(done)? {
        return Ok(Some(refusal.card()));
    }
    let is_blocked = desk.task(id).await?.run.block.is_some();
    desk.close().await?;
    Ok(Some(Card::info(
        Text::new("task_steered")
            .with("id", id)
            .with("command", command.name())
            .with("is_blocked", is_blocked),
    )))
}
