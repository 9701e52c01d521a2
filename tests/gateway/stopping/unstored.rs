//! A stop acts while the store does not work, and is stored once it does.

use std::fs::{self, File};
use std::io;

use super::*;
use crate::support::{
    Ending, LEAD, MEMBER, Place, Redis, STRANGER, Say, assert_has, client, is_in_namespaces,
    on_both, say,
};

/// Makes commits fail while reads work, as on a full disk.
fn refuse_commits(fleet: &Fleet) {
    let trigger = "CREATE TRIGGER full BEFORE INSERT ON documents BEGIN SELECT RAISE(ABORT, \
                   'no-space-left'); END";
    database(fleet).execute_batch(trigger).unwrap();
}

fn allow_commits(fleet: &Fleet) {
    database(fleet).execute_batch("DROP TRIGGER full").unwrap();
}

/// Sends a message without waiting for its acknowledgement, which needs a working store.
fn send(fleet: &Fleet, words: impl Into<Say>) {
    fleet.chat.offer(&fleet.chat.compose(words).copies);
}

/// Starts a turn of the coder that never ends by itself.
async fn start_endless_turn(fleet: &Fleet) {
    fleet.chat.say("@b_coder ponder").await;
    fleet.model.request("b_coder", 0).await;
}

async fn assert_halt_was_stored(fleet: &mut Fleet) {
    fleet.chat.shown("Was running: b_coder").await;
    fleet.crash().await;
    assert!(status(fleet).await["halted"].is_object());
    assert_eq!(fleet.model.speakers(), ["b_coder"]);
    excuse_failed_events(fleet);
}

on_both!(a_halt_acts_behind_a_message_that_cannot_be_stored_and_is_stored_later);
async fn a_halt_acts_behind_a_message_that_cannot_be_stored_and_is_stored_later(
    platform: Platform,
) {
    let mut fleet = start_on_sqlite(platform).await;
    start_endless_turn(&fleet).await;
    refuse_commits(&fleet);

    send(&fleet, "@hermes ping-1");
    fleet
        .chat
        .shown("Messages cannot be stored")
        .await
        .assert_shows(&["no-space-left"]);
    let (code, body) = fleet
        .gateway()
        .readiness("no store", |body| body["store"] == false)
        .await;
    assert_eq!(code, 503);
    assert_has(body["store_problem"].as_str().unwrap(), &["no-space-left"]);

    send(&fleet, "/halt");
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);
    fleet
        .chat
        .shown("not stored yet")
        .await
        .assert_shows(&["Halted", "/resume"]);

    allow_commits(&fleet);
    fleet
        .gateway()
        .readiness("the store", |body| body["store"] == true)
        .await;
    assert_halt_was_stored(&mut fleet).await;
    assert_eq!(fleet.chat.showing("not stored yet").len(), 1);
}

#[tokio::test]
#[ignore = "needs unshare"]
async fn a_halt_acts_on_a_full_disk() {
    let disk = env!("CARGO_TARGET_TMPDIR");
    let setup = format!("mount -t tmpfs -o size=32m full '{disk}' && export TMPDIR='{disk}'");
    if !is_in_namespaces("--mount", &setup) {
        return;
    }

    let mut fleet = start_on_sqlite(Platform::Feishu).await;
    start_endless_turn(&fleet).await;

    // The copy ends when the disk is full.
    let filler = fleet.home.path().join("filler");
    io::copy(&mut io::repeat(0), &mut File::create(&filler).unwrap()).unwrap_err();

    send(&fleet, "/halt");
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);
    fleet
        .chat
        .shown("not stored yet")
        .await
        .assert_shows(&["full", "/resume"]);
    assert_has(&fleet.home.read("data/halt"), &[&format!("on_{}", LEAD.id)]);

    fs::remove_file(filler).unwrap();
    assert_halt_was_stored(&mut fleet).await;
}

#[tokio::test]
async fn a_halt_acts_while_the_store_hangs() {
    let mut fleet = start_on_sqlite(Platform::Telegram).await;
    start_endless_turn(&fleet).await;
    let lock = fleet.home.lock_database();

    send(&fleet, "/halt");
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);

    drop(lock);
    assert_halt_was_stored(&mut fleet).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_stop_acts_while_redis_is_away_from_a_member_whom_only_redis_knows() {
    let mut redis = Redis::start().await;
    let mut fleet = prepare_on_sqlite(Platform::Telegram).await;
    fleet.home.use_redis(&redis.url);
    fleet.connect().await;
    fleet
        .chat
        .say(format!("/allow {}", Platform::Telegram.person(STRANGER)))
        .await;
    fleet.chat.say(say("@b_coder ponder").by(STRANGER)).await;
    fleet.model.request("b_coder", 0).await;

    redis.kill().await;
    send(&fleet, say("/stop").by(STRANGER));
    fleet.chat.shown("not stored yet").await;
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);

    redis.restart().await;
    fleet.chat.shown("Was running: b_coder").await;
    fleet.chat.ask("@hermes ping-1", "pong-1").await;
    assert_eq!(fleet.model.speakers(), ["b_coder", "hermes"]);
}

#[tokio::test]
async fn a_stop_that_cannot_be_stored_pauses_its_task_and_spares_other_chats() {
    let fleet = start_on_sqlite(Platform::Telegram).await;
    fleet.chat.say("/task ponder").await;
    let worker = wait_for_request(&fleet, 0).await.bot;
    fleet
        .chat
        .say(say("@a_architect ponder").to(Place::Direct))
        .await;
    fleet.model.request("a_architect", 0).await;

    refuse_commits(&fleet);

    // Only the last of these is allowed.
    send(&fleet, say("/halt").by(MEMBER));
    send(&fleet, say("/stop").by(STRANGER).to(Place::Direct));
    send(&fleet, say("stop").by(MEMBER));
    assert_eq!(fleet.model.ending(&worker, 0).await, Ending::Dropped);
    fleet.chat.shown("not stored yet").await;

    allow_commits(&fleet);
    fleet.chat.shown("Paused until /continue: task #1").await;
    fleet.wait_until_idle().await;
    assert_eq!(pause_of(&fleet, 1).await, "stopped");
    assert_eq!(fleet.model.request("a_architect", 0).await.ending, None);
    assert_eq!(fleet.model.requests().len(), 2);
}

#[tokio::test]
async fn the_command_line_halts_while_nothing_can_be_stored() {
    let mut fleet = start_on_sqlite(Platform::Telegram).await;
    start_endless_turn(&fleet).await;
    refuse_commits(&fleet);

    assert_has(
        &fleet.cli(&["halt"]).await.unwrap(),
        &["Halted, but not stored yet", "no-space-left"],
    );
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);

    let shown = fleet.cli(&["status"]).await.unwrap();
    assert_has(
        &shown,
        &[
            "Halted by the command line",
            "not stored yet",
            "no-space-left",
        ],
    );
    let (_, metrics) = fleet.gateway().get("/metrics").await;
    assert_has(&metrics, &["botfleet_halted 1"]);
    let overview = console_get(&fleet, "/api/overview").await;
    assert!(overview["fleet"]["halted"].is_object());

    allow_commits(&fleet);
    fleet
        .gateway()
        .logged(&["a stop that held in memory is stored"])
        .await;
    fleet.crash().await;
    assert!(status(&fleet).await["halted"].is_object());
}

#[tokio::test]
async fn a_halt_that_is_typed_in_the_console_acts_although_it_cannot_be_shown() {
    let fleet = start_on_sqlite(Platform::Telegram).await;
    start_endless_turn(&fleet).await;
    refuse_commits(&fleet);

    let control = fleet.home.read("data/control");
    let (address, token) = control.split_once(' ').unwrap();
    let response = client()
        .post(format!("http://{address}/api/room"))
        .bearer_auth(token)
        .json(&serde_json::json!({"text": "/halt"}))
        .send()
        .await
        .unwrap();
    assert_has(
        &response.text().await.unwrap(),
        &["Halted", "not stored yet"],
    );
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);
}

#[tokio::test]
async fn a_halt_that_could_not_be_stored_outlasts_a_restart_and_counts_once() {
    let mut fleet = start_on_sqlite(Platform::Telegram).await;
    start_endless_turn(&fleet).await;
    refuse_commits(&fleet);

    assert_has(
        &fleet.cli(&["halt"]).await.unwrap(),
        &["not stored yet", "also after a restart"],
    );
    fleet.crash().await;
    assert_has(
        &fleet.cli(&["status"]).await.unwrap(),
        &["Halted by the command line", "not stored yet"],
    );

    allow_commits(&fleet);
    fleet.connect().await;
    fleet.chat.ask("@hermes ping-1", "was halted").await;
    assert_eq!(fleet.model.speakers(), ["b_coder"]);

    fleet.chat.ask("/resume", "Resumed").await;
    fleet.crash_and_restart().await;
    fleet.chat.ask("@hermes ping-2", "pong-2").await;
}

#[tokio::test]
async fn a_halt_does_not_wait_for_a_message_of_its_batch_that_hangs() {
    let mut fleet = start_on_sqlite(Platform::Telegram).await;
    start_endless_turn(&fleet).await;
    let lock = fleet.home.lock_database();

    let batch = [say("@hermes ping-1").seconds_ago(100), say("/halt")]
        .map(|words| fleet.chat.compose(words).copies);
    fleet.chat.offer(&batch.concat());
    // SQLite waits 5 seconds for the lock, so only a halt that went ahead can act before the
    // message has failed.
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);
    assert!(!fleet.chat.ever_showed("Messages cannot be stored"));

    drop(lock);
    fleet.chat.shown("Halted").await;
    fleet.crash().await;
    assert!(status(&fleet).await["halted"].is_object());
}

#[tokio::test]
async fn a_lead_by_claim_can_halt_with_their_first_message_while_nothing_can_be_read() {
    let mut fleet = start_on_sqlite(Platform::Telegram).await;
    fleet.terminate().await;

    // The stranger is a lead only in the store, as one is who has claimed the fleet.
    let lead = Platform::Telegram.person(STRANGER);
    let id = serde_json::json!(["telegram", STRANGER.id.to_string()]);
    for (key, value) in [
        ("access:claimed".to_owned(), id),
        (format!("access:{lead}"), Value::from("lead")),
    ] {
        let row = (key, format!("1 {value}"));
        database(&fleet)
            .execute("REPLACE INTO documents VALUES (?1, 'v', ?2, NULL)", row)
            .unwrap();
    }

    fleet.connect().await;
    start_endless_turn(&fleet).await;

    // Without its table, the store cannot even be read.
    database(&fleet)
        .execute_batch("ALTER TABLE documents RENAME TO hidden")
        .unwrap();
    send(&fleet, say("/halt").by(STRANGER));
    fleet
        .chat
        .shown("not stored yet")
        .await
        .assert_shows(&["Halted"]);
    assert_eq!(fleet.model.ending("b_coder", 0).await, Ending::Dropped);
}
