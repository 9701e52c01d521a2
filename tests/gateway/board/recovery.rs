//! Crashes, halts and stops in the middle of a task.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::{Ending, Place, eventually, is_running, telegram};

#[tokio::test]
async fn killed_in_every_stage_it_still_finishes_once() {
    let mut team = Team::new().await;
    team.does("order", [hang(), order()])
        .does("design", [hang(), design()])
        .does("work", [fix(), hang(), submit()]);
    team.does("review", [hang(), pass()])
        .does("ruling", [hang(), ruling("accept")]);
    team.begin().await;
    for (stage, nth) in [
        ("order", 0),
        ("design", 0),
        ("work", 1),
        ("review", 0),
        ("ruling", 0),
    ] {
        team.reaches(stage, nth).await;
        team.crash_and_restart().await;
    }
    team.is_done().await;
    team.settle().await;
    assert_eq!(
        (
            team.merges(),
            team.model.requests().len(),
            team.chat.showing("was restarted").len()
        ),
        (1, 11, 5)
    );
    assert_eq!(
        ["START", "Design", "DONE"].map(|card| team.chat.showing(card).len()),
        [1; 3]
    );
}

/// Puts a `git` on the gateway's PATH that kills the gateway at the first call of each kind, before
/// or after its work.
fn with_a_deadly_git(team: &mut Team, kinds: &str, does_its_work: bool) {
    let (home, path) = (team.home.path().display(), std::env::var("PATH").unwrap());
    let work = if does_its_work { "git \"$@\"" } else { ":" };
    let script = format!(
        "#!/bin/sh\nPATH='{path}'\nfor word; do case $word in {kinds})\nmkdir \
         \"{home}/killed-$word\" 2>/dev/null && {{ {work}; kill -9 $PPID; exit; }};; esac; \
         done\nexec git \"$@\"\n"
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
    // Each is first used by another step: the base, the coder's worktree, the commit, the checks,
    // the merge, tidying.
    const KINDS: [&str; 6] = [
        "--lock",
        "--no-track",
        "commit-tree",
        "--literal-pathspecs",
        "--ff-only",
        "-d",
    ];
    for does_its_work in [false, true] {
        let mut team = Team::new().await;
        with_a_deadly_git(&mut team, &KINDS.join("|"), does_its_work);
        team.set("merge = 'auto'\nafter_merge = 'echo once >> ../deployed'");
        team.does(
            "work",
            [fix(), run("echo '# more' >> tests/add.sh"), submit()],
        );
        team.connect().await;
        team.chat
            .offer(&team.chat.compose("/task make it add").copies);
        for kind in KINDS {
            team.died().await;
            assert!(
                team.home.path().join(format!("killed-{kind}")).exists(),
                "{kind}"
            );
            team.launch();
            if kind == "commit-tree" {
                team.chat.ask("/status", "botfleet").await;
                team.chat.shown("crashed twice").await;
                team.chat.offer(&team.chat.compose("/unblock 1").copies);
            }
        }
        team.chat.shown("DONE").await;
        team.settle().await;
        assert_eq!(
            (
                team.merges(),
                team.chat.showing("DONE").len(),
                team.home.read("deployed")
            ),
            (1, 1, "once\n".into())
        );
        assert_eq!(
            (
                team.asked("review").len(),
                team.git(&["status", "--porcelain"])
            ),
            (1, String::new())
        );
    }
}

#[tokio::test]
async fn after_merge_is_not_run_again_after_a_crash() {
    let mut team = Team::new().await;
    team.set("merge = 'auto'\nafter_merge = 'echo once >> ../deployed; sleep 600'");
    team.begin().await;
    eventually("the deployment", || {
        team.home.path().join("deployed").exists()
    })
    .await;
    team.crash_and_restart().await;
    team.is_done().await.assert_shows(&["cut short"]);
    assert_eq!(team.home.read("deployed"), "once\n");
}

#[tokio::test]
async fn two_crashes_in_one_step_block_with_the_files_kept_and_a_clean_end_is_no_crash() {
    let mut team = Team::new().await;
    team.does("work", [fix(), hang()]);
    team.begin().await;
    for nth in 1..=4 {
        team.reaches("work", nth).await;
        if nth <= 2 {
            team.terminate().await
        } else {
            team.crash().await
        }
        team.connect().await;
    }
    let blocked = team.stops_with(&["BLOCKED", "crashed twice"]).await;
    team.does("work", [submit()]);
    team.chat.say("/retry 1").await;
    team.is_done_after(blocked.number).await;
    assert!(
        team.asked("work")[5].results().is_empty(),
        "a retry is a fresh context"
    );
}

#[tokio::test]
async fn a_halt_pauses_a_task_across_a_restart_until_resume() {
    let mut team = Team::new().await;
    team.does("review", [hang(), pass()]);
    team.begin().await;
    let running = team.reaches("review", 0).await;
    team.chat.ask("/halt", "Paused: task #1").await;
    assert_eq!(
        team.model.ending("a_architect", running.nth).await,
        Ending::Dropped
    );
    team.crash_and_restart().await;
    team.chat.ask("/task another", "was halted").await;
    assert_eq!(team.asked("review").len(), 1);
    team.chat.say("/resume").await;
    team.is_done().await;
    assert!(team.chat.showing("#2").is_empty());
}

#[tokio::test]
async fn a_stop_kills_a_check_and_pauses_the_task_until_continue() {
    let mut team = Team::new().await;
    let mark = format!("hanging-check-{}", std::process::id());
    let hanging = format!("{FIXED}[ -e quick ] || sh -c 'sleep 600; :' {mark}\n");
    team.does("work", [write("add.sh", &hanging), submit()]);
    team.begin().await;
    eventually("the check", || is_running(&mark)).await;
    team.chat
        .ask("/stop <@b_coder>", "Nothing was running")
        .await;
    team.chat
        .ask("stop", "Paused until /continue: task #1")
        .await;
    eventually("the check's death", || !is_running(&mark)).await;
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
    let (mut team, gate) = (Team::new().await, Gate::default());
    team.does("work", [fix(), submit().after(&gate)]);
    team.begin().await;
    let running = team.reaches("work", 1).await;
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
    assert!(team.asked("review").is_empty());
    team.chat.say("/retry 1").await;
    team.is_done().await;
}

#[tokio::test]
async fn a_failed_model_blocks_with_what_to_do_and_the_worker_goes_on_where_it_was() {
    let mut team = Team::new().await;
    team.does(
        "work",
        [
            fix(),
            Move::Fail(401, "Incorrect API key provided"),
            submit(),
        ],
    );
    team.begin().await;
    let blocked = team
        .stops_with(&["BLOCKED", "models.b_coder", "/model"])
        .await;
    team.chat.say("/unblock 1").await;
    team.is_done_after(blocked.number).await;
    assert_eq!(team.asked("work")[2].results().len(), 1);
}

#[tokio::test]
async fn a_stage_out_of_steps_goes_on_afresh_only_while_it_makes_progress() {
    let mut team = Team::new().await;
    let reading = |nth| Move::Call("search_files", json!({"pattern": format!("x{nth}")}));
    team.does(
        "work",
        [fix()]
            .into_iter()
            .chain((0..200).map(reading))
            .collect::<Vec<_>>(),
    );
    team.begin().await;
    team.stops_with(&["BLOCKED", "getting nowhere"]).await;
    team.asked("work")[100].assert_holds(&["ran out of steps"], &["x98"]);
    assert_eq!(team.asked("work").len(), 200);
}

#[tokio::test]
async fn the_command_line_starts_nothing_during_a_halt_even_across_a_restart() {
    let mut team = Team::new().await;
    team.does(
        "complete",
        [
            Move::Call("task_block", json!({"reason": "Which?"})),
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
        team.cli(
            &["task"]
                .into_iter()
                .chain(line.split(' '))
                .collect::<Vec<_>>(),
        )
        .await
        .unwrap();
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
    let (mut team, gate) = (
        Team::on(Layout {
            basic_group: true,
            ..Platform::Telegram.into()
        })
        .await,
        Gate::default(),
    );
    team.does(
        "complete",
        [
            Move::Call("task_block", json!({"reason": "Which?"})).after(&gate),
            complete("the-result"),
        ],
    );
    team.connect().await;
    team.chat.ask("/task solo: look into it", "START").await;
    team.reaches("complete", 0).await;
    team.chat
        .deliver(&team.chat.wire.update(telegram::migrate))
        .await;
    gate.open();
    assert_eq!(
        team.chat.shown("BLOCKED #1").await.chat,
        telegram::SUPERGROUP
    );
    team.chat.ask("/board", "look into it · blocked").await;
    assert_eq!(
        team.chat.ask("/unblock 1", "DONE #1").await.chat,
        telegram::SUPERGROUP
    );
}
