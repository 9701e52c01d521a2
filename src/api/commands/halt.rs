//! `/halt` ends everything in the fleet, and lets nothing start until `/resume`.

use super::MessageContext;
use super::replies::tally;
use crate::chat::{Card, Halt, Text};
use crate::store::Result;
use crate::team::JOB_KINDS;

pub async fn run(context: &mut MessageContext<'_>) -> Result<Card> {
    let halt = Halt {
        by: context.incoming.sender.clone(),
        at: context.incoming.sent,
    };
    let written = context.incoming.written_at();
    if let Some(notice) = context.halt_notice() {
        context.epochs.halt(&mut context.transaction, halt, written);
        return Ok(notice);
    }

    let store = &context.services.store;
    let jobs = JOB_KINDS.list(store, &context.epochs, None).await?;
    context.epochs.halt(&mut context.transaction, halt, written);
    let text = Text::new("halted")
        .with("debates", &jobs.debates)
        .with("tasks", &jobs.tasks)
        .with("running", tally(&jobs.running_names()))
        .with("queued", tally(&jobs.queued))
        .with("is_incomplete", !jobs.unreadable.is_empty());
    Ok(Card::warning(text))
}
