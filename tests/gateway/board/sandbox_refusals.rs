//! Tasks whose commands the sandbox keeps from a host, or ends at a limit.

use super::*;
use crate::hosts::{PUBLIC, confine};
use crate::support::{LEAD, Site, assert_has, poll_until};

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn a_host_that_setup_needs_is_asked_about_before_any_model_and_once_for_the_project() {
    let mut team = Team::new().await;
    let upstream = Site::start();
    confine(&mut team, "bubblewrap", &upstream);
    let fetch = format!("curl -sf http://{PUBLIC}/");
    team.set_project(&format!("setup = '{fetch}'"));
    team.script("work", [run(&fetch), fix(), submit()]);

    team.start_task().await;
    let card = team
        .expect_stop(&["May commands reach them", "for app"])
        .await;
    assert!(team.model.requests().is_empty());

    team.chat.press(LEAD, &card, "Allow").await;
    team.expect_merge_after(card.number).await;
    let request = team.wait_for_request("work", 1).await;
    assert_has(request.results()[0], &["the-page"]);

    let report = team.cli(&["doctor", "--json"]).await.unwrap();
    assert_has(&report, &["`sh tests/add.sh` passed"]);
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn a_coder_waits_for_the_answer_across_a_restart_and_its_command_is_not_run_twice() {
    let mut team = Team::new().await;
    let upstream = Site::start();
    confine(&mut team, "bubblewrap", &upstream);
    let fetch = run(&format!(
        "echo ran >>runs; cat runs; curl -sf http://{PUBLIC}/ && rm runs"
    ));
    team.script("work", [fetch.clone(), fetch, fix(), submit()]);

    team.start_task().await;
    let card = team.expect_stop(&["May commands reach them"]).await;
    poll_until("the task to be parked", async || {
        team.task(1).await["asking"] == true
    })
    .await;
    team.crash_and_restart().await;
    team.chat.press(LEAD, &card, "Allow").await;

    team.expect_merge_after(card.number).await;
    assert_has(
        team.wait_for_request("work", 2).await.results()[1],
        &["s).\nran\nran\nthe-page"],
    );
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
async fn a_check_that_passes_a_limit_is_no_failed_test() {
    let mut team = Team::new().await;
    team.home.set("[harness]", "max_processes = 16");
    let spawn_many = "[ -e crowd ] || exit 0; for _ in $(seq 20); do sleep 60 & done; wait";
    team.set_project(&format!("setup = '{spawn_many}'"));
    team.script("work", [fix(), write("crowd", ""), submit()]);

    team.start_task().await;
    let card = team
        .expect_stop(&["BLOCKED", "no failed test", "more than 16 processes"])
        .await;
    assert_eq!(team.requests("work").len(), 3);

    // Without an instruction, only the check is run again.
    team.chat.say("/unblock 1").await;
    let card = team.next_stop_after(card.number).await;
    card.assert_shows(&["more than 16 processes"]);
    assert_eq!(team.requests("work").len(), 3);

    // With one, the coder goes back to work.
    team.script("work", [run("rm crowd"), submit()]);
    team.chat.say("/unblock 1 start fewer processes").await;
    team.expect_merge_after(card.number).await;
    team.wait_for_request("work", 3)
        .await
        .assert_prompt(&["start fewer processes"], &[]);
}
