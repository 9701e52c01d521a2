//! Real tmux, and a small interactive program.

use super::command::{limits_reach, with_a_login};
use super::*;
use crate::support::assert_has;

/// It loses the first Enter, and goes on writing after its pane and its call say that it is done.
fn interactive(first: &str) -> String {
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
        let mut team = Team::with_script(
            "tmux",
            &interactive("CHECKS; tmux -S HOME/data/tmux/1 ls 2>/dev/null && exit 5"),
            "",
        )
        .await;
        team.in_sandbox(sandbox);
        team.home
            .replace("-S HOME", &format!("-S {}", team.home.path().display()));
        let _user = with_a_login(&mut team);
        team.begin().await;
        team.is_done().await;
        assert_eq!(
            team.home
                .read("data/audit.log")
                .matches("submit_work")
                .count(),
            1
        );
    }
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn a_person_is_told_of_a_login_and_can_attach_to_give_it() {
    let mut team = Team::with_script(
        "tmux",
        &interactive("echo 'Please log in'; read -r; printf '\\033[2J'"),
        "",
    )
    .await;
    assert_has(
        &team.doctor_on_the_runtime().await.to_string(),
        &["failed", "not signed in"],
    );
    team.begin().await;
    let socket = team.home.path().canonicalize().unwrap().join("data/tmux/1");
    team.chat
        .shown("waits for a login")
        .await
        .assert_shows(&[&format!("tmux -S {} attach", socket.display())]);
    assert!(
        Command::new("tmux")
            .arg("-S")
            .arg(&socket)
            .args(["send-keys", "secret", "Enter"])
            .status()
            .unwrap()
            .success()
    );
    team.is_done().await;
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
    let blocks = async |(script, reason, notice): (&str, &str, &str)| {
        let mut team = Team::with_script("tmux", script, "stall = 2").await;
        team.home.set("[harness]", "approval_timeout = 1");
        team.begin().await;
        team.stops_with(&["BLOCKED", reason]).await;
        assert!(team.chat.ever_showed(notice), "{notice}");
    };
    futures_util::future::join_all(cases.map(blocks)).await;
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn the_time_out_the_budget_and_a_halt_reach_it() {
    limits_reach("tmux").await;
}
