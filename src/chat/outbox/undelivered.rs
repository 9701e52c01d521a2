//! Messages that the platform keeps failing: setting them aside, and the record of them that
//! `status` shows.

use serde::{Deserialize, Serialize};

use super::QUEUE;
use super::delivery::Delivery;
use crate::base::secret::redact;
use crate::base::time::{DAY, Timestamp};
use crate::chat::{Card, Chats, Live, Place, Text, View};
use crate::config::{ChatId, Config};
use crate::store::{Commit, Result, Store};

const RECORDS: &str = "undelivered:";
/// In one chat. A further one is given up.
const MAX_SET_ASIDE: usize = 20;
const MAX_LISTED: usize = 50;

/// One for each message that is set aside, and one for the last that was given up in its chat.
#[derive(Serialize, Deserialize)]
struct Record {
    chat: ChatId,
    at: Timestamp,
    reason: String,
    is_retried: bool,
}

/// A [`Record`] as it is shown.
#[derive(Serialize)]
pub struct Undelivered {
    pub chat: String,
    pub since: String,
    pub reason: String,
    /// It is set aside. Otherwise it was given up.
    pub is_retried: bool,
}

impl Undelivered {
    /// Those of one chat, or of all.
    pub async fn list(store: &Store, config: &Config, chat: Option<&ChatId>) -> Result<Vec<Self>> {
        let prefix = chat.map_or_else(|| RECORDS.into(), prefix_of);
        let records = store.list::<Record>(&prefix, "", MAX_LISTED).await?;
        let show = |(_, record): (String, Record)| Self {
            chat: record.chat.to_string(),
            since: record.at.format(&config.timezone, "%m-%d %H:%M"),
            reason: record.reason,
            is_retried: record.is_retried,
        };
        Ok(records.into_iter().map(show).collect())
    }
}

fn prefix_of(chat: &ChatId) -> String {
    format!("{RECORDS}{chat}:")
}

fn key_of(delivery: &Delivery) -> String {
    format!("{}{}", prefix_of(&delivery.place.chat), delivery.id)
}

/// The document that names the one set-aside delivery which may still fill this one's slot.
fn aside_key(delivery: &Delivery) -> Option<String> {
    delivery.slot_key().map(|slot| format!("aside:{slot}"))
}

/// Whether a later update to its slot has come up since it was set aside.
pub(super) async fn is_replaced(store: &Store, delivery: &Delivery) -> Result<bool> {
    let Some(key) = aside_key(delivery) else {
        return Ok(false);
    };
    Ok(store.get::<String>(&key).await?.as_ref() != Some(&delivery.id))
}

/// Keeps an earlier update to the slot of `delivery`, if one is set aside, from ever being sent.
pub(super) async fn replace_earlier(store: &Store, delivery: &Delivery) -> Result<()> {
    let Some(key) = aside_key(delivery) else {
        return Ok(());
    };
    let mut commit = Commit::default();
    if store.get::<String>(&key).await?.is_some() {
        commit.delete(&key);
    }
    store.commit(commit).await
}

fn record(delivery: &Delivery, reason: &str, is_retried: bool) -> Record {
    Record {
        chat: delivery.place.chat.clone(),
        at: Timestamp::now(),
        reason: redact(reason).into_owned(),
        is_retried,
    }
}

/// Shows in `status` for a day that a message, or a part of it, may never have arrived.
pub(super) fn note_lost(commit: &mut Commit, delivery: &Delivery, reason: &str) {
    let key = format!("{}last", prefix_of(&delivery.place.chat));
    commit.put_until(
        &key,
        &record(delivery, reason, false),
        Timestamp::now() + DAY,
    );
}

/// Drops what is left of a message, and tells whoever asked to be told.
pub(super) fn give_up(commit: &mut Commit, delivery: &mut Delivery, reason: &str) {
    tracing::error!(chat = %delivery.place.chat, %reason, "a message is undeliverable");
    note_lost(commit, delivery, reason);
    if let Some((queue, job)) = delivery.if_undeliverable.take() {
        commit.enqueue(&queue, &job);
    }
    delivery.advance(String::new());
}

/// For the commit that ends a delivery, however it ends.
pub(super) fn clear(commit: &mut Commit, delivery: &Delivery) {
    if delivery.is_aside {
        commit.delete(&key_of(delivery));
    }
}

impl Chats {
    /// Moves an overdue message to a queue of its own, and returns whether it has. The caller ends
    /// its job.
    ///
    /// The notice that says so is also the test of whose fault it is. If that fails too, the
    /// platform is down, and the chat's messages keep their order.
    pub(super) async fn set_aside(
        &self,
        view: &View,
        commit: &mut Commit,
        delivery: &mut Delivery,
        reason: &str,
    ) -> Result<bool> {
        let Some(via) = view.connection(&delivery.place.via) else {
            return Ok(false);
        };
        // Each try at the notice might show.
        if !via.channel.is_idempotent() && !via.health().state.is_up() {
            return Ok(false);
        }
        let records = self
            .store
            .list::<Record>(&prefix_of(&delivery.place.chat), "", MAX_LISTED)
            .await?;
        let has_room = records
            .iter()
            .filter(|(_, record)| record.is_retried)
            .count()
            < MAX_SET_ASIDE;
        let notice = Card::warning(
            Text::new("set_aside")
                .with("reason", redact(reason))
                .with("is_retried", has_room),
        );
        // The topic may be what fails.
        let chat = Place {
            topic: None,
            ..delivery.place.clone()
        };
        if self
            .send_directly(&chat, &notice, &format!("{}-aside", delivery.id))
            .await
            .is_err()
        {
            return Ok(false);
        }

        // A live card would go on saying that the bot is at work.
        if delivery.slot.is_none()
            && let Some(Live {
                account,
                message: Some(message),
                ..
            }) = &delivery.replaces
            && let Some(connection) = view.connection(account)
            && connection
                .channel
                .delete(&delivery.place, message)
                .await
                .is_ok()
        {
            delivery.replaces = None;
        }
        if !has_room {
            give_up(commit, delivery, reason);
            return Ok(false);
        }
        tracing::error!(chat = %delivery.place.chat, %reason, "a message is set aside");
        delivery.is_aside = true;
        if let Some(key) = aside_key(delivery) {
            commit.put_until(&key, &delivery.id, Timestamp::now() + 14 * DAY);
        }
        // It outlasts the delivery, whose end removes it.
        commit.put_until(
            &key_of(delivery),
            &record(delivery, reason, true),
            Timestamp::now() + 2 * DAY,
        );
        let queue = format!("{QUEUE}{}:aside:{}", delivery.place.chat, delivery.id);
        commit.enqueue_placed(&super::placement(delivery), &queue, delivery);
        Ok(true)
    }
}
