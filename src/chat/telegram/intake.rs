//! From updates to the inbox, whether they came by polling or by webhook.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Telegram;
use super::api::{AnswerCallbackQuery, call};
use super::update::{Me, Update};
use crate::chat::connection::Link;
use crate::chat::message::receive_all;

pub const WANTED_UPDATES: [&str; 2] = ["message", "callback_query"];
const PRESS_ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns false if anything must be delivered again.
pub async fn store(telegram: &Telegram, link: &Link, me: &Me<'_>, updates: Vec<Value>) -> bool {
    let parsed = updates.iter().filter_map(|update| {
        let update = Update::deserialize(update).map_err(|_| "malformed update");
        let event = update.and_then(|update| {
            Ok((
                update.parse(me)?,
                update.callback_query.map(|press| press.id),
            ))
        });
        let (event, press) = event
            .inspect_err(|reason| tracing::info!(reason, account = %me.account, "ignored"))
            .ok()?;
        Some((press, event))
    });
    let receipts = receive_all(&*link.inbox, parsed.collect()).await;
    let answers = receipts.iter().filter_map(|(press, receipt)| {
        let arguments = json!({"callback_query_id": press.as_ref()?, "text": receipt.as_ref()?.toast.as_deref().unwrap_or_default()});
        Some(call::<AnswerCallbackQuery>(&telegram.bot, arguments, PRESS_ANSWER_TIMEOUT))
    });
    // An answer only ends the button's spinner, so one that fails is no loss.
    join_all(answers).await;
    receipts.iter().all(|(_, receipt)| receipt.is_some())
}
