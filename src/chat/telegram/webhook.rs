//! Updates by webhook: setting it, watching it, withdrawing it, and the secret token.

use std::convert::Infallible;

use ring::hmac;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::Telegram;
use super::api::{DeleteWebhook, GetWebhookInfo, SetWebhook, TIMEOUT, call};
use super::intake::{WANTED_UPDATES, store};
use super::poll::explain;
use crate::base::text::head;
use crate::base::time::{MINUTE, Timestamp};
use crate::chat::channel::Disconnect;
use crate::chat::connection::Link;
use crate::chat::webhook::{Answer, Delivery, hex, proves};
use crate::config::Webhook;

/// Nobody has to choose one, so it cannot be weak or missing, and it does not give the bot's token
/// away.
fn secret_token(telegram: &Telegram) -> String {
    hex(hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, telegram.bot.token().as_bytes()),
        b"botfleet webhook",
    ))
}

pub async fn listen(
    telegram: &Telegram,
    link: &Link,
    public: &str,
) -> Result<Infallible, Disconnect> {
    telegram
        .me()
        .await
        .map_err(|failure| explain(telegram, failure))?;
    inspect(telegram).await?;
    let url = format!("{public}{}", Webhook::path(&telegram.account));
    // With more connections, a chat's messages could overtake each other.
    let arguments = json!({
        "url": url, "secret_token": secret_token(telegram), "allowed_updates": WANTED_UPDATES, "max_connections": 1,
    });
    call::<SetWebhook>(&telegram.bot, arguments, TIMEOUT)
        .await
        .map_err(|failure| match explain(telegram, failure) {
            Disconnect::Lost(reason) if reason.to_lowercase().contains("bad webhook") => {
                let fix = "Give a public https address on port 443, 80, 88 or 8443";
                Disconnect::Refused {
                    key: "webhook.url",
                    problem: format!("refused ({reason}). {fix}"),
                }
            }
            other => other,
        })?;
    loop {
        let info = inspect(telegram).await?;
        if info["url"] != url {
            return Err(Disconnect::Lost(
                "another process changed this bot's webhook".into(),
            ));
        }
        match trouble(&info) {
            Some(reason) => link.troubled(&format!(
                "Telegram cannot reach the webhook: {}",
                head(reason, 200)
            )),
            None => link.connected(),
        }
        sleep(MINUTE).await;
    }
}

/// Telegram goes on reporting its last error long after deliveries work again.
fn trouble(info: &Value) -> Option<&str> {
    let failed = Timestamp(info["last_error_date"].as_i64()?.saturating_mul(1000));
    let is_current =
        info["pending_update_count"].as_u64()? > 0 && Timestamp::now().since(failed) < 5 * MINUTE;
    info["last_error_message"].as_str().filter(|_| is_current)
}

/// Makes way for polling. Updates that wait at Telegram are kept.
pub async fn withdraw(telegram: &Telegram) -> Result<(), Disconnect> {
    inspect(telegram).await?;
    let deleted = call::<DeleteWebhook>(&telegram.bot, json!({}), TIMEOUT).await;
    deleted
        .map(drop)
        .map_err(|failure| explain(telegram, failure))
}

/// What Telegram knows of the webhook, unless it is another service's, which is not ours to take.
async fn inspect(telegram: &Telegram) -> Result<Value, Disconnect> {
    let info = call::<GetWebhookInfo>(&telegram.bot, json!({}), TIMEOUT)
        .await
        .map_err(|failure| explain(telegram, failure))?;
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

pub async fn accept(telegram: &Telegram, link: &Link, delivery: Delivery<'_>) -> Answer {
    if !proves(
        delivery.header("x-telegram-bot-api-secret-token"),
        &secret_token(telegram),
    ) {
        return Answer::Rejected("the secret token is wrong or missing");
    }
    let Ok(me) = telegram.me().await else {
        return Answer::Later;
    };
    let update = serde_json::from_slice(delivery.body).unwrap_or_default();
    if store(telegram, link, &me, vec![update]).await {
        Answer::Done(json!({}))
    } else {
        Answer::Later
    }
}
