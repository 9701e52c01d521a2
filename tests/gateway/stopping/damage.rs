//! Documents that cannot be decoded, and stores that are damaged or emptied.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use super::*;
use crate::support::{Ending, MEMBER, Redis, STRANGER, assert_has, feishu, say};

const RESTORE_HINT: &str = "botfleet restore --backup";

/// Stores text that is not JSON under `key`. The gateway must be down, since it keeps recent
/// documents in memory.
fn corrupt_document(fleet: &Fleet, key: &str) {
    database(fleet)
        .execute(
            "REPLACE INTO documents VALUES (?1, 'v', '1 {spoilt', NULL)",
            [key],
        )
        .unwrap();
}

#[tokio::test]
async fn a_stop_pauses_its_task_whichever_other_document_cannot_be_decoded() {
    for key_pattern in [
        "debates",
        "audits",
        "floor:CHAT",
        "access:PERSON",
        "contact:ACCOUNT:PERSON",
    ] {
        let mut fleet = start_on_sqlite(Platform::Feishu).await;
        fleet.chat.say("/task ponder").await;
        let worker = wait_for_request(&fleet, 0).await.bot;
        fleet.terminate().await;

        let key = key_pattern
            .replace("CHAT", &format!("feishu:{}", fleet.chat.group()))
            .replace("ACCOUNT", &format!("feishu:{}", feishu::app_id(0)))
            .replace("PERSON", &Platform::Feishu.person(MEMBER));
        corrupt_document(&fleet, &key);
        fleet.connect().await;
        wait_for_request(&fleet, 1).await;

        fleet
            .chat
            .ask(say("/stop").by(MEMBER), "Paused until /continue: task #1")
            .await;
        fleet.gateway().logged(&["cannot be read", &key]).await;
        assert_eq!(
            fleet.model.ending(&worker, 1).await,
            Ending::Dropped,
            "{key}"
        );
        assert_eq!(pause_of(&fleet, 1).await, "stopped", "{key}");
    }
}

#[tokio::test]
async fn a_task_that_cannot_be_decoded_keeps_no_other_task_from_being_stopped() {
    let mut fleet = prepare_on_sqlite(Platform::Feishu).await;
    fleet.home.append("[board]\nmax_parallel = 1");
    fleet.connect().await;
    fleet.chat.say("/task ponder").await;
    wait_for_request(&fleet, 0).await;
    fleet.chat.say("/task second").await;
    fleet.terminate().await;

    let query = "SELECT max(key) FROM documents WHERE key GLOB 'task:[0-9]*'";
    let second_task: String = database(&fleet)
        .query_row(query, [], |row| row.get(0))
        .unwrap();
    corrupt_document(&fleet, &second_task);
    fleet.connect().await;
    let worker = wait_for_request(&fleet, 1).await.bot;

    fleet
        .chat
        .ask("/stop", "Paused until /continue: task #1")
        .await;
    assert_eq!(fleet.model.ending(&worker, 1).await, Ending::Dropped);
    assert_eq!(pause_of(&fleet, 1).await, "stopped");
}

#[tokio::test]
async fn a_message_that_meets_an_internal_error_gets_a_reason_and_a_halt_still_works() {
    let layout = Layout {
        sqlite: true,
        ..Platform::Feishu.into()
    };
    let mut fleet = Fleet::start(layout, answer_by_cue).await;
    fleet.terminate().await;
    corrupt_document(&fleet, "epoch:fleet");
    corrupt_document(&fleet, "board");
    fleet.connect().await;

    let (code, _) = fleet
        .gateway()
        .readiness("no store", |body| body["store"] == false)
        .await;
    assert_eq!(code, 503);
    let shown = fleet.cli(&["status"]).await.unwrap();
    assert_has(&shown, &["Problem", "`epoch:fleet`"]);
    let overview = console_get(&fleet, "/api/overview").await;
    assert_eq!(overview["fleet"]["halted"], Value::Null);

    // The lead is told of the fault, and the stranger is not.
    fleet.chat.say(say("<@hermes> ping-0").by(STRANGER)).await;
    fleet
        .chat
        .ask("<@hermes> ping-1", "because of a fault")
        .await;

    fleet
        .chat
        .ask("/halt", "Halted")
        .await
        .assert_shows(&["cannot be read"]);
    assert_eq!(fleet.chat.showing("because of a fault").len(), 1);
    fleet.chat.ask("/resume", "Resumed").await;

    assert_has(
        &fleet.cli(&["status"]).await.unwrap(),
        &["Problem", "`board`"],
    );
    assert_has(&fleet.cli(&["halt"]).await.unwrap(), &["Halted."]);
}

/// Overwrites the first page of the table that holds the transcripts.
fn damage_a_page(fleet: &Fleet) {
    let database = database(fleet);
    database
        .execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        .unwrap();
    let root = "SELECT rootpage FROM sqlite_master WHERE name = 'entries'";
    let page: u32 = database.query_row(root, [], |row| row.get(0)).unwrap();
    let file = File::options()
        .write(true)
        .open(fleet.home.path().join("data/fleet.db"))
        .unwrap();
    file.write_all_at(&[0; 4096], u64::from(page - 1) * 4096)
        .unwrap();
}

#[tokio::test]
async fn damage_makes_a_running_gateway_unready_and_keeps_the_next_from_starting() {
    let mut fleet = start_on_sqlite(Platform::Telegram).await;
    fleet.wait_until_idle().await;
    damage_a_page(&fleet);

    fleet
        .chat
        .offer(&fleet.chat.compose("@hermes ping-1").copies);
    fleet
        .chat
        .shown("Messages cannot be stored")
        .await
        .assert_shows(&["damaged"]);
    let (code, body) = fleet.gateway().get("/readyz").await;
    assert_eq!(code, 503);
    assert_has(&body, &["damaged", RESTORE_HINT]);

    fleet.crash().await;
    fleet
        .spawn()
        .refuses_to_start(&["fleet.db is damaged", RESTORE_HINT])
        .await;
}

#[tokio::test]
async fn an_emptied_store_does_not_pass_for_a_new_one() {
    let mut fleet = start_on_sqlite(Platform::Feishu).await;
    let file = fleet.home.path().join("data/fleet.db");
    let backup = fleet.home.path().join("fleet.backup").display().to_string();
    fleet.chat.ask("/halt", "Halted").await;
    fleet.terminate().await;
    fleet.cli(&["backup", &backup]).await.unwrap();

    // Its rows are deleted.
    fleet.cli(&["doctor"]).await.unwrap();
    database(&fleet)
        .execute_batch("DELETE FROM documents")
        .unwrap();
    fleet
        .spawn()
        .refuses_to_start(&["emptied", RESTORE_HINT])
        .await;
    assert_has(
        &fleet.cli(&["backup", &backup]).await.unwrap_err(),
        &["emptied"],
    );

    // Its file is cut to nothing.
    fs::write(&file, "").unwrap();
    fleet
        .spawn()
        .refuses_to_start(&["emptied", RESTORE_HINT])
        .await;

    // Its file is deleted.
    fs::remove_file(&file).unwrap();
    assert_has(&fleet.cli(&["status"]).await.unwrap_err(), &["is gone"]);
    assert!(
        fleet.cli(&["doctor"]).await.is_err(),
        "doctor takes it for a new home"
    );
    fleet
        .spawn()
        .refuses_to_start(&["is gone", RESTORE_HINT, "data/store"])
        .await;

    // A restore brings the halt back.
    fleet
        .cli(&["restore", "--backup", &backup, "--replace"])
        .await
        .unwrap();
    fleet.connect().await;
    fleet.chat.ask("@hermes ping-1", "was halted").await;

    // Its file is deleted under a running gateway.
    fs::remove_file(&file).unwrap();
    fleet
        .chat
        .offer(&fleet.chat.compose("@hermes ping-3").copies);
    fleet.gateway().logged(&["deleted", "To start anew"]).await;
    fleet.wait_for_exit().await;
    excuse_failed_events(&fleet);
    assert_eq!(
        fleet.chat.showing("was halted").len(),
        1,
        "a message was taken into the deleted file"
    );

    // Removing the home's note of its store is the way to start anew.
    fs::remove_file(fleet.home.path().join("data/store")).unwrap();
    fleet.connect().await;
    fleet.chat.ask("@hermes ping-2", "pong-2").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_redis_that_has_lost_its_content_ends_the_gateway() {
    let mut redis = Redis::with("--port PORT").await;
    let fleet = prepare_on_sqlite(Platform::Feishu).await;
    fleet.home.use_redis(&redis.url);
    let gateway = fleet.spawn();
    gateway.logged(&["connected", "account=feishu"]).await;

    redis.restart().await;
    gateway.refuses_to_start(&["emptied", RESTORE_HINT]).await;
    fleet
        .spawn()
        .refuses_to_start(&["emptied", RESTORE_HINT])
        .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn neither_a_backup_nor_a_new_home_hides_that_redis_was_emptied() {
    let mut redis = Redis::with("--port PORT").await;
    let mut fleet = prepare_on_sqlite(Platform::Feishu).await;
    let backup = fleet.home.path().join("saved").display().to_string();
    fleet.home.use_redis(&redis.url);
    fleet.connect().await;
    fleet.chat.ask("/halt", "Halted").await;
    fleet.terminate().await;
    fleet.cli(&["backup", &backup]).await.unwrap();
    let saved = fleet.home.read("saved");

    redis.restart().await;
    assert_has(
        &fleet.cli(&["backup", &backup]).await.unwrap_err(),
        &["emptied"],
    );

    let mut newcomer = fleet.peer("new").joined().await;
    newcomer.gateway.logged(&["listening"]).await;
    newcomer.gateway.process.signal("TERM").await;
    newcomer.gateway.process.exit().await;

    fleet
        .spawn()
        .refuses_to_start(&["emptied", RESTORE_HINT])
        .await;
    assert_has(
        &fleet.cli(&["backup", &backup]).await.unwrap_err(),
        &["emptied"],
    );
    assert_eq!(fleet.home.read("saved"), saved);

    fleet
        .cli(&["restore", "--backup", &backup, "--replace"])
        .await
        .unwrap();
    fleet.connect().await;
    fleet.chat.ask("@hermes ping-1", "was halted").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_backup_from_elsewhere_starts_on_every_home_of_the_fleet() {
    let mut elsewhere = start_on_sqlite(Platform::Feishu).await;
    let backup = elsewhere.home.path().join("saved").display().to_string();
    elsewhere.terminate().await;
    elsewhere.cli(&["backup", &backup]).await.unwrap();

    let redis = Redis::start().await;
    let mut fleet = prepare_on_sqlite(Platform::Feishu).await;
    fleet.home.use_redis(&redis.url);
    fleet.connect().await;
    fleet.terminate().await;
    let note = fleet.home.read("data/store");

    fleet
        .cli(&["restore", "--backup", &backup, "--replace"])
        .await
        .unwrap();
    // The homes on which the restore did not run still have their note.
    fleet.home.write("data/store", &note);
    fleet.connect().await;
    fleet.chat.ask("@hermes ping-1", "pong-1").await;
}
