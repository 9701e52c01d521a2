//! Passes Telegram's updates to the inbox, whether they came by polling or by webhook.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Telegram;
use super::api::{AnswerCallbackQuery, call};
use super::update::{Me, Update};
use crate::chat::Event;
use crate::chat::channel_context::ChannelContext;
use crate::chat::inbox::receive_all;

pub const WANTED_UPDATES: [&str; 3] = ["message", "edited_message", "callback_query"];
const PRESS_ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns false if anything must be delivered again.
pub async fn receive(
    telegram: &Telegram,
    context: &ChannelContext,
    me: &Me<'_>,
    updates: Vec<Value>,
) -> bool {
    let mut events = Vec::new();
    for update in &updates {
        match parse(update, me) {
            Ok(event) => events.push(event),
            Err(reason) => tracing::info!(reason, account = %me.account, "ignored"),
        }
    }
    let receipts = receive_all(&*context.inbox, events).await;

    let mut answers = Vec::new();
    for (press_id, receipt) in &receipts {
        if let Some(press_id) = press_id
            && let Some(receipt) = receipt
        {
            let toast = receipt.toast.as_deref().unwrap_or_default();
            let arguments = json!({"callback_query_id": press_id, "text": toast});
            answers.push(call::<AnswerCallbackQuery>(
                &telegram.bot,
                arguments,
                PRESS_ANSWER_TIMEOUT,
            ));
        }
    }
    // An answer only ends the button's spinner, so one that fails is no loss.
    join_all(answers).await;

    receipts.iter().all(|(_, receipt)| receipt.is_some())
}

/// Returns the event, and for a button press the id under which to answer it.
fn parse(update: &Value, me: &Me) -> Result<(Option<String>, Event), &'static str> {
    let update = Update::deserialize(update).map_err(|_| "malformed update")?;
    let event = update.parse(me)?;
    let press_id = update.callback_query.map(|press| press.id);
    Ok((press_id, event))
}
