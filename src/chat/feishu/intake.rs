//! Passes Feishu's events to the inbox and decides how to acknowledge each, whether they came over
//! the WebSocket or by webhook.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::timeout;

use super::frame::Ack;
use super::{Feishu, event, fetched};
use crate::chat::Receipt;
use crate::chat::channel_context::ChannelContext;
use crate::chat::inbox::receive_all;

/// Shorter than the three seconds that Feishu waits for an event's acknowledgement.
const FETCH_TIMEOUT: Duration = Duration::from_secs(2);

/// Takes each event's JSON envelope with a tag of the caller's, and returns each tag with its
/// acknowledgement, in no particular order.
pub async fn receive<Tag>(
    feishu: &Feishu,
    context: &ChannelContext,
    envelopes: Vec<(Tag, Value)>,
) -> Vec<(Tag, Ack)> {
    let account = &context.account.id;
    let mut acks = Vec::new();
    let mut events = Vec::new();
    for (tag, mut envelope) in envelopes {
        if let Some(item) = fetch_missing_content(feishu, &envelope).await {
            if item["deleted"] == true {
                tracing::info!(reason = "recalled", %account, "ignored");
                acks.push((tag, Ack::Stored));
                continue;
            }
            fetched::fill_in(&mut envelope["event"]["message"], &item);
        }

        // The bot's own id is needed only to recognise mentions of it.
        let mut own_open_id = "";
        if event::has_mentions(&envelope) {
            let Some(identity) = feishu.identity().await else {
                acks.push((tag, Ack::Failed));
                continue;
            };
            own_open_id = &identity.open_id;
        }

        match event::parse(&envelope, account, own_open_id) {
            Ok(event) => events.push(((tag, event::is_press(&envelope)), event)),
            // It is acknowledged, since a second delivery would be no different.
            Err(reason) => {
                tracing::info!(reason, %account, "ignored");
                acks.push((tag, Ack::Stored));
            }
        }
    }

    for ((tag, is_press), receipt) in receive_all(&*context.inbox, events).await {
        acks.push((tag, ack_for(receipt, is_press)));
    }
    acks
}

/// An event can come without content, as when its message was recalled at once.
async fn fetch_missing_content(feishu: &Feishu, envelope: &Value) -> Option<Value> {
    let fetching = feishu.fetch_items(event::without_content(envelope)?);
    let items = timeout(FETCH_TIMEOUT, fetching).await.ok()?.ok()?;
    items.into_iter().next()
}

fn ack_for(receipt: Option<Receipt>, is_press: bool) -> Ack {
    let Some(receipt) = receipt else {
        return Ack::Failed;
    };
    if !is_press {
        return Ack::Stored;
    }
    Ack::Answered(match receipt.toast {
        Some(toast) => json!({"toast": {"type": "warning", "content": toast}}),
        None => json!({}),
    })
}
