//! Tasks that start from another branch, the merge queue, and bases that are in trouble.

use super::*;
use crate::support::{MEMBER, assert_has, say};

impl Team {
    /// Gives the project a remote, of which a colleague has a clone.
    pub fn add_remote_and_colleague(&self) {
        self.git(&["clone", "-q", "--bare", ".", "../remote.git"]);
        self.git(&["remote", "add", "origin", "../remote.git"]);
        self.git(&["fetch", "-q"]);
        self.git(&["branch", "-qu", "origin/main"]);
        self.git(&["clone", "-q", "../remote.git", "../colleague"]);
    }

    /// The colleague pushes a commit with a new file to `branch`.
    pub fn colleague_pushes(&self, branch: &str, file: &str) {
        self.home.write(&format!("colleague/{file}"), "theirs\n");
        let git = |arguments: &[&str]| self.git(&[&["-C", "../colleague"], arguments].concat());
        git(&["add", "-A"]);
        git(&["commit", "-qm", &format!("Add {file}")]);
        git(&["push", "-q", "origin", &format!("HEAD:refs/heads/{branch}")]);
    }
}

#[tokio::test]
async fn a_task_on_a_pushed_branch_merges_there_and_a_members_needs_a_lead() {
    let mut team = Team::new().await;
    team.set_project("merge = 'auto'\nafter_merge = 'touch ../deployed'");
    team.add_remote_and_colleague();
    team.colleague_pushes("Feature/x", "theirs.txt");
    team.connect().await;
    team.chat
        .ask("/task on nowhere: go", "neither here nor on a remote")
        .await;

    let done = team
        .chat
        .ask("/task on Feature/x: make it add", "DONE")
        .await;
    done.assert_shows(&["Merged into Feature/x"]);
    assert_eq!(
        team.git(&["diff", "--name-only", "main", "Feature/x"]),
        "add.sh\ntheirs.txt"
    );
    assert_eq!(team.merge_count(), 0);
    assert!(!team.home.path().join("deployed").exists());

    team.script("work", [write("tests/more", "more\n"), submit()]);
    // The branch is followed also if it has no upstream.
    team.git(&["branch", "-q", "--unset-upstream", "Feature/x"]);
    team.colleague_pushes("Feature/x", "later.txt");
    let follow_up = say("/task after #2 more").by(MEMBER);
    team.chat.ask(follow_up, "It goes into Feature/x").await;
    team.chat
        .shown("Feature/x and origin/Feature/x each have")
        .await;
}

#[tokio::test]
async fn a_follow_up_has_an_unmerged_commit_and_a_squashed_branch_loses_its_worktree() {
    let mut team = Team::on_sqlite().await;
    team.set_project("merge = 'branch'");
    team.start_task().await;
    team.expect_stop(&["DONE #1"]).await;
    team.script_each_context("work", [run("echo $RANDOM-$$ >> tests/more"), submit()]);
    team.chat.ask("/task after #1 more", "DONE #2").await;
    let [first, second] = [team.task(1).await, team.task(2).await];
    assert_eq!(second["base"], first["branch"]);
    team.requests("order")[1].assert_prompt(&["Your checkout has its change"], &[]);

    let branch = first["branch"].as_str().unwrap();
    team.commit("other", "other\n");
    team.git(&["merge", "-q", "--squash", branch]);
    team.git(&["commit", "-qm", "Make it add (#12)"]);
    team.commit("add.sh", &format!("# later\n{FIXED}"));
    team.chat.ask("/task after #1 more", "DONE #3").await;
    assert_eq!(team.task(3).await["base"], "main");

    team.terminate().await;
    team.home.make_retention_due();
    team.connect().await;
    let is_gone = || !team.worktrees().contains("task/1-");
    crate::support::eventually("the worktree to go", is_gone).await;
    assert_has(&team.worktrees(), &["task/2-"]);
}

#[tokio::test]
async fn tasks_that_share_a_file_each_resolve_one_conflict_at_most() {
    let mut team = Team::new().await;
    team.edit("CHANGES", "start\n");
    team.commit("add.sh", FIXED);

    let add_or_resolve = "if grep -q '^<<<' CHANGES; then sed -i '/^[<=>]/d' CHANGES; \
                          else pwd >> CHANGES; fi";
    team.script_each_context("work", [run(add_or_resolve), submit()]);
    team.script("order", [order().with("trivial", json!(true))]);
    // No task merges before all have begun from the same base.
    let gate = Gate::default();
    team.script("ruling", [ruling("accept").after(&gate)]);

    team.connect().await;
    for _ in 0..4 {
        team.chat.say("/task add a line").await;
    }
    team.wait_for_request("ruling", 3).await;
    gate.open();

    for id in 1..=4 {
        team.chat.shown(&format!("DONE #{id}")).await;
    }
    assert_eq!(team.chat.showing("these files conflict").len(), 3);
    assert_eq!(team.git(&["show", "main:CHANGES"]).lines().count(), 5);
}

#[tokio::test]
async fn a_diverged_base_and_a_failed_after_merge_show_in_the_chat_and_on_the_board() {
    let mut team = Team::new().await;
    team.set_project("merge = 'auto'\nafter_merge = 'git push -q'");
    team.add_remote_and_colleague();
    team.colleague_pushes("main", "theirs.txt");
    team.commit("ours.txt", "ours\n");
    team.start_task().await;

    team.chat
        .shown("main and origin/main each have commits")
        .await;
    let done = team.expect_merge().await;
    done.assert_shows(&["⚠️ DONE", "not deployed", "has diverged from origin/main"]);
    assert!(!done.content.pings.is_empty());
    let troubles = "after_merge did not succeed and its base has diverged";
    team.chat.ask("/board", troubles).await;
    assert_eq!(team.task(1).await["troubles"][0]["kind"], "not_deployed");

    team.git(&["pull", "-q", "--rebase"]);
    team.script("work", [write("tests/more", "more\n"), submit()]);
    team.chat.ask("/task more", "✅ DONE #2").await;
    assert!(!team.chat.ask("/board", "No task is open").await.shows("#1"));
}
