//! `/stop [@bot]` ends the work that began in this chat.

use super::replies::tally;
use super::{Invocation, MessageContext};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Epochs, Text};
use crate::config::Room;
use crate::store::{Result, skip_unreadable};
use crate::team::JOB_KINDS;

pub async fn run(
    context: &mut MessageContext<'_>,
    room: Option<&Room>,
    invocation: &Invocation,
) -> Result<Card> {
    // Work goes on after a reload has removed its room, and it must still be possible to stop it.
    let room = match room {
        Some(room) => room,
        None => &Room::new(String::new(), context.config.active_bots()),
    };
    // Other arguments are ignored, so that a misspelt name stops every bot rather than none.
    let bots = &invocation.bots;

    let store = &context.services.store;
    let waiting = outbox::waiting(store, &context.incoming.place.chat, outbox::MAX_WAITING).await;
    let waiting = skip_unreadable(waiting)?;
    let is_outbox_damaged = waiting.is_none();
    let waiting = waiting.unwrap_or_default();

    let to_send_before = count_speech_to_send(&waiting, &context.epochs);
    let written = context.incoming.written_at();
    context.epochs.stop(&mut context.transaction, bots, written);
    let unsent = to_send_before - count_speech_to_send(&waiting, &context.epochs);

    let stopped = JOB_KINDS.stop(&mut context.chat_scope(room), bots).await?;
    let jobs = stopped.jobs;
    let is_incomplete = is_outbox_damaged || !jobs.unreadable.is_empty();
    let text = Text::new("stopped")
        .with("running", tally(&jobs.running_names()))
        .with("queued", tally(&jobs.queued))
        .with("tasks", &jobs.tasks)
        .with("debates", &jobs.debates)
        .with("unsent", unsent)
        .with("others", stopped.others_go_on)
        .with("is_incomplete", is_incomplete);
    Ok(Card::info(text))
}

/// Only a bot's speech has an epoch snapshot. The gateway's notices are sent despite any stop.
fn count_speech_to_send(waiting: &[Delivery], epochs: &Epochs) -> usize {
    let snapshots = waiting
        .iter()
        .filter_map(|delivery| delivery.epoch_snapshot.as_ref());
    snapshots
        .filter(|snapshot| epochs.is_current(snapshot))
        .count()
}
