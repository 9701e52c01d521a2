//! A button or a command acts on exactly what was shown or named.

use super::*;
use crate::support::scripts::{running, talkative};
use crate::support::{LEAD, MEMBER, Place, Reply, browse, say};

#[tokio::test]
async fn continue_with_a_number_resumes_only_that_task() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    fleet.chat.say("/task ponder").await;
    fleet.chat.say("/task also ponder").await;
    fleet.chat.ask("/stop", "task #1, #2").await;

    fleet.chat.ask("/continue 62", "no task #62").await;
    fleet
        .chat
        .ask("/continue the second", "with a task's number")
        .await;
    fleet
        .chat
        .ask(
            say("/continue 2").by(MEMBER).to(Place::Direct),
            "no task #2",
        )
        .await;
    assert_eq!(pause_of(&fleet, 1).await, "stopped");
    assert_eq!(pause_of(&fleet, 2).await, "stopped");

    fleet
        .chat
        .ask("/continue 2", "Going on with task #2.")
        .await;
    fleet.chat.ask("/continue 2", "is not paused").await;
    assert_eq!(pause_of(&fleet, 1).await, "stopped");
    assert_eq!(pause_of(&fleet, 2).await, Value::Null);
}

#[tokio::test]
async fn the_button_of_a_cap_resumes_no_stopped_task() {
    let script = |request: &Request| {
        let is_a_stage = request
            .tools()
            .iter()
            .any(|tool| tool.starts_with("submit_"));
        if is_a_stage {
            Reply::endless()
        } else {
            talkative(request)
        }
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;
    fleet.chat.say("/task ponder").await;
    fleet.chat.ask("/stop", "task #1").await;

    let notice = fleet
        .chat
        .ask("what do you all think?", "Paused at the cap")
        .await;

    fleet.chat.press(LEAD, &notice, "Continue").await;
    fleet.chat.shown("Going on with a fresh budget").await;
    assert_eq!(pause_of(&fleet, 1).await, "stopped");
}

#[tokio::test]
async fn a_command_that_names_one_thing_does_not_act_on_all() {
    let fleet = Fleet::start(Platform::Feishu, answer_by_cue).await;
    fleet
        .chat
        .ask("/compress @b_codr", "@b_codr is not in this room")
        .await;

    fleet.chat.ask("/halt", "Halted").await;
    fleet.chat.ask("/resume 62", "takes no number").await;
    assert!(status(&fleet).await["halted"].is_object());
}

#[tokio::test]
#[ignore = "needs Chromium, and `npm ci` in tests/console"]
async fn a_double_click_in_the_console_acts_once() {
    let mut fleet = Fleet::prepare(Platform::Feishu, running(["echo deploy"])).await;
    fleet.home.append(
        "[[harness.rules]]\ncommand = 'echo deploy*'\nverdict = 'ask'\nreason = 'it ships'",
    );
    fleet.connect().await;
    fleet.chat.ask("<@b_coder> go", "it ships").await;
    fleet
        .chat
        .ask(say("go").to(Place::Direct), "it ships")
        .await;

    let link = fleet.gateway().process.stdout.line(&["#code="]).await;
    browse("presses.js", &link, "desktop", &[]).await;
    fleet.chat.shown("Allowed by the console").await;
    fleet.chat.shown("Denied by the console").await;
}
