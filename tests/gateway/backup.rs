//! Tests of `botfleet backup` and `botfleet restore --backup`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{
    Fleet, Layout, MODEL_KEY, Platform, Redis, assert_has, scripts::answer_by_cue,
};

fn path_in_home(fleet: &Fleet, name: &str) -> String {
    fleet.home.path().join(name).to_str().unwrap().into()
}

/// Has the bot answer `ping-1` before a backup and `ping-2` after it. Returns the backup's path.
async fn back_up_between_pings(fleet: &Fleet) -> String {
    let file = path_in_home(fleet, "saved");
    fleet.chat.ask("<@fleet> ping-1", "pong-1").await;
    fleet.wait_until_idle().await;
    fleet.cli(&["backup", &file]).await.unwrap();
    fleet.chat.ask("<@fleet> ping-2", "pong-2").await;
    fleet.wait_until_idle().await;
    file
}

/// Starts the gateway, and returns those of the two earlier answers that the bot remembers.
async fn restart_and_recall(fleet: &mut Fleet) -> Vec<&'static str> {
    fleet.connect().await;
    fleet.chat.ask("<@fleet> ping-3", "pong-3").await;
    let prompt = fleet.model.requests().last().unwrap().body.to_string();
    ["pong-1", "pong-2"]
        .into_iter()
        .filter(|answer| prompt.contains(answer))
        .collect()
}

#[tokio::test]
async fn a_backup_of_a_running_gateway_brings_back_that_moment() {
    let mut fleet = Fleet::start(Layout::shared(Platform::Feishu), answer_by_cue).await;

    let large = "数据".repeat(400_000);
    let files = [
        ("data/tasks/1-a/artifacts/报告.txt", large.as_str()),
        ("data/tasks/1-a/report.md", ""),
    ];
    for (file, text) in files {
        fleet.home.write(file, text);
    }

    let file = back_up_between_pings(&fleet).await;
    let mode = fs::metadata(&file).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    let saved = fleet.home.read("saved");
    assert!(!saved.contains(MODEL_KEY));
    assert!(!saved.contains(&Platform::Feishu.secret(0).1));

    let restore = ["restore", "--backup", &file, "--replace"];
    let error = fleet.cli(&restore).await.unwrap_err();
    assert_has(&error, &["a gateway is running"]);

    fleet.crash().await;
    let error = fleet
        .cli(&["restore", "--backup", &file])
        .await
        .unwrap_err();
    assert_has(&error, &["already holds data", "--replace"]);

    fs::remove_dir_all(path_in_home(&fleet, "data/tasks/1-a")).unwrap();
    fleet.home.write("data/tasks/2-b/report.md", "later");
    fleet.cli(&restore).await.unwrap();

    for (file, text) in files {
        // Not `assert_eq!`, which would print a megabyte.
        assert!(fleet.home.read(file) == text, "{file} differs");
    }
    assert!(!fleet.home.path().join("data/tasks/2-b").exists());
    assert_eq!(restart_and_recall(&mut fleet).await, ["pong-1"]);
    fleet.cli(&["restore"]).await.unwrap();
}

#[tokio::test]
async fn a_bad_file_is_refused_and_changes_nothing() {
    let mut fleet = Fleet::start(Layout::shared(Platform::Feishu), answer_by_cue).await;

    fleet.home.write("data/tasks/1-a/report.md", "then");
    let file = back_up_between_pings(&fleet).await;
    fleet.home.write("data/tasks/1-a/report.md", "now");

    let config = path_in_home(&fleet, "fleet.toml");
    let error = fleet.cli(&["backup", &config]).await.unwrap_err();
    assert_has(&error, &["is not a backup"]);

    let in_missing_folder = path_in_home(&fleet, "nowhere/saved");
    let error = fleet
        .cli(&["backup", &in_missing_folder])
        .await
        .unwrap_err();
    assert_has(&error, &["Choose a folder"]);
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
        let error = fleet
            .cli(&["restore", "--backup", &file, "--replace"])
            .await
            .unwrap_err();
        assert_has(&error, &[complaint]);
    }

    assert_eq!(fleet.home.read("data/tasks/1-a/report.md"), "now");
    assert_eq!(restart_and_recall(&mut fleet).await, ["pong-1", "pong-2"]);
}

#[tokio::test]
async fn a_damaged_database_can_be_replaced() {
    let layout = Layout {
        sqlite: true,
        ..Layout::shared(Platform::Feishu)
    };
    let mut fleet = Fleet::start(layout, answer_by_cue).await;

    let file = back_up_between_pings(&fleet).await;
    fleet.terminate().await;
    fleet.home.write("data/fleet.db", &"rubbish".repeat(1000));

    fleet
        .cli(&["restore", "--backup", &file, "--replace"])
        .await
        .unwrap();
    assert_eq!(restart_and_recall(&mut fleet).await, ["pong-1"]);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_fleet_moves_from_sqlite_to_redis_and_back() {
    let layout = Layout {
        sqlite: true,
        ..Layout::shared(Platform::Feishu)
    };
    let mut fleet = Fleet::start(layout, answer_by_cue).await;

    let file = back_up_between_pings(&fleet).await;
    let redis = Redis::start().await;
    fleet.terminate().await;

    let store = format!("[store]\nurl = {:?}", redis.url);
    fleet.home.append(&store);
    fleet.cli(&["restore", "--backup", &file]).await.unwrap();
    assert_eq!(restart_and_recall(&mut fleet).await, ["pong-1"]);

    fleet.wait_until_idle().await;
    fleet.cli(&["backup", &file]).await.unwrap();
    fleet.terminate().await;
    fleet.home.replace(&store, "");
    fs::remove_dir_all(path_in_home(&fleet, "data")).unwrap();
    fleet.cli(&["restore", "--backup", &file]).await.unwrap();
    assert_eq!(restart_and_recall(&mut fleet).await, ["pong-1"]);
}
