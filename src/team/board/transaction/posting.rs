//! Posts the cards of a changed task to its chat, when a transaction is closed.

use super::BoardTransaction;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Layout, Tone, access};
use crate::config::Room;
use crate::model::ledger::{spent_by_model, spent_on_task};
use crate::store::Result;
use crate::team::board::cards::{self, BLOCKED_TEXT, CardContext, START_TEXT};
use crate::team::board::task::{Task, TaskState};

impl BoardTransaction<'_, '_> {
    /// Posts the task's status card if it has changed, and then the cards that were added for it.
    pub(super) async fn post_cards(&mut self, task: &mut Task) -> Result<()> {
        let added_cards: Vec<_> = self
            .new_cards
            .extract_if(.., |(id, _)| *id == task.id)
            .map(|(_, card)| card)
            .collect();
        let fingerprint = cards::fingerprint(task);
        // The chat has never seen such a task, so it need not hear of its end.
        let was_cancelled_in_backlog =
            task.state() == TaskState::Cancelled && task.reporting.card_hash.is_empty();
        let has_new_status = task.reporting.card_hash != fingerprint && !was_cancelled_in_backlog;
        if !has_new_status && added_cards.is_empty() {
            return Ok(());
        }

        let context = self.card_context(task).await?;
        let room = self.room_of(task).await?;
        if has_new_status {
            let mut delivery = delivery(task, room.as_ref(), context.status_card(task));
            // A card in the same slot replaces the one before it.
            delivery.slot = Some(task.status_slot());
            outbox::post(self.transaction, &delivery);
            task.reporting.card_hash = fingerprint;
        }
        let is_blocked_anew = added_cards.iter().any(|card| card.has_text(BLOCKED_TEXT));
        if (is_blocked_anew || task.state() != TaskState::Blocked)
            && let Some((slot, block)) = task.reporting.blocked_card.take()
        {
            let card = cards::translated(cards::answered_block(task, &block), context.language);
            let mut delivery = delivery(task, room.as_ref(), card);
            delivery.slot = Some(slot);
            outbox::post(self.transaction, &delivery);
        }
        for card in added_cards {
            let slot = take_slot(task, &card);
            let card = context.complete(task, card);
            let thread = room.as_ref().and_then(|room| task.thread(room));
            let thread = thread.filter(|_| is_step(&card));
            let mut delivery = delivery(task, room.as_ref(), card);
            delivery.thread = thread;
            delivery.slot = slot;
            outbox::post(self.transaction, &delivery);
        }
        Ok(())
    }

    async fn card_context(&mut self, task: &Task) -> Result<CardContext> {
        let store = self.transaction.store();
        let mut by_model = Vec::new();
        if task.state().has_ended() {
            by_model = spent_by_model(store, self.config, task.id).await?;
        }
        let mut spent = spent_on_task(store, task.id).await?;

        if let Some(meter) = self.meter {
            for (model, unstored) in meter.unstored_for(task.id) {
                spent = spent + unstored;
                match by_model.iter_mut().find(|(name, _)| *name == model) {
                    Some((_, sum)) => *sum = *sum + unstored,
                    None => by_model.push((model, unstored)),
                }
            }
        }
        Ok(CardContext {
            spent,
            spent_by_model: by_model,
            language: self.config.language,
            names_project: self.config.projects.len() > 1,
            leads: access::leads(store, self.config).await?,
        })
    }
}

impl Task {
    fn status_slot(&self) -> String {
        format!("task:{}", self.slug)
    }

    /// The slot of the card under which its steps go, if the room keeps them in a thread.
    pub(in crate::team::board) fn thread(&self, room: &Room) -> Option<String> {
        // A topic is a thread already.
        let has_thread = room.threads && self.place.topic.is_none();
        has_thread.then(|| self.status_slot())
    }
}

/// What needs a person, a warning and the end are more than steps, and stay where all see them.
fn is_step(card: &Card) -> bool {
    card.buttons.is_empty()
        && card.pings.is_empty()
        && !matches!(card.layout, Layout::Task(tone) if tone != Tone::Info)
}

/// START is edited when the order is revised, and BLOCKED when it has been answered.
fn take_slot(task: &mut Task, card: &Card) -> Option<String> {
    if card.has_text(START_TEXT) {
        return Some(format!("task:{}:start", task.slug));
    }
    let block = task
        .run
        .block
        .clone()
        .filter(|_| card.has_text(BLOCKED_TEXT))?;
    let slot = format!("task:{}:blocked:{}", task.slug, task.reporting.log_length);
    task.reporting.blocked_card = Some((slot.clone(), block));
    Some(slot)
}

fn delivery(task: &Task, room: Option<&Room>, card: Card) -> Delivery {
    let mut delivery = Delivery::new(&task.place, card);
    delivery.task = Some(task.id);
    match room {
        Some(room) => delivery.with_default_sender(room.coordinator()),
        None => delivery,
    }
}
