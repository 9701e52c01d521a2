//! Events that the platforms post to the gateway.

use std::time::{SystemTime, UNIX_EPOCH};

use aes::cipher::{BlockModeEncrypt, KeyIvInit, block_padding::Pkcs7};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::RequestBuilder;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::support::{
    Call, Fleet, LEAD, Layout, PATIENCE, Platform, STRANGER, assert_has, client, feishu, on_both,
    scripts::obliging, telegram, within,
};

const KEY: &str = "encrypt-key-4Tq9Xc27Lm";
const TOKEN: &str = "verification-8Hs3Vb61Zp";
const ADDRESS: &str = "webhooks = \"127.0.0.1:0\"";
/// The fake only records it.
const PUBLIC: &str = "https://bots.invalid";

fn keys(platform: Platform) -> String {
    match platform {
        Platform::Feishu => {
            format!("webhook.encrypt_key = {KEY:?}\nwebhook.verification_token = {TOKEN:?}")
        }
        Platform::Telegram => format!("webhook.url = \"{PUBLIC}/\""),
    }
}

fn path(platform: Platform) -> String {
    match platform {
        Platform::Feishu => format!("/webhooks/feishu/{}", feishu::app_id(0)),
        Platform::Telegram => format!("/webhooks/telegram/{}", telegram::bot_id(0)),
    }
}

fn add_keys(fleet: &Fleet) {
    fleet.home.set(
        &format!("[[{}]]", fleet.chat.platform.name()),
        &keys(fleet.chat.platform),
    );
}

async fn prepare(layout: Layout) -> Fleet {
    let fleet = Fleet::prepare(layout, obliging).await;
    fleet.home.set("[server]", ADDRESS);
    add_keys(&fleet);
    fleet
}

async fn launch(mut fleet: Fleet) -> Fleet {
    fleet.launch();
    fleet
        .gateway()
        .readiness("ready", |body| body["ready"] == true)
        .await;
    fleet
}

async fn start(platform: Platform) -> Fleet {
    launch(prepare(Layout::shared(platform)).await).await
}

async fn url(fleet: &Fleet, path: &str) -> String {
    let line = fleet.gateway().logged(&["taking webhooks"]).await;
    format!(
        "http://{}{path}",
        line.split_whitespace()
            .find_map(|word| word.strip_prefix("address="))
            .unwrap()
    )
}

async fn bare(fleet: &Fleet) -> RequestBuilder {
    client().post(url(fleet, &path(fleet.chat.platform)).await)
}

fn sealed(plain: &Value) -> String {
    let (key, iv) = (digest(&SHA256, KEY.as_bytes()), [7; 16]);
    let cipher = cbc::Encryptor::<aes::Aes256>::new_from_slices(key.as_ref(), &iv).unwrap();
    let blocks = cipher.encrypt_padded_vec::<Pkcs7>(plain.to_string().as_bytes());
    json!({"encrypt": BASE64_STANDARD.encode([&iv[..], &blocks].concat())}).to_string()
}

/// The request that the platform would make, with `forgery` added to its signature or secret token.
async fn request(fleet: &Fleet, payload: &Value, forgery: &str) -> RequestBuilder {
    let (request, mut payload) = (bare(fleet).await, payload.clone());
    if fleet.chat.platform == Platform::Telegram {
        let secret = fleet.chat.wire.read(|wire| {
            wire.accounts[0].webhook["secret_token"]
                .as_str()
                .unwrap()
                .to_owned()
        });
        return request
            .header("X-Telegram-Bot-Api-Secret-Token", secret + forgery)
            .json(&payload);
    }
    payload["header"]["token"] = TOKEN.into();
    let body = sealed(&payload);
    let signature = digest(
        &SHA256,
        format!("sometime{forgery}42{KEY}{body}").as_bytes(),
    );
    let signature: String = signature
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let request = request
        .header("X-Lark-Request-Timestamp", "sometime")
        .header("X-Lark-Request-Nonce", "42");
    request.header("X-Lark-Signature", signature).body(body)
}

async fn answer(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn post(fleet: &Fleet, payload: &Value) -> (u16, String) {
    answer(request(fleet, payload, "").await).await
}

fn message(fleet: &Fleet, text: &str) -> Value {
    fleet.chat.compose(text.to_owned()).copies.remove(0).payload
}

async fn ask(fleet: &Fleet, text: &str, needle: &str) {
    assert_eq!(post(fleet, &message(fleet, text)).await.0, 200);
    fleet.chat.shown(needle).await;
}

on_both!(a_posted_message_is_answered_once_and_nothing_is_dialled);
async fn a_posted_message_is_answered_once_and_nothing_is_dialled(platform: Platform) {
    let fleet = start(platform).await;
    let ping = message(&fleet, "<@fleet> ping-1");
    assert_eq!(
        [post(&fleet, &ping).await.0, post(&fleet, &ping).await.0],
        [200, 200]
    );
    fleet.gateway().ignored("duplicate").await;
    fleet.chat.shown("pong-1").await;
    ask(&fleet, "<@fleet> ping-2", "pong-2").await;
    assert_eq!(
        (fleet.chat.showing("pong-1").len(), fleet.chat.connections()),
        (1, vec![0])
    );
}

on_both!(a_request_without_proof_is_refused_and_the_address_serves_nothing_else);
async fn a_request_without_proof_is_refused_and_the_address_serves_nothing_else(
    platform: Platform,
) {
    let fleet = start(platform).await;
    let ping = message(&fleet, "<@fleet> ping-1");
    let unproven = [
        request(&fleet, &ping, "0").await,
        bare(&fleet).await.json(&ping),
        bare(&fleet).await.body(sealed(&ping)),
        bare(&fleet).await.body(sealed(&json!("text"))),
        bare(&fleet).await.body(vec![0xff; 1 << 20]),
        bare(&fleet).await,
    ];
    for request in unproven {
        assert_eq!(answer(request).await, (401, String::new()));
    }
    assert_eq!(
        answer(bare(&fleet).await.body(vec![b' '; (1 << 20) + 1]))
            .await
            .0,
        413
    );
    for path in [
        "/",
        "/readyz",
        "/control/task",
        "/webhooks/feishu/cli_other",
    ] {
        assert_eq!(
            answer(client().post(url(&fleet, path).await)).await.0,
            404,
            "{path}"
        );
    }
    assert_ne!(fleet.gateway().get(&path(platform)).await.0, 200);
    fleet
        .gateway()
        .logged(&["rejected a webhook request", "wrong or missing"])
        .await;

    ask(&fleet, "<@fleet> ping-2", "pong-2").await;
    assert!(
        fleet
            .model
            .requests()
            .iter()
            .all(|request| !request.body.to_string().contains("ping-1"))
    );
    let log = fleet.gateway().process.stderr.text();
    assert!(!log.contains(KEY) && !log.contains(TOKEN));
}

on_both!(an_event_that_cannot_be_stored_is_not_acknowledged);
async fn an_event_that_cannot_be_stored_is_not_acknowledged(platform: Platform) {
    let fleet = launch(
        prepare(Layout {
            sqlite: true,
            ..Layout::shared(platform)
        })
        .await,
    )
    .await;
    let (ping, lock) = (
        message(&fleet, "<@fleet> ping-1"),
        fleet.home.lock_database(),
    );
    // The gateway gives up on the store or on the connection, whichever comes first.
    let answered = request(&fleet, &ping, "").await.send().await;
    assert!(
        answered
            .ok()
            .is_none_or(|response| response.status() == 503)
    );
    drop(lock);
    assert_eq!(post(&fleet, &ping).await.0, 200);
    fleet.chat.shown("pong-1").await;
}

on_both!(a_press_is_answered_and_only_an_allowed_one_counts);
async fn a_press_is_answered_and_only_an_allowed_one_counts(platform: Platform) {
    let fleet = start(platform).await;
    post(&fleet, &message(&fleet, "<@fleet> ponder")).await;
    let card = fleet.chat.live_card().await;
    let (value, mut answers) = (card.button("Stop").unwrap(), Vec::new());
    for by in [STRANGER, LEAD] {
        let press = match platform {
            Platform::Feishu => feishu::press_event(0, by, &card, value),
            Platform::Telegram => fleet
                .chat
                .wire
                .update(|wire| telegram::press_update(wire, 0, by, &card, value)),
        };
        answers.push(post(&fleet, &press).await);
    }
    fleet.chat.ended_as(&card, "Stopped").await;
    assert_eq!((answers[0].0, &answers[1]), (200, &(200, "{}".into())));
    match platform {
        Platform::Feishu => assert_has(&answers[0].1, &["toast"]),
        Platform::Telegram => assert_eq!(fleet.chat.calls(Call::AnswerPress, "").len(), 2),
    }
}

#[tokio::test]
async fn feishus_challenge_needs_the_token_and_an_old_event_is_refused() {
    let fleet = start(Platform::Feishu).await;
    let challenge =
        |token| sealed(&json!({"type": "url_verification", "challenge": "c-1", "token": token}));
    assert_eq!(
        answer(bare(&fleet).await.body(challenge(TOKEN))).await,
        (200, r#"{"challenge":"c-1"}"#.into())
    );
    assert_eq!(
        answer(bare(&fleet).await.body(challenge("wrong"))).await.0,
        401
    );
    let mut old = message(&fleet, "<@fleet> ping-1");
    old["header"]["create_time"] = "1700000000000".into();
    assert_eq!(post(&fleet, &old).await.0, 401);
}

on_both!(a_wrong_secret_still_stops_the_start);
async fn a_wrong_secret_still_stops_the_start(platform: Platform) {
    let (fleet, (key, secret)) = (prepare(Layout::shared(platform)).await, platform.secret(0));
    fleet.home.replace(&secret, &format!("{secret}wrong"));
    assert_has(
        &fleet
            .spawn()
            .refuses_to_start(&["no account could connect"])
            .await,
        &[key],
    );
    fleet.chat.take_refusals();
}

on_both!(a_reload_switches_between_the_webhook_and_the_connection);
async fn a_reload_switches_between_the_webhook_and_the_connection(platform: Platform) {
    let fleet = start(platform).await;
    let late = request(&fleet, &message(&fleet, "<@fleet> ping-9"), "").await;
    fleet.home.replace(&keys(platform), "");
    ask(&fleet, "/reload", "Reloaded").await;
    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    assert_eq!(answer(late).await.0, 404);

    add_keys(&fleet);
    fleet.gateway().process.signal("HUP").await;
    let is_there = async { while answer(bare(&fleet).await).await.0 == 404 {} };
    within(PATIENCE, "the webhook to be back", is_there).await;
    fleet
        .gateway()
        .readiness("ready", |body| body["ready"] == true)
        .await;
    ask(&fleet, "<@fleet> ping-2", "pong-2").await;
}

#[tokio::test]
async fn a_reload_that_would_leave_an_account_deaf_is_refused() {
    let fleet = Fleet::start(Layout::shared(Platform::Feishu), obliging).await;
    fleet.home.set("[server]", ADDRESS);
    add_keys(&fleet);
    fleet.chat.ask("/reload", "Restart the gateway").await;
    assert_eq!(fleet.chat.connections(), [1]);
}

#[tokio::test]
async fn telegram_is_told_the_address_and_its_complaint_shows_in_health() {
    let mut fleet = prepare(Layout::shared(Platform::Telegram)).await;
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs();
    let failing = json!({"pending_update_count": 2, "last_error_date": now, "last_error_message": "SSL error"});
    fleet
        .chat
        .wire
        .update(|wire| wire.accounts[0].webhook = failing);
    fleet.launch();
    assert_eq!(
        fleet
            .gateway()
            .readiness("the complaint", |body| body
                .to_string()
                .contains("SSL error"))
            .await
            .0,
        503
    );
    let set = fleet
        .chat
        .wire
        .read(|wire| wire.accounts[0].webhook.clone());
    assert_eq!(set["url"], format!("{PUBLIC}{}", path(Platform::Telegram)));
}

#[tokio::test]
async fn another_services_telegram_webhook_is_neither_replaced_nor_removed() {
    let (fleet, foreign) = (
        prepare(Layout::shared(Platform::Telegram)).await,
        json!({"url": "https://other.invalid"}),
    );
    fleet
        .chat
        .wire
        .update(|wire| wire.accounts[0].webhook = foreign.clone());
    fleet.spawn().refuses_to_start(&["another service"]).await;
    fleet.home.replace(&keys(Platform::Telegram), "");
    fleet.spawn().logged(&["another service"]).await;
    assert_eq!(
        fleet
            .chat
            .wire
            .read(|wire| wire.accounts[0].webhook.clone()),
        foreign
    );
}

#[tokio::test]
async fn an_unprotected_or_unreachable_webhook_cannot_be_configured() {
    let (key_line, both) = (
        format!("webhook.encrypt_key = {KEY:?}"),
        format!("{ADDRESS}\nlisten = \"127.0.0.1:0\""),
    );
    let cases = [
        (
            Platform::Feishu,
            key_line.as_str(),
            "",
            "feishu[0].webhook.encrypt_key",
        ),
        (
            Platform::Feishu,
            KEY,
            "short",
            "feishu[0].webhook.encrypt_key",
        ),
        (
            Platform::Feishu,
            TOKEN,
            "",
            "feishu[0].webhook.verification_token",
        ),
        (Platform::Feishu, ADDRESS, "", "server.webhooks"),
        (
            Platform::Feishu,
            ADDRESS,
            "webhooks = \"everywhere\"",
            "not an address",
        ),
        (
            Platform::Feishu,
            &both,
            "webhooks = \"127.0.0.1:9\"\nlisten = \"127.0.0.1:9\"",
            "must stay private",
        ),
        (
            Platform::Telegram,
            PUBLIC,
            "http://bots.invalid",
            "telegram[0].webhook.url",
        ),
    ];
    for (platform, from, to, complaint) in cases {
        let fleet = prepare(Layout::shared(platform)).await;
        fleet.home.replace(from, to);
        assert!(
            !fleet
                .spawn()
                .refuses_to_start(&[complaint])
                .await
                .contains(KEY)
        );
    }
}
