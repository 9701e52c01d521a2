//! Asking a lead about a host. A [`Site`] plays the user's proxy, so the address below is never
//! connected to.

use serde_json::json;

use crate::support::scripts::running;
use crate::support::{Fleet, LEAD, Platform, Redis, Reply, Request, Script, Site, assert_has};

/// Public, and an address, so that nothing has to be looked up either.
pub const PUBLIC: &str = "93.184.216.34";

pub fn confine(fleet: &mut Fleet, kind: &str, upstream: &Site) {
    let old = fleet
        .home
        .read("fleet.toml")
        .lines()
        .find(|line| line.starts_with("sandbox"))
        .unwrap()
        .to_owned();
    fleet.home.replace(&old, &format!("sandbox = '{kind}'"));
    let proxy = [
        ("HTTP_PROXY", upstream.url()),
        ("HTTPS_PROXY", upstream.url()),
        ("NO_PROXY", "127.0.0.1".into()),
    ];
    fleet.env.extend(proxy);
}

async fn prepare(script: impl Script) -> (Fleet, Site) {
    let (mut fleet, upstream) = (
        Fleet::prepare(Platform::Feishu, script).await,
        Site::start(),
    );
    confine(&mut fleet, "bubblewrap", &upstream);
    (fleet, upstream)
}

/// Runs `command` for each message, and says how it went.
fn once_each(command: String) -> impl Fn(&Request) -> Reply {
    move |request| match request.nth % 2 {
        0 => Reply::call("terminal", json!({"command": command})),
        _ => Reply::text(format!("finished-{}", request.nth / 2)),
    }
}

fn last_result(fleet: &Fleet) -> String {
    fleet
        .model
        .requests()
        .last()
        .unwrap()
        .results()
        .last()
        .unwrap()
        .to_string()
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn a_lead_is_asked_once_and_the_answer_is_kept_until_it_is_revoked() {
    let (mut fleet, _upstream) = prepare(once_each(format!("curl -sf http://{PUBLIC}/"))).await;
    fleet.connect().await;
    let card = fleet
        .chat
        .ask("<@b_coder> go", "May commands reach them")
        .await;
    assert!(card.content.code.contains(PUBLIC), "{card:?}");
    fleet.chat.press(LEAD, &card, "Allow").await;
    fleet.chat.shown("finished-0").await;
    assert_has(
        &last_result(&fleet),
        &[&format!("refused connections to {PUBLIC}."), "run it again"],
    );

    fleet.crash_and_restart().await;
    fleet.chat.ask("<@b_coder> again", "finished-1").await;
    assert_has(&last_result(&fleet), &["the-page"]);

    fleet
        .chat
        .ask(format!("/revoke http://{PUBLIC}/"), "is forgotten")
        .await;
    let card = fleet
        .chat
        .ask("<@b_coder> once more", "May commands reach them")
        .await;
    fleet.chat.press(LEAD, &card, "Deny").await;
    fleet.chat.shown("finished-2").await;
    fleet.chat.ask("<@b_coder> and now?", "finished-3").await;
    assert_has(
        &last_result(&fleet),
        &[&format!("A lead has denied {PUBLIC}")],
    );
    assert_has(
        &fleet.home.read("data/audit.log"),
        &["network  allowed by", "network  denied by"],
    );
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn nobody_is_asked_about_a_private_host_or_for_a_command_that_succeeds() {
    let commands = [
        &format!("curl -sf http://{PUBLIC}/; true"),
        "curl -sf http://wiki.internal/",
    ];
    let (mut fleet, upstream) = prepare(running(commands)).await;
    fleet.connect().await;
    fleet.chat.ask("<@b_coder> go", "finished").await;
    let results = fleet.model.results();
    assert_has(&results[0], &["Exit code 0", PUBLIC]);
    assert_has(
        &results[1],
        &[
            "refused connections to wiki.internal.",
            "`network` under [harness]",
        ],
    );
    assert_eq!(upstream.requests(), "");
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn an_approved_push_reaches_public_hosts_and_no_others() {
    let command =
        format!("git push http://{PUBLIC}/app; curl -s http://{PUBLIC}/ http://wiki.internal/");
    let (mut fleet, upstream) =
        prepare(running([&command, &format!("curl -s http://{PUBLIC}/")])).await;
    fleet
        .home
        .append("[[harness.rules]]\ncommand = 'git push*'\nverdict = 'ask'");
    fleet.connect().await;
    let card = fleet.chat.ask("<@b_coder> go", "git push").await;
    fleet.chat.press(LEAD, &card, "Allow").await;
    fleet.chat.shown("finished").await;
    let results = fleet.model.results();
    assert_has(
        &results[0],
        &["the-page", "refused connections to wiki.internal."],
    );
    assert_has(&results[1], &[&format!("refused connections to {PUBLIC}.")]);
    assert!(!upstream.requests().contains("wiki"));
}

#[tokio::test]
#[ignore = "needs both sandboxes and Redis"]
async fn no_command_runs_where_it_could_reach_a_store_without_a_password() {
    for kind in ["bubblewrap", "landlock"] {
        let redis = Redis::start().await;
        let port = redis.url.rsplit(':').next().unwrap();
        let layout = crate::support::Layout {
            sqlite: true,
            ..Platform::Feishu.into()
        };
        let mut fleet = Fleet::prepare(
            layout,
            once_each(format!(": >/dev/tcp/127.0.0.1/{port} && echo got-$((1))")),
        )
        .await;
        confine(&mut fleet, kind, &Site::start());
        fleet.home.use_redis(&redis.url);
        fleet.home.set("[harness]", "network = []");
        fleet.connect().await;
        fleet.chat.ask("<@b_coder> go", "finished-0").await;
        assert!(
            last_result(&fleet).contains("Exit code 1"),
            "{}",
            last_result(&fleet)
        );

        let mut setting = "network = []".to_owned();
        for (nth, next) in (1..).zip([
            "network = true".to_owned(),
            format!("network = ['localhost:{port}']"),
        ]) {
            fleet.home.replace(&setting, &next);
            setting = next;
            fleet.chat.ask("/reload", "eloaded").await;
            fleet
                .chat
                .ask("<@b_coder> go", &format!("finished-{nth}"))
                .await;
            assert_has(
                &last_result(&fleet),
                &["could not be started", "no password", "store.password"],
            );
        }
    }
}
