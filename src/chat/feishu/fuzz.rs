//! Fuzzes the parsers with whatever Feishu, or anyone who can reach a webhook, may send.

use aes::cipher::block_padding::Pkcs7;
use aes::cipher::{BlockModeEncrypt, KeyIvInit};
use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use reqwest::header::HeaderMap;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::frame::{Ack, Frame, MAX_EVENT_BYTES, Reassembler};
use super::webhook::{Payload, verify};
use super::{event, frame};
use crate::base::fake::percent_chance;
use crate::base::fuzz;
use crate::base::time::Timestamp;
use crate::chat::webhook::{WebhookRequest, hex};
use crate::chat::{Event, Span};
use crate::config::{AccountId, Platform};

fn envelopes() -> Vec<String> {
    let payloads = frame::tests::all_vectors()
        .into_iter()
        .filter_map(|frame| serde_json::from_slice::<Value>(&frame.payload?).ok());
    let mut all: Vec<_> = payloads
        .filter(|envelope| envelope["event"].is_object())
        .collect();
    let message = all
        .iter()
        .find(|envelope| event::has_mentions(envelope))
        .unwrap()
        .clone();
    let row = json!([
        {"tag": "text", "text": "/stop @_user_1", "style": ["bold"]},
        {"tag": "at", "user_id": "@_user_1"},
        {"tag": "a", "text": "a", "href": "h"},
        {"tag": "code_block", "language": "sh", "text": "/halt"},
        {"tag": "img", "image_key": "k"},
        {"tag": "md", "text": "**b**"},
        {"tag": "emotion", "emoji_type": "OK"},
    ]);
    let contents = [
        ("post", json!({"title": "t", "content": [row]})),
        ("file", json!({"file_key": "k", "file_name": "../n"})),
        ("interactive", json!({"title": "t", "elements": [row]})),
    ];
    all.extend(contents.map(|(kind, content)| {
        let mut envelope = message.clone();
        envelope["event"]["message"]["message_type"] = kind.into();
        envelope["event"]["message"]["content"] = content.to_string().into();
        envelope
    }));
    all.iter().map(Value::to_string).collect()
}

#[test]
fn frames() {
    let valid = frame::tests::all_vectors();
    let encoded: Vec<_> = valid.iter().map(Frame::encode_to_vec).collect();
    fuzz::run(&encoded, |input| {
        let Ok(frame) = Frame::decode(input) else {
            return;
        };
        let mut reassembler = Reassembler::default();
        // The input is followed by valid frames, some of which are parts of one event.
        for mut part in std::iter::once(frame.clone()).chain(valid.clone()) {
            let event = reassembler.add(&mut part, Instant::now());
            assert!(event.is_none_or(|event| event.len() <= MAX_EVENT_BYTES));
        }
        let ack = frame.acknowledge(&Ack::Stored, Default::default());
        assert_eq!(Frame::decode(&ack.encode_to_vec()[..]), Ok(ack));
    });
}

#[test]
fn events() {
    let account = AccountId::new(Platform::Feishu, "cli_1");
    fuzz::run(&envelopes(), |input| {
        let envelope = serde_json::from_slice(input).unwrap_or_default();
        if let Ok(Event::Message(incoming)) = event::parse(&envelope, &account, "ou_leadbot") {
            let is_mentioned = incoming
                .spans
                .iter()
                .any(|span| matches!(span, Span::Account(_)));
            assert!(!incoming.key.is_empty() && (event::has_mentions(&envelope) || !is_mentioned));
        }
    });
}

#[test]
fn webhooks() {
    const KEY: &str = "the-key";
    let sign = |body: &[u8]| hex(digest(&SHA256, &[KEY.as_bytes(), body].concat()));
    let with_token = |text: String| {
        let mut envelope: Value = serde_json::from_str(&text).unwrap();
        envelope["header"]["token"] = json!("the-token");
        envelope["header"]["create_time"] = json!("1767225600000");
        envelope.to_string()
    };
    let challenge =
        json!({"type": "url_verification", "token": "the-token", "challenge": "c"}).to_string();
    let examples: Vec<_> = envelopes()
        .into_iter()
        .map(with_token)
        .chain([challenge])
        .collect();
    fuzz::run(&examples, |plain| {
        let aes_key = digest(&SHA256, KEY.as_bytes());
        let iv = [0; 16];
        let cipher = cbc::Encryptor::<aes::Aes256>::new_from_slices(aes_key.as_ref(), &iv).unwrap();
        let encrypted = [iv.to_vec(), cipher.encrypt_padded_vec::<Pkcs7>(plain)].concat();
        let signed = json!({"encrypt": BASE64_STANDARD.encode(encrypted)})
            .to_string()
            .into_bytes();
        let body = if percent_chance(50) {
            fuzz::mutate(signed.clone(), plain)
        } else {
            signed.clone()
        };
        let headers = HeaderMap::from_iter([(
            "x-lark-signature".parse().unwrap(),
            sign(&signed).parse().unwrap(),
        )]);
        let request = WebhookRequest {
            headers: &headers,
            body: &body,
        };
        let result = verify(request, KEY, "the-token", Timestamp(1_767_225_600_000));
        if let Ok(Payload::Event(envelope)) = result {
            assert!(body == signed && envelope["header"]["token"] == "the-token");
        }
    });
}
