//! `delegate_task`.

use serde_json::json;

use crate::support::{Ending, Fleet, Gate, Platform, Reply, Request, assert_has};

fn delegate(tasks: &[&str]) -> Reply {
    Reply::call("delegate_task", json!({"tasks": tasks, "cheap": true}))
}

/// Sub-agents ask the model `default`, which `cheap` stands for.
fn brief(request: &Request) -> &str {
    request.messages()[1]["content"]
        .as_str()
        .unwrap()
        .lines()
        .next()
        .unwrap()
}

#[tokio::test]
async fn children_work_side_by_side_in_their_own_folders_down_to_grandchildren() {
    let both_began = Gate::default();
    let script =
        move |request: &Request| match (&*request.bot, brief(request), request.follows_tool()) {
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
    for child in fleet
        .model
        .requests()
        .iter()
        .filter(|request| request.bot == "default")
    {
        child.assert_holds(&[], &["private-context"]);
        assert!(
            ["message_agent", "remember", "web_fetch"]
                .iter()
                .all(|tool| !child.tools().contains(tool))
        );
    }
    fleet.chat.ask("/usage", "b_coder: 792").await;
}

#[tokio::test]
async fn a_halt_reaches_grandchildren() {
    let script = |request: &Request| {
        if brief(request) == "deep" {
            Reply::held()
        } else {
            delegate(&[if request.bot == "hermes" {
                "child"
            } else {
                "deep"
            }])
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
    fleet.home.append("[budget]\ntask_tokens = 390");
    fleet.connect().await;
    fleet.chat.ask("<@hermes> go", "is spent").await;
    assert_eq!(
        fleet.model.speakers(),
        ["hermes", "default", "default", "default"]
    );
}
