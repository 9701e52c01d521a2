//! Events by webhook: the challenge, the signature, decryption, the token and the replay window.

use std::convert::Infallible;
use std::time::Duration;

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeDecrypt, KeyIvInit};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{Value, json};

use super::content::field;
use super::frame::Ack;
use super::{Feishu, event, intake};
use crate::base::time::{HOUR, MINUTE, Timestamp};
use crate::chat::channel::{Disconnect, Refusal, SendError};
use crate::chat::connection::Link;
use crate::chat::webhook::{Answer, Delivery, hex, proves};
use crate::config::Webhook;

/// Feishu's last retry comes after a little over seven hours. Within the window, the inbox knows a
/// repeat by its id.
const EVENT_WINDOW: Duration = HOUR.saturating_mul(8);
/// A press is never delivered again, so this only allows for a clock that is off.
const PRESS_WINDOW: Duration = MINUTE.saturating_mul(5);
/// Only a challenge comes unsigned, so a stranger cannot have more than this decrypted.
const LARGEST_UNSIGNED: usize = 1024;
const BLOCK: usize = 16;

#[derive(Debug, PartialEq)]
pub(super) enum Opened {
    Challenge(Value),
    Event(Value),
}

/// There is nothing to connect to, so this only finds out whether the app can answer.
pub async fn listen(feishu: &Feishu, link: &Link) -> Result<Infallible, Disconnect> {
    if feishu.identity().await.is_none() {
        match feishu.api.call(Method::GET, "bot/v3/info", &[], None).await {
            Err(SendError::Refused(Refusal::Account, reason)) => {
                let fix = "Copy the App ID and App Secret again from the app's Credentials page";
                return Err(Disconnect::Refused {
                    key: "app_secret",
                    problem: format!("refused ({reason}). {fix}"),
                });
            }
            // An app is published only after its webhook has answered the challenge.
            Ok(_) | Err(SendError::Refused(..)) => {}
            Err(error) => return Err(Disconnect::Lost(error.to_string())),
        }
    }
    link.connected();
    std::future::pending().await
}

pub async fn accept(feishu: &Feishu, link: &Link, delivery: Delivery<'_>) -> Answer {
    let Some(Webhook::Feishu {
        encrypt_key,
        verification_token,
    }) = &link.connection.account.webhook
    else {
        return Answer::NoSuchWebhook;
    };
    match open(
        delivery,
        encrypt_key.expose(),
        verification_token.expose(),
        Timestamp::now(),
    ) {
        Err(reason) => Answer::Rejected(reason),
        Ok(Opened::Challenge(challenge)) => Answer::Done(json!({"challenge": challenge})),
        Ok(Opened::Event(envelope)) => match intake::store(feishu, link, vec![((), envelope)])
            .await
            .pop()
        {
            Some(((), Ack::Stored)) => Answer::Done(json!({})),
            Some(((), Ack::Answered(answer))) => Answer::Done(answer),
            Some(((), Ack::Failed)) | None => Answer::Later,
        },
    }
}

pub(super) fn open(
    delivery: Delivery,
    key: &str,
    token: &str,
    now: Timestamp,
) -> Result<Opened, &'static str> {
    let (timestamp, nonce) = (
        delivery.header("x-lark-request-timestamp"),
        delivery.header("x-lark-request-nonce"),
    );
    let signature = hex(digest(
        &SHA256,
        &[timestamp, nonce, key.as_bytes(), delivery.body].concat(),
    ));
    let is_signed = proves(delivery.header("x-lark-signature"), &signature);
    let unsigned = "the signature is wrong or missing; check webhook.encrypt_key";
    if !is_signed && delivery.body.len() > LARGEST_UNSIGNED {
        return Err(unsigned);
    }
    let plain = decrypt(delivery.body, key).unwrap_or_default();
    let mut envelope: Value = serde_json::from_slice(&plain)
        .map_err(|_| "it cannot be decrypted; check webhook.encrypt_key")?;
    let is_challenge = envelope["type"] == "url_verification";
    if !is_signed && !is_challenge {
        return Err(unsigned);
    }
    let given = field(
        if is_challenge {
            &envelope
        } else {
            &envelope["header"]
        },
        "token",
    );
    if !proves(given.unwrap_or_default().as_bytes(), token) {
        return Err("the token is wrong; check webhook.verification_token");
    }
    if is_challenge {
        return Ok(Opened::Challenge(envelope["challenge"].take()));
    }
    let window = if event::is_press(&envelope) {
        PRESS_WINDOW
    } else {
        EVENT_WINDOW
    };
    match created(&envelope) {
        Some(created) if now.since(created).max(created.since(now)) <= window => {
            Ok(Opened::Event(envelope))
        }
        _ => Err("it is outside the replay window; check this machine's clock"),
    }
}

fn decrypt(body: &[u8], key: &str) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    struct Sealed {
        encrypt: String,
    }
    let bytes = BASE64_STANDARD
        .decode(serde_json::from_slice::<Sealed>(body).ok()?.encrypt)
        .ok()?;
    let (iv, blocks) = bytes.split_at_checked(BLOCK)?;
    let cipher = cbc::Decryptor::<aes::Aes256>::new_from_slices(
        digest(&SHA256, key.as_bytes()).as_ref(),
        iv,
    )
    .ok()?;
    cipher.decrypt_padded_vec::<Pkcs7>(blocks).ok()
}

/// Taken from the signed body, because Feishu documents no format for the timestamp header.
fn created(envelope: &Value) -> Option<Timestamp> {
    // Messages count in milliseconds and presses in microseconds.
    const SURELY_MICROSECONDS: i64 = 100_000_000_000_000;
    let time: i64 = field(&envelope["header"], "create_time")?.parse().ok()?;
    Some(Timestamp(if time >= SURELY_MICROSECONDS {
        time / 1000
    } else {
        time
    }))
}

#[cfg(test)]
mod tests {
    use reqwest::header::{HeaderMap, HeaderName};

    use super::*;

    const MADE: Timestamp = Timestamp(1_767_225_600_000);

    fn vectors() -> Value {
        serde_json::from_str(include_str!("webhook_vectors.json")).unwrap()
    }

    fn text<'a>(value: &'a Value, key: &str) -> &'a str {
        value[key].as_str().unwrap()
    }

    fn opened(name: &str, now: Timestamp) -> Result<Opened, &'static str> {
        let all = vectors();
        let vector = all["webhook"]
            .as_array()
            .unwrap()
            .iter()
            .find(|vector| vector["name"] == name)
            .unwrap();
        let headers = vector["headers"].as_object().unwrap().iter();
        let headers: HeaderMap = headers
            .map(|(name, value)| {
                (
                    name.parse::<HeaderName>().unwrap(),
                    value.as_str().unwrap().parse().unwrap(),
                )
            })
            .collect();
        let delivery = Delivery {
            headers: &headers,
            body: text(vector, "body").as_bytes(),
        };
        open(
            delivery,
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
            let expected = (vector["accept"] == true).then(|| {
                let plain: Value = serde_json::from_str(text(vector, "plaintext")).unwrap();
                plain
                    .get("challenge")
                    .cloned()
                    .map_or(Opened::Event(plain), Opened::Challenge)
            });
            assert_eq!(opened(name, MADE).ok(), expected, "{name}");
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
            let edge = (MADE + window).0 - MADE.0;
            let is_taken = [-edge - 1, -edge, edge, edge + 1]
                .map(|off| opened(name, Timestamp(MADE.0 + off)).is_ok());
            assert_eq!(is_taken, [false, true, true, false], "{name}");
        }
    }
}
