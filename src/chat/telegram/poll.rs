//! Long polling. An update is confirmed to Telegram only after it is stored.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use teloxide::{ApiError, RequestError};
use tokio::time::{sleep, timeout};

use super::Telegram;
use super::api::{AnswerCallbackQuery, Failure, GetMe, GetUpdates, TIMEOUT, call};
use super::update::{Me, Update};
use crate::base::lock;
use crate::base::time::HOUR;
use crate::chat::channel::{Disconnect, SendError};
use crate::chat::connection::Link;
use crate::chat::message::receive_all;

const LONG_POLL: Duration = Duration::from_secs(50);
/// A poll that has waited this long without an error has reached Telegram.
const HELD: Duration = Duration::from_secs(2);
const PRESS_ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const LASTING_CONFLICT: u32 = 3;

/// What outlasts one connection.
#[derive(Clone, Copy, Default)]
pub struct Position {
    offset: i64,
    conflicts: u32,
}

pub async fn listen(telegram: &Telegram, link: &Link) -> Result<Infallible, Disconnect> {
    let introduce = async || {
        let me =
            call::<GetMe>(&telegram.bot, json!({}), TIMEOUT).await.map_err(|failure| explain(telegram, failure))?;
        link.connected();
        Ok(me.username.unwrap_or_default())
    };
    let me = Me { account: &telegram.account, username: telegram.username.get_or_try_init(introduce).await? };
    loop {
        let updates = poll(telegram, link).await?;
        // After a quiet week ids start again at random, and an old offset would confirm them unseen.
        let offset =
            updates.iter().filter_map(|update| update["update_id"].as_i64()).max().map_or(0, |id| id.saturating_add(1));
        if !store(telegram, link, &me, updates).await {
            return Err(Disconnect::Lost("the store is unavailable".into()));
        }
        *lock(&telegram.position) = Position { offset, conflicts: 0 };
    }
}

async fn poll(telegram: &Telegram, link: &Link) -> Result<Vec<Value>, Disconnect> {
    let Position { offset, conflicts } = *lock(&telegram.position);
    let arguments =
        json!({"offset": offset, "timeout": LONG_POLL.as_secs(), "allowed_updates": ["message", "callback_query"]});
    let mut request = std::pin::pin!(call::<GetUpdates>(&telegram.bot, arguments, LONG_POLL + TIMEOUT));
    let answer = match timeout(HELD, &mut request).await {
        Ok(answer) => answer,
        Err(_) => {
            // Two rivals each hold the poll for a while, which is no sign of health.
            if conflicts < LASTING_CONFLICT {
                link.connected();
            }
            request.await
        }
    };
    if let Err(Failure::Request(RequestError::RetryAfter(wait))) = &answer {
        sleep(wait.duration().min(HOUR)).await;
    }
    answer.inspect(|_| link.connected()).map_err(|failure| explain(telegram, failure))
}

/// Returns false if anything must be delivered again.
async fn store(telegram: &Telegram, link: &Link, me: &Me<'_>, updates: Vec<Value>) -> bool {
    let parsed = updates.iter().filter_map(|update| {
        let update = Update::deserialize(update).map_err(|_| "malformed update");
        let event = update.and_then(|update| Ok((update.parse(me)?, update.callback_query.map(|press| press.id))));
        let (event, press) =
            event.inspect_err(|reason| tracing::info!(reason, account = %me.account, "ignored")).ok()?;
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

fn explain(telegram: &Telegram, failure: Failure) -> Disconnect {
    let refused = |problem: &str| Disconnect::Refused { key: "token", problem: problem.into() };
    match failure {
        Failure::Request(RequestError::Api(ApiError::InvalidToken)) => {
            refused("Telegram refused it. Copy the token again from BotFather")
        }
        Failure::Request(RequestError::Api(error)) if error.to_string().contains("webhook is active") => {
            refused("another service receives this bot's messages by webhook. Call deleteWebhook, or use a new bot")
        }
        Failure::Request(RequestError::Api(error)) if error.to_string().contains("Conflict") => {
            let mut position = lock(&telegram.position);
            position.conflicts += 1;
            Disconnect::Lost(match position.conflicts {
                ..LASTING_CONFLICT => "the poll was cut short".into(),
                _ => "another process is using this token".into(),
            })
        }
        other => match other.into() {
            SendError::Unknown(reason) => Disconnect::Lost(reason),
            error => Disconnect::Lost(error.to_string()),
        },
    }
}
