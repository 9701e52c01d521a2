//! Real tmux, and a small interactive program.

use super::command::{add_login, check_limits_end_agent};
use super::*;
use crate::support::assert_has;

/// An interactive agent that runs `first` at its start. It loses the first Enter, and goes on
/// writing after its pane and its call say that it is done.
fn interactive_script(first: &str) -> String {
    format!(
        r#"{first}
        [ -t 0 ] || exit 6
        stty -echo -icanon; printf '> '
        while IFS= read -rn1 key && [ -n "$key" ]; do printf %s "$key"; line+=$key; done
        read -r; brief=$(echo "$line" | grep -o '[^ ]*brief.md')
        printf '\nWorking (esc to interrupt)'; sleep 2
        grep -q the-contract "$brief" && echo '{SUBMISSION}' > .botfleet-output/call.json
        printf '\r\033[KDone.\n> '
        for round in 1 2 3 4 5 6 7 8; do echo $round > add.sh; sleep 0.4; done
        printf %s '{FIXED}' > add.sh; read -r"#
    )
}

#[tokio::test]
#[ignore = "needs tmux, bubblewrap and Landlock"]
async fn it_is_prompted_and_watched_in_each_sandbox() {
    for sandbox in ["bubblewrap", "landlock"] {
        // The agent fails if it can reach the socket of its own tmux server.
        let script =
            interactive_script("CHECKS; tmux -S HOME/data/tmux/1 ls 2>/dev/null && exit 5");
        let mut team = Team::with_script("tmux", &script, "").await;
        team.use_sandbox(sandbox);
        team.home
            .replace("-S HOME", &format!("-S {}", team.home.path().display()));
        let _user = add_login(&mut team);

        team.start_task().await;
        team.expect_merge().await;

        let audit_log = team.home.read("data/audit.log");
        assert_eq!(audit_log.matches("submit_work").count(), 1);
    }
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn a_person_is_told_of_a_login_and_can_attach_to_give_it() {
    let script = interactive_script("echo 'Please log in'; read -r; printf '\\033[2J'");
    let mut team = Team::with_script("tmux", &script, "").await;
    let finding = team.check_runtime().await;
    assert_has(&finding.to_string(), &["failed", "not signed in"]);

    team.start_task().await;
    let socket = team.home.path().canonicalize().unwrap().join("data/tmux/1");
    team.chat
        .shown("waits for a login")
        .await
        .assert_shows(&[&format!("tmux -S {} attach", socket.display())]);

    let typed = Command::new("tmux")
        .arg("-S")
        .arg(&socket)
        .args(["send-keys", "secret", "Enter"])
        .status();
    assert!(typed.unwrap().success());
    team.expect_merge().await;
    assert!(!socket.exists());
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn a_stall_a_crash_and_an_unanswered_login_block_it() {
    let cases = [
        (
            "printf '> '; while read -r; do printf 'I am thinking it over.\\n> '; done",
            "thinking it over",
            "has stalled",
        ),
        (
            "printf '> '; read -r; echo the-panic; exit 4",
            "the-panic",
            "exit code 4",
        ),
        (
            "echo 'Login expired'; read -r",
            "needs a login",
            "waits for a login",
        ),
    ];

    let expect_block = async |(script, reason, notice): (&str, &str, &str)| {
        let mut team = Team::with_script("tmux", script, "stall = 2").await;
        team.home.set("[harness]", "approval_timeout = 1");
        team.start_task().await;
        team.expect_stop(&["BLOCKED", reason]).await;
        assert!(team.chat.ever_showed(notice), "{notice}");
    };

    futures_util::future::join_all(cases.map(expect_block)).await;
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn the_time_out_the_budget_and_a_halt_reach_it() {
    check_limits_end_agent("tmux").await;
}
