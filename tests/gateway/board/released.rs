//! What a release has stored must open whole in every later one. Each `tests/fixtures/store-*` is
//! one format.

use std::fs;
use std::path::Path;

use super::*;
use crate::support::{Place, assert_has};

const STATES: [&str; 8] = [
    "done",
    "unverified",
    "blocked",
    "cancelled",
    "waiting",
    "backlog",
    "ready",
    "running",
];

/// Leaves a database and a backup in `folder`.
async fn store_a_fleet(folder: &Path) {
    let mut team = Team::on_sqlite().await;
    team.does_in_each("work", [write("another", "x"), fix(), submit()]);
    team.does("chat", [Move::Say("the-old-answer")]);
    team.does(
        "complete",
        [
            Move::Call("task_block", json!({"reason": "the-old-question"})),
            hang(),
        ],
    );
    team.begin().await;
    team.is_done().await;
    team.home.replace("verify = ", "# verify = ");
    team.chat.ask("/reload", "eloaded").await;
    team.does_in_each("work", [write("a-third", "x"), submit()]);
    team.chat.ask("/task without checks", "UNVERIFIED").await;
    team.chat
        .ask("/task solo: one that blocks", "BLOCKED")
        .await;
    team.chat
        .ask("@hermes the-old-request", "the-old-answer")
        .await;
    team.chat.ask("/remember the-old-fact", "emember").await;
    team.chat
        .ask("/routine add every 2h | the-old-routine", "the-old-routine")
        .await;
    team.chat
        .ask(
            "/debate parallel_debate security,data the-old-motion",
            "Verdict",
        )
        .await;
    team.chat.say("/task solo: one that is cancelled").await;
    team.reaches("complete", 1).await;
    team.chat.say("/cancel 4").await;
    team.cli(&[
        "task",
        "add",
        "one that waits",
        "--workflow",
        "solo",
        "--after",
        "3",
    ])
    .await
    .unwrap();
    team.cli(&["task", "add", "one for later", "--later"])
        .await
        .unwrap();
    team.chat.say("/task solo: one that is stopped").await;
    team.reaches("complete", 2).await;
    team.chat.say("/stop").await;
    team.chat.say("/task solo: one that runs").await;
    team.reaches("complete", 3).await;
    team.status(Place::Group).await;
    team.terminate().await;
    fs::create_dir_all(folder).unwrap();
    team.cli(&["backup", folder.join("fleet.backup").to_str().unwrap()])
        .await
        .unwrap();
    let database = rusqlite::Connection::open(team.home.path().join("data/fleet.db")).unwrap();
    database
        .execute("VACUUM INTO ?1", [folder.join("fleet.db").to_str()])
        .unwrap();
}

async fn is_whole(mut team: Team) {
    for (id, state) in (1..).zip(STATES) {
        assert_eq!(team.task(id).await["state"], state);
    }
    assert_has(
        &team.cli(&["task", "show", "1"]).await.unwrap(),
        &["the-criterion", "the-contract", "sh tests/add.sh"],
    );
    team.does("chat", [Move::Say("the-new-answer")]);
    // This platform has none of the old messages, and must not give their ids to new ones.
    team.chat
        .wire
        .update(|wire| (0..1000).for_each(|_| _ = wire.next_number()));
    team.connect().await;
    team.chat.shown("DONE #8").await;
    team.chat.ask("/continue", "DONE #7").await;
    team.chat.ask("/unblock 3", "DONE #5").await;
    team.chat.ask("/board", "one for later").await;
    team.chat.say("/cancel 6").await;
    assert!(
        !team
            .cli(&["task", "list"])
            .await
            .unwrap()
            .contains("one for later")
    );
    team.chat.say("@hermes and now?").await;
    // The old routine may be due too.
    let asked = team
        .model
        .request_where("the question", 0, |request| {
            request.news().contains("and now?")
        })
        .await;
    asked.assert_holds(
        &[
            "the-old-request",
            "the-old-answer",
            "the-old-fact",
            "the-old-motion",
        ],
        &[],
    );
    team.chat.ask("/debate show 1", "view-of-security").await;
    team.chat
        .ask("/routine", "every 2h")
        .await
        .assert_shows(&["the-old-routine"]);
    assert!(
        team.chat
            .take_refusals()
            .iter()
            .all(|refusal| refusal.contains("this app"))
    );
    assert!(
        !team
            .gateway()
            .process
            .stderr
            .text()
            .contains("cannot be read")
    );
}

async fn opens_whole(folder: &Path) {
    // Retention must not take the fixture's age for idleness.
    let keep_all = |team: &Team| match team.home.read("fleet.toml").contains("[store]") {
        true => team.home.set("[store]", "keep_days = 36500"),
        false => team.home.append("[store]\nkeep_days = 36500"),
    };
    let (in_place, restored) = (Team::on_sqlite().await, Team::new().await);
    [&in_place, &restored].into_iter().for_each(keep_all);
    fs::create_dir(in_place.home.path().join("data")).unwrap();
    fs::copy(
        folder.join("fleet.db"),
        in_place.home.path().join("data/fleet.db"),
    )
    .unwrap();
    restored
        .cli(&[
            "restore",
            "--backup",
            folder.join("fleet.backup").to_str().unwrap(),
        ])
        .await
        .unwrap();
    tokio::join!(is_whole(in_place), is_whole(restored));
}

#[tokio::test]
async fn every_released_format_opens_whole() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .read_dir()
        .unwrap();
    let stores: Vec<_> = fixtures
        .map(|entry| entry.unwrap().path())
        .filter(|it| it.join("fleet.db").exists())
        .collect();
    assert!(!stores.is_empty());
    for folder in stores {
        opens_whole(&folder).await;
    }
}

/// `BOTFLEET_NEW_FIXTURE=<folder>` keeps what it stores, for a release with a new format.
#[tokio::test]
async fn what_this_version_stores_opens_whole() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = std::env::var_os("BOTFLEET_NEW_FIXTURE")
        .map_or_else(|| scratch.path().into(), PathBuf::from);
    store_a_fleet(&folder).await;
    opens_whole(&folder).await;
}
