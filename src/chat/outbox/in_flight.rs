//! The cards that a chat may show already, although the store does not know them yet.
//!
//! A reply to such a card can arrive before the platform has told us the card's id. It has to wait
//! for that, or it would count as a reply to nothing.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::base::lock;
use crate::chat::{Chats, Incoming, QuotableMessage};
use crate::config::ChatId;

/// A reply is not acknowledged while it waits, and Feishu sends it again after three seconds.
const MAX_WAIT: Duration = Duration::from_secs(2);

/// A chat's outbox makes one call at a time. Its token is cancelled once the result is stored.
#[derive(Default)]
pub(in crate::chat) struct InFlight(Mutex<HashMap<ChatId, CancellationToken>>);

impl InFlight {
    /// The call is in flight until the result is dropped.
    pub(super) fn begin(&self, chat: &ChatId) -> DropGuard {
        let ended = CancellationToken::new();
        let mut calls = lock(&self.0);
        calls.retain(|_, call| !call.is_cancelled());
        calls.insert(chat.clone(), ended.clone());
        ended.drop_guard()
    }

    fn call_to(&self, chat: &ChatId) -> Option<CancellationToken> {
        let call = lock(&self.0).get(chat).cloned();
        call.filter(|call| !call.is_cancelled())
    }
}

impl Chats {
    /// Waits if `incoming` may be a reply to the card that is being sent.
    pub async fn wait_for_quoted_card(&self, incoming: &Incoming) {
        let place = &incoming.place;
        if let Some(quote) = &incoming.quote
            && let Some(call) = self.in_flight.call_to(&place.chat)
        {
            let waiting = async {
                if let Ok(None) = QuotableMessage::load(&self.store, place, quote).await {
                    call.cancelled().await;
                }
            };
            let _ = tokio::time::timeout(MAX_WAIT, waiting).await;
        }
    }
}
