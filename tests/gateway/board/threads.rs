//! A room that keeps each task's steps in a thread under its card.

use super::*;
use crate::support::{Place, on_both, say};

on_both!(steps_go_into_the_thread_and_what_needs_a_person_stays_in_the_group);
async fn steps_go_into_the_thread_and_what_needs_a_person_stays_in_the_group(platform: Platform) {
    let mut team = Team::on(platform).await;
    team.home.set("[rooms.dev]", "threads = true");
    let block = Action::Call("task_block", json!({"reason": "Which base?"}));
    team.script("work", [fix(), block, submit()]);
    team.start_task().await;
    let blocked = team.expect_stop(&["BLOCKED"]).await;

    let start = team.chat.shown("START").await;
    let card = start.reply_to.expect("a step is under the task's card");
    assert_eq!((blocked.topic, blocked.reply_to), (None, None));

    // Telegram has no threads outside forums, and shows replies as one.
    let answer = match platform {
        Platform::Feishu => say("base-ten, go on").to(Place::Topic(start.topic.unwrap())),
        Platform::Telegram => say("base-ten, go on").quoting(card),
    };
    team.chat.say(answer).await;
    let done = team.expect_merge_after(blocked.number).await;

    team.requests("work")[2].assert_prompt(&["base-ten"], &[]);
    assert_eq!((done.topic, done.reply_to), (None, None));
}

#[tokio::test]
async fn a_question_or_a_command_in_the_thread_is_about_its_task() {
    let mut team = Team::new().await;
    team.home.set("[rooms.dev]", "threads = true");
    team.script("chat", [Action::Say("the-answer")]);
    team.start_task().await;
    team.expect_merge().await;
    let thread = Place::Topic(team.chat.shown("START").await.topic.unwrap());

    let answer = team.chat.ask(say("why so?").to(thread), "the-answer").await;
    team.chat.ask(say("/diff").to(thread), "add.sh").await;

    assert_eq!(answer.topic.map(Place::Topic), Some(thread));
    let requests = team.requests("chat");
    assert_eq!(requests.len(), 1);
    requests[0].assert_prompt(&["task=\"#1\""], &[]);
}
