//! Receives updates by webhook. The gateway registers the webhook itself, keeps checking that it
//! works, and authenticates each request by a secret token.

use std::convert::Infallible;
use std::time::Duration;

use ring::hmac;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Telegram;
use super::api::{DeleteWebhook, GetWebhookInfo, SetWebhook};
use super::disconnect::to_disconnect;
use super::intake::{self, WANTED_UPDATES};
use crate::base::text::truncate_end;
use crate::base::time::{MINUTE, Timestamp};
use crate::chat::channel::Disconnect;
use crate::chat::channel_context::ChannelContext;
use crate::chat::webhook::{WebhookRequest, WebhookResponse, hex, matches_secret};
use crate::config::Webhook;

const CHECK_INTERVAL: Duration = MINUTE;
/// Telegram goes on reporting its last error long after deliveries work again.
const MAX_ERROR_AGE: Duration = MINUTE.saturating_mul(5);
const MAX_ERROR_CHARS: usize = 200;

/// The secret is derived from the bot's token, which it does not reveal. Nobody has to choose it,
/// so it cannot be weak or missing.
fn secret_token(telegram: &Telegram) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, telegram.bot.token().as_bytes());
    hex(hmac::sign(&key, b"botfleet webhook"))
}

/// Registers the webhook, and then watches its health. The updates themselves go to [`handle`].
pub async fn listen(
    telegram: &Telegram,
    context: &ChannelContext,
    public_url: &str,
) -> Result<Infallible, Disconnect> {
    telegram
        .me()
        .await
        .map_err(|error| to_disconnect(telegram, error))?;
    own_webhook_info(telegram).await?;
    let url = format!("{public_url}{}", Webhook::path(&telegram.account));
    register(telegram, &url).await?;

    loop {
        let info = own_webhook_info(telegram).await?;
        if info["url"] != url {
            let reason = "another process changed this bot's webhook";
            return Err(Disconnect::Lost(reason.into()));
        }
        if let Some(error) = current_error(&info) {
            let error = truncate_end(error, MAX_ERROR_CHARS);
            context.report_problem(&format!("Telegram cannot reach the webhook: {error}"));
        } else {
            context.report_connected();
        }
        sleep(CHECK_INTERVAL).await;
    }
}

async fn register(telegram: &Telegram, url: &str) -> Result<(), Disconnect> {
    let arguments = json!({
        "url": url,
        "secret_token": secret_token(telegram),
        "allowed_updates": WANTED_UPDATES,
        // With more connections, a chat's messages could overtake each other.
        "max_connections": 1,
    });
    let Err(error) = telegram.call::<SetWebhook>(arguments).await else {
        return Ok(());
    };
    match to_disconnect(telegram, error) {
        Disconnect::Lost(reason) if reason.to_lowercase().contains("bad webhook") => {
            let fix = "Give a public https address on port 443, 80, 88 or 8443";
            Err(Disconnect::Refused {
                key: "webhook.url",
                problem: format!("refused ({reason}). {fix}"),
            })
        }
        other => Err(other),
    }
}

/// Telegram's last error in delivering, if it is recent and updates are still waiting.
fn current_error(info: &Value) -> Option<&str> {
    let failed_at = Timestamp(info["last_error_date"].as_i64()?.saturating_mul(1000));
    let pending = info["pending_update_count"].as_u64()?;
    if pending == 0 || Timestamp::now().since(failed_at) >= MAX_ERROR_AGE {
        return None;
    }
    info["last_error_message"].as_str()
}

/// Removes the webhook, so that polling can work. Updates that wait at Telegram are kept.
pub async fn delete(telegram: &Telegram) -> Result<(), Disconnect> {
    own_webhook_info(telegram).await?;
    telegram
        .call::<DeleteWebhook>(json!({}))
        .await
        .map_err(|error| to_disconnect(telegram, error))?;
    Ok(())
}

/// What Telegram knows of the webhook. It fails if the webhook is another service's, which the
/// gateway must neither replace nor remove.
async fn own_webhook_info(telegram: &Telegram) -> Result<Value, Disconnect> {
    let info = telegram
        .call::<GetWebhookInfo>(json!({}))
        .await
        .map_err(|error| to_disconnect(telegram, error))?;
    let url = info["url"].as_str().unwrap_or_default();
    if url.is_empty() || url.ends_with(&Webhook::path(&telegram.account)) {
        return Ok(info);
    }
    let problem = "another service receives this bot's messages by webhook. Call deleteWebhook, \
                   or use a new bot";
    Err(Disconnect::Refused {
        key: "token",
        problem: problem.into(),
    })
}

pub async fn handle(
    telegram: &Telegram,
    context: &ChannelContext,
    request: WebhookRequest<'_>,
) -> WebhookResponse {
    let given_token = request.header("x-telegram-bot-api-secret-token");
    if !matches_secret(given_token, &secret_token(telegram)) {
        return WebhookResponse::Rejected("the secret token is wrong or missing");
    }
    let Ok(me) = telegram.me().await else {
        return WebhookResponse::RetryLater;
    };

    let update = serde_json::from_slice(request.body).unwrap_or_default();
    let is_stored = intake::receive(telegram, context, &me, vec![update]).await;
    if is_stored {
        WebhookResponse::Accepted(json!({}))
    } else {
        WebhookResponse::RetryLater
    }
}
