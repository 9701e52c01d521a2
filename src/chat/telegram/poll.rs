//! Receives updates by long polling. An update is confirmed to Telegram, by raising the offset of
//! the next poll, only after it is stored.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::{Value, json};
use teloxide::RequestError;
use tokio::time::{sleep, timeout};

use super::api::{CallError, GetUpdates, REQUEST_TIMEOUT, call};
use super::disconnect::{PERSISTENT_CONFLICTS, to_disconnect};
use super::intake::{self, WANTED_UPDATES};
use super::{Telegram, webhook};
use crate::base::lock;
use crate::base::time::HOUR;
use crate::chat::channel::Disconnect;
use crate::chat::channel_context::ChannelContext;

const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(50);
/// A poll that has waited this long without an error has reached Telegram.
const CONNECTED_AFTER: Duration = Duration::from_secs(2);
/// The wait after updates could not be stored. It does not grow like the back-off of a lost
/// connection, since a stop may be among the next updates.
const STORE_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The state of polling, which is kept across reconnects.
#[derive(Clone, Copy, Default)]
pub struct PollState {
    offset: i64,
    /// How many polls in a row Telegram has ended because another one began.
    pub conflicts: u32,
}

pub async fn listen(
    telegram: &Telegram,
    context: &ChannelContext,
) -> Result<Infallible, Disconnect> {
    let is_first = !telegram.username.initialized();
    let me = telegram
        .me()
        .await
        .map_err(|error| to_disconnect(telegram, error))?;
    if is_first {
        context.report_connected();
    }

    loop {
        let updates = poll(telegram, context).await?;
        let offset = next_offset(&updates);
        let is_stored = intake::receive(telegram, context, &me, updates).await;
        if is_stored {
            *lock(&telegram.poll_state) = PollState {
                offset,
                conflicts: 0,
            };
        } else {
            sleep(STORE_RETRY_INTERVAL).await;
        }
    }
}

/// An empty poll resets the offset. After a quiet week Telegram restarts its ids at random, and an
/// old offset would confirm new updates unseen.
fn next_offset(updates: &[Value]) -> i64 {
    let ids = updates
        .iter()
        .filter_map(|update| update["update_id"].as_i64());
    ids.max().map_or(0, |id| id.saturating_add(1))
}

async fn poll(telegram: &Telegram, context: &ChannelContext) -> Result<Vec<Value>, Disconnect> {
    let PollState { offset, conflicts } = *lock(&telegram.poll_state);
    let arguments = json!({
        "offset": offset,
        "timeout": LONG_POLL_TIMEOUT.as_secs(),
        "allowed_updates": WANTED_UPDATES,
    });
    let request = call::<GetUpdates>(
        &telegram.bot,
        arguments,
        LONG_POLL_TIMEOUT + REQUEST_TIMEOUT,
    );
    let mut request = std::pin::pin!(request);
    let result = match timeout(CONNECTED_AFTER, &mut request).await {
        Ok(result) => result,
        Err(_elapsed) => {
            // Two processes with one token each hold the poll for a while, which proves nothing.
            if conflicts < PERSISTENT_CONFLICTS {
                context.report_connected();
            }
            request.await
        }
    };

    let error = match result {
        Ok(updates) => {
            context.report_connected();
            return Ok(updates);
        }
        Err(error) => error,
    };
    if let CallError::Request(RequestError::RetryAfter(wait)) = &error {
        sleep(wait.duration().min(HOUR)).await;
    }
    if error.is_api_error_with("webhook is active") {
        webhook::delete(telegram).await?;
        let reason = "a webhook was still set, and is now removed";
        return Err(Disconnect::Lost(reason.into()));
    }
    Err(to_disconnect(telegram, error))
}
