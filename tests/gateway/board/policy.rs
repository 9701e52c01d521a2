//! A merge obeys the settings of its own moment, and happens once, whatever the store has
//! forgotten.

use super::*;
use crate::support::{LEAD, eventually};

/// Starts a task, and adds `keys` to the project's settings while `stage` is at work. The stage
/// then ends with `last`.
async fn reload_during(team: &mut Team, stage: &str, last: Action, keys: &str) {
    let gate = Gate::default();
    team.script(stage, [last.after(&gate)]);
    team.start_task().await;
    team.wait_for_request(stage, 0).await;
    team.set_project(keys);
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
        reload_during(&mut team, "ruling", ruling("accept"), keys).await;

        let card = team.expect_stop(&[]).await;
        assert!(!team.home.path().join("deployed").exists());
        if outcome == "Allow" {
            team.chat.press(LEAD, &card, "Allow").await;
            team.expect_merge_after(card.number).await;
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
    let waiting_check = "sh tests/add.sh && if test -f notes; then touch began; \
                         until test -f go; do sleep 0.05; done; fi";
    team.home.replace("sh tests/add.sh", waiting_check);

    team.start_task_and_before_ruling(|team| team.commit("notes", "newer"))
        .await;
    let project_work = first_entry(&team.home.path().join("data/work/project"));
    eventually("the check of the joined commit", || {
        project_work.join("verify/began").exists()
    })
    .await;

    team.set_project("merge = 'ask'");
    team.chat.ask("/reload", "Reloaded").await;
    std::fs::write(project_work.join("verify/go"), "").unwrap();

    assert!(team.expect_stop(&[]).await.button("Allow").is_some());
}

#[tokio::test]
async fn a_reload_that_stops_asking_lets_a_running_task_merge() {
    let mut team = Team::new().await;
    team.set_project("after_merge = 'true'");
    reload_during(&mut team, "review", pass(), "merge = 'auto'").await;
    team.expect_merge().await;
}

#[tokio::test]
async fn a_restored_task_is_neither_merged_nor_deployed_again() {
    let cases = [
        ("work", vec![fix(), submit()], false),
        ("review", vec![pass()], true),
    ];
    for (stage, mut actions, needs_approval) in cases {
        let mut team = Team::on_sqlite().await;
        let gate = Gate::default();
        team.set_project("after_merge = 'echo once >> ../deployed'");
        if !needs_approval {
            team.set_project("merge = 'auto'");
        }
        actions[0] = actions[0].clone().after(&gate);
        team.script(stage, actions);

        // The backup is taken in the middle of the task, which then finishes.
        team.start_task().await;
        team.wait_for_request(stage, 0).await;
        let backup = team.home.path().join("saved").display().to_string();
        team.cli(&["backup", &backup]).await.unwrap();
        gate.open();

        let mut seen = 0;
        if needs_approval {
            let card = team.next_stop_after(0).await;
            team.chat.press(LEAD, &card, "Allow").await;
            seen = card.number;
        }
        let done = team.expect_merge_after(seen).await;

        let merged = team.git(&["rev-parse", "--short=10", "main"]);
        team.wait_until_idle().await;
        team.terminate().await;
        team.commit("add.sh", &format!("{FIXED}# changed since\n"));
        let request_count = team.model.requests().len();

        // The restored store has forgotten the merge.
        team.cli(&["restore", "--backup", &backup, "--replace"])
            .await
            .unwrap();
        team.connect().await;
        team.expect_merge_after(done.number)
            .await
            .assert_shows(&[&merged, "check whether it deployed"]);
        assert_eq!(team.merge_count(), 1);
        assert_eq!(team.home.read("deployed"), "once\n");
        assert_eq!(team.model.requests().len(), request_count);
    }
}
