//! From an envelope to its acknowledgement, whether it came by the long connection or by webhook.

use serde_json::{Value, json};

use super::frame::Ack;
use super::{Feishu, event};
use crate::chat::connection::Link;
use crate::chat::message::receive_all;

/// Gives the events to the inbox, and says how to acknowledge each.
pub async fn store<Tag>(
    feishu: &Feishu,
    link: &Link,
    events: Vec<(Tag, Value)>,
) -> Vec<(Tag, Ack)> {
    let (mut acks, mut parsed) = (Vec::new(), Vec::new());
    for (tag, envelope) in events {
        let me = match event::has_mentions(&envelope) {
            true => feishu
                .identity()
                .await
                .map(|identity| identity.open_id.as_str()),
            false => Some(""),
        };
        match me.map(|me| event::parse(&envelope, &link.connection.account.id, me)) {
            Some(Ok(event)) => parsed.push(((tag, event::is_press(&envelope)), event)),
            // Sent again, it would be no easier to read.
            Some(Err(reason)) => {
                tracing::info!(reason, account = %link.connection.account.id, "ignored");
                acks.push((tag, Ack::Stored));
            }
            None => acks.push((tag, Ack::Failed)),
        }
    }
    for ((tag, is_press), receipt) in receive_all(&*link.inbox, parsed).await {
        let ack = match receipt.map(|receipt| receipt.toast) {
            Some(Some(toast)) if is_press => {
                Ack::Answered(json!({"toast": {"type": "warning", "content": toast}}))
            }
            Some(_) if is_press => Ack::Answered(json!({})),
            Some(_) => Ack::Stored,
            None => Ack::Failed,
        };
        acks.push((tag, ack));
    }
    acks
}
