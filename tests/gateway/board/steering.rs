//! How people direct a task, from the chat and from the command line.

use super::*;
use crate::support::{LEAD, MEMBER, Place, assert_has, client, feishu, on_both, say};

on_both!(a_reply_to_a_card_reaches_the_worker_before_its_submission_is_taken);
async fn a_reply_to_a_card_reaches_the_worker_before_its_submission_is_taken(platform: Platform) {
    let mut team = Team::on(platform).await;
    let gate = Gate::default();
    team.script("work", [fix(), submit().after(&gate), submit()]);

    team.start_task().await;
    team.wait_for_request("work", 1).await;
    team.chat.shown("the-contract").await;
    let card = team.chat.shown("START").await;

    team.chat
        .ask(
            say("also handle-negatives").by(MEMBER).quoting(card.number),
            "Added to the work order",
        )
        .await;
    gate.open();

    assert_has(
        &team.wait_for_request("work", 2).await.new_input(),
        &["Not taken", "handle-negatives"],
    );
    team.wait_for_request("ruling", 0)
        .await
        .assert_prompt(&["handle-negatives"], &[]);
    assert!(team.requests("chat").is_empty());
}

#[tokio::test]
async fn an_amendment_at_the_merge_withdraws_the_question_and_is_ruled_on() {
    let mut team = Team::new().await;
    team.set_project("merge = 'ask'");
    team.script(
        "chat",
        [
            Action::Call("task_comment", json!({"id": 1, "text": "the-afterthought"})),
            Action::Say("passed on"),
        ],
    );

    team.start_task().await;
    let first = team.expect_stop(&["May it be merged"]).await;

    team.chat.ask("<@hermes> one more thing", "passed on").await;
    team.chat.ended_as(&first, "Cancelled").await;
    let second = team.next_stop_after(first.number).await;
    team.requests("ruling")[1].assert_prompt(&["the-afterthought"], &[]);

    // The withdrawn request's button does nothing.
    team.chat.press(LEAD, &first, "Allow").await;
    team.wait_until_idle().await;
    assert_eq!(team.merge_count(), 0);
    team.chat.press(LEAD, &second, "Allow").await;
    team.expect_merge_after(second.number).await;
}

#[tokio::test]
async fn a_block_asks_whoever_started_the_task_and_the_answer_reaches_the_worker() {
    let mut team = Team::new().await;
    team.script(
        "chat",
        [
            Action::Call("task_start", json!({"request": "make it add"})),
            Action::Say("started"),
        ],
    );
    team.script(
        "work",
        [
            fix(),
            Action::Call("task_block", json!({"reason": "Which base?"})),
            submit(),
        ],
    );

    team.connect().await;
    team.chat
        .say(say("<@b_coder> make it add").by(MEMBER).to(Place::Topic(7)))
        .await;

    let blocked = team
        .expect_stop(&["BLOCKED", "Which base?", "/unblock 1 <answer>"])
        .await;
    assert_eq!(blocked.topic, Some(7));
    assert_eq!(blocked.content.pings, [feishu::open_id(0, "Milo")]);

    // From a direct chat, a member cannot reach the task and a lead can.
    team.chat
        .ask(
            say("/unblock 1 ten").by(MEMBER).to(Place::Direct),
            "no task #1 here",
        )
        .await;
    team.chat
        .say(say("/unblock 1 base-ten").to(Place::Direct))
        .await;

    team.expect_merge_after(blocked.number).await;
    team.requests("work")[2].assert_prompt(&["Changed add.sh", "base-ten"], &[]);
    team.chat.ask("/comment 1 late", "has ended").await;
}

#[tokio::test]
async fn a_guarded_call_parks_the_task_across_a_restart_and_can_be_allowed_for_the_whole_task() {
    let mut team = Team::new().await;
    team.home.append(
        "[[harness.rules]]\ncommand = 'echo guarded*'\nverdict = 'ask'\n[board]\nmax_parallel = 1",
    );
    team.script(
        "work",
        [
            run("echo guarded"),
            run("echo guarded"),
            run("echo guarded otherwise"),
        ],
    );

    team.start_task().await;
    let card = team.expect_stop(&["echo guarded", "7 days"]).await;

    // The parked task does not take up the only worker.
    team.chat
        .ask("/task solo: it holds no worker", "DONE #2")
        .await;
    team.crash_and_restart().await;

    team.chat.press(LEAD, &card, "Allow for this task").await;
    let other = team.chat.shown("echo guarded otherwise").await;
    let results = team.model.results();
    let succeeded = results
        .iter()
        .filter(|result| result.starts_with("Exit code 0"));
    assert_eq!(succeeded.count(), 2);

    team.chat.press(LEAD, &other, "Deny").await;
    team.next_stop_after(other.number)
        .await
        .assert_shows(&["BLOCKED #1", "A lead said no"]);
    assert_eq!(team.requests("work").len(), 3);
}

#[tokio::test]
async fn a_tasks_budget_spans_its_stages_and_a_restart() {
    let mut team = Team::new().await;
    team.home.append("[budget]\ntask_tokens = 350");

    team.start_task().await;
    team.chat.shown("is spent").await;
    team.crash_and_restart().await;
    team.wait_until_idle().await;
    assert_eq!(team.model.requests().len(), 4);
    assert_eq!(team.task(1).await["paused"], "task_budget");

    team.chat.say("/continue").await;
    team.expect_merge().await.assert_shows(&["594 tokens"]);
}

#[tokio::test]
async fn a_raised_daily_budget_lets_a_task_go_on() {
    let mut team = Team::new().await;
    team.home.append("[budget]\ndaily_tokens = 250");
    team.start_task().await;
    team.chat
        .shown("today's budget (250 tokens) is spent")
        .await;
    team.chat.say("/budget +1M").await;
    team.expect_merge().await;
}

#[tokio::test]
async fn the_command_line_works_with_and_without_a_gateway() {
    let mut team = Team::new().await;
    team.home.append("[board]\nmax_parallel = 1");

    // No gateway runs yet.
    for arguments in [
        &["first", "--later"][..],
        &["second", "--after", "1"],
        &["urgent", "--after", "1", "--priority", "5"],
    ] {
        team.cli(&[&["task", "add", "--workflow", "solo"], arguments].concat())
            .await
            .unwrap();
    }
    let circular = team.cli(&["task", "edit", "1", "--after", "2"]).await;
    assert_has(&circular.unwrap_err(), &["waiting for itself"]);
    let misspelt = team.cli(&["task", "add", "x", "--workflow", "sola"]).await;
    assert_has(&misspelt.unwrap_err(), &["Did you mean `solo`"]);

    // A running gateway takes commands only with the token that is in the home.
    team.connect().await;
    let control = team.home.read("data/control");
    let address = control.split(' ').next().unwrap();
    let without_token = client()
        .post(format!("http://{address}/api/control"))
        .json(&json!("halt"))
        .send()
        .await;
    assert_eq!(without_token.unwrap().status(), 401);
    let unknown = team.cli(&["task", "show", "9"]).await;
    assert_has(&unknown.unwrap_err(), &["no task #9"]);

    team.cli(&[
        "task",
        "edit",
        "2",
        "--set",
        "ticket=AB-1",
        "--board",
        "docs",
    ])
    .await
    .unwrap();
    team.cli(&["task", "comment", "2", "the-comment"])
        .await
        .unwrap();
    team.cli(&["task", "retry", "1"]).await.unwrap();
    team.chat.shown("DONE #2").await;

    let started = team
        .requests("complete")
        .iter()
        .map(|request| request.new_input().lines().nth(1).unwrap().to_owned())
        .collect::<Vec<_>>();
    assert_eq!(
        started,
        ["# Task #1: first", "# Task #3: urgent", "# Task #2: second"]
    );
    team.requests("complete")[2].assert_prompt(&["the-comment", "#1 first", "the-result"], &[]);

    let arguments = ["task", "list", "--all", "--board", "docs", "--json"];
    let output = team.cli(&arguments).await.unwrap();
    let listed: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(listed.as_array().unwrap().len(), 1);
    assert_eq!(listed[0]["state"], "done");
    assert_eq!(listed[0]["metadata"]["ticket"], "AB-1");
    assert_has(&team.cli(&["task"]).await.unwrap(), &["no such tasks"]);
}

#[tokio::test]
async fn a_task_whose_dependency_is_cancelled_blocks_and_can_go_on_without_it() {
    let mut team = Team::new().await;
    team.script("complete", [hang()]);
    team.connect().await;

    team.chat.say("/task solo: first").await;
    team.chat
        .ask("/task after #1 make it add", "Waiting for #1")
        .await;
    team.chat.ask("/task after #7 never", "no task #7").await;
    team.chat.say("/cancel 1").await;
    let blocked = team.expect_stop(&["BLOCKED #2", "#1"]).await;

    team.script(
        "chat",
        [
            Action::Call("task_update", json!({"id": 2, "action": "unblock"})),
            Action::Say("done so"),
        ],
    );
    let answer = team
        .chat
        .ask("<@hermes> go on without it", "#2 Goes on.")
        .await;
    assert_eq!(answer.account, "hermes");
    team.expect_merge_after(blocked.number).await;
}

#[tokio::test]
async fn an_adopted_group_works_on_the_only_project() {
    let mut team = Team::new().await;
    team.connect().await;
    team.chat
        .ask(
            say("/task trio: in private").to(Place::Direct),
            "needs a project",
        )
        .await;
    team.chat
        .ask(say("/room").to(Place::OtherGroup), "working on app")
        .await;
    team.chat
        .say(say("/task make it add").to(Place::OtherGroup))
        .await;
    assert_ne!(team.expect_merge().await.chat, team.chat.group());
}

#[tokio::test]
async fn a_routine_can_neither_unblock_nor_amend_a_task() {
    let mut team = Team::new().await;
    let routine_actions = [
        Action::Call("task_update", json!({"id": 1, "action": "unblock"})),
        Action::Call("task_comment", json!({"id": 1, "text": "a-bots-own-idea"})),
        Action::Say("looked"),
    ];
    team.script("ruling", [ruling("escalate"), ruling("accept")]);
    team.script("chat", routine_actions);

    team.start_task().await;
    let blocked = team.expect_stop(&["BLOCKED"]).await;

    team.chat
        .say("/routine add every 2h | look at the board")
        .await;
    team.chat.ask("/routine run 3", "looked").await;
    assert_has(&team.last_result("chat", 1), &["only a person"]);

    team.chat.say("/unblock 1").await;
    team.expect_merge_after(blocked.number).await;
    team.requests("ruling")[1].assert_prompt(&[], &["a-bots-own-idea"]);
}

#[tokio::test]
async fn the_closing_card_mentions_whoever_asked_and_counts_the_last_call() {
    let mut team = Team::new().await;
    let gate = Gate::default();
    let start = Action::Call(
        "task_start",
        json!({"request": "look into it", "workflow": "solo"}),
    );
    team.script("chat", [start.after(&gate), Action::Say("started")]);

    team.connect().await;
    team.chat.say("<@hermes> look into it").await;
    team.chat.say(say("lunch, anyone?").by(MEMBER)).await;
    gate.open();

    let card = team.chat.shown("DONE #1").await;
    card.assert_shows(&["99 tokens"]);
    assert_eq!(card.content.pings, [feishu::open_id(0, LEAD.name)]);
}

#[tokio::test]
async fn a_sub_agent_leaves_a_guarded_call_to_its_parent_and_a_stop_pauses_the_parked_task() {
    let mut team = Team::new().await;
    team.home
        .append("[[harness.rules]]\ncommand = 'echo guarded*'\nverdict = 'ask'");
    team.script(
        "work",
        [
            Action::Call("delegate_task", json!({"tasks": ["help"]})),
            run("echo guarded"),
            fix(),
            submit(),
        ],
    );
    team.script("chat", [run("echo guarded"), Action::Say("left it")]);

    team.start_task().await;
    team.expect_stop(&["echo guarded", "7 days"]).await;
    assert_has(&team.last_result("chat", 1), &["Leave it to your parent"]);

    team.chat.ask("/stop @b_coder", "#1").await;
    assert_eq!(team.task(1).await["paused"], "stopped");
}
