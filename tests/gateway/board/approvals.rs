//! A task's requests for approval: pressed twice, during a halt, too late, or never.

use super::*;
use crate::support::{LEAD, assert_has, poll_until};

const GUARDED: &str = "echo guarded >> ran";

async fn with_a_guarded_command() -> Team {
    let team = Team::on_sqlite().await;
    team.home
        .append("[[harness.rules]]\ncommand = 'echo guarded*'\nverdict = 'ask'");
    team.script_each_context("complete", [run(GUARDED), complete("the-result")]);
    team
}

/// How often the guarded command has run, for each task in turn.
fn runs_by_task(team: &Team) -> Vec<usize> {
    let Ok(entries) = team.home.path().join("data/work/task").read_dir() else {
        return Vec::new();
    };
    let mut folders: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    folders.sort();

    let mut runs = Vec::new();
    for folder in folders {
        let lines = std::fs::read_to_string(folder.join("files/ran")).unwrap_or_default();
        runs.push(lines.lines().count());
    }
    runs
}

fn total_runs(team: &Team) -> usize {
    runs_by_task(team).iter().sum()
}

#[tokio::test]
async fn a_button_decides_only_its_own_task_only_once_and_starts_nothing_during_a_halt() {
    let mut team = with_a_guarded_command().await;
    team.connect().await;
    let first = team.chat.ask("/task solo: first", GUARDED).await;
    let asked = team.chat.say("/task solo: second").await.number;
    let second = team.next_stop_after(asked).await;

    // Only the first press counts, and only for the first task.
    for label in ["Allow", "Allow", "Deny"] {
        team.chat.press(LEAD, &first, label).await;
    }
    team.chat.shown("DONE #1").await;
    team.chat.ended_as(&first, "Allowed by Lena").await;
    assert_eq!(team.task(2).await["state"], "running");
    assert_eq!(total_runs(&team), 1);

    // During a halt the approval is recorded, and the command waits for `/resume`.
    team.chat.ask("/halt", "Halted").await;
    team.chat.press(LEAD, &second, "Allow").await;
    team.chat.ended_as(&second, "Allowed by Lena").await;
    team.wait_until_idle().await;
    assert_eq!(total_runs(&team), 1);
    team.chat.ask("/resume", "DONE #2").await;
    assert_eq!(runs_by_task(&team), [1, 1]);
}

#[tokio::test]
async fn a_request_that_nobody_answers_blocks_its_task_and_a_late_press_does_nothing() {
    let mut team = with_a_guarded_command().await;
    team.set_project("merge = 'ask'");
    team.start_task().await;
    let merge = team.expect_stop(&["May it be merged"]).await;
    team.chat.say("/task solo: second").await;
    let command = team.next_stop_after(merge.number).await;
    // Its card may come before the task is parked.
    poll_until("the task to be parked", async || {
        team.task(2).await["asking"] == true
    })
    .await;

    // Both requests expire while the gateway is down.
    team.terminate().await;
    team.home.make_timers_due("approval");
    team.connect().await;

    for (id, card) in [(1, merge), (2, command)] {
        team.chat
            .shown(&format!("BLOCKED #{id}"))
            .await
            .assert_shows(&["timed out"]);
        team.chat.ended_as(&card, "Timed out").await;

        team.chat.press(LEAD, &card, "Allow").await;
        team.wait_until_idle().await;
        let task = team.task(id).await;
        assert_eq!(task["state"], "blocked");
        assert_eq!(task["block"]["why"], "unanswered");
    }
    assert_eq!(team.merge_count(), 0);
    assert_eq!(total_runs(&team), 0);
    assert_eq!(team.requests("complete").len(), 1);
    let shown = team.cli(&["task", "show", "2"]).await.unwrap();
    assert_has(&shown, &["Unanswered"]);
}
