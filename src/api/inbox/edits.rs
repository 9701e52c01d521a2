//! Handles the edit of a message. If nothing has come of the message yet, the edit takes its place.

use std::time::Duration;

use super::decision::{Decision, Disposition, NOT_ALLOWED};
use super::parsed_message::ParsedMessage;
use super::seen::SeenMessage;
use super::{gathering, talk};
use crate::api::commands::{self, MessageContext};
use crate::base::random;
use crate::base::time::{MINUTE, Timestamp};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Incoming, Text};
use crate::config::{Actor, Room};
use crate::store::Result;
use crate::team::board::message_tasks::{self, TaskEffect};
use crate::team::board::{BoardError, BoardTransaction, Comment};
use crate::team::room::{RequestState, TranscriptEntry};

/// For this long, an edit can mend a message that woke nobody, such as one with a mistyped name.
const MAX_MENDED_AGE: Duration = MINUTE.saturating_mul(10);

pub async fn handle(
    mut context: MessageContext<'_>,
    message: &ParsedMessage,
    room: Option<&Room>,
) -> Result<Decision> {
    let Some(room) = room.filter(|_| context.role.is_some()) else {
        return Ok(NOT_ALLOWED.into());
    };
    let successor = apply(&mut context, message, room).await?;
    context.transaction.commit().await?;
    Ok(Decision {
        successor: successor.map(Box::new),
        ..Disposition::NoWorkStarted("an edit").into()
    })
}

/// Returns the message that is to be handled next, if any.
async fn apply(
    context: &mut MessageContext<'_>,
    message: &ParsedMessage,
    room: &Room,
) -> Result<Option<Incoming>> {
    let edit = context.incoming.clone();
    let chat = &edit.place.chat;
    let wording = message.wording();
    let mut successor = Incoming {
        key: random::fingerprint(&format!("{} {:?} {wording}", edit.key, edit.edited)),
        edited: None,
        sequel: None,
        held_under: Some(context.epochs.snapshot_for(Actor::Gateway)),
        ..edit.clone()
    };

    let (key, mut seen) =
        SeenMessage::read_latest(&mut context.transaction, chat, &edit.key).await?;
    if key == successor.key {
        // This is another copy of the edit, or the gateway ended between the two commits.
        successor.sent = edit.edited.unwrap_or(edit.sent);
        return Ok(Some(successor));
    }
    let is_unknown_or_unchanged = seen.wording.as_ref().is_none_or(|known| *known == wording);
    if is_unknown_or_unchanged || gathering::replace_part(context, &key).await? {
        return Ok(None);
    }

    let trigger_id = Incoming::trigger_id(&key);
    let mut room_transaction = context.room_transaction(room).await?;
    let state = room_transaction.state_of(&trigger_id).await?;
    let is_waiting = state == RequestState::Unanswered;
    let is_mended = !seen.was_acted_on && Timestamp::now().since(edit.sent) < MAX_MENDED_AGE;
    let is_whole = seen.parts.is_none_or(|parts| parts == 1);

    if is_whole && (is_waiting || is_mended) {
        if let Some((_, number)) = seen.entry {
            room_transaction.withdraw(&trigger_id, number).await?;
        }
        SeenMessage::replaced_by(&successor.key).save_under(&mut context.transaction, chat, &key);
        let unhandled = SeenMessage {
            wording: Some(wording),
            ..SeenMessage::default()
        };
        unhandled.save_under(&mut context.transaction, chat, &successor.key);
        if is_waiting {
            successor.sent = edit.edited.unwrap_or(edit.sent);
        }
        return Ok(Some(successor));
    }

    seen.wording = Some(wording);
    seen.save_under(&mut context.transaction, chat, &key);
    if Box::pin(amend_tasks(context, &key)).await? || seen.entry.is_none() {
        return Ok(None);
    }
    record_late_edit(context, room, &trigger_id, state).await?;
    Ok(None)
}

/// Gives the edit to the tasks that the message with `key` has started or added to. Returns whether
/// there are any.
async fn amend_tasks(context: &mut MessageContext<'_>, key: &str) -> Result<bool> {
    let origin = context.origin_of(key);
    let mut effects = message_tasks::read(&mut context.transaction, &origin).await?;
    if effects.is_empty() {
        return Ok(false);
    }
    let text = format!("The message was edited, and now reads: {}", context.text);
    let by = commands::display_name(&context.incoming.sender);

    let mut board = BoardTransaction::open(&mut context.transaction, context.config).await?;
    for (id, effect) in &mut effects {
        let comment = Comment::amendment(&by, &text);
        let result = match effect {
            TaskEffect::Started | TaskEffect::MayHaveStarted => board.comment(*id, comment).await,
            TaskEffect::Commented(earlier) => board.retract_comment(*id, earlier, comment).await,
        };
        let card = match BoardError::split(result)? {
            Ok(()) => Card::info(Text::new("task_edited").with("id", *id)),
            Err(refusal) => refusal.card(),
        };
        outbox::post(
            board.transaction,
            &Delivery::new(&context.incoming.place, card),
        );
        if let TaskEffect::Commented(_) = effect {
            *effect = TaskEffect::commented(&text);
        }
    }
    message_tasks::save(board.transaction, &origin, effects);
    board.close().await?;
    Ok(true)
}

/// The bots read it after the message itself. A turn that has done nothing yet begins again.
async fn record_late_edit(
    context: &mut MessageContext<'_>,
    room: &Room,
    trigger_id: &str,
    state: RequestState,
) -> Result<()> {
    let Some(role) = context.role else {
        return Ok(());
    };
    let mut entry = talk::transcript_entry(context, role);
    if let TranscriptEntry::Person {
        text, files, quote, ..
    } = &mut entry
    {
        text.insert_str(0, "[an earlier message, as it was edited afterwards] ");
        files.clear();
        *quote = None;
    }
    let mut room_transaction = context.room_transaction(room).await?;
    room_transaction.record(&entry).await?;

    if state == RequestState::Unanswered {
        room_transaction.restart(trigger_id).await?;
    }
    if state == RequestState::UnderWay {
        let card = Card::warning(Text::new("edit_too_late")).with_button("stop", "/stop");
        outbox::post(
            &mut context.transaction,
            &Delivery::new(&context.incoming.place, card),
        );
    }
    Ok(())
}
