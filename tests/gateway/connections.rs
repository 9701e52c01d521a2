//! How the gateway stays connected to a platform: sockets, polls, tokens and proxies.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{
    ApiCall, Fault, Fleet, Layout, MODEL_KEY, Place, Platform, Proxy, Reply, Request, feishu,
    on_both, scripts::answer_by_cue, telegram,
};

const TOKEN_IN_USE: &str = "another process is using this token";

fn is_ready(body: &Value) -> bool {
    body["ready"] == true
}

/// Feishu asks for a ping every second, so that a test need not wait long for a few.
async fn prepare_with_quick_pings(layout: impl Into<Layout>) -> Fleet {
    let fleet = Fleet::prepare(layout, answer_by_cue).await;
    fleet.chat.state.update(|state| state.ping_seconds = 1);
    fleet
}

#[tokio::test]
async fn a_socket_that_carries_nothing_is_replaced_and_idle_ones_are_left_alone() {
    let mut fleet = prepare_with_quick_pings(Platform::Feishu).await;
    fleet.connect().await;

    // The third account's socket stops carrying anything, and no new one can be opened.
    fleet
        .chat
        .inject(Fault::answer(ApiCall::Connect, 503, json!({})).always());
    fleet
        .chat
        .state
        .update(|state| state.accounts[2].silent_connection = Some(1));

    let name = format!("feishu:{}", feishu::app_id(2));
    let reconnecting = |body: &Value| {
        let accounts = body["accounts"].as_array().unwrap();
        accounts
            .iter()
            .any(|account| account["account"] == name && account["state"] == "reconnecting")
    };
    let (http_status, _) = fleet
        .gateway()
        .readiness("the deaf account", reconnecting)
        .await;
    assert_eq!(http_status, 503);

    fleet.chat.clear_faults();
    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
    assert_eq!(fleet.chat.connections(), [1, 1, 2]);
}

on_both!(an_unreachable_platform_is_tried_until_it_answers);
async fn an_unreachable_platform_is_tried_until_it_answers(platform: Platform) {
    let mut fleet = Fleet::prepare(Layout::shared(platform), answer_by_cue).await;
    fleet.chat.inject(Fault::hang_up(ApiCall::Connect).always());

    fleet.launch();
    fleet.chat.wait_for_calls(ApiCall::Connect, "", 3).await;
    assert_eq!(fleet.gateway().get("/healthz").await.0, 200);
    let (http_status, _) = fleet
        .gateway()
        .readiness("not ready", |body| !is_ready(body))
        .await;
    assert_eq!(http_status, 503);

    fleet.chat.clear_faults();
    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    let (status, body) = fleet.gateway().readiness("ready", is_ready).await;
    let account = match platform {
        Platform::Feishu => format!("feishu:{}", feishu::app_id(0)),
        Platform::Telegram => format!("telegram:{}", telegram::bot_id(0)),
    };
    assert_eq!(status, 200);
    assert_eq!(body["accounts"][0]["account"], account);
    assert_eq!(body["accounts"][0]["state"], "connected");
}

#[tokio::test]
async fn one_telegram_conflict_is_not_reported() {
    let mut fleet = Fleet::prepare(Layout::shared(Platform::Telegram), answer_by_cue).await;
    fleet.chat.inject(telegram::conflict());
    fleet.connect().await;

    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    assert!(!fleet.gateway().process.stderr.text().contains(TOKEN_IN_USE));
}

#[tokio::test]
async fn a_lasting_telegram_conflict_is_reported_and_the_account_recovers_after_it() {
    let mut fleet = Fleet::prepare(Platform::Telegram, answer_by_cue).await;
    fleet.chat.inject(
        telegram::conflict()
            .containing(&telegram::token(2))
            .always(),
    );

    fleet.launch();
    fleet.gateway().logged(&[TOKEN_IN_USE]).await;
    let shows_conflict = |body: &Value| body.to_string().contains(TOKEN_IN_USE);
    let (http_status, _) = fleet
        .gateway()
        .readiness("the conflict", shows_conflict)
        .await;
    assert_eq!(http_status, 503);

    // Only the two other accounts can receive the command.
    let message = fleet.chat.compose("/status");
    fleet.chat.deliver(&message.copies[..2]).await;
    let status = fleet
        .chat
        .post_where("the status", |post| post.is_status())
        .await;
    status.assert_shows(&[TOKEN_IN_USE]);

    fleet.chat.clear_faults();
    fleet.chat.ask("<@b_coder> ping-1", "pong-1").await;
}

#[tokio::test]
async fn a_refused_feishu_token_is_replaced_whatever_the_http_status() {
    let fleet = Fleet::start(Layout::shared(Platform::Feishu), answer_by_cue).await;

    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    let logins = fleet.chat.calls(ApiCall::Login, "").len();

    // Every token expires early.
    fleet.chat.state.update(|state| {
        for (_, expiry) in &mut state.tokens {
            *expiry = Instant::now();
        }
    });
    fleet.chat.ask("<@fleet> ping-2", "pong-2").await;

    // A token is refused with HTTP 200.
    let refusal = json!({"code": 99_991_663, "msg": "Invalid access token"});
    fleet
        .chat
        .inject(Fault::answer(ApiCall::Send, 200, refusal));
    fleet.chat.ask("<@fleet> ping-3", "pong-3").await;

    assert_eq!(fleet.chat.calls(ApiCall::Login, "").len(), logins + 2);
    assert_eq!(fleet.chat.posts().len(), 3);
}

#[tokio::test]
async fn a_feishu_token_is_renewed_before_it_is_refused() {
    let mut fleet = prepare_with_quick_pings(Layout::shared(Platform::Feishu)).await;
    fleet
        .chat
        .state
        .update(|state| state.token_lifetime = Duration::from_secs(2));
    fleet.connect().await;

    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    // Four pings take longer than the token lasts.
    fleet.chat.wait_for_pings(0, 4).await;
    fleet.chat.ask("<@fleet> ping-2", "pong-2").await;

    assert!(fleet.chat.calls(ApiCall::Expired, "").is_empty());
}

#[tokio::test]
async fn idling_and_health_checks_cost_no_feishu_calls() {
    let mut fleet = prepare_with_quick_pings(Layout::shared(Platform::Feishu)).await;
    fleet.connect().await;

    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    fleet.wait_until_idle().await;
    let calls = || fleet.chat.state.read(|state| state.calls.len());
    let before = calls();

    fleet.gateway().readiness("ready", is_ready).await;
    fleet.chat.wait_for_pings(0, 3).await;
    assert_eq!(calls(), before);
}

#[tokio::test]
async fn an_idle_telegram_account_waits_in_a_long_poll() {
    let fleet = Fleet::start(Layout::shared(Platform::Telegram), answer_by_cue).await;

    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    fleet.wait_until_idle().await;
    let polls = fleet.chat.calls(ApiCall::Connect, "").len();
    assert!(polls <= 8, "{polls} polls for two messages");
}

/// Which kinds of traffic went through a proxy.
#[derive(Debug, Default, PartialEq)]
struct Proxied {
    platform_calls: bool,
    platform_events: bool,
    model: bool,
}

/// Starts the gateway, has it answer one message, and tells what the proxy carried.
async fn proxied_traffic(mut fleet: Fleet, proxy: &Proxy) -> Proxied {
    fleet.connect().await;
    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    Proxied {
        platform_calls: proxy.carried("pong-1"),
        platform_events: proxy.carried("/ws/v2") || proxy.carried("etUpdates"),
        model: proxy.carried("/chat/completions"),
    }
}

on_both!(an_accounts_proxy_carries_its_calls_and_events_but_not_the_model);
async fn an_accounts_proxy_carries_its_calls_and_events_but_not_the_model(platform: Platform) {
    for scheme in ["http", "socks5"] {
        let fleet = Fleet::prepare(Layout::shared(platform), answer_by_cue).await;
        let proxy = Proxy::start().await;
        fleet.home.set(
            &format!("[[{}]]", platform.name()),
            &format!("proxy = {:?}", proxy.url(scheme)),
        );

        let expected = Proxied {
            platform_calls: true,
            platform_events: true,
            model: false,
        };
        assert_eq!(proxied_traffic(fleet, &proxy).await, expected, "{scheme}");
    }
}

#[tokio::test]
async fn a_models_proxy_carries_only_the_model() {
    let fleet = Fleet::prepare(Layout::shared(Platform::Feishu), answer_by_cue).await;
    let proxy = Proxy::start().await;
    fleet.home.set(
        "[models.hermes]",
        &format!("proxy = {:?}", proxy.url("http")),
    );

    let expected = Proxied {
        platform_calls: false,
        platform_events: false,
        model: true,
    };
    assert_eq!(proxied_traffic(fleet, &proxy).await, expected);
}

on_both!(no_proxy_exempts_a_host_and_loopback_skips_the_machines_proxy);
async fn no_proxy_exempts_a_host_and_loopback_skips_the_machines_proxy(platform: Platform) {
    let mut fleet = Fleet::prepare(Layout::shared(platform), answer_by_cue).await;
    let proxy = Proxy::start().await;
    fleet.home.set(
        &format!("[[{}]]", platform.name()),
        &format!("proxy = {:?}", proxy.url("http")),
    );
    fleet.env.push(("NO_PROXY", "127.0.0.1".into()));
    assert_eq!(proxied_traffic(fleet, &proxy).await, Proxied::default());

    let mut fleet = Fleet::prepare(Layout::shared(platform), answer_by_cue).await;
    let proxy = Proxy::start().await;
    fleet.env.push(("HTTP_PROXY", proxy.url("http")));
    assert_eq!(proxied_traffic(fleet, &proxy).await, Proxied::default());
}

on_both!(failures_show_no_secret_in_log_status_or_chat);
async fn failures_show_no_secret_in_log_status_or_chat(platform: Platform) {
    let script = |_: &Request| {
        let message = format!("Incorrect API key provided: {MODEL_KEY}");
        Reply::error(401, "invalid_api_key", &message)
    };
    let mut fleet = Fleet::prepare(Layout::shared(platform), script).await;

    // Logging in, connecting, sending and the model each fail.
    fleet.chat.inject(Fault::hang_up(ApiCall::Login));
    fleet.chat.inject(Fault::hang_up(ApiCall::Connect).always());
    fleet.launch();
    fleet.chat.wait_for_calls(ApiCall::Connect, "", 2).await;
    let (_, readiness) = fleet.gateway().get("/readyz").await;
    fleet.chat.clear_faults();
    fleet.chat.inject(Fault::hang_up(ApiCall::Send));
    fleet.chat.ask("<@fleet> hello", "could not answer").await;
    fleet.status(Place::Group).await;

    let posts = fleet.chat.state.read(|state| format!("{:?}", state.posts));
    let everything = [readiness, posts, fleet.gateway().process.stderr.text()].join("\n");
    let (_, account_secret) = platform.secret(0);
    // A Telegram token starts with the bot's id, which is public.
    let account_secret = account_secret.rsplit(':').next().unwrap();
    for secret in [account_secret, MODEL_KEY, "socket-ticket"] {
        assert!(
            !everything.contains(secret),
            "{secret} shows in:\n{everything}"
        );
    }
}

on_both!(one_account_with_a_bad_secret_does_not_silence_the_chat);
async fn one_account_with_a_bad_secret_does_not_silence_the_chat(platform: Platform) {
    let mut fleet = Fleet::prepare(platform, answer_by_cue).await;
    let (_, secret) = platform.secret(2);
    fleet.home.replace(&secret, &format!("{secret}wrong"));
    fleet.launch();

    let states = |body: &Value| [0, 1, 2].map(|account| body["accounts"][account]["state"].clone());
    fleet
        .gateway()
        .readiness("one refusal", |body| {
            states(body) == ["connected", "connected", "refused"]
        })
        .await;

    // The coder's own account is the refused one, so another account sends its answer.
    let message = fleet.chat.compose("@b_coder ping-1");
    fleet.chat.deliver(&message.copies[..2]).await;
    assert_ne!(fleet.chat.shown("pong-1").await.account, "b_coder");
    // The refused logins would otherwise fail the test.
    fleet.chat.take_refusals();
}
