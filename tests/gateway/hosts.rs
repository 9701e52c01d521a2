//! Asking a lead whether commands may reach a host. A [`Site`] plays the user's proxy, so the
//! address below is never connected to.

use serde_json::json;

use crate::support::scripts::running;
use crate::support::{
    Fleet, LEAD, Layout, Platform, Redis, Reply, Request, Script, Site, assert_has,
};

/// A public host. It is an address and not a name, so that nothing has to be looked up either.
pub const PUBLIC: &str = "93.184.216.34";

/// Runs the fleet's commands in the sandbox `kind`, with `upstream` as the machine's proxy.
pub fn confine(fleet: &mut Fleet, kind: &str, upstream: &Site) {
    let config = fleet.home.read("fleet.toml");
    let sandbox_line = config.lines().find(|line| line.starts_with("sandbox"));
    fleet
        .home
        .replace(sandbox_line.unwrap(), &format!("sandbox = '{kind}'"));

    let proxy = [
        ("HTTP_PROXY", upstream.url()),
        ("HTTPS_PROXY", upstream.url()),
        ("NO_PROXY", "127.0.0.1".into()),
    ];
    fleet.env.extend(proxy);
}

async fn prepare(script: impl Script) -> (Fleet, Site) {
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    let upstream = Site::start();
    confine(&mut fleet, "bubblewrap", &upstream);
    (fleet, upstream)
}

/// Runs `command` for each message, and then says `finished-0`, `finished-1` and so on.
fn run_for_each_message(command: String) -> impl Fn(&Request) -> Reply {
    move |request| match request.nth % 2 {
        0 => Reply::call("terminal", json!({"command": command})),
        _ => Reply::text(format!("finished-{}", request.nth / 2)),
    }
}

fn last_result(fleet: &Fleet) -> String {
    fleet.model.results().pop().unwrap()
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn a_lead_is_asked_once_and_the_answer_is_kept_until_it_is_revoked() {
    let (mut fleet, _upstream) =
        prepare(run_for_each_message(format!("curl -sf http://{PUBLIC}/"))).await;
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

    // The denial is kept too.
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

    // The approval opens public hosts to the approved command, and not to the next one.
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
        let layout = Layout {
            sqlite: true,
            ..Platform::Feishu.into()
        };
        let script =
            run_for_each_message(format!(": >/dev/tcp/127.0.0.1/{port} && echo got-$((1))"));
        let mut fleet = Fleet::prepare(layout, script).await;
        confine(&mut fleet, kind, &Site::start());
        fleet.home.use_redis(&redis.url);
        fleet.home.set("[harness]", "network = []");
        fleet.connect().await;

        // With no network the command runs, and cannot connect.
        fleet.chat.ask("<@b_coder> go", "finished-0").await;
        let result = last_result(&fleet);
        assert!(result.contains("Exit code 1"), "{result}");

        // With a network that includes Redis, it is not started.
        let mut setting = "network = []".to_owned();
        let open_settings = [
            "network = true".to_owned(),
            format!("network = ['localhost:{port}']"),
        ];
        for (nth, next) in (1..).zip(open_settings) {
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
