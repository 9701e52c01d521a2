//! A merge obeys the settings of its own moment, and happens once, whatever the store has
//! forgotten.

use super::*;
use crate::support::{LEAD, eventually};

/// Begins a task, and adds `keys` to the project during the given stage.
async fn reloaded_during(team: &mut Team, stage: &str, last: Move, keys: &str) {
    let gate = Gate::default();
    team.does(stage, [last.after(&gate)]);
    team.begin().await;
    team.reaches(stage, 0).await;
    team.set(keys);
    team.chat.ask("/reload", "Reloaded").await;
    gate.open();
}

#[tokio::test]
async fn a_reload_during_the_last_stage_holds_the_merge() {
    let cases = [
        ("merge = 'ask'\nafter_merge = 'touch ../deployed'", "Allow"),
        ("after_merge = 'touch ../deployed'", "Allow"),
        ("high_risk = 'add.sh'", "Allow"),
        ("merge = 'branch'", "Left for a pull request"),
        ("branch = 'develop'", "the project's branch is develop"),
    ];
    for (keys, outcome) in cases {
        let mut team = Team::new().await;
        reloaded_during(&mut team, "ruling", ruling("accept"), keys).await;
        let card = team.stops_with(&[]).await;
        assert!(!team.home.path().join("deployed").exists());
        if outcome == "Allow" {
            team.chat.press(LEAD, &card, "Allow").await;
            team.is_done_after(card.number).await;
            assert_eq!(
                team.home.path().join("deployed").exists(),
                keys.contains("after_merge")
            );
        } else {
            card.assert_shows(&[outcome]);
        }
    }
}

#[tokio::test]
async fn a_reload_during_the_checks_of_the_merge_holds_it() {
    let mut team = Team::new().await;
    // The joined commit alone has `notes`, and its check waits for the test.
    let waits = "sh tests/add.sh && if test -f notes; then touch began; until test -f go; do \
                 sleep 0.05; done; fi";
    team.home.replace("sh tests/add.sh", waits);
    super::merging::while_it_is_ruled_on(&mut team, |team| team.commit("notes", "newer")).await;
    let bench = team
        .home
        .path()
        .join("data/work/project")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    eventually("the check of the joined commit", || {
        bench.join("verify/began").exists()
    })
    .await;
    team.set("merge = 'ask'");
    team.chat.ask("/reload", "Reloaded").await;
    std::fs::write(bench.join("verify/go"), "").unwrap();
    assert!(team.stops_with(&[]).await.button("Allow").is_some());
}

#[tokio::test]
async fn a_reload_that_stops_asking_lets_a_running_task_merge() {
    let mut team = Team::new().await;
    team.set("after_merge = 'true'");
    reloaded_during(&mut team, "review", pass(), "merge = 'auto'").await;
    team.is_done().await;
}

#[tokio::test]
async fn a_restored_task_is_neither_merged_nor_deployed_again() {
    for (stage, last, asks) in [
        ("work", vec![fix(), submit()], false),
        ("review", vec![pass()], true),
    ] {
        let mut team = Team::on_sqlite().await;
        let gate = Gate::default();
        team.set("after_merge = 'echo once >> ../deployed'");
        if !asks {
            team.set("merge = 'auto'");
        }
        team.does(
            stage,
            [&[last[0].clone().after(&gate)], &last[1..]].concat(),
        );
        team.begin().await;
        team.reaches(stage, 0).await;
        let backup = team.home.path().join("saved").display().to_string();
        team.cli(&["backup", &backup]).await.unwrap();
        gate.open();
        let mut seen = 0;
        if asks {
            let card = team.calls_after(0).await;
            team.chat.press(LEAD, &card, "Allow").await;
            seen = card.number;
        }
        let done = team.is_done_after(seen).await;
        let merged = team.git(&["rev-parse", "--short=10", "main"]);
        team.settle().await;
        team.terminate().await;
        team.commit("add.sh", &format!("{FIXED}# changed since\n"));
        let asked = team.model.requests().len();

        team.cli(&["restore", "--backup", &backup, "--replace"])
            .await
            .unwrap();
        team.connect().await;
        team.is_done_after(done.number)
            .await
            .assert_shows(&[&merged, "check whether it deployed"]);
        assert_eq!(
            (team.merges(), team.home.read("deployed")),
            (1, "once\n".into())
        );
        assert_eq!(team.model.requests().len(), asked);
    }
}
