//! A task's requests for approval: pressed twice, during a halt, too late, or never.

use super::*;
use crate::support::{LEAD, assert_has, poll_until};

const GUARDED: &str = "echo guarded >> ran";

async fn with_a_guarded_command() -> Team {
    let team = Team::on_sqlite().await;
    team.home
        .append("[[harness.rules]]\ncommand = 'echo guarded*'\nverdict = 'ask'");
    team.does_in_each("complete", [run(GUARDED), complete("the-result")]);
    team
}

/// How often the command has run, for each task in turn.
fn runs(team: &Team) -> Vec<usize> {
    let mut folders: Vec<_> = team
        .home
        .path()
        .join("data/work/task")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path())
        .collect();
    folders.sort();
    folders
        .iter()
        .map(|task| {
            std::fs::read_to_string(task.join("files/ran"))
                .unwrap_or_default()
                .lines()
                .count()
        })
        .collect()
}

#[tokio::test]
async fn a_button_decides_only_its_own_task_only_once_and_starts_nothing_during_a_halt() {
    let mut team = with_a_guarded_command().await;
    team.connect().await;
    let first = team.chat.ask("/task solo: first", GUARDED).await;
    let asked = team.chat.say("/task solo: second").await.number;
    let second = team.calls_after(asked).await;
    for label in ["Allow", "Allow", "Deny"] {
        team.chat.press(LEAD, &first, label).await;
    }
    team.chat.shown("DONE #1").await;
    team.chat.ended_as(&first, "Allowed by Lena").await;
    assert_eq!(team.task(2).await["state"], "running");
    assert_eq!(runs(&team).iter().sum::<usize>(), 1);

    team.chat.ask("/halt", "Halted").await;
    team.chat.press(LEAD, &second, "Allow").await;
    team.chat.ended_as(&second, "Allowed by Lena").await;
    team.settle().await;
    assert_eq!(runs(&team).iter().sum::<usize>(), 1);
    team.chat.ask("/resume", "DONE #2").await;
    assert_eq!(runs(&team), [1, 1]);
}

#[tokio::test]
async fn a_request_that_nobody_answers_blocks_its_task_and_a_late_press_does_nothing() {
    let mut team = with_a_guarded_command().await;
    team.set("merge = 'ask'");
    team.begin().await;
    let merge = team.stops_with(&["May it be merged"]).await;
    team.chat.say("/task solo: second").await;
    let command = team.calls_after(merge.number).await;
    // Its card may come before the task is parked.
    poll_until("the task to be parked", async || {
        team.task(2).await["asking"] == true
    })
    .await;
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
        team.settle().await;
        let task = team.task(id).await;
        assert_eq!(
            [&task["state"], &task["block"]["why"]],
            ["blocked", "unanswered"]
        );
    }
    assert_eq!(
        (
            team.merges(),
            runs(&team).iter().sum::<usize>(),
            team.asked("complete").len()
        ),
        (0, 0, 1)
    );
    assert_has(
        &team.cli(&["task", "show", "2"]).await.unwrap(),
        &["Unanswered"],
    );
}
