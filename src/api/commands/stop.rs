//! `/stop [@bot]`: ends what began in this chat.

use super::{Context, Invocation, tally};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Epochs, Text};
use crate::config::Room;
use crate::store::{Result, skip_unreadable};
use crate::team::JOB_KINDS;

pub async fn run(context: &mut Context<'_>, room: &Room, invocation: &Invocation) -> Result<Card> {
    // Whatever else follows the command, such as a misspelt name, errs towards stopping everything.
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
    let text = Text::new("stopped")
        .with("running", tally(&jobs.running_names()))
        .with("queued", tally(&jobs.queued))
        .with("tasks", &jobs.tasks)
        .with("debates", &jobs.debates)
        .with("unsent", unsent)
        .with("others", stopped.others_go_on)
        .with(
            "is_incomplete",
            is_outbox_damaged || !jobs.unreadable.is_empty(),
        );
    Ok(Card::info(text))
}

/// Only speech has a stamp. The gateway's notices are sent whatever is stopped.
fn count_speech_to_send(waiting: &[Delivery], epochs: &Epochs) -> usize {
    let stamps = waiting
        .iter()
        .filter_map(|delivery| delivery.stamp.as_ref());
    stamps.filter(|stamp| epochs.allow(stamp)).count()
}
