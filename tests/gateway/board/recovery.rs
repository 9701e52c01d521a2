//! Crashes, halts and stops in the middle of a task.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::{Ending, Place, eventually, is_running, telegram};

#[tokio::test]
async fn killed_in_every_stage_it_still_finishes_once() {
    let mut team = Team::new().await;
    team.script("order", [hang(), order()]);
    team.script("design", [hang(), design()]);
    team.script("work", [fix(), hang(), submit()]);
    team.script("review", [hang(), pass()]);
    team.script("ruling", [hang(), ruling("accept")]);

    team.start_task().await;
    for (stage, nth) in [
        ("order", 0),
        ("design", 0),
        ("work", 1),
        ("review", 0),
        ("ruling", 0),
    ] {
        team.wait_for_request(stage, nth).await;
        team.crash_and_restart().await;
    }
    team.expect_merge().await;
    team.wait_until_idle().await;

    assert_eq!(team.merge_count(), 1);
    assert_eq!(team.model.requests().len(), 11);
    assert_eq!(team.chat.showing("was restarted").len(), 5);
    for card in ["START", "Design", "DONE"] {
        assert_eq!(team.chat.showing(card).len(), 1, "{card}");
    }
}

/// Puts a `git` on the gateway's PATH that kills the gateway the first time that it gets each of
/// `arguments`, which are separated by `|`. It does so before or after running the real git.
fn install_crashing_git(team: &mut Team, arguments: &str, runs_git_first: bool) {
    let home = team.home.path().display();
    let path = std::env::var("PATH").unwrap();
    let work = if runs_git_first { "git \"$@\"" } else { ":" };
    let script = format!(
        "#!/bin/sh\n\
         PATH='{path}'\n\
         for word; do case $word in {arguments})\n\
         mkdir \"{home}/killed-$word\" 2>/dev/null && {{ {work}; kill -9 $PPID; exit; }};; \
         esac; done\n\
         exec git \"$@\"\n"
    );
    team.home.write("bin/git", &script);
    std::fs::set_permissions(
        team.home.path().join("bin/git"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let path = format!("{home}/bin:{path}");
    team.env = vec![("PATH", path)];
}

#[tokio::test]
async fn killed_between_the_stages_and_in_the_middle_of_the_merge_it_still_finishes_once() {
    // Each of these is first used by another step: the base, the coder's worktree, the commit, the
    // checks, the merge and the clean-up.
    const GIT_ARGUMENTS: [&str; 6] = [
        "--lock",
        "--no-track",
        "commit-tree",
        "--pathspec-file-nul",
        "--ff-only",
        "-d",
    ];
    for runs_git_first in [false, true] {
        let mut team = Team::new().await;
        install_crashing_git(&mut team, &GIT_ARGUMENTS.join("|"), runs_git_first);
        team.set_project("merge = 'auto'\nafter_merge = 'echo once >> ../deployed'");
        // With a shared port, the probes are a part of the checks under any sandbox.
        team.set_project("network = ['localhost:5432']");
        team.script(
            "work",
            [fix(), run("echo '# more' >> tests/add.sh"), submit()],
        );

        // The sandbox hides this test's git.
        let without_git = cases(&["test -s add.sh", "sh -n add.sh"]);
        team.script("review", [pass().with("falsification", without_git)]);

        team.connect().await;
        team.chat
            .offer(&team.chat.compose("/task make it add").copies);
        for argument in GIT_ARGUMENTS {
            team.wait_for_exit().await;
            let mark = team.home.path().join(format!("killed-{argument}"));
            assert!(mark.exists(), "{argument}");
            team.launch();
            // This is the second crash in the coder's step, which blocks the task.
            if argument == "commit-tree" {
                team.chat.ask("/status", "botfleet").await;
                team.chat.shown("crashed twice").await;
                team.chat.offer(&team.chat.compose("/unblock 1").copies);
            }
        }

        team.chat.shown("DONE").await;
        team.wait_until_idle().await;

        assert_eq!(team.merge_count(), 1);
        assert_eq!(team.chat.showing("DONE").len(), 1);
        assert_eq!(team.home.read("deployed"), "once\n");
        assert_eq!(team.requests("review").len(), 1);
        assert_eq!(team.git(&["status", "--porcelain"]), "");
    }
}

#[tokio::test]
async fn after_merge_is_not_run_again_after_a_crash() {
    let mut team = Team::new().await;
    team.set_project("merge = 'auto'\nafter_merge = 'echo once >> ../deployed; sleep 600'");
    team.start_task().await;
    eventually("the deployment", || {
        team.home.path().join("deployed").exists()
    })
    .await;

    team.crash_and_restart().await;
    team.expect_merge().await.assert_shows(&["cut short"]);
    assert_eq!(team.home.read("deployed"), "once\n");
}

#[tokio::test]
async fn two_crashes_in_one_step_block_with_the_files_kept_and_a_clean_end_is_no_crash() {
    let mut team = Team::new().await;
    team.script("work", [fix(), hang()]);
    team.start_task().await;

    // Two clean shutdowns, and then two crashes.
    for nth in 1..=4 {
        team.wait_for_request("work", nth).await;
        if nth <= 2 {
            team.terminate().await;
        } else {
            team.crash().await;
        }
        team.connect().await;
    }
    let blocked = team.expect_stop(&["BLOCKED", "crashed twice"]).await;

    team.script("work", [submit()]);
    team.chat.say("/retry 1").await;
    team.expect_merge_after(blocked.number).await;
    assert!(
        team.requests("work")[5].results().is_empty(),
        "a retry is a fresh context"
    );
}

#[tokio::test]
async fn a_halt_pauses_a_task_across_a_restart_until_resume() {
    let mut team = Team::new().await;
    team.script("review", [hang(), pass()]);

    team.start_task().await;
    let running = team.wait_for_request("review", 0).await;

    team.chat.ask("/halt", "Paused: task #1").await;
    assert_eq!(
        team.model.ending("a_architect", running.nth).await,
        Ending::Dropped
    );

    team.crash_and_restart().await;
    team.chat.ask("/task another", "was halted").await;
    assert_eq!(team.requests("review").len(), 1);

    team.chat.say("/resume").await;
    team.expect_merge().await;
    assert!(team.chat.showing("#2").is_empty());
}

#[tokio::test]
async fn a_stop_kills_a_check_and_pauses_the_task_until_continue() {
    let mut team = Team::new().await;
    let mark = format!("hanging-check-{}", std::process::id());
    let hanging = format!("{FIXED}[ -e quick ] || sh -c 'sleep 600; :' {mark}\n");
    team.script("work", [write("add.sh", &hanging), submit()]);

    team.start_task().await;
    eventually("the check", || is_running(&mark)).await;

    // The check is not the coder's, so only a stop of the whole chat ends it.
    team.chat
        .ask("/stop <@b_coder>", "Nothing was running")
        .await;
    team.chat
        .ask("stop", "Paused until /continue: task #1")
        .await;
    eventually("the check's death", || !is_running(&mark)).await;

    // `/resume` lifts a halt, and leaves a stopped task paused.
    team.chat.ask("/halt", "Halted").await;
    team.chat.ask("/resume", "Resumed").await;
    team.status(Place::Group)
        .await
        .assert_shows(&["Nothing is running"]);

    team.chat.ask("/continue", "task #1").await;
    eventually("the check again", || is_running(&mark)).await;
}

#[tokio::test]
async fn a_cancelled_workers_late_result_is_ignored_and_its_files_are_kept() {
    let mut team = Team::new().await;
    let gate = Gate::default();
    team.script("work", [fix(), submit().after(&gate)]);
    team.start_task().await;
    let running = team.wait_for_request("work", 1).await;

    team.chat.ask("/cancel 1", "Its work is kept").await;
    assert_eq!(
        team.model.ending("b_coder", running.nth).await,
        Ending::Dropped
    );

    gate.open();
    eventually("the work to be saved", || {
        team.git(&["log", "--all", "--format=%s"])
            .contains("Unfinished work")
    })
    .await;
    assert!(team.requests("review").is_empty());

    team.chat.say("/retry 1").await;
    team.expect_merge().await;
}

#[tokio::test]
async fn a_failed_model_blocks_with_what_to_do_and_the_worker_goes_on_where_it_was() {
    let mut team = Team::new().await;
    team.script(
        "work",
        [
            fix(),
            Action::Fail(401, "Incorrect API key provided"),
            submit(),
        ],
    );

    team.start_task().await;
    let blocked = team
        .expect_stop(&["BLOCKED", "models.b_coder", "/model"])
        .await;

    team.chat.say("/unblock 1").await;
    team.expect_merge_after(blocked.number).await;
    assert_eq!(team.requests("work")[2].results().len(), 1);
}

#[tokio::test]
async fn a_stage_out_of_steps_goes_on_afresh_only_while_it_makes_progress() {
    let mut team = Team::new().await;
    let search = |nth| Action::Call("search_files", json!({"pattern": format!("x{nth}")}));
    // A context has 100 steps. The first context changes a file, and the second only reads.
    let mut actions = vec![fix()];
    actions.extend((0..200).map(search));
    team.script("work", actions);

    team.start_task().await;
    team.expect_stop(&["BLOCKED", "getting nowhere"]).await;
    team.requests("work")[100].assert_prompt(&["ran out of steps"], &["x98"]);
    assert_eq!(team.requests("work").len(), 200);
}

#[tokio::test]
async fn the_command_line_starts_nothing_during_a_halt_even_across_a_restart() {
    let mut team = Team::new().await;
    team.script(
        "complete",
        [
            Action::Call("task_block", json!({"reason": "Which?"})),
            complete("the-result"),
        ],
    );

    team.connect().await;
    team.chat.ask("/task solo: blocked", "BLOCKED #1").await;
    team.chat.ask("/halt", "Halted").await;

    for line in [
        "unblock 1",
        "add later --workflow solo --later",
        "retry 2",
        "add new --workflow solo",
    ] {
        let mut arguments = vec!["task"];
        arguments.extend(line.split(' '));
        team.cli(&arguments).await.unwrap();
    }

    team.crash().await;
    team.cli(&["task", "add", "offline", "--workflow", "solo"])
        .await
        .unwrap();
    team.connect().await;

    for id in 1..=4 {
        assert_eq!(team.task(id).await["state"], "ready");
    }
    assert_eq!(team.model.requests().len(), 1);

    team.cli(&["resume"]).await.unwrap();
    for id in 1..=4 {
        team.chat.shown(&format!("DONE #{id}")).await;
    }
}

#[tokio::test]
async fn a_task_follows_its_telegram_group_into_a_supergroup() {
    let layout = Layout {
        basic_group: true,
        ..Platform::Telegram.into()
    };
    let mut team = Team::on(layout).await;
    let gate = Gate::default();
    team.script(
        "complete",
        [
            Action::Call("task_block", json!({"reason": "Which?"})).after(&gate),
            complete("the-result"),
        ],
    );

    team.connect().await;
    team.chat.ask("/task solo: look into it", "START").await;
    team.wait_for_request("complete", 0).await;

    let migration = team.chat.state.update(telegram::migrate);
    team.chat.deliver(&migration).await;
    gate.open();

    let blocked = team.chat.shown("BLOCKED #1").await;
    assert_eq!(blocked.chat, telegram::SUPERGROUP);
    team.chat.ask("/board", "look into it · blocked").await;
    let done = team.chat.ask("/unblock 1", "DONE #1").await;
    assert_eq!(done.chat, telegram::SUPERGROUP);
}
