//! Receives events by webhook. A request must have the right signature, decrypt with the app's key,
//! carry its verification token, and be recent.

use std::convert::Infallible;
use std::time::Duration;

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::BAD_CREDENTIALS_FIX;
use super::content::field;
use super::frame::Ack;
use super::{Feishu, event, intake};
use crate::base::time::{HOUR, MINUTE, Timestamp};
use crate::chat::channel::{Disconnect, RefusalKind, SendError};
use crate::chat::channel_context::ChannelContext;
use crate::chat::webhook::{WebhookRequest, WebhookResponse, hex, matches_secret};
use crate::config::Webhook;

/// Feishu's last retry comes after a little over seven hours. Within this window, the inbox
/// recognises a repeat by its id.
const EVENT_WINDOW: Duration = HOUR.saturating_mul(8);
/// A press is never delivered again, so this only allows for a clock that is off.
const PRESS_WINDOW: Duration = MINUTE.saturating_mul(5);
/// Only the small challenge comes unsigned, so nothing larger is decrypted for a stranger.
const MAX_UNSIGNED_BYTES: usize = 1024;
const IV_BYTES: usize = 16;
const BAD_SIGNATURE: &str = "the signature is wrong or missing; check webhook.encrypt_key";

/// What an authentic request holds.
#[derive(Debug, PartialEq)]
pub(super) enum Payload {
    /// A value to echo, with which Feishu tests the webhook's address.
    Challenge(Value),
    /// An event's envelope.
    Event(Value),
}

/// There is nothing to connect to, so this only checks that the app can make calls.
pub async fn listen(feishu: &Feishu, context: &ChannelContext) -> Result<Infallible, Disconnect> {
    if feishu.identity().await.is_none() {
        match feishu.api.get("bot/v3/info", &[]).await {
            Err(SendError::Refused(RefusalKind::Account, reason)) => {
                return Err(Disconnect::Refused {
                    key: "app_secret",
                    problem: format!("refused ({reason}). {BAD_CREDENTIALS_FIX}"),
                });
            }
            // An app can be published only after its webhook has answered the challenge.
            Ok(_) | Err(SendError::Refused(..)) => {}
            Err(error) => return Err(Disconnect::Lost(error.to_string())),
        }
    }
    context.report_connected();
    std::future::pending().await
}

pub async fn handle(
    feishu: &Feishu,
    context: &ChannelContext,
    request: WebhookRequest<'_>,
) -> WebhookResponse {
    let Some(Webhook::Feishu {
        encrypt_key,
        verification_token,
    }) = &context.account.webhook
    else {
        return WebhookResponse::NoSuchWebhook;
    };
    let key = encrypt_key.expose();
    let token = verification_token.expose();
    let envelope = match verify(request, key, token, Timestamp::now()) {
        Err(reason) => return WebhookResponse::Rejected(reason),
        Ok(Payload::Challenge(challenge)) => {
            return WebhookResponse::Accepted(json!({"challenge": challenge}));
        }
        Ok(Payload::Event(envelope)) => envelope,
    };

    let mut acks = intake::receive(feishu, context, vec![((), envelope)]).await;
    match acks.pop() {
        Some(((), Ack::Stored)) => WebhookResponse::Accepted(json!({})),
        Some(((), Ack::Answered(answer))) => WebhookResponse::Accepted(answer),
        Some(((), Ack::Failed)) | None => WebhookResponse::RetryLater,
    }
}

/// Authenticates and decrypts a request. The error is for the log.
pub(super) fn verify(
    request: WebhookRequest,
    key: &str,
    token: &str,
    now: Timestamp,
) -> Result<Payload, &'static str> {
    let is_signed = has_valid_signature(request, key);
    if !is_signed && request.body.len() > MAX_UNSIGNED_BYTES {
        return Err(BAD_SIGNATURE);
    }
    let plaintext = decrypt(request.body, key).unwrap_or_default();
    let mut envelope: Value = serde_json::from_slice(&plaintext)
        .map_err(|_| "it cannot be decrypted; check webhook.encrypt_key")?;
    let is_challenge = envelope["type"] == "url_verification";
    if !is_signed && !is_challenge {
        return Err(BAD_SIGNATURE);
    }

    let given_token = if is_challenge {
        field(&envelope, "token")
    } else {
        field(&envelope["header"], "token")
    };
    if !matches_secret(given_token.unwrap_or_default().as_bytes(), token) {
        return Err("the token is wrong; check webhook.verification_token");
    }

    if is_challenge {
        return Ok(Payload::Challenge(envelope["challenge"].take()));
    }
    if !is_recent(&envelope, now) {
        return Err("it is outside the replay window; check this machine's clock");
    }
    Ok(Payload::Event(envelope))
}

fn has_valid_signature(request: WebhookRequest, key: &str) -> bool {
    let timestamp = request.header("x-lark-request-timestamp");
    let nonce = request.header("x-lark-request-nonce");
    let signed = [timestamp, nonce, key.as_bytes(), request.body].concat();
    let expected = hex(digest(&SHA256, &signed));
    matches_secret(request.header("x-lark-signature"), &expected)
}

fn decrypt(body: &[u8], key: &str) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct EncryptedBody {
        encrypt: String,
    }

    let body: EncryptedBody = serde_json::from_slice(body).ok()?;
    let bytes = BASE64_STANDARD.decode(body.encrypt).ok()?;
    let (iv, blocks) = bytes.split_at_checked(IV_BYTES)?;
    let aes_key = digest(&SHA256, key.as_bytes());
    let cipher = cbc::Decryptor::<aes::Aes256>::new_from_slices(aes_key.as_ref(), iv).ok()?;
    cipher.decrypt_padded_vec::<Pkcs7>(blocks).ok()
}

fn is_recent(envelope: &Value, now: Timestamp) -> bool {
    let window = if event::is_press(envelope) {
        PRESS_WINDOW
    } else {
        EVENT_WINDOW
    };
    created_at(envelope).is_some_and(|created| now.since(created).max(created.since(now)) <= window)
}

/// Taken from the signed body, because Feishu documents no format for the timestamp header.
fn created_at(envelope: &Value) -> Option<Timestamp> {
    // Messages count in milliseconds and presses in microseconds.
    const MIN_MICROSECONDS: i64 = 100_000_000_000_000;
    let time: i64 = field(&envelope["header"], "create_time")?.parse().ok()?;
    let milliseconds = if time >= MIN_MICROSECONDS {
        time / 1000
    } else {
        time
    };
    Some(Timestamp(milliseconds))
}

#[cfg(test)]
mod tests {
    use reqwest::header::{HeaderMap, HeaderName};

    use super::*;

    const CREATED: Timestamp = Timestamp(1_767_225_600_000);

    fn vectors() -> Value {
        serde_json::from_str(include_str!("webhook_vectors.json")).unwrap()
    }

    fn text<'a>(value: &'a Value, key: &str) -> &'a str {
        value[key].as_str().unwrap()
    }

    fn verify_vector(name: &str, now: Timestamp) -> Result<Payload, &'static str> {
        let all = vectors();
        let vector = all["webhook"]
            .as_array()
            .unwrap()
            .iter()
            .find(|vector| vector["name"] == name)
            .unwrap();
        let mut headers = HeaderMap::new();
        for (name, value) in vector["headers"].as_object().unwrap() {
            let name: HeaderName = name.parse().unwrap();
            headers.append(name, value.as_str().unwrap().parse().unwrap());
        }
        let request = WebhookRequest {
            headers: &headers,
            body: text(vector, "body").as_bytes(),
        };
        verify(
            request,
            text(&all, "encrypt_key"),
            text(&all, "verification_token"),
            now,
        )
    }

    #[test]
    fn every_vector_gets_the_verdict_of_the_official_client() {
        let all = vectors();
        assert_eq!(
            hex(digest(&SHA256, text(&all, "encrypt_key").as_bytes())),
            all["aes_key_hex"]
        );
        assert_eq!(all["webhook"].as_array().unwrap().len(), 8);
        for vector in all["webhook"].as_array().unwrap() {
            let name = text(vector, "name");
            let result = verify_vector(name, CREATED);
            if vector["accept"] != true {
                assert!(result.is_err(), "{name}");
                continue;
            }
            let plaintext: Value = serde_json::from_str(text(vector, "plaintext")).unwrap();
            let expected = match plaintext.get("challenge") {
                Some(challenge) => Payload::Challenge(challenge.clone()),
                None => Payload::Event(plaintext),
            };
            assert_eq!(result, Ok(expected), "{name}");
        }
    }

    #[test]
    fn the_example_in_feishus_manual_decrypts() {
        let example = &vectors()["official_doc_example"];
        let body = json!({"encrypt": example["encrypt"]}).to_string();
        assert_eq!(
            decrypt(body.as_bytes(), text(example, "encrypt_key")).unwrap(),
            b"hello world"
        );
    }

    #[test]
    fn a_genuine_request_is_good_only_within_its_window() {
        for (name, window) in [("message", EVENT_WINDOW), ("card_action", PRESS_WINDOW)] {
            let edge = (CREATED + window).0 - CREATED.0;
            let is_accepted = [-edge - 1, -edge, edge, edge + 1]
                .map(|off| verify_vector(name, Timestamp(CREATED.0 + off)).is_ok());
            assert_eq!(is_accepted, [false, true, true, false], "{name}");
        }
    }
}
