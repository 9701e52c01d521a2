//! What a task takes from the message that asked for it, and what becomes of it when that message
//! is taken back.

use super::*;
use crate::support::feishu::documents;
use crate::support::{Ending, Form, MEMBER, Request, say};

#[tokio::test]
async fn a_task_has_its_linked_document_and_ends_with_a_recall() {
    let mut team = Team::new().await;
    team.script("order", [hang()]);
    team.connect().await;
    let link = documents::link("docx", documents::TEXT);
    let request = team.chat.say(format!("/task build {link}")).await;
    let order = team.wait_for_request("order", 0).await;
    order.assert_prompt(&["nine days"], &[]);

    team.chat.recall(&request).await;

    team.chat.shown("was recalled").await;
    assert_eq!(team.model.ending(&order.bot, 0).await, Ending::Dropped);
    assert_eq!(team.task(1).await["state"], "cancelled");
}

#[tokio::test]
async fn an_edit_and_a_forward_reach_the_task_and_start_no_second_one() {
    let mut team = Team::on(Platform::Telegram).await;
    let gate = Gate::default();
    team.script("order", [order().after(&gate)]);
    team.connect().await;
    let forward = say("the-alert").in_form(Form::ForwardOf(MEMBER));
    team.chat.say_at_once([say("/task mend"), forward]).await;
    team.chat.shown("Added").await;

    let second = team.chat.say("/task add sums").await;
    team.chat.edit(&second, "/task add products").await;
    gate.open();

    for (task, words) in [("#1", "the-alert"), ("#2", "add products")] {
        let has_both = |request: &Request| {
            let prompt = request.prompt();
            stage_of(request) != "chat"
                && prompt.contains(&format!("Task {task}"))
                && prompt.contains(words)
        };
        team.model.request_where(words, 0, has_both).await;
    }
    assert!(!team.chat.ever_showed("#3"));
}
