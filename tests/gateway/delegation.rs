//! The tool `delegate_task`, with which a bot starts sub-agents.

use serde_json::json;

use crate::support::{Ending, Fleet, Gate, Platform, Reply, Request, assert_has};

/// The sub-agents ask the model `default`, which `cheap` stands for.
fn delegate(tasks: &[&str]) -> Reply {
    Reply::call("delegate_task", json!({"tasks": tasks, "cheap": true}))
}

/// A sub-agent's task, which follows the time in its first message.
fn task_of(request: &Request) -> &str {
    let first_message = request.messages()[1]["content"].as_str().unwrap();
    first_message.lines().nth(1).unwrap()
}

#[tokio::test]
async fn children_work_side_by_side_in_their_own_folders_down_to_grandchildren() {
    // `left` can go on only once `right` has begun. `deep` is a grandchild, which may not delegate.
    let both_began = Gate::default();
    let script =
        move |request: &Request| match (&*request.bot, task_of(request), request.follows_tool()) {
            ("b_coder", _, false) => delegate(&["left", "right"]),
            (_, "left", false) => {
                Reply::after(&both_began).and_call("terminal", r#"{"command": "pwd"}"#)
            }
            (_, "right", false) => {
                both_began.open();
                delegate(&["deep"])
            }
            (_, "deep", false) => delegate(&["deeper"]),
            _ => Reply::text(format!("report: {}", request.results().concat())),
        };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@b_coder> private-context", "report").await;

    assert_has(
        &fleet.model.results()[0],
        &["b_coder/delegated/", "You have no tool `delegate_task`"],
    );
    let requests = fleet.model.requests();
    for child in requests.iter().filter(|request| request.bot == "default") {
        child.assert_prompt(&[], &["private-context"]);
        for tool in ["message_agent", "remember", "web_fetch"] {
            assert!(!child.tools().contains(&tool), "a sub-agent has {tool}");
        }
    }
    // All eight calls of 99 tokens are charged to the bot that delegated.
    fleet.chat.ask("/usage", "b_coder: 792").await;
}

#[tokio::test]
async fn a_halt_reaches_grandchildren() {
    let script = |request: &Request| {
        if task_of(request) == "deep" {
            Reply::endless()
        } else if request.bot == "hermes" {
            delegate(&["child"])
        } else {
            delegate(&["deep"])
        }
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.say("<@hermes> go").await;
    fleet.model.request("default", 1).await;
    fleet.chat.say("/halt").await;

    assert_eq!(fleet.model.ending("default", 1).await, Ending::Dropped);
}

#[tokio::test]
async fn children_spend_their_parents_budget() {
    let script = |request: &Request| match &*request.bot {
        "hermes" => delegate(&["endless"]),
        _ => Reply::call("search_files", json!({"pattern": request.nth.to_string()})),
    };
    let mut fleet = Fleet::prepare(Platform::Feishu, script).await;
    // Four calls of 99 tokens spend it.
    fleet.home.append("[budget]\ntask_tokens = 390");
    fleet.connect().await;

    fleet.chat.ask("<@hermes> go", "is spent").await;
    assert_eq!(
        fleet.model.speakers(),
        ["hermes", "default", "default", "default"]
    );
}
