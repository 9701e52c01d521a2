//! Handles the edit of a message. If nothing has come of the message yet, the edit takes its place.

use std::time::Duration;

use super::decision::{Decision, Disposition, NOT_ALLOWED};
use super::parsed_message::ParsedMessage;
use super::seen::SeenMessage;
use super::{gathering, talk};
use crate::api::commands::MessageContext;
use crate::base::random;
use crate::base::time::{MINUTE, Timestamp};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Incoming, Span, Text};
use crate::config::{Actor, Room};
use crate::store::Result;
use crate::team::board::started_tasks;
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
    let origin = context.origin_of(&key);
    if let [task] = started_tasks::read(&mut context.transaction, &origin).await?[..] {
        let command = format!("/comment {task} The request was edited, and now reads:");
        let spans = vec![
            Span::Text(command),
            Span::Data(format!(" {}", message.text)),
        ];
        return Ok(Some(Incoming {
            sent: edit.edited.unwrap_or(edit.sent),
            spans,
            ..successor
        }));
    }
    if seen.entry.is_some() {
        record_late_edit(context, room, state).await?;
    }
    Ok(None)
}

/// The bots read it at their next turn. It wakes none of them.
async fn record_late_edit(
    context: &mut MessageContext<'_>,
    room: &Room,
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
    context.room_transaction(room).await?.record(&entry).await?;

    if state == RequestState::UnderWay {
        let card = Card::warning(Text::new("edit_too_late")).with_button("stop", "/stop");
        outbox::post(
            &mut context.transaction,
            &Delivery::new(&context.incoming.place, card),
        );
    }
    Ok(())
}
