//! Repositories as they really are, and the merge protocol.

use super::*;
use crate::support::{LEAD, MEMBER, assert_has, eventually, say};

#[tokio::test]
async fn a_project_that_cannot_be_worked_on_blocks_before_any_model_is_called() {
    fn remove_git_folder(team: &Team) {
        std::fs::remove_dir_all(team.project().join(".git")).unwrap();
    }
    type BreakProject = fn(&Team);
    let cases: [(BreakProject, &str); 8] = [
        (remove_git_folder, "must be a git repository"),
        (
            |team| {
                std::fs::create_dir(team.project().join("untracked")).unwrap();
                team.home.replace(PROJECT, &format!("{PROJECT}/untracked"));
            },
            "does not track",
        ),
        (
            |team| {
                remove_git_folder(team);
                team.git(&["init", "-q"]);
            },
            "needs a first commit",
        ),
        (
            |team| {
                team.git(&["checkout", "-q", "--detach"]);
            },
            "set projects.app.branch",
        ),
        (
            |team| team.set_project("branch = 'trunk'"),
            "no branch `trunk`",
        ),
        (
            |team| team.home.replace("sh tests/add.sh", "no-such-runner"),
            "exit 127",
        ),
        (
            |team| {
                team.home
                    .replace("'sh tests/add.sh'", "'sleep 600'\ntimeout = 1")
            },
            "out of time",
        ),
        (
            |team| team.set_project("setup = 'echo no network; false'"),
            "no network",
        ),
    ];

    for (break_project, advice) in cases {
        let mut team = Team::new().await;
        break_project(&team);
        team.start_task().await;
        team.next_stop_after(0)
            .await
            .assert_shows(&["BLOCKED", advice]);
        assert!(team.model.requests().is_empty());
    }
}

#[tokio::test]
async fn a_named_branch_moves_while_a_person_works_on_another() {
    let mut team = Team::new().await;
    team.set_project("branch = 'main'");
    team.git(&["checkout", "-qb", "mine"]);
    team.edit("add.sh", "unsaved");

    team.start_task().await;
    team.expect_merge().await;

    assert_eq!(team.git(&["branch", "--show-current"]), "mine");
    assert_eq!(team.git(&["status", "--porcelain"]), " M add.sh");
}

#[tokio::test]
async fn uncommitted_work_in_the_way_blocks_and_other_such_work_does_not() {
    let mut team = Team::new().await;
    team.git(&["config", "merge.autoStash", "true"]);
    team.edit("tests/add.sh", "a person's draft");

    team.start_task_and_before_ruling(|team| team.edit("add.sh", "unsaved"))
        .await;
    let blocked = team
        .expect_stop(&["BLOCKED", "Commit or stash", "add.sh"])
        .await;
    assert_eq!(team.home.read(&format!("{PROJECT}/add.sh")), "unsaved");

    team.git(&["checkout", "add.sh"]);
    team.chat.press(MEMBER, &blocked, "Go on").await;
    team.expect_merge_after(blocked.number).await;
    assert_eq!(
        team.home.read(&format!("{PROJECT}/tests/add.sh")),
        "a person's draft"
    );
}

#[tokio::test]
async fn an_ignored_file_is_not_overwritten() {
    let mut team = Team::new().await;
    team.script("work", [fix(), write("notes", "the bot's"), submit()]);
    team.start_task_and_before_ruling(|team| {
        team.edit(".git/info/exclude", "notes");
        team.edit("notes", "notes");
    })
    .await;

    team.expect_stop(&["BLOCKED", "notes"]).await;
    assert_eq!(team.home.read(&format!("{PROJECT}/notes")), "notes");
}

#[tokio::test]
async fn a_base_that_moved_is_joined_and_the_joined_commit_is_what_is_verified() {
    let mut team = Team::new().await;
    team.start_task_and_before_ruling(|team| team.commit("notes", "newer"))
        .await;
    let done = team.expect_merge().await;

    assert_eq!(
        team.git(&["ls-tree", "--name-only", "main"]),
        "add.sh\nnotes\ntests"
    );
    let merged_commit = team.git(&["rev-parse", "--short=10", "main"]);
    assert!(done.content.code.contains(&merged_commit));
}

#[tokio::test]
async fn a_join_that_is_red_goes_back_to_the_coder_and_voids_the_review() {
    let mut team = Team::new().await;
    team.script(
        "work",
        [
            fix(),
            submit(),
            run("cat tests/add.sh; touch wanted"),
            submit(),
        ],
    );

    team.start_task_and_before_ruling(|team| {
        team.commit("tests/add.sh", "ls wanted # the-new-test")
    })
    .await;
    team.expect_merge().await;

    team.requests("work")[3].assert_prompt(&["Together they fail", "the-new-test"], &[]);
    assert_eq!(team.requests("review").len(), 2);
    assert_eq!(team.merge_count(), 1);
}

#[tokio::test]
async fn of_two_tasks_on_one_file_the_second_resolves_the_conflict() {
    let mut team = Team::new().await;
    let gate = Gate::default();
    let fix_marked = |mark: &str| write("add.sh", &format!("{} # {mark}\n", FIXED.trim()));
    team.script(
        "work",
        [
            // The first task, which is held until the second has merged.
            fix_marked("one"),
            submit().after(&gate),
            // The second task.
            fix_marked("two"),
            submit(),
            // The first again. It submits the conflict as it is, and then resolves it.
            run("cat add.sh"),
            submit(),
            fix_marked("one two"),
            submit(),
        ],
    );

    team.start_task().await;
    team.wait_for_request("work", 1).await;
    let first = team
        .chat
        .ask("/task the same, differently", "DONE #2")
        .await;
    gate.open();
    team.expect_merge_after(first.number)
        .await
        .assert_shows(&["#1"]);
    team.chat.shown("these files conflict").await;

    assert_has(
        &team.requests("work")[6].results().concat(),
        &["<<<<<<<", "# two", "Conflict markers are left"],
    );
    assert!(team.git(&["show", "main:add.sh"]).ends_with("# one two"));
    assert_eq!(team.merge_count(), 2);
}

#[tokio::test]
async fn the_remote_is_fetched_first_and_after_merge_runs_once_after_a_leads_approval() {
    let mut team = Team::new().await;

    // The remote has a commit that the checkout has not heard of.
    team.git(&["init", "-q", "--bare", "../remote.git"]);
    team.git(&["remote", "add", "origin", "../remote.git"]);
    team.commit("theirs", "pushed by a colleague");
    team.git(&["push", "-qu", "origin", "main"]);
    team.git(&["reset", "-q", "--hard", "HEAD~"]);
    team.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);

    team.set_project("after_merge = 'git push -q && echo $DEPLOY_AS >> ../deployed'");
    team.env.push(("DEPLOY_AS", "the-user".into()));

    team.start_task().await;
    let card = team.expect_stop(&["Every merge here is confirmed"]).await;
    team.chat.press(LEAD, &card, "Allow").await;
    team.expect_merge_after(card.number)
        .await
        .assert_shows(&["and deployed"]);

    assert_eq!(team.home.read("deployed"), "the-user\n");
    assert_eq!(
        team.git(&["-C", "../remote.git", "ls-tree", "--name-only", "main"]),
        "add.sh\ntests\ntheirs"
    );
}

#[tokio::test]
async fn a_failed_after_merge_reads_merged_not_deployed() {
    let mut team = Team::new().await;
    team.set_project("merge = 'auto'\nafter_merge = 'echo no such host; exit 4'");
    team.start_task().await;
    team.expect_merge()
        .await
        .assert_shows(&["merged, not deployed", "exit 4", "no such host"]);
}

#[tokio::test]
async fn a_branch_is_left_for_a_pull_request_and_its_worktree_goes_only_once_it_is_merged() {
    let mut team = Team::on_sqlite().await;
    team.set_project("merge = 'branch'");

    // A person's worktree whose folder is missing, which the gateway must not prune.
    team.git(&["worktree", "add", "-q", "../a-persons-own"]);
    std::fs::remove_dir_all(team.home.path().join("a-persons-own")).unwrap();

    team.start_task().await;
    team.expect_stop(&["DONE", "Left for a pull request"]).await;

    let file = team.worktree_path("add.sh");
    let branch = team.task(1).await["branch"].as_str().unwrap().to_owned();
    eventually("the branch to be free", || {
        !team.worktrees().contains(&branch)
    })
    .await;
    assert!(file.exists());

    team.git(&["merge", "-q", &branch]);
    team.terminate().await;
    team.home.make_retention_due();
    team.connect().await;
    eventually("the merged worktree to go", || !file.exists()).await;
    assert_has(&team.worktrees(), &["a-persons-own"]);
}

#[tokio::test]
async fn a_lead_reverts_a_merge_once_and_only_if_the_checks_pass_without_it() {
    let mut team = Team::new().await;
    team.start_task().await;
    let done = team.expect_merge().await;

    team.chat
        .ask(say("/revert 1").by(MEMBER), "Only a lead")
        .await;

    team.chat.say("/revert 1").await;
    let blocked = team.next_stop_after(done.number).await;
    blocked.assert_shows(&["BLOCKED #2 Revert #1", "wanted five"]);

    // With a test that always passes, the revert can be merged.
    team.commit("tests/add.sh", "true\n");
    team.chat.ask("/retry 2", "DONE #2").await;
    assert_eq!(team.home.read(&format!("{PROJECT}/add.sh")), BROKEN);
    team.chat
        .ask("/revert 1", "no merge that could be taken back")
        .await;
}

#[tokio::test]
async fn a_huge_diff_is_shown_in_part_and_needs_a_lead() {
    let mut team = Team::new().await;
    team.script("work", [fix(), run("seq 900000 > numbers"), submit()]);
    team.start_task().await;
    team.expect_stop(&["too large"]).await;

    let request = &team.requests("review")[0];
    assert!(request.new_input().contains("This is NOT all of it"));
    assert!(request.body.to_string().len() < 120_000);
}

#[tokio::test]
async fn a_branch_that_is_being_rebased_is_not_moved() {
    let mut team = Team::new().await;
    team.commit("notes", "to be reworded");
    team.start_task_and_before_ruling(|team| {
        // The rebase stops half way, and stays open.
        team.git(&[
            "-c",
            "sequence.editor=echo break >>",
            "rebase",
            "-qi",
            "HEAD~",
        ]);
    })
    .await;
    team.expect_stop(&["BLOCKED", "being rebased"]).await;
}

#[tokio::test]
async fn copy_never_stands_in_for_a_tracked_file() {
    let mut team = Team::new().await;
    team.set_project("copy = 'tests'");
    team.edit("tests/add.sh", "true # a person's draft");
    team.script("work", [write("add.sh", "echo 4\n"), submit()]);
    team.start_task().await;
    team.expect_stop(&["BLOCKED", "The checks failed in the stage"])
        .await;
}

#[tokio::test]
async fn what_a_person_commits_on_a_cancelled_tasks_branch_is_kept() {
    let mut team = Team::new().await;
    team.script("work", [fix(), hang()]);
    team.start_task().await;
    team.wait_for_request("work", 1).await;

    team.chat.say("/cancel 1").await;
    eventually("the branch to be free", || {
        !team.worktrees().contains("[botfleet/")
    })
    .await;

    let branch = team.git(&[
        "branch",
        "--list",
        "botfleet/*",
        "--format=%(refname:short)",
    ]);
    team.git(&["checkout", "-q", &branch]);
    team.commit("mine", "a person's");

    team.script("work", [submit()]);
    team.chat.say("/retry 1").await;
    let blocked = team.expect_stop(&["BLOCKED", "is checked out in"]).await;

    team.git(&["checkout", "-q", "main"]);
    team.chat.say("/unblock 1").await;
    team.expect_merge_after(blocked.number).await;
    assert_eq!(team.git(&["show", "main:mine"]), "a person's");
}
