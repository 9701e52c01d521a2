//! What a bot in a chat knows of a project's remote.

use super::*;
use crate::support::assert_has;

#[tokio::test]
#[ignore = "needs a sandbox"]
async fn a_bot_reads_and_runs_a_branch_that_was_just_pushed() {
    let mut team = Team::new().await;
    team.use_sandbox("auto");
    team.set_project(
        "setup = 'cat pushed.txt > installed'\nenv = { MODE = 'test', KEY = 'hush-1' }",
    );
    team.add_remote_and_colleague();
    team.colleague_pushes("main", "news.txt");
    team.colleague_pushes("feature", "pushed.txt");
    let own_refs = team.git(&["for-each-ref", "refs/heads", "refs/remotes"]);
    let log = format!(
        "git -C '{}' log --format=%s origin/feature",
        team.project().display()
    );
    let check_out = |branch: &str| Action::Call("project_checkout", json!({"branch": branch}));
    team.script(
        "chat",
        [
            run(&log),
            check_out("feature"),
            run("cd .checkouts/app; cat installed; git log -1 --format=%s"),
            check_out("stash"),
            Action::Say("reviewed"),
        ],
    );
    team.edit("add.sh", "a private draft");
    team.git(&["stash", "-q"]);
    team.connect().await;
    team.chat
        .ask("<@a_architect> review the branch", "reviewed")
        .await;

    let result = |nth| team.last_result("chat", nth);
    assert_has(
        &result(1),
        &["origin/main has commits", "Add pushed.txt\nAdd news.txt"],
    );
    assert_has(&result(2), &["export MODE=test"]);
    assert!(!result(2).contains("KEY"));
    assert_has(&result(3), &["theirs\nAdd pushed.txt"]);
    assert_has(&result(4), &["no branch `stash`"]);
    assert_eq!(
        team.git(&["for-each-ref", "refs/heads", "refs/remotes"]),
        own_refs
    );

    team.git(&["remote", "set-url", "origin", "../gone.git"]);
    team.script("chat", [run(&log), Action::Say("looked again")]);
    team.chat
        .ask("<@a_architect> and now?", "looked again")
        .await;
    assert_has(&result(6), &["cannot fetch origin"]);
}
