//! Events that the platforms post to the gateway's webhook address.

use std::time::{SystemTime, UNIX_EPOCH};

use aes::cipher::{BlockModeEncrypt, KeyIvInit, block_padding::Pkcs7};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::RequestBuilder;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use crate::support::{
    ApiCall, Fleet, LEAD, Layout, Platform, STRANGER, WAIT_TIMEOUT, assert_has, client, feishu,
    on_both, scripts::answer_by_cue, telegram, within,
};

const ENCRYPT_KEY: &str = "encrypt-key-4Tq9Xc27Lm";
const VERIFICATION_TOKEN: &str = "verification-8Hs3Vb61Zp";
const ADDRESS_SETTING: &str = "webhooks = \"127.0.0.1:0\"";
/// The fake Telegram records this address, and never connects to it.
const PUBLIC_URL: &str = "https://bots.invalid";

/// The lines that switch an account to its webhook.
fn webhook_settings(platform: Platform) -> String {
    match platform {
        Platform::Feishu => {
            format!(
                "webhook.encrypt_key = {ENCRYPT_KEY:?}\n\
                 webhook.verification_token = {VERIFICATION_TOKEN:?}"
            )
        }
        Platform::Telegram => format!("webhook.url = \"{PUBLIC_URL}/\""),
    }
}

fn webhook_path(platform: Platform) -> String {
    match platform {
        Platform::Feishu => format!("/webhooks/feishu/{}", feishu::app_id(0)),
        Platform::Telegram => format!("/webhooks/telegram/{}", telegram::bot_id(0)),
    }
}

fn add_webhook_settings(fleet: &Fleet) {
    let platform = fleet.chat.platform;
    let header = format!("[[{}]]", platform.name());
    fleet.home.set(&header, &webhook_settings(platform));
}

async fn prepare(layout: Layout) -> Fleet {
    let fleet = Fleet::prepare(layout, answer_by_cue).await;
    fleet.home.set("[server]", ADDRESS_SETTING);
    add_webhook_settings(&fleet);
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

/// The URL of `path` on the address where the gateway takes webhooks.
async fn url(fleet: &Fleet, path: &str) -> String {
    let line = fleet.gateway().logged(&["taking webhooks"]).await;
    let address = line
        .split_whitespace()
        .find_map(|word| word.strip_prefix("address="))
        .unwrap();
    format!("http://{address}{path}")
}

async fn unsigned_request(fleet: &Fleet) -> RequestBuilder {
    let path = webhook_path(fleet.chat.platform);
    client().post(url(fleet, &path).await)
}

/// A request's body, encrypted as Feishu does it.
fn encrypt(plain: &Value) -> String {
    let key = digest(&SHA256, ENCRYPT_KEY.as_bytes());
    let iv = [7; 16];
    let cipher = cbc::Encryptor::<aes::Aes256>::new_from_slices(key.as_ref(), &iv).unwrap();
    let blocks = cipher.encrypt_padded_vec::<Pkcs7>(plain.to_string().as_bytes());
    json!({"encrypt": BASE64_STANDARD.encode([&iv[..], &blocks].concat())}).to_string()
}

/// The request that the platform would make, with `forgery` added to its signature or secret token.
async fn signed_request(fleet: &Fleet, payload: &Value, forgery: &str) -> RequestBuilder {
    let request = unsigned_request(fleet).await;
    let mut payload = payload.clone();
    if fleet.chat.platform == Platform::Telegram {
        let secret = fleet.chat.state.read(|state| {
            state.accounts[0].webhook["secret_token"]
                .as_str()
                .unwrap()
                .to_owned()
        });
        return request
            .header("X-Telegram-Bot-Api-Secret-Token", secret + forgery)
            .json(&payload);
    }

    payload["header"]["token"] = VERIFICATION_TOKEN.into();
    let body = encrypt(&payload);
    let signed_text = format!("sometime{forgery}42{ENCRYPT_KEY}{body}");
    let hash = digest(&SHA256, signed_text.as_bytes());
    let signature: String = hash
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    request
        .header("X-Lark-Request-Timestamp", "sometime")
        .header("X-Lark-Request-Nonce", "42")
        .header("X-Lark-Signature", signature)
        .body(body)
}

/// Returns the response's status and body.
async fn send(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

async fn post_event(fleet: &Fleet, payload: &Value) -> (u16, String) {
    send(signed_request(fleet, payload, "").await).await
}

fn message_event(fleet: &Fleet, text: &str) -> Value {
    fleet.chat.compose(text.to_owned()).copies.remove(0).payload
}

async fn ask(fleet: &Fleet, text: &str, needle: &str) {
    assert_eq!(post_event(fleet, &message_event(fleet, text)).await.0, 200);
    fleet.chat.shown(needle).await;
}

on_both!(a_posted_message_is_answered_once_and_no_connection_is_opened);
async fn a_posted_message_is_answered_once_and_no_connection_is_opened(platform: Platform) {
    let fleet = start(platform).await;

    let ping = message_event(&fleet, "<@fleet> ping-1");
    for _ in 0..2 {
        assert_eq!(post_event(&fleet, &ping).await.0, 200);
    }
    fleet.gateway().ignored("duplicate").await;
    fleet.chat.shown("pong-1").await;
    ask(&fleet, "<@fleet> ping-2", "pong-2").await;

    assert_eq!(fleet.chat.showing("pong-1").len(), 1);
    assert_eq!(fleet.chat.connections(), [0]);
}

on_both!(an_unauthenticated_request_is_refused_and_the_address_serves_nothing_else);
async fn an_unauthenticated_request_is_refused_and_the_address_serves_nothing_else(
    platform: Platform,
) {
    let fleet = start(platform).await;

    let ping = message_event(&fleet, "<@fleet> ping-1");
    let unauthenticated = [
        signed_request(&fleet, &ping, "0").await,
        unsigned_request(&fleet).await.json(&ping),
        unsigned_request(&fleet).await.body(encrypt(&ping)),
        unsigned_request(&fleet).await.body(encrypt(&json!("text"))),
        unsigned_request(&fleet).await.body(vec![0xff; 1 << 20]),
        unsigned_request(&fleet).await,
    ];
    for request in unauthenticated {
        assert_eq!(send(request).await, (401, String::new()));
    }

    let too_large = unsigned_request(&fleet)
        .await
        .body(vec![b' '; (1 << 20) + 1]);
    assert_eq!(send(too_large).await.0, 413);

    for path in [
        "/",
        "/readyz",
        "/control/task",
        "/webhooks/feishu/cli_other",
    ] {
        let request = client().post(url(&fleet, path).await);
        assert_eq!(send(request).await.0, 404, "{path}");
    }

    // The gateway's private address does not take even a correctly signed event. The status is
    // 405 because the console answers every unknown path there, and only to GET.
    let private_url = fleet.gateway().url(&webhook_path(platform)).await;
    let mut signed = signed_request(&fleet, &ping, "").await.build().unwrap();
    *signed.url_mut() = private_url.parse().unwrap();
    assert_eq!(client().execute(signed).await.unwrap().status(), 405);

    fleet
        .gateway()
        .logged(&["rejected a webhook request", "wrong or missing"])
        .await;

    ask(&fleet, "<@fleet> ping-2", "pong-2").await;
    for request in fleet.model.requests() {
        assert!(!request.body.to_string().contains("ping-1"));
    }
    let log = fleet.gateway().process.stderr.text();
    assert!(!log.contains(ENCRYPT_KEY));
    assert!(!log.contains(VERIFICATION_TOKEN));
}

on_both!(an_event_that_cannot_be_stored_is_not_acknowledged);
async fn an_event_that_cannot_be_stored_is_not_acknowledged(platform: Platform) {
    let layout = Layout {
        sqlite: true,
        ..Layout::shared(platform)
    };
    let fleet = launch(prepare(layout).await).await;

    let ping = message_event(&fleet, "<@fleet> ping-1");
    let lock = fleet.home.lock_database();
    // The gateway gives up on the store or on the connection, whichever comes first.
    let request = signed_request(&fleet, &ping, "").await;
    if let Ok(response) = request.send().await {
        assert_eq!(response.status(), 503);
    }

    drop(lock);
    assert_eq!(post_event(&fleet, &ping).await.0, 200);
    fleet.chat.shown("pong-1").await;
}

on_both!(a_press_is_answered_and_only_an_allowed_one_counts);
async fn a_press_is_answered_and_only_an_allowed_one_counts(platform: Platform) {
    let fleet = start(platform).await;

    post_event(&fleet, &message_event(&fleet, "<@fleet> ponder")).await;
    let card = fleet.chat.live_card().await;

    let value = card.button("Stop").unwrap();
    let mut answers = Vec::new();
    for by in [STRANGER, LEAD] {
        let press = match platform {
            Platform::Feishu => feishu::press_event(0, by, &card, value),
            Platform::Telegram => fleet
                .chat
                .state
                .update(|state| telegram::press_update(state, 0, by, &card, value)),
        };
        answers.push(post_event(&fleet, &press).await);
    }
    fleet.chat.ended_as(&card, "Stopped").await;

    let (strangers_status, strangers_body) = &answers[0];
    let (leads_status, leads_body) = &answers[1];
    assert_eq!(*strangers_status, 200);
    assert_eq!(*leads_status, 200);
    assert_eq!(leads_body, "{}");
    match platform {
        Platform::Feishu => assert_has(strangers_body, &["toast"]),
        Platform::Telegram => assert_eq!(fleet.chat.calls(ApiCall::AnswerPress, "").len(), 2),
    }
}

#[tokio::test]
async fn feishus_challenge_needs_the_token_and_an_old_event_is_refused() {
    let fleet = start(Platform::Feishu).await;

    let challenge =
        |token| encrypt(&json!({"type": "url_verification", "challenge": "c-1", "token": token}));
    let request = unsigned_request(&fleet).await;
    let (status, body) = send(request.body(challenge(VERIFICATION_TOKEN))).await;
    assert_eq!(status, 200);
    assert_eq!(body, r#"{"challenge":"c-1"}"#);

    let request = unsigned_request(&fleet).await;
    let (status, _) = send(request.body(challenge("wrong"))).await;
    assert_eq!(status, 401);

    let mut old = message_event(&fleet, "<@fleet> ping-1");
    old["header"]["create_time"] = "1700000000000".into();
    assert_eq!(post_event(&fleet, &old).await.0, 401);
}

on_both!(a_wrong_secret_still_stops_the_start);
async fn a_wrong_secret_still_stops_the_start(platform: Platform) {
    let fleet = prepare(Layout::shared(platform)).await;
    let (key, secret) = platform.secret(0);
    fleet.home.replace(&secret, &format!("{secret}wrong"));

    let error = fleet
        .spawn()
        .refuses_to_start(&["no account could connect"])
        .await;
    assert_has(&error, &[key]);
    // The refused logins would otherwise fail the test.
    fleet.chat.take_refusals();
}

on_both!(a_reload_switches_between_the_webhook_and_the_connection);
async fn a_reload_switches_between_the_webhook_and_the_connection(platform: Platform) {
    let fleet = start(platform).await;

    // This request is sent only after the webhook is gone.
    let late = signed_request(&fleet, &message_event(&fleet, "<@fleet> ping-9"), "").await;
    fleet.home.replace(&webhook_settings(platform), "");
    ask(&fleet, "/reload", "Reloaded").await;
    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    assert_eq!(send(late).await.0, 404);

    add_webhook_settings(&fleet);
    fleet.gateway().process.signal("HUP").await;
    let until_webhook_is_back =
        async { while send(unsigned_request(&fleet).await).await.0 == 404 {} };
    within(
        WAIT_TIMEOUT,
        "the webhook to be back",
        until_webhook_is_back,
    )
    .await;
    fleet
        .gateway()
        .readiness("ready", |body| body["ready"] == true)
        .await;
    ask(&fleet, "<@fleet> ping-2", "pong-2").await;
}

#[tokio::test]
async fn a_reload_that_would_leave_an_account_without_events_is_refused() {
    let fleet = Fleet::start(Layout::shared(Platform::Feishu), answer_by_cue).await;

    // The gateway opens its webhook address only when it starts.
    fleet.home.set("[server]", ADDRESS_SETTING);
    add_webhook_settings(&fleet);
    fleet.chat.ask("/reload", "Restart the gateway").await;
    assert_eq!(fleet.chat.connections(), [1]);
}

#[tokio::test]
async fn telegram_is_told_the_address_and_its_delivery_error_shows_in_health() {
    let mut fleet = prepare(Layout::shared(Platform::Telegram)).await;
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs();
    let failing = json!({
        "pending_update_count": 2,
        "last_error_date": now,
        "last_error_message": "SSL error",
    });
    fleet
        .chat
        .state
        .update(|state| state.accounts[0].webhook = failing);
    fleet.launch();

    let shows_error = |body: &Value| body.to_string().contains("SSL error");
    let (http_status, _) = fleet
        .gateway()
        .readiness("the complaint", shows_error)
        .await;
    assert_eq!(http_status, 503);
    let webhook = fleet
        .chat
        .state
        .read(|state| state.accounts[0].webhook.clone());
    assert_eq!(
        webhook["url"],
        format!("{PUBLIC_URL}{}", webhook_path(Platform::Telegram))
    );
}

#[tokio::test]
async fn another_services_telegram_webhook_is_neither_replaced_nor_removed() {
    let fleet = prepare(Layout::shared(Platform::Telegram)).await;
    let foreign = json!({"url": "https://other.invalid"});
    fleet
        .chat
        .state
        .update(|state| state.accounts[0].webhook = foreign.clone());

    // The gateway is started with a webhook of its own, and then without one.
    fleet.spawn().refuses_to_start(&["another service"]).await;
    fleet
        .home
        .replace(&webhook_settings(Platform::Telegram), "");
    fleet.spawn().logged(&["another service"]).await;

    let webhook = fleet
        .chat
        .state
        .read(|state| state.accounts[0].webhook.clone());
    assert_eq!(webhook, foreign);
}

#[tokio::test]
async fn an_unprotected_or_unreachable_webhook_cannot_be_configured() {
    let key_line = format!("webhook.encrypt_key = {ENCRYPT_KEY:?}");
    let both_addresses = format!("{ADDRESS_SETTING}\nlisten = \"127.0.0.1:0\"");
    // The platform, a text in `fleet.toml`, what replaces it, and what the error must say.
    let cases = [
        (
            Platform::Feishu,
            key_line.as_str(),
            "",
            "feishu[0].webhook.encrypt_key",
        ),
        (
            Platform::Feishu,
            ENCRYPT_KEY,
            "short",
            "feishu[0].webhook.encrypt_key",
        ),
        (
            Platform::Feishu,
            VERIFICATION_TOKEN,
            "",
            "feishu[0].webhook.verification_token",
        ),
        (Platform::Feishu, ADDRESS_SETTING, "", "server.webhooks"),
        (
            Platform::Feishu,
            ADDRESS_SETTING,
            "webhooks = \"everywhere\"",
            "not an address",
        ),
        (
            Platform::Feishu,
            &both_addresses,
            "webhooks = \"127.0.0.1:9\"\nlisten = \"127.0.0.1:9\"",
            "must stay private",
        ),
        (
            Platform::Telegram,
            PUBLIC_URL,
            "http://bots.invalid",
            "telegram[0].webhook.url",
        ),
    ];

    for (platform, from, to, complaint) in cases {
        let fleet = prepare(Layout::shared(platform)).await;
        fleet.home.replace(from, to);
        let error = fleet.spawn().refuses_to_start(&[complaint]).await;
        assert!(!error.contains(ENCRYPT_KEY));
    }
}
