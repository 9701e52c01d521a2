//! People at the controls of a task: from the chat, and from the command line.

use super::*;
use crate::support::{LEAD, MEMBER, Place, assert_has, client, feishu, on_both, say};

on_both!(a_reply_to_a_card_reaches_the_worker_and_nothing_is_submitted_past_it);
async fn a_reply_to_a_card_reaches_the_worker_and_nothing_is_submitted_past_it(platform: Platform) {
    let (mut team, gate) = (Team::on(platform).await, Gate::default());
    team.does("work", [fix(), submit().after(&gate), submit()]);
    team.begin().await;
    team.reaches("work", 1).await;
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
        &team.reaches("work", 2).await.news(),
        &["Not taken", "handle-negatives"],
    );
    team.reaches("ruling", 0)
        .await
        .assert_holds(&["handle-negatives"], &[]);
    assert!(team.asked("chat").is_empty());
}

#[tokio::test]
async fn an_amendment_at_the_merge_withdraws_the_question_and_is_ruled_on() {
    let mut team = Team::new().await;
    team.set("merge = 'ask'");
    team.does(
        "chat",
        [
            Move::Call("task_comment", json!({"id": 1, "text": "the-afterthought"})),
            Move::Say("passed on"),
        ],
    );
    team.begin().await;
    let first = team.stops_with(&["May it be merged"]).await;
    team.chat.ask("<@hermes> one more thing", "passed on").await;
    team.chat.ended_as(&first, "Cancelled").await;
    let second = team.calls_after(first.number).await;
    team.asked("ruling")[1].assert_holds(&["the-afterthought"], &[]);
    team.chat.press(LEAD, &first, "Allow").await;
    team.settle().await;
    assert_eq!(team.merges(), 0);
    team.chat.press(LEAD, &second, "Allow").await;
    team.is_done_after(second.number).await;
}

#[tokio::test]
async fn a_block_asks_whoever_started_the_task_and_the_answer_reaches_the_worker() {
    let mut team = Team::new().await;
    team.does(
        "chat",
        [
            Move::Call("task_start", json!({"request": "make it add"})),
            Move::Say("started"),
        ],
    );
    team.does(
        "work",
        [
            fix(),
            Move::Call("task_block", json!({"reason": "Which base?"})),
            submit(),
        ],
    );
    team.connect().await;
    team.chat
        .say(say("<@b_coder> make it add").by(MEMBER).to(Place::Topic(7)))
        .await;
    let blocked = team
        .stops_with(&["BLOCKED", "Which base?", "/unblock 1 <answer>"])
        .await;
    assert_eq!(
        (blocked.topic, &blocked.content.pings[..]),
        (Some(7), &[crate::support::feishu::open_id(0, "Milo")][..])
    );
    team.chat
        .ask(
            say("/unblock 1 ten").by(MEMBER).to(Place::Direct),
            "no task #1 here",
        )
        .await;
    team.chat
        .say(say("/unblock 1 base-ten").to(Place::Direct))
        .await;
    team.is_done_after(blocked.number).await;
    team.asked("work")[2].assert_holds(&["Changed add.sh", "base-ten"], &[]);
    team.chat.ask("/comment 1 late", "has ended").await;
}

#[tokio::test]
async fn a_call_that_needs_a_lead_parks_the_task_across_a_restart_and_can_be_allowed_for_all_of_it()
{
    let mut team = Team::new().await;
    team.home.append(
        "[[harness.rules]]\ncommand = 'echo guarded*'\nverdict = 'ask'\n[board]\nmax_parallel = 1",
    );
    team.does(
        "work",
        [
            run("echo guarded"),
            run("echo guarded"),
            run("echo guarded otherwise"),
        ],
    );
    team.begin().await;
    let card = team.stops_with(&["echo guarded", "7 days"]).await;
    team.chat
        .ask("/task solo: it holds no worker", "DONE #2")
        .await;
    team.crash_and_restart().await;
    team.chat.press(LEAD, &card, "Allow for this task").await;
    let other = team.chat.shown("echo guarded otherwise").await;
    assert_eq!(
        team.model
            .results()
            .iter()
            .filter(|result| result.starts_with("Exit code 0"))
            .count(),
        2
    );
    team.chat.press(LEAD, &other, "Deny").await;
    team.calls_after(other.number)
        .await
        .assert_shows(&["BLOCKED #1", "A lead said no"]);
    assert_eq!(team.asked("work").len(), 3);
}

#[tokio::test]
async fn a_tasks_budget_spans_its_stages_and_a_restart() {
    let mut team = Team::new().await;
    team.home.append("[budget]\ntask_tokens = 350");
    team.begin().await;
    team.chat.shown("is spent").await;
    team.crash_and_restart().await;
    team.settle().await;
    assert_eq!(
        (team.model.requests().len(), &team.task(1).await["paused"]),
        (4, &json!("task_budget"))
    );
    team.chat.say("/continue").await;
    team.is_done().await.assert_shows(&["594 tokens"]);
}

#[tokio::test]
async fn a_raised_day_lets_a_task_go_on() {
    let mut team = Team::new().await;
    team.home.append("[budget]\ndaily_tokens = 250");
    team.begin().await;
    team.chat
        .shown("today's budget (250 tokens) is spent")
        .await;
    team.chat.say("/budget +1M").await;
    team.is_done().await;
}

#[tokio::test]
async fn the_command_line_works_with_and_without_a_gateway() {
    let mut team = Team::new().await;
    team.home.append("[board]\nmax_parallel = 1");
    for arguments in [
        &["first", "--later"][..],
        &["second", "--after", "1"],
        &["urgent", "--after", "1", "--priority", "5"],
    ] {
        team.cli(&[&["task", "add", "--workflow", "solo"], arguments].concat())
            .await
            .unwrap();
    }
    assert_has(
        &team
            .cli(&["task", "edit", "1", "--after", "2"])
            .await
            .unwrap_err(),
        &["waiting for itself"],
    );
    assert_has(
        &team
            .cli(&["task", "add", "x", "--workflow", "sola"])
            .await
            .unwrap_err(),
        &["Did you mean `solo`"],
    );

    team.connect().await;
    let address = team
        .home
        .read("data/control")
        .split(' ')
        .next()
        .unwrap()
        .to_owned();
    let stranger = client()
        .post(format!("http://{address}/api/control"))
        .json(&json!("halt"))
        .send()
        .await;
    assert_eq!(stranger.unwrap().status(), 401);
    assert_has(
        &team.cli(&["task", "show", "9"]).await.unwrap_err(),
        &["no task #9"],
    );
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
        .asked("complete")
        .iter()
        .map(|request| request.news().lines().next().unwrap().to_owned())
        .collect::<Vec<_>>();
    assert_eq!(
        started,
        ["# Task #1: first", "# Task #3: urgent", "# Task #2: second"]
    );
    team.asked("complete")[2].assert_holds(&["the-comment", "#1 first", "the-result"], &[]);

    let listed: Value = serde_json::from_str(
        &team
            .cli(&["task", "list", "--all", "--board", "docs", "--json"])
            .await
            .unwrap(),
    )
    .unwrap();
    assert_eq!(
        (
            listed.as_array().unwrap().len(),
            &listed[0]["state"],
            &listed[0]["metadata"]["ticket"]
        ),
        (1, &json!("done"), &json!("AB-1"))
    );
    assert_has(&team.cli(&["task"]).await.unwrap(), &["no such tasks"]);
}

#[tokio::test]
async fn a_task_whose_dependency_is_cancelled_blocks_and_can_go_on_without_it() {
    let mut team = Team::new().await;
    team.does("complete", [hang()]);
    team.connect().await;
    team.chat.say("/task solo: first").await;
    team.chat
        .ask("/task after #1 make it add", "Waiting for #1")
        .await;
    team.chat.ask("/task after #7 never", "no task #7").await;
    team.chat.say("/cancel 1").await;
    let blocked = team.stops_with(&["BLOCKED #2", "#1"]).await;
    team.does(
        "chat",
        [
            Move::Call("task_update", json!({"id": 2, "action": "unblock"})),
            Move::Say("done so"),
        ],
    );
    assert_eq!(
        team.chat
            .ask("<@hermes> go on without it", "#2 Goes on.")
            .await
            .account,
        "hermes"
    );
    team.is_done_after(blocked.number).await;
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
    assert_ne!(team.is_done().await.chat, team.chat.group());
}

#[tokio::test]
async fn a_routine_can_neither_unblock_nor_amend_a_task() {
    let mut team = Team::new().await;
    let meddling = [
        Move::Call("task_update", json!({"id": 1, "action": "unblock"})),
        Move::Call("task_comment", json!({"id": 1, "text": "a-bots-own-idea"})),
        Move::Say("looked"),
    ];
    team.does("ruling", [ruling("escalate"), ruling("accept")])
        .does("chat", meddling);
    team.begin().await;
    let blocked = team.stops_with(&["BLOCKED"]).await;
    team.chat
        .say("/routine add every 2h | look at the board")
        .await;
    team.chat.ask("/routine run 3", "looked").await;
    assert_has(&team.last_result("chat", 1), &["only a person"]);
    team.chat.say("/unblock 1").await;
    team.is_done_after(blocked.number).await;
    team.asked("ruling")[1].assert_holds(&[], &["a-bots-own-idea"]);
}

#[tokio::test]
async fn the_closing_card_mentions_whoever_asked_and_counts_the_last_call() {
    let (mut team, gate) = (Team::new().await, Gate::default());
    let start = Move::Call(
        "task_start",
        json!({"request": "look into it", "workflow": "solo"}),
    );
    team.does("chat", [start.after(&gate), Move::Say("started")]);
    team.connect().await;
    team.chat.say("<@hermes> look into it").await;
    team.chat.say(say("lunch, anyone?").by(MEMBER)).await;
    gate.open();
    let card = team.chat.shown("DONE #1").await;
    card.assert_shows(&["99 tokens"]);
    assert_eq!(card.content.pings, [feishu::open_id(0, LEAD.name)]);
}

#[tokio::test]
async fn a_sub_agent_leaves_a_guarded_call_to_its_parent_and_stopping_the_bot_pauses_its_parked_task()
 {
    let mut team = Team::new().await;
    team.home
        .append("[[harness.rules]]\ncommand = 'echo guarded*'\nverdict = 'ask'");
    team.does(
        "work",
        [
            Move::Call("delegate_task", json!({"tasks": ["help"]})),
            run("echo guarded"),
            fix(),
            submit(),
        ],
    );
    team.does("chat", [run("echo guarded"), Move::Say("left it")]);
    team.begin().await;
    team.stops_with(&["echo guarded", "7 days"]).await;
    assert_has(&team.last_result("chat", 1), &["Leave it to your parent"]);
    team.chat.ask("/stop @b_coder", "#1").await;
    assert_eq!(team.task(1).await["paused"], "stopped");
}
