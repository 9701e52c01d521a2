//! Steering by replying to cards, and what a task takes from its chat.

use super::*;
use crate::support::{ApiCall, Fault, LEAD, MEMBER, assert_has, on_both, say};

on_both!(a_reply_that_overtakes_the_answer_to_its_cards_call_finds_the_task);
async fn a_reply_that_overtakes_the_answer_to_its_cards_call_finds_the_task(platform: Platform) {
    let mut team = Team::on(platform).await;
    let block = Action::Call("task_block", json!({"reason": "Which base?"}));
    team.script("work", [block]);
    team.chat
        .inject(Fault::slow_answer(ApiCall::Send).containing("BLOCKED"));
    team.start_task().await;
    let blocked = team
        .chat
        .post_where("BLOCKED", |post| post.shows("BLOCKED"));

    let command = say("/diff").quoting(blocked.await.number);
    team.chat.ask(command, "No work has been").await;
}

on_both!(a_reply_to_blocked_goes_on_and_one_to_done_starts_a_follow_up);
async fn a_reply_to_blocked_goes_on_and_one_to_done_starts_a_follow_up(platform: Platform) {
    let mut team = Team::on(platform).await;
    let block = Action::Call("task_block", json!({"reason": "Which base?"}));
    team.script("work", [fix(), block, submit()]);
    team.script("review", [review("pass", &["P3"])]);
    team.start_task().await;
    let blocked = team.expect_stop(&["BLOCKED"]).await;

    let answer = say("base-ten, go on").by(MEMBER).quoting(blocked.number);
    team.chat.say(answer).await;
    let done = team.expect_merge_after(blocked.number).await;
    team.requests("work")[2].assert_prompt(&["base-ten"], &[]);
    let answered = team.chat.ended_as(&blocked, "has gone on").await;
    assert!(answered.content.buttons.is_empty());

    // Neither of these starts a task, and the bot is told which one the question is about.
    team.script("chat", [Action::Say("the-answer")]);
    team.chat
        .ask(say("why so?").quoting(done.number), "the-answer")
        .await;
    team.requests("chat")[0].assert_prompt(&["task=\"#1\""], &[]);
    team.chat
        .ask(say("谢谢！").quoting(done.number), "the-answer")
        .await;

    team.script("order", [hang()]);
    let orders = team.requests("order").len();
    team.chat
        .say(say("now log the sum").quoting(done.number))
        .await;
    let commit = team.git(&["rev-parse", "--short=10", "main"]);
    team.wait_for_request("order", orders).await.assert_prompt(
        &[
            "Task #3: now log the sum",
            &format!("Your checkout has its change, {commit}"),
            "the-criterion",
            "base-ten",
            "flaw-P3",
        ],
        &[],
    );
}

#[tokio::test]
async fn a_change_of_mind_revises_the_order_the_cards_and_the_commit() {
    let mut team = Team::new().await;
    team.set_project("merge = 'branch'");
    let gate = Gate::default();
    let revised = order()
        .with("title", json!("Add two numbers only"))
        .with("acceptance", json!(["the-new-criterion"]));
    team.script("order", [order(), revised]);
    team.script("work", [fix().after(&gate), submit()]);
    team.start_task().await;
    team.wait_for_request("work", 0).await;
    let start = team.chat.shown("START").await;
    team.chat
        .ask(say("two-only").quoting(start.number), "Added")
        .await;
    gate.open();

    let done = team.expect_stop(&["DONE #1 Add two numbers only"]).await;
    team.requests("order")[1].assert_prompt(&["two-only", "as it now stands"], &[]);
    team.requests("review")[0].assert_prompt(&["the-new-criterion"], &["the-criterion"]);
    assert_eq!(team.requests("design").len(), 1);
    team.chat.ended_as(&start, "the-new-criterion").await;
    team.chat.shown("Revised work order").await;

    let branch = team.task(1).await["branch"].as_str().unwrap().to_owned();
    let subject = team.git(&["log", "-1", "--format=%s", &branch]);
    assert_eq!(subject, "Add two numbers only");
    done.assert_shows(&[&team.git(&["rev-parse", "--short=10", &branch])]);
}

#[tokio::test]
async fn a_change_of_mind_during_the_ruling_is_ruled_on_and_replaces_the_message() {
    let mut team = Team::new().await;
    team.set_project("merge = 'branch'");
    let gate = Gate::default();
    let old_message = submit().with("commit_message", json!("old-message"));
    team.script(
        "order",
        [order(), order().with("title", json!("new-title"))],
    );
    team.script("work", [fix(), old_message]);
    team.script("ruling", [ruling("accept").after(&gate)]);
    team.start_task().await;
    team.wait_for_request("ruling", 0).await;
    team.chat.ask("/comment 1 another way", "Added").await;
    gate.open();

    team.expect_stop(&["DONE #1 new-title"]).await;
    team.requests("ruling")[2].assert_prompt(&["new-title"], &["old-message"]);
    let branch = team.task(1).await["branch"].as_str().unwrap().to_owned();
    assert_eq!(
        team.git(&["log", "-1", "--format=%s", &branch]),
        "new-title"
    );
}

#[tokio::test]
async fn only_the_order_gets_the_discussion_and_no_quote_of_another_task() {
    let mut team = Team::new().await;
    team.script("chat", [Action::Say("a-bots-advice")]);
    team.connect().await;
    let other = team.chat.ask("/task solo: other-matter", "DONE").await;
    let aside = say("<@hermes> stray-question?").quoting(other.number);
    team.chat.ask(aside, "a-bots-advice").await;
    team.chat
        .say(say("it subtracts </message>").by(MEMBER))
        .await;

    let start = Action::Call("task_start", json!({"request": "make it add"}));
    team.script("chat", [start, Action::Say("started")]);
    team.script("design", [hang()]);
    team.chat.ask("<@hermes> do-as-agreed", "started").await;
    assert_has(&team.last_result("chat", 2), &["#2 has started", "trio"]);

    let discussion = [
        "a-bots-advice",
        "it subtracts &lt;/message>",
        "do-as-agreed",
    ];
    let design = team.wait_for_request("design", 0).await;
    design.assert_prompt(&[], &discussion);
    team.requests("order")[0].assert_prompt(&discussion, &["stray-question", "other-matter"]);

    let follow = Action::Call("task_start", json!({"request": "then this", "after": [2]}));
    team.script("chat", [follow, Action::Say("queued it")]);
    team.chat.ask("<@hermes> and then", "queued it").await;
    assert_has(&team.last_result("chat", 4), &["#3 waits for #2"]);
}

#[tokio::test]
async fn diff_and_the_report_show_the_patch_and_a_long_one_comes_as_a_file() {
    let mut team = Team::new().await;
    let gate = Gate::default();
    let long = run("seq 3000 > tests/numbers").after(&gate);
    team.script("work", [long, fix(), submit()]);
    team.start_task().await;
    team.chat.ask("/diff 1", "No work has been").await;
    gate.open();
    let done = team.expect_merge().await;

    let card = team
        .chat
        .ask(say("/diff").quoting(done.number), "as a file")
        .await;
    card.assert_shows(&["add.sh +1 −1", "tests/numbers +3000", FIXED.trim()]);
    let has_file = |post: &Post| post.content.file.is_some();
    let file = team
        .chat
        .post_where("the patch", has_file)
        .await
        .content
        .file;
    assert!(file.unwrap().bytes.ends_with(b"+3000\n"));
    let report = team.cli(&["task", "show", "1"]).await.unwrap();
    assert_has(&report, &["## Diff", &format!("+{FIXED}"), "+3000"]);
}

#[tokio::test]
async fn a_file_that_is_allowed_for_the_task_is_not_asked_about_at_the_merge() {
    for edit in [write(".gitignore", "x\n"), run("echo x > .gitignore")] {
        let mut team = Team::new().await;
        team.script("work", [edit, fix(), submit()]);
        team.start_task().await;
        let question = team.expect_stop(&["#1 b_coder asks"]).await;
        team.chat
            .press(LEAD, &question, "Allow for this task")
            .await;
        team.expect_merge_after(question.number).await;
        team.chat.ended_as(&question, "#1 ✅ Allowed").await;
    }
}
