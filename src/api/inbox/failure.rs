//! Turns a hang or a panic in the handling of a message into an error, and tells the sender why
//! their message could not be handled.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout};

use super::decision::{Decision, Disposition};
use super::parsed_message::ParsedMessage;
use super::{Inbox, sender};
use crate::api::commands::Intent;
use crate::base::time::{DAY, MINUTE};
use crate::base::{lock, random};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Chats, Incoming, Place, Text};
use crate::config::{Config, Platform};
use crate::store::{Error, Result, Store, retry_on_conflict};

/// A store that hangs must not keep the next message from being read, which may be a stop.
const DECISION_TIMEOUT: Duration = Duration::from_secs(10);
const NOTICE_INTERVAL: Duration = MINUTE.saturating_mul(10);
const MAX_RECENT_NOTICES: usize = 1024;

/// Turns a panic into `Error::Unreadable`, because a retry would help with neither.
pub async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    match AssertUnwindSafe(work).catch_unwind().await {
        Ok(result) => result,
        Err(_panic) => Err(Error::Unreadable {
            key: "the event".into(),
            reason: "it caused a panic".into(),
        }),
    }
}

/// A commit that times out may still land. The event's next copy is then a duplicate.
pub async fn with_timeout<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    match timeout(DECISION_TIMEOUT, work).await {
        Ok(result) => result,
        Err(_elapsed) => Err(Error::Unavailable("it does not answer".into())),
    }
}

/// Sends notices without the outbox, for when nothing can be stored. It holds the names of the
/// recent ones, with the time of each.
#[derive(Default)]
pub struct DirectNotices(Mutex<HashMap<String, Instant>>);

impl DirectNotices {
    /// Sends `card` unless a notice of this `name` was sent lately.
    pub fn send_once(&self, chats: &Arc<Chats>, name: &str, place: &Place, card: Card) {
        // The console's room is itself in the store.
        if place.chat.platform() == Platform::Console {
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
                tracing::warn!(
                    %error,
                    chat = %place.chat,
                    "cannot say that the store is unavailable"
                );
            }
        });
    }
}

impl Inbox {
    pub(super) async fn report_unavailable_store(
        &self,
        config: &Config,
        incoming: &Incoming,
        message: &ParsedMessage,
        error: &Error,
    ) {
        let Some(place) = self.place_to_answer(config, incoming, message).await else {
            return;
        };
        let card = Card::error(Text::new("message_not_stored").with("reason", error.to_string()));
        let name = place.chat.to_string();
        self.notices
            .send_once(&self.services.chats, &name, &place, card);
    }

    /// The message counts as handled once the notice is stored, since it would only fail again.
    pub(super) async fn report_internal_error(
        &self,
        config: &Config,
        incoming: &Incoming,
        message: &ParsedMessage,
        error: &Error,
    ) -> Result<Decision> {
        tracing::error!(
            %error,
            chat = %incoming.place.chat,
            id = incoming.key,
            "a message cannot be dealt with"
        );
        let text = Text::new("message_failed");
        if let Some(place) = self.place_to_answer(config, incoming, message).await {
            let store = &self.services.store;
            retry_on_conflict(|| post_error_once(store, &place, incoming, &text)).await?;
        }
        Ok(Decision {
            disposition: Disposition::NoWorkStarted("an internal error"),
            warning: Some(text),
            successor: None,
        })
    }

    /// Where to answer, unless the message is a stranger's or would have gone unanswered anyway.
    async fn place_to_answer(
        &self,
        config: &Config,
        incoming: &Incoming,
        message: &ParsedMessage,
    ) -> Option<Place> {
        let access = self.sender_access(config, incoming).await;
        let role = access.role?;
        let is_listened_to = match &access.room {
            Some(room) => sender::is_listened_to(room, role),
            None => access.may_be_a_room,
        };

        let is_command = message.intent != Intent::Talk && !message.mentions_only_foreign_bots;
        let is_addressed =
            incoming.place.direct || incoming.quote.is_some() || message.mentions_us();
        let opens_discussion = is_listened_to && !message.mentions_others;
        if is_command || is_addressed || opens_discussion {
            Some(access.place)
        } else {
            None
        }
    }
}

/// Replies to the message with an error, unless that was done for another copy of it.
async fn post_error_once(
    store: &Store,
    place: &Place,
    incoming: &Incoming,
    text: &Text,
) -> Result<()> {
    let mut transaction = store.begin();
    let marker = format!("failed:{}:{}", place.chat, incoming.key);
    let is_first_copy = transaction.once_per(DAY, &marker).await?;
    if is_first_copy && !outbox::is_full(store, &place.chat).await? {
        let mut delivery = Delivery::new(place, Card::error(text.clone()));
        delivery.reply_to.clone_from(&incoming.message);
        outbox::post(&mut transaction, &delivery);
    }
    transaction.commit().await
}
