//! `/status` shows what is running in this chat, and the state of the fleet.

use super::MessageContext;
use super::replies::tally;
use crate::base::time::Timestamp;
use crate::chat::observed_delivery::ObservedDelivery;
use crate::chat::outbox::Undelivered;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::model::ledger::LedgerDay;
use crate::store::Result;
use crate::team::JOB_KINDS;

pub async fn run(context: &mut MessageContext<'_>, room: Option<&Room>) -> Result<Card> {
    let services = context.services;
    let store = &services.store;
    let config = context.config;
    let place = &context.incoming.place;

    let mut jobs = JOB_KINDS
        .list(store, &context.epochs, Some(&place.chat))
        .await?;
    if let Some(error) = jobs.unreadable.pop() {
        // A list with something left out might say that nothing is running.
        return Err(error);
    }
    let undelivered = Undelivered::list(store, config, Some(&place.chat)).await?;
    let today = LedgerDay::of(Timestamp::now(), config);
    let spent = today.spent(store).await?;
    let sandbox = services.sandbox.kind(config.harness.sandbox).await;
    let mut gateways = store.gateways().await?;
    if gateways.len() == 1 {
        gateways.clear();
    }

    // A direct chat has no room settings to show.
    let room = if place.direct { None } else { room };
    let doubt = match room {
        Some(_) => context.settings.observed.if_incomplete(place),
        None => None,
    };

    let mut text = Text::new("status")
        .with("doubt", doubt)
        .with("running", tally(&jobs.running_names()))
        .with("tasks", &jobs.tasks)
        .with("debates", &jobs.debates)
        .with("queued", tally(&jobs.queued))
        .with("undelivered", undelivered)
        .with("room", room.map(|room| &room.name))
        .with("listen", room.map(|room| room.listen))
        .with("rounds", room.map(|room| room.caps.rounds))
        .with("messages", room.map(|room| room.caps.messages))
        .with("tokens", spent.tokens)
        .with("sandbox", sandbox)
        .with("servers", services.servers.health())
        .with("accounts", services.chats.health())
        .with("gateways", gateways)
        .with("version", env!("CARGO_PKG_VERSION"));
    if let Some(halt) = context.epochs.current_halt() {
        text = text.with_person(&halt.by);
    }
    Ok(ObservedDelivery::add_test_button(doubt, Card::info(text)))
}
