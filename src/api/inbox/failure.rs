//! Tells a person why their message could not be dealt with.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use super::Inbox;
use super::arrival::Decided;
use super::reading::Reading;
use crate::api::commands::Parsed;
use crate::base::time::{DAY, MINUTE};
use crate::base::{lock, random};
use crate::chat::access::Role;
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Chats, Incoming, Place, Text};
use crate::config::{Config, ListenMode, Platform};
use crate::store::{Error, Result, retry_on_conflict};

const NOTICE_INTERVAL: Duration = MINUTE.saturating_mul(10);
const MAX_RECENT_NOTICES: usize = 1024;

/// The notices that were lately sent past the outbox, because nothing could be stored.
#[derive(Default)]
pub struct Notices(Mutex<HashMap<String, Instant>>);

impl Notices {
    /// Sends `card` unless one of this `name` was sent lately.
    pub fn send_once(&self, chats: &Arc<Chats>, name: &str, place: &Place, card: Card) {
        // The console's room is itself in the store.
        if place.chat.0 == Platform::Web {
            return;
        }
        let mut recent = lock(&self.0);
        recent.retain(|_, sent| sent.elapsed() < NOTICE_INTERVAL);
        if recent.contains_key(name) || recent.len() >= MAX_RECENT_NOTICES {
            return;
        }
        recent.insert(name.into(), Instant::now());
        let chats = chats.clone();
        let place = place.clone();
        tokio::spawn(async move {
            if let Err(error) = chats.send_directly(&place, &card, &random::id()).await {
                tracing::warn!(%error, chat = %place.chat, "cannot say that the store is unavailable");
            }
        });
    }
}

impl Inbox {
    /// Where to answer, unless the message is a stranger's or would have gone unanswered anyway.
    async fn place_to_answer(
        &self,
        config: &Config,
        incoming: &Incoming,
        reading: &Reading,
    ) -> Option<Place> {
        let standing = self.standing(config, incoming).await;
        let role = standing.role?;
        let is_listened_to = match &standing.room {
            Some(room) => {
                room.listen == ListenMode::All
                    || room.listen == ListenMode::Leads && role == Role::Lead
            }
            None => standing.may_be_a_room,
        };
        let is_a_command = reading.command != Parsed::Talk && !reading.only_foreign_bots;
        let is_addressed =
            incoming.place.direct || incoming.quote.is_some() || reading.mentions_us();
        (is_a_command || is_addressed || is_listened_to && !reading.others)
            .then_some(standing.place)
    }

    pub(super) async fn report_unavailable_store(
        &self,
        config: &Config,
        incoming: &Incoming,
        reading: &Reading,
        error: &Error,
    ) {
        let Some(place) = self.place_to_answer(config, incoming, reading).await else {
            return;
        };
        let card = Card::error(Text::new("message_not_stored").with("reason", error.to_string()));
        self.notices
            .send_once(&self.services.chats, &place.chat.to_string(), &place, card);
    }

    /// The message counts as dealt with once the reason is stored, since it would only fail again.
    pub(super) async fn report_internal_error(
        &self,
        config: &Config,
        incoming: &Incoming,
        reading: &Reading,
        error: &Error,
    ) -> Result<Decided> {
        tracing::error!(%error, chat = %incoming.place.chat, id = incoming.key, "a message cannot be dealt with");
        let text = Text::new("message_failed");
        if let Some(place) = self.place_to_answer(config, incoming, reading).await {
            let store = &self.services.store;
            let post = || async {
                let mut transaction = store.begin();
                let is_first_copy = transaction
                    .once_per(DAY, &format!("failed:{}:{}", place.chat, incoming.key))
                    .await?;
                if is_first_copy && !outbox::is_full(store, &place.chat).await? {
                    let mut delivery = Delivery::new(&place, Card::error(text.clone()));
                    delivery.reply_to.clone_from(&incoming.message);
                    outbox::post(&mut transaction, &delivery);
                }
                transaction.commit().await
            };
            retry_on_conflict(post).await?;
        }
        Ok(Decided {
            ignored: Some("an internal error"),
            complaint: Some(text),
        })
    }
}
