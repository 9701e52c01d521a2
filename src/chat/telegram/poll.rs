//! Long polling. An update is confirmed to Telegram only after it is stored.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::{Value, json};
use teloxide::{ApiError, RequestError};
use tokio::time::{sleep, timeout};

use super::api::{Failure, GetUpdates, TIMEOUT, call};
use super::intake::{WANTED_UPDATES, store};
use super::{Telegram, webhook};
use crate::base::lock;
use crate::base::time::HOUR;
use crate::chat::channel::{Disconnect, SendError};
use crate::chat::connection::Link;

const LONG_POLL: Duration = Duration::from_secs(50);
/// A poll that has waited this long without an error has reached Telegram.
const HELD: Duration = Duration::from_secs(2);
const WHILE_NOT_STORED: Duration = Duration::from_secs(1);
const LASTING_CONFLICT: u32 = 3;

/// What outlasts one connection.
#[derive(Clone, Copy, Default)]
pub struct Position {
    offset: i64,
    conflicts: u32,
}

pub async fn listen(telegram: &Telegram, link: &Link) -> Result<Infallible, Disconnect> {
    let is_first = !telegram.username.initialized();
    let me = telegram
        .me()
        .await
        .map_err(|failure| explain(telegram, failure))?;
    if is_first {
        link.connected();
    }
    loop {
        let updates = poll(telegram, link).await?;
        // After a quiet week ids start again at random, and an old offset would confirm them
        // unseen.
        let offset = updates
            .iter()
            .filter_map(|update| update["update_id"].as_i64())
            .max()
            .map_or(0, |id| id.saturating_add(1));
        if !store(telegram, link, &me, updates).await {
            // Not the growing wait of a lost connection, since a stop may be among the next
            // updates.
            sleep(WHILE_NOT_STORED).await;
            continue;
        }
        *lock(&telegram.position) = Position {
            offset,
            conflicts: 0,
        };
    }
}

async fn poll(telegram: &Telegram, link: &Link) -> Result<Vec<Value>, Disconnect> {
    let Position { offset, conflicts } = *lock(&telegram.position);
    let arguments = json!({"offset": offset, "timeout": LONG_POLL.as_secs(), "allowed_updates": WANTED_UPDATES});
    let mut request = std::pin::pin!(call::<GetUpdates>(
        &telegram.bot,
        arguments,
        LONG_POLL + TIMEOUT
    ));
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
    if matches!(&answer, Err(Failure::Request(RequestError::Api(error))) if error.to_string().contains("webhook is active"))
    {
        webhook::withdraw(telegram).await?;
        return Err(Disconnect::Lost(
            "a webhook was still set, and is now removed".into(),
        ));
    }
    answer
        .inspect(|_| link.connected())
        .map_err(|failure| explain(telegram, failure))
}

pub fn explain(telegram: &Telegram, failure: Failure) -> Disconnect {
    let refused = |problem: &str| Disconnect::Refused {
        key: "token",
        problem: problem.into(),
    };
    match failure {
        Failure::Request(RequestError::Api(ApiError::InvalidToken)) => {
            refused("Telegram refused it. Copy the token again from BotFather")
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
