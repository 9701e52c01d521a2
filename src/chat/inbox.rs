//! Hands a platform's events to the rest of the gateway, which implements [`EventSink`].
//!
//! The events of one chat are handled in order, except that a stop command may overtake an event
//! that is slow or has failed.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use futures_util::future::{BoxFuture, join, join_all};
use tokio::time::timeout;

use super::Event;
use crate::config::ChatId;
use crate::store;

/// How long a stop waits for an event in front of it.
const MAX_STOP_DELAY: Duration = Duration::from_secs(1);

/// Confirms that an event is handled, and that whatever it changed is stored.
#[derive(Debug, Default)]
pub struct Receipt {
    /// A short text to show to the person who pressed a button.
    pub toast: Option<String>,
}

/// Decides what an event means. An error asks the platform to deliver it again.
pub trait EventSink: Send + Sync {
    fn receive(&self, event: Event) -> BoxFuture<'_, store::Result<Receipt>>;

    /// Handles the event if it is a stop, and returns `None` otherwise. It is called for events
    /// that wait behind a slow or failed one.
    fn receive_if_a_stop(&self, _event: Event) -> BoxFuture<'_, Option<store::Result<Receipt>>> {
        Box::pin(std::future::ready(None))
    }
}

/// Hands over a batch in order within each chat, and in parallel across chats so that their commits
/// share a disk sync.
///
/// A `Tag` is whatever the caller needs to acknowledge an event. Each comes back with its receipt,
/// or with `None` if the event must be delivered again.
pub(super) async fn receive_all<Tag>(
    inbox: &dyn EventSink,
    events: Vec<(Tag, Event)>,
) -> Vec<(Tag, Option<Receipt>)> {
    let mut by_chat: HashMap<ChatId, Vec<(Tag, Event)>> = HashMap::new();
    for (tag, event) in events {
        let chat = match &event {
            Event::Message(incoming) | Event::Anonymous(incoming) => &incoming.place.chat,
            Event::Recalled { chat, .. } | Event::ChatMoved { to: chat, .. } => chat,
        };
        by_chat.entry(chat.clone()).or_default().push((tag, event));
    }

    let chats = by_chat
        .into_values()
        .map(|events| receive_in_order(inbox, events.into()));
    join_all(chats).await.into_iter().flatten().collect()
}

/// Hands over the events of one chat. After a failure, only the stops behind it are handled.
async fn receive_in_order<Tag>(
    inbox: &dyn EventSink,
    mut waiting: VecDeque<(Tag, Event)>,
) -> Vec<(Tag, Option<Receipt>)> {
    let mut receipts = Vec::new();
    while let Some((tag, event)) = waiting.pop_front() {
        let mut receiving = inbox.receive(event);
        let (result, stops) = match timeout(MAX_STOP_DELAY, &mut receiving).await {
            Ok(Ok(receipt)) => (Ok(receipt), Vec::new()),
            Ok(Err(error)) => (Err(error), receive_stops(inbox, &mut waiting).await),
            Err(_elapsed) => join(receiving, receive_stops(inbox, &mut waiting)).await,
        };

        let is_stored = result.is_ok() && stops.iter().all(|(_, receipt)| receipt.is_some());
        receipts.push((tag, receipt_or_log(result)));
        receipts.extend(stops);
        if !is_stored {
            receipts.extend(waiting.drain(..).map(|(tag, _)| (tag, None)));
        }
    }
    receipts
}

/// Takes the stops out of `waiting`, and hands them over all at once.
async fn receive_stops<Tag>(
    inbox: &dyn EventSink,
    waiting: &mut VecDeque<(Tag, Event)>,
) -> Vec<(Tag, Option<Receipt>)> {
    let attempts: Vec<_> = waiting
        .iter()
        .map(|(_, event)| inbox.receive_if_a_stop(event.clone()))
        .collect();
    let results = join_all(attempts).await;

    let mut receipts = Vec::new();
    for ((tag, event), result) in std::mem::take(waiting).into_iter().zip(results) {
        match result {
            Some(result) => receipts.push((tag, receipt_or_log(result))),
            None => waiting.push_back((tag, event)),
        }
    }
    receipts
}

fn receipt_or_log(result: store::Result<Receipt>) -> Option<Receipt> {
    match result {
        Ok(receipt) => Some(receipt),
        Err(error) => {
            tracing::warn!(%error, "not stored");
            None
        }
    }
}
