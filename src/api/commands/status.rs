//! `/status`: what is running here, and how the fleet is.

use super::{Context, tally};
use crate::base::time::Timestamp;
use crate::chat::hearing::ObservedDelivery;
use crate::chat::outbox::Undelivered;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::model::ledger::{LedgerDay, Spender};
use crate::store::Result;
use crate::team::JOB_KINDS;

pub async fn run(context: &mut Context<'_>, room: Option<&Room>) -> Result<Card> {
    let (store, place) = (&context.services.store, &context.incoming.place);
    let mut jobs = JOB_KINDS
        .list(store, &context.epochs, Some(&place.chat))
        .await?;
    if let Some(error) = jobs.unreadable.pop() {
        // A list with something left out might say that nothing is running.
        return Err(error);
    }
    let room = room.filter(|_| !place.direct);
    let doubt = room.and(context.settings.hearing.in_doubt(place));
    let mut text = Text::new("status")
        .with("doubt", doubt)
        .with("running", tally(&jobs.running_names()))
        .with("tasks", &jobs.tasks)
        .with("debates", &jobs.debates)
        .with("queued", tally(&jobs.queued))
        .with(
            "undelivered",
            Undelivered::list(store, context.config, Some(&place.chat)).await?,
        )
        .with("room", room.map(|room| &room.name))
        .with("listen", room.map(|room| room.listen))
        .with("rounds", room.map(|room| room.caps.rounds))
        .with("messages", room.map(|room| room.caps.messages))
        .with(
            "tokens",
            LedgerDay::of(Timestamp::now(), context.config)
                .spent(store, Spender::Fleet)
                .await?
                .tokens,
        )
        .with(
            "sandbox",
            context
                .services
                .sandbox
                .kind(context.config.harness.sandbox)
                .await,
        )
        .with("servers", context.services.servers.health())
        .with("accounts", context.services.chats.health())
        .with(
            "gateways",
            Some(store.gateways().await?)
                .filter(|all| all.len() > 1)
                .unwrap_or_default(),
        )
        .with("version", env!("CARGO_PKG_VERSION"));
    if let Some(halt) = context.epochs.halted() {
        text = text.with_person(&halt.by);
    }
    Ok(ObservedDelivery::offer_test(doubt, Card::info(text)))
}
