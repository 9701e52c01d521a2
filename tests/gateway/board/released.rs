//! Every later release must be able to read all that a release has stored. Each folder
//! `tests/fixtures/store-*` holds one released format.

use std::fs;
use std::path::Path;

use super::*;
use crate::support::{Place, assert_has};

/// The states in which `store_a_fleet` leaves its tasks, from #1 on.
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

/// Runs a fleet that stores one of everything, and leaves its database and a backup in `folder`.
async fn store_a_fleet(folder: &Path) {
    let mut team = Team::on_sqlite().await;
    team.script_each_context("work", [write("another", "x"), fix(), submit()]);
    team.script("chat", [Action::Say("the-old-answer")]);
    team.script(
        "complete",
        [
            Action::Call("task_block", json!({"reason": "the-old-question"})),
            hang(),
        ],
    );

    // Tasks 1 to 3.
    team.start_task().await;
    team.expect_merge().await;
    team.home.replace("verify = ", "# verify = ");
    team.chat.ask("/reload", "eloaded").await;
    team.script_each_context("work", [write("a-third", "x"), submit()]);
    team.chat.ask("/task without checks", "UNVERIFIED").await;
    team.chat
        .ask("/task solo: one that blocks", "BLOCKED")
        .await;

    // A conversation, a memory, a routine and a debate.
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

    // Tasks 4 to 8.
    team.chat.say("/task solo: one that is cancelled").await;
    team.wait_for_request("complete", 1).await;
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
    team.wait_for_request("complete", 2).await;
    team.chat.say("/stop").await;
    team.chat.say("/task solo: one that runs").await;
    team.wait_for_request("complete", 3).await;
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

/// Checks that everything from `store_a_fleet` is there, and that its work can go on.
async fn assert_nothing_is_lost(mut team: Team) {
    for (id, state) in (1..).zip(STATES) {
        assert_eq!(team.task(id).await["state"], state);
    }
    assert_has(
        &team.cli(&["task", "show", "1"]).await.unwrap(),
        &["the-criterion", "the-contract", "sh tests/add.sh"],
    );

    team.script("chat", [Action::Say("the-new-answer")]);
    // This platform has none of the old messages, and must not give their ids to new ones.
    team.chat.state.update(|state| {
        for _ in 0..1000 {
            state.next_number();
        }
    });
    team.connect().await;

    team.chat.shown("DONE #8").await;
    team.chat.ask("/continue", "DONE #7").await;
    team.chat.ask("/unblock 3", "DONE #5").await;
    team.chat.ask("/board", "one for later").await;
    team.chat.say("/cancel 6").await;
    let listed = team.cli(&["task", "list"]).await.unwrap();
    assert!(!listed.contains("one for later"));

    team.chat.say("@hermes and now?").await;
    // The old routine may be due too.
    let asked = team
        .model
        .request_where("the question", 0, |request| {
            request.new_input().contains("and now?")
        })
        .await;
    asked.assert_prompt(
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

    // The platform refuses edits of the old messages, which it never had.
    let refusals = team.chat.take_refusals();
    assert!(refusals.iter().all(|refusal| refusal.contains("this app")));
    let log = team.gateway().process.stderr.text();
    assert!(!log.contains("cannot be read"));
}

/// Keeps retention from deleting a fixture's content for its age.
fn keep_everything(team: &Team) {
    if team.home.read("fleet.toml").contains("[store]") {
        team.home.set("[store]", "keep_days = 36500");
    } else {
        team.home.append("[store]\nkeep_days = 36500");
    }
}

/// Checks both the database in `folder`, opened in place, and a restore of its backup.
async fn check_database_and_backup(folder: &Path) {
    let in_place = Team::on_sqlite().await;
    let restored = Team::new().await;
    keep_everything(&in_place);
    keep_everything(&restored);

    fs::create_dir(in_place.home.path().join("data")).unwrap();
    fs::copy(
        folder.join("fleet.db"),
        in_place.home.path().join("data/fleet.db"),
    )
    .unwrap();
    let backup = folder.join("fleet.backup");
    let arguments = ["restore", "--backup", backup.to_str().unwrap()];
    restored.cli(&arguments).await.unwrap();

    tokio::join!(
        assert_nothing_is_lost(in_place),
        assert_nothing_is_lost(restored)
    );
}

#[tokio::test]
async fn every_released_format_opens_whole() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures")
        .read_dir()
        .unwrap();
    let stores: Vec<_> = fixtures
        .map(|entry| entry.unwrap().path())
        .filter(|folder| folder.join("fleet.db").exists())
        .collect();
    assert!(!stores.is_empty());
    for folder in stores {
        check_database_and_backup(&folder).await;
    }
}

/// `BOTFLEET_NEW_FIXTURE=<folder>` keeps what it stores, for a release with a new format.
#[tokio::test]
async fn what_this_version_stores_opens_whole() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = match std::env::var_os("BOTFLEET_NEW_FIXTURE") {
        Some(folder) => PathBuf::from(folder),
        None => scratch.path().to_owned(),
    };
    store_a_fleet(&folder).await;
    check_database_and_backup(&folder).await;
}
