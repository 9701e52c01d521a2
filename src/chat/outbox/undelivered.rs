//! Messages that the platform keeps failing. Such a message is set aside: it moves to a queue of
//! its own, so that its chat can go on. `status` shows those that are set aside or given up.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::QUEUE_PREFIX;
use super::delivery::{Delivery, SLOT_TTL};
use crate::base::secret::redact;
use crate::base::time::{DAY, Timestamp};
use crate::chat::channel::SendError;
use crate::chat::{Card, Chats, Place, Snapshot, Text};
use crate::config::{ChatId, Config};
use crate::store::{Collection, Commit, Key, Result, Store};

const RECORDS: Collection<Record> = Collection::new("undelivered:");
/// For each slot, the id of the one set-aside delivery that may still fill it.
const SLOT_CLAIMS: Collection<String> = Collection::new("aside:");

const LOST_RECORD_TTL: Duration = DAY;
/// Longer than a delivery is retried. The end of the delivery removes the record.
const SET_ASIDE_RECORD_TTL: Duration = DAY.saturating_mul(2);
/// The limit for one chat. A further message is given up.
const MAX_SET_ASIDE: usize = 20;
const MAX_LISTED: usize = 50;

/// A chat has one for each message that is set aside, and one for the last that was given up.
#[derive(Serialize, Deserialize)]
struct Record {
    chat: ChatId,
    at: Timestamp,
    reason: String,
    is_retried: bool,
}

/// A message that has not arrived, as `status` and the console show it.
#[derive(Serialize)]
pub struct Undelivered {
    pub chat: String,
    pub since: String,
    pub reason: String,
    /// True if it is set aside, and false if it was given up.
    pub is_retried: bool,
}

impl Undelivered {
    /// Lists those of one chat, or with `None` of all chats.
    pub async fn list(store: &Store, config: &Config, chat: Option<&ChatId>) -> Result<Vec<Self>> {
        let collection = chat.map_or(RECORDS, records_of);
        let records = store.list(&collection, "", MAX_LISTED).await?;
        let show = |(_, record): (String, Record)| Self {
            chat: record.chat.to_string(),
            since: record.at.format(&config.timezone, "%m-%d %H:%M"),
            reason: record.reason,
            is_retried: record.is_retried,
        };
        Ok(records.into_iter().map(show).collect())
    }
}

impl Record {
    fn new(delivery: &Delivery, reason: &str, is_retried: bool) -> Self {
        Self {
            chat: delivery.place.chat.clone(),
            at: Timestamp::now(),
            reason: redact(reason).into_owned(),
            is_retried,
        }
    }
}

fn records_of(chat: &ChatId) -> Collection<Record> {
    RECORDS.starting_with(format!("{chat}:"))
}

fn record_key(delivery: &Delivery) -> Key<Record> {
    records_of(&delivery.place.chat).key(&delivery.id)
}

fn slot_claim_key(delivery: &Delivery) -> Option<Key<String>> {
    let slot_key = delivery.slot_key()?;
    Some(SLOT_CLAIMS.key(slot_key.as_str()))
}

/// Whether a later update to its slot has come up since `delivery` was set aside.
pub(super) async fn is_superseded(store: &Store, delivery: &Delivery) -> Result<bool> {
    let Some(key) = slot_claim_key(delivery) else {
        return Ok(false);
    };
    let claimant = store.get(&key).await?;
    Ok(claimant.as_ref() != Some(&delivery.id))
}

/// Keeps an earlier update to the slot of `delivery`, if one is set aside, from ever being sent.
pub(super) async fn supersede_earlier(store: &Store, delivery: &Delivery) -> Result<()> {
    let Some(key) = slot_claim_key(delivery) else {
        return Ok(());
    };
    let mut commit = Commit::default();
    if store.get(&key).await?.is_some() {
        commit.delete(&key);
    }
    store.commit(commit).await
}

/// Records for `status` that a message, or a part of it, may never have arrived.
pub(super) fn record_lost(commit: &mut Commit, delivery: &Delivery, reason: &str) {
    let key = records_of(&delivery.place.chat).key("last");
    let record = Record::new(delivery, reason, false);
    commit.put_until(&key, &record, Timestamp::now() + LOST_RECORD_TTL);
}

/// Drops what is left of a message, and enqueues its `if_undeliverable` job.
pub(super) fn give_up(commit: &mut Commit, delivery: &mut Delivery, reason: &str) {
    tracing::error!(chat = %delivery.place.chat, %reason, "a message is undeliverable");
    record_lost(commit, delivery, reason);
    if let Some((queue, job)) = delivery.if_undeliverable.take() {
        commit.enqueue(&queue, &job);
    }
    delivery.advance(String::new());
}

/// Removes the record of a set-aside delivery, in the commit that ends it.
pub(super) fn clear(commit: &mut Commit, delivery: &Delivery) {
    if delivery.is_aside {
        commit.delete(&record_key(delivery));
    }
}

impl Chats {
    /// Moves an overdue message to a queue of its own. If it returns true, the caller must end the
    /// message's present job.
    ///
    /// The notice that tells the chat also tests whether this message is at fault. If the notice
    /// fails too, the platform is down, and the chat's messages keep their order.
    pub(super) async fn set_aside(
        &self,
        snapshot: &Snapshot,
        commit: &mut Commit,
        delivery: &mut Delivery,
        reason: &str,
    ) -> Result<bool> {
        let Some(via) = snapshot.connection(&delivery.place.via) else {
            return Ok(false);
        };
        // Without idempotency, each attempt at the notice during an outage might show.
        if !via.channel.is_idempotent() && !via.is_up() {
            return Ok(false);
        }

        let collection = records_of(&delivery.place.chat);
        let records = self.store.list(&collection, "", MAX_LISTED).await?;
        let already_aside = records
            .iter()
            .filter(|(_, record)| record.is_retried)
            .count();
        let is_retried = already_aside < MAX_SET_ASIDE;
        let notified = self
            .send_set_aside_notice(delivery, reason, is_retried)
            .await;
        if notified.is_err() {
            return Ok(false);
        }

        delete_live_card(snapshot, delivery).await;
        if !is_retried {
            give_up(commit, delivery, reason);
            return Ok(false);
        }
        move_to_own_queue(commit, delivery, reason);
        Ok(true)
    }

    async fn send_set_aside_notice(
        &self,
        delivery: &Delivery,
        reason: &str,
        is_retried: bool,
    ) -> std::result::Result<(), SendError> {
        let text = Text::new("set_aside")
            .with("reason", redact(reason))
            .with("is_retried", is_retried);
        // The topic may be what fails.
        let place = Place {
            topic: None,
            ..delivery.place.clone()
        };
        let idempotency_key = format!("{}-aside", delivery.id);
        self.send_directly(&place, &Card::warning(text), &idempotency_key)
            .await
    }
}

/// Tries to delete the delivery's live card, which would go on saying that the bot is at work.
async fn delete_live_card(snapshot: &Snapshot, delivery: &mut Delivery) {
    if delivery.slot.is_none()
        && let Some(live) = &delivery.replaces
        && let Some(message) = &live.message
        && let Some(connection) = snapshot.connection(&live.account)
    {
        let deleted = connection.channel.delete(&delivery.place, message).await;
        if deleted.is_ok() {
            delivery.replaces = None;
        }
    }
}

fn move_to_own_queue(commit: &mut Commit, delivery: &mut Delivery, reason: &str) {
    tracing::error!(chat = %delivery.place.chat, %reason, "a message is set aside");
    delivery.is_aside = true;
    if let Some(key) = slot_claim_key(delivery) {
        commit.put_until(&key, &delivery.id, Timestamp::now() + SLOT_TTL);
    }

    let record = Record::new(delivery, reason, true);
    commit.put_until(
        &record_key(delivery),
        &record,
        Timestamp::now() + SET_ASIDE_RECORD_TTL,
    );
    let queue = format!(
        "{QUEUE_PREFIX}{}:aside:{}",
        delivery.place.chat, delivery.id
    );
    commit.enqueue_placed(&super::placement(delivery), &queue, delivery);
}
