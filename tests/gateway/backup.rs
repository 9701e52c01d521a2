//! `botfleet backup` and `botfleet restore --backup`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Fleet, Layout, MODEL_KEY, Platform, Redis, assert_has, scripts::obliging};

fn path(fleet: &Fleet, name: &str) -> String {
    fleet.home.path().join(name).to_str().unwrap().into()
}

/// Has the fleet hear `ping-1` before a backup and `ping-2` after it.
async fn backed_up(fleet: &Fleet) -> String {
    let file = path(fleet, "saved");
    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    fleet.settle().await;
    fleet.cli(&["backup", &file]).await.unwrap();
    fleet.chat.ask("<@fleet> ping-2", "pong-2").await;
    fleet.settle().await;
    file
}

/// Starts the gateway, and tells whether the bot remembers `ping-1` and `ping-2`.
async fn remembered(fleet: &mut Fleet) -> [bool; 2] {
    fleet.connect().await;
    fleet.chat.ask("<@fleet> ping-3", "pong-3").await;
    let prompt = fleet.model.requests().last().unwrap().body.to_string();
    ["pong-1", "pong-2"].map(|answer| prompt.contains(answer))
}

#[tokio::test]
async fn a_backup_of_a_running_gateway_brings_back_that_moment() {
    let mut fleet = Fleet::start(Layout::shared(Platform::Feishu), obliging).await;
    let large = "数据".repeat(400_000);
    let files = [
        ("data/tasks/1-a/artifacts/报告.txt", large.as_str()),
        ("data/tasks/1-a/report.md", ""),
    ];
    files
        .iter()
        .for_each(|(file, text)| fleet.home.write(file, text));
    let file = backed_up(&fleet).await;
    assert_eq!(
        fs::metadata(&file).unwrap().permissions().mode() & 0o777,
        0o600
    );
    let saved = fleet.home.read("saved");
    assert!(!saved.contains(MODEL_KEY) && !saved.contains(&Platform::Feishu.secret(0).1));

    let restore = ["restore", "--backup", &file, "--replace"];
    assert_has(
        &fleet.cli(&restore).await.unwrap_err(),
        &["a gateway is running"],
    );
    fleet.crash().await;
    assert_has(
        &fleet.cli(&restore[..3]).await.unwrap_err(),
        &["already holds data", "--replace"],
    );
    fs::remove_dir_all(path(&fleet, "data/tasks/1-a")).unwrap();
    fleet.home.write("data/tasks/2-b/report.md", "later");
    fleet.cli(&restore).await.unwrap();

    assert!(
        files
            .iter()
            .all(|(file, text)| fleet.home.read(file) == *text)
    );
    assert!(!fleet.home.path().join("data/tasks/2-b").exists());
    assert_eq!(remembered(&mut fleet).await, [true, false]);
    fleet.cli(&["restore"]).await.unwrap();
}

#[tokio::test]
async fn a_bad_file_is_refused_and_changes_nothing() {
    let mut fleet = Fleet::start(Layout::shared(Platform::Feishu), obliging).await;
    fleet.home.write("data/tasks/1-a/report.md", "then");
    let file = backed_up(&fleet).await;
    fleet.home.write("data/tasks/1-a/report.md", "now");
    assert_has(
        &fleet
            .cli(&["backup", &path(&fleet, "fleet.toml")])
            .await
            .unwrap_err(),
        &["is not a backup"],
    );
    assert_has(
        &fleet
            .cli(&["backup", &path(&fleet, "nowhere/saved")])
            .await
            .unwrap_err(),
        &["Choose a folder"],
    );
    fleet.terminate().await;

    let whole = fleet.home.read("saved");
    let cases = [
        (whole.rsplit_once("end ").unwrap().0.to_owned(), "cut short"),
        (whole.replace("pong-1", "pong-9"), "damaged"),
        (
            whole.replacen("backup 1", "backup 2", 1),
            "Upgrade botfleet",
        ),
        (String::new(), "not a backup"),
    ];
    for (text, complaint) in cases {
        fleet.home.write("saved", &text);
        assert_has(
            &fleet
                .cli(&["restore", "--backup", &file, "--replace"])
                .await
                .unwrap_err(),
            &[complaint],
        );
    }
    assert_eq!(fleet.home.read("data/tasks/1-a/report.md"), "now");
    assert_eq!(remembered(&mut fleet).await, [true, true]);
}

#[tokio::test]
async fn a_damaged_database_can_be_replaced() {
    let mut fleet = Fleet::start(
        Layout {
            sqlite: true,
            ..Layout::shared(Platform::Feishu)
        },
        obliging,
    )
    .await;
    let file = backed_up(&fleet).await;
    fleet.terminate().await;
    fleet.home.write("data/fleet.db", &"rubbish".repeat(1000));
    fleet
        .cli(&["restore", "--backup", &file, "--replace"])
        .await
        .unwrap();
    assert_eq!(remembered(&mut fleet).await, [true, false]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_fleet_moves_from_sqlite_to_redis_and_back() {
    let mut fleet = Fleet::start(
        Layout {
            sqlite: true,
            ..Layout::shared(Platform::Feishu)
        },
        obliging,
    )
    .await;
    let (file, redis) = (backed_up(&fleet).await, Redis::start().await);
    fleet.terminate().await;
    let store = format!("[store]\nurl = {:?}", redis.url);
    fleet.home.append(&store);
    fleet.cli(&["restore", "--backup", &file]).await.unwrap();
    assert_eq!(remembered(&mut fleet).await, [true, false]);

    fleet.settle().await;
    fleet.cli(&["backup", &file]).await.unwrap();
    fleet.terminate().await;
    fleet.home.replace(&store, "");
    fs::remove_dir_all(path(&fleet, "data")).unwrap();
    fleet.cli(&["restore", "--backup", &file]).await.unwrap();
    assert_eq!(remembered(&mut fleet).await, [true, false]);
}
