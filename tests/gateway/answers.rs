//! Models as they really answer and refuse. The shapes of streams and markup have tables of their
//! own, beside the code that reads them.

use serde_json::json;

use crate::support::scripts::answer_by_cue;
use crate::support::{Fleet, Gate, Platform, Post, Reply, Request, assert_has};

fn is_summary_request(request: &Request) -> bool {
    request.prompt().starts_with("Summarise")
}

#[tokio::test]
async fn reasoning_neither_shows_nor_wakes_a_bot() {
    let script = |_: &Request| {
        let parts = json!([{"type": "text", "text": "Do not "}]);
        Reply::text("<seed:think>the-secret, ask @b_co")
            .then("der</seed:think>")
            .delta(json!({"content": parts}))
            .then("deploy")
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@hermes> ship?", "Do not deploy").await;
    fleet.wait_until_idle().await;

    assert!(!fleet.chat.ever_showed("the-secret"));
    assert_eq!(fleet.model.speakers(), ["hermes"]);
}

#[tokio::test]
async fn a_call_that_is_written_cut_or_nearly_right_runs_once() {
    let script = |request: &Request| match request.nth {
        0 => Reply::text(r#"<tool_call>{"name": "terminal", "arguments": {}}</tool_call>"#),
        1 => Reply::default()
            .and_call("terminal", r#"{"command": "echo cut >> log; ec"#)
            .at_the_limit(),
        2 => {
            let arguments = json!({"command": "echo ran >> log", "timeout": "30"});
            Reply::call("functions.Terminal", arguments)
        }
        _ => Reply::text("finished"),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@b_coder> go", "finished").await;

    let requests = fleet.model.requests();
    requests[2].assert_prompt(&["as text", "smaller calls"], &["<tool_call>"]);
    let log = fleet.workspace("b_coder").join("log");
    assert_eq!(std::fs::read_to_string(log).unwrap(), "ran\n");
    assert!(!fleet.chat.ever_showed("tool_call"));
}

#[tokio::test]
async fn a_model_that_only_writes_its_calls_ends_in_a_reason() {
    let script = |_: &Request| Reply::text("<function=terminal>ls</function>");
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@b_coder> go", "tool-call parser").await;

    assert_eq!(fleet.model.requests().len(), 3);
}

#[tokio::test]
async fn an_overflow_in_unknown_words_is_survived() {
    let script = |request: &Request| {
        if is_summary_request(request) {
            return Reply::text("the-gist");
        }
        if request.prompt().contains("ping-2") && request.prompt().contains("bulky-700 ") {
            return Reply::error(400, "1261", "输入太长了");
        }
        answer_by_cue(request)
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;
    let bulk: String = (0..1400).map(|line| format!("bulky-{line} ")).collect();
    let first = format!("<@hermes> {bulk} ping-1");
    fleet.chat.ask(first, "pong-1").await;

    fleet.chat.ask("<@hermes> ping-2", "pong-2").await;
    fleet.chat.ask("<@hermes> ping-3", "pong-3").await;

    let last = fleet.model.requests().pop().unwrap();
    last.assert_prompt(&["the-gist", "ping-2"], &[]);
}

#[tokio::test]
async fn a_refusal_that_less_does_not_mend_costs_no_history_and_no_later_turn() {
    let script = |request: &Request| {
        let input = request.new_input();
        if input.contains("outage") && !input.contains("ping-2") {
            return Reply::error(400, "invalid", "the-relay is confused");
        }
        if request.prompt().contains("poison") {
            return Reply::error(400, "invalid", "bad character");
        }
        answer_by_cue(request)
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;
    let first = format!("<@hermes> {} the-detail ping-1", "word ".repeat(2000));
    fleet.chat.ask(first, "pong-1").await;

    fleet.chat.ask("<@hermes> outage", "the-relay").await;
    fleet.chat.ask("<@hermes> ping-2", "pong-2").await;
    fleet.chat.ask("<@hermes> poison", "bad character").await;
    fleet.chat.ask("<@hermes> ping-3", "pong-3").await;

    let requests = fleet.model.requests();
    assert!(!requests.iter().any(is_summary_request));
    requests
        .last()
        .unwrap()
        .assert_prompt(&["the-detail", "outage"], &[]);
}

#[tokio::test]
async fn a_passing_refusal_cuts_nothing_out_of_a_paste() {
    let script = |request: &Request| match request.nth {
        0 => Reply::error(400, "invalid", "upstream error"),
        _ => answer_by_cue(request),
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;
    let rows: String = (0..1000).map(|row| format!("row-{row} ")).collect();

    fleet
        .chat
        .ask(format!("<@hermes> {rows}ping-1"), "pong-1")
        .await;

    fleet
        .model
        .requests()
        .pop()
        .unwrap()
        .assert_prompt(&[&rows], &[]);
}

#[tokio::test]
async fn a_server_that_wants_text_beside_calls_is_refused_only_once() {
    let script = |request: &Request| {
        let mut answers = request.messages().iter();
        let is_bare = answers.any(|message| {
            message["role"] == "assistant" && message["content"].as_str().is_none_or(str::is_empty)
        });
        if is_bare {
            return Reply::error(400, "invalid", "messages.2.content is missing");
        }
        match request.results().len() {
            0 | 1 => Reply::run("true"),
            _ => Reply::text("finished"),
        }
    };
    let fleet = Fleet::start(Platform::Feishu, script).await;

    fleet.chat.ask("<@b_coder> go", "finished").await;

    assert_eq!(fleet.model.requests().len(), 4);
}

#[tokio::test]
async fn a_stop_keeps_the_text_that_was_shown() {
    let script = |_: &Request| Reply::text("the-first-half").wait(&Gate::default());
    let fleet = Fleet::start(Platform::Feishu, script).await;
    fleet.chat.say("<@hermes> go").await;
    let shows_text = |post: &Post| post.shows("the-first-half");
    let card = fleet.chat.post_where("the text", shows_text).await;

    fleet.chat.say("/stop").await;

    let ended = fleet.chat.ended_as(&card, "Stopped").await;
    assert_has(&ended.content.text, &["the-first-half"]);
}
