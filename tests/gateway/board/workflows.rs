//! `solo`, subtasks, lanes, and workflows of a home's own.

use super::*;
use crate::support::{LEAD, assert_has, eventually, on_both};

on_both!(solo_delivers_its_artifacts_to_the_chat);
async fn solo_delivers_its_artifacts_to_the_chat(platform: Platform) {
    let mut team = Team::on(platform).await;
    let delivered = complete("the-conclusion")
        .with("artifacts", json!(["报告.md"]))
        .with("questions", json!(["the-question"]));

    // The first submission names a file that does not exist yet.
    team.script(
        "complete",
        [
            delivered.clone(),
            write("报告.md", "the-findings"),
            delivered,
        ],
    );

    team.connect().await;
    team.chat
        .ask("/task solo: research it", "DONE")
        .await
        .assert_shows(&["the-conclusion", "the-question"]);

    assert_has(
        team.requests("complete")[1].results()[0],
        &["does not exist"],
    );
    let post = team.chat.shown("<file 报告.md>").await;
    assert_eq!(post.content.file.unwrap().bytes, b"the-findings");
    assert_eq!(team.worktrees().lines().count(), 1);
}

#[tokio::test]
async fn solo_can_have_a_review() {
    let mut team = Team::new().await;
    team.script("ruling", [ruling("rework"), ruling("accept")]);

    team.connect().await;
    team.chat.ask("/task solo review: write it", "DONE").await;

    assert_eq!(
        team.model.speakers(),
        ["hermes", "a_architect", "hermes", "a_architect"]
    );
    team.requests("complete")[1].assert_prompt(&["the-reason-to-rework"], &[]);
}

#[tokio::test]
async fn a_lanes_tasks_run_side_by_side_on_its_least_busy_bots() {
    let mut team = Team::new().await;
    team.home
        .append("[lanes.qa]\nbots = ['a_architect', 'b_coder']");
    team.script("complete", [hang()]);

    team.connect().await;
    for nth in 0..2 {
        team.chat.say("/task qa solo: test it").await;
        team.wait_for_request("complete", nth).await;
    }
    assert_eq!(team.model.speakers(), ["a_architect", "b_coder"]);
}

#[tokio::test]
async fn subtasks_merge_one_by_one_and_their_parent_waits_for_them() {
    let mut team = Team::new().await;
    let split = order().with(
        "subtasks",
        json!([{"request": "the code"}, {"request": "the notes", "after": [1]}]),
    );
    team.script("order", [split.clone(), split, order()]);
    team.script(
        "work",
        [fix(), submit(), run("cat add.sh > notes"), submit()],
    );

    team.start_task().await;
    team.chat.shown("DONE #1").await;

    assert_has(
        team.requests("order")[2].results()[0],
        &["cannot be split again"],
    );
    assert_eq!(team.merge_count(), 2);
    assert_eq!(team.git(&["show", "main:notes"]), FIXED.trim());
    // The parent's count covers its subtasks. The fake model reports 99 tokens for each request.
    assert_eq!(
        team.task(1).await["tokens"],
        99 * team.model.requests().len()
    );
}

const OWN_WORKFLOW: &str = r#"
[[stage]]
name = "research"
role = "architect"
submit = "result"
hand_off = true
model = "default"
prompt = "the-stages-own-words"

[[stage]]
name = "direction"
ask = "Is this the direction?"

[[stage]]
name = "write"
role = "coder"
submit = "work"
writes = ["*.sh"]

[[stage]]
name = "verify"
check = "verify"

[[stage]]
name = "review"
role = "reviewer"
submit = "review"

[[stage]]
name = "merge"
merge = true
"#;

#[tokio::test]
async fn a_homes_own_workflow_needs_no_code_and_a_running_task_keeps_its_version() {
    let mut team = Team::new().await;
    team.home
        .write("playbooks/workflows/ours.toml", OWN_WORKFLOW);
    team.home.set("[rooms.dev]", "workflow = 'ours'");
    let hand_off = |address: &str| {
        let next = json!({"target": "coder", "address": [address], "task": "build it"});
        complete("the-idea").with("next", next)
    };
    team.script(
        "complete",
        [
            complete("no hand-off"),
            hand_off("nowhere.md"),
            write("plan.md", "the-plan"),
            hand_off("plan.md"),
        ],
    );
    let read = Action::Call("read_file", json!({"path": "plan.md"}));
    team.script(
        "work",
        [
            read,
            fix(),
            write("notes", "x"),
            submit(),
            run("rm notes"),
            submit(),
        ],
    );

    team.start_task().await;
    let card = team
        .expect_stop(&["Is this the direction?", "the-idea"])
        .await;

    let research = team.requests("complete").pop().unwrap();
    assert_eq!(research.bot, "default");
    assert!(research.prompt().contains("the-stages-own-words"));
    assert_has(
        &research.results().concat(),
        &["needs a target, an address", "nowhere.md does not exist"],
    );

    // An unsound edit is refused.
    team.home.write(
        "playbooks/workflows/ours.toml",
        &OWN_WORKFLOW.replace("role = \"reviewer\"", "role = \"coder\""),
    );
    team.chat
        .ask("/reload", "was not reloaded")
        .await
        .assert_shows(&["ours.toml", "stage.review", "its own work"]);

    // A sound one is loaded, and the running task goes on with the stages that it began with.
    team.home.write(
        "playbooks/workflows/ours.toml",
        "[[stage]]\nname = 'only'\nask = 'Changed?'",
    );
    team.chat.ask("/reload", "Reloaded").await;
    team.chat.press(LEAD, &card, "Allow").await;
    team.expect_merge_after(card.number).await;
    assert_has(
        &team.requests("work")[4].results().concat(),
        &["the-plan", "may change only *.sh"],
    );
}

#[tokio::test]
async fn a_parent_gets_its_own_subtasks_back_and_is_done_only_if_they_merged() {
    let mut team = Team::new().await;
    team.set_project("merge = 'branch'");
    team.script(
        "order",
        [
            order().with("subtasks", json!([{"request": "the code"}])),
            hang(),
            hang(),
            order(),
        ],
    );

    team.start_task().await;
    team.wait_for_request("order", 1).await;
    team.chat.say("/cancel 1").await;
    team.chat.say("/retry 1").await;
    team.wait_for_request("order", 2).await;
    team.chat.ask("/cancel 2", "BLOCKED #1").await;
    team.chat.say("/retry 2").await;
    team.chat
        .ask("/unblock 1", "NOT MERGED #1")
        .await
        .assert_shows(&["the work of #2 is not merged"]);

    assert_eq!(team.task(2).await["state"], "done");
    assert!(!team.chat.ever_showed("#3"));
    assert!(!team.chat.ever_showed("DONE #1"));
}

#[tokio::test]
async fn an_accepted_artifact_is_replaced_neither_by_a_refused_result_nor_by_another_stages() {
    let mut team = Team::new().await;
    let stage =
        |name: &str| format!("[[stage]]\nname = '{name}'\nrole = 'owner'\nsubmit = 'result'\n");
    team.home.write(
        "playbooks/workflows/twice.toml",
        &["one", "two", "three"].map(stage).concat(),
    );
    let with_notes = |summary| complete(summary).with("artifacts", json!(["notes.md"]));
    team.script(
        "complete",
        [
            write("notes.md", "first"),
            with_notes("one"),
            write("notes.md", "second"),
            with_notes("two"),
            // A result without a summary is refused.
            write("notes.md", "refused"),
            with_notes(""),
            complete("three"),
        ],
    );

    team.connect().await;
    team.chat.ask("/task twice: write it", "DONE").await;

    eventually("both files", || {
        team.chat.showing("<file notes.md>").len() == 2
    })
    .await;
    let sent: Vec<_> = team
        .chat
        .showing("<file notes.md>")
        .into_iter()
        .map(|post| post.content.file.unwrap().bytes)
        .collect();
    assert_eq!(sent, [&b"first"[..], b"second"]);
    let artifact = PathBuf::from(team.task(1).await["artifacts"][0].as_str().unwrap());
    let artifacts_folder = artifact.ancestors().nth(2).unwrap();
    assert_eq!(artifacts_folder.read_dir().unwrap().count(), 2);
}

#[tokio::test]
async fn a_finding_is_followed_up_in_its_own_workflow_and_not_in_the_rooms_pipeline() {
    let mut team = Team::new().await;
    team.home.set("[rooms.dev]", "workflow = 'site'");
    team.script("review", [review("pass", &["P3"])]);

    team.connect().await;
    team.chat.say("/task trio: make it add").await;
    team.expect_merge().await;
    assert_eq!(team.task(2).await["workflow"], "trio");
}

#[tokio::test]
async fn a_debates_checkout_is_removed_though_nothing_is_merged() {
    let mut team = Team::new().await;
    let gate = Gate::default();
    let stages = "[[stage]]\n\
                  name = 'argue'\n\
                  debate = 'parallel_debate'\n\
                  teams = ['security', 'data']\n\
                  [[stage]]\n\
                  name = 'report'\n\
                  role = 'owner'\n\
                  submit = 'result'";
    team.home.write("playbooks/workflows/argue.toml", stages);
    team.script("complete", [complete("the-result").after(&gate)]);

    team.connect().await;
    team.chat.say("/task argue: is it sound?").await;
    team.wait_for_request("complete", 0).await;
    assert_eq!(team.worktrees().lines().count(), 2);

    gate.open();
    eventually("the checkout to go", || {
        team.worktrees().lines().count() == 1
    })
    .await;
}
