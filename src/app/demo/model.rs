//! The demo's scripted model. It is a Chat Completions server that keeps no state: it works out its
//! next reply from the tools and the history in each request.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::Script;

/// Slow enough for a person to follow.
const REPLY_DELAY: Duration = Duration::from_millis(1200);
const NEW_TESTS: &str = "expect 1 1\nexpect 2 2\nexpect 4 8\nexpect 10 60";
/// This code overflows after a long outage, which the review finds.
const FIRST_ATTEMPT: &str =
    "delay=$((1 << ($1 - 1)))\nif [ \"$delay\" -gt 60 ]; then delay=60; fi\necho \"$delay\"";
const FIX: &str = "# Capped before the shift, which would overflow after a long outage.\n\
                   if [ \"$1\" -gt 6 ]; then delay=60; else delay=$((1 << ($1 - 1))); fi";

enum Reply {
    Text(String),
    ToolCall(&'static str, Value),
}

/// What the script needs to know of a request.
struct Request<'a> {
    system_prompt: &'a str,
    last_user_message: &'a str,
    message_count: usize,
    /// The number of tool results since the last user message.
    step: usize,
    /// The task's stage, known by the `submit_` tool that is offered. `None` in a chat.
    stage: Option<&'static str>,
}

impl<'a> Request<'a> {
    fn parse(body: &'a Value) -> Self {
        let messages = items(&body["messages"]);
        let last_user_message = messages.iter().rfind(|message| message["role"] == "user");
        let step = messages
            .iter()
            .rev()
            .take_while(|message| message["role"] != "user")
            .filter(|message| message["role"] == "tool")
            .count();

        let tools = items(&body["tools"]);
        let is_offered = |name: &str| tools.iter().any(|tool| tool["function"]["name"] == name);
        let stage = ["order", "design", "work", "review", "ruling"]
            .into_iter()
            .find(|stage| is_offered(&format!("submit_{stage}")));

        Self {
            system_prompt: content(messages.first()),
            last_user_message: content(last_user_message),
            message_count: messages.len(),
            step,
            stage,
        }
    }

    fn is_for(&self, bot: &str) -> bool {
        self.system_prompt.contains(&format!("@{bot} (you)"))
    }

    fn has_text(&self, text: &str) -> bool {
        self.last_user_message.contains(text)
    }
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn content(message: Option<&Value>) -> &str {
    message
        .and_then(|message| message["content"].as_str())
        .unwrap_or_default()
}

pub(super) async fn serve(listener: TcpListener, script: Arc<Script>, is_paced: bool) {
    let delay = if is_paced {
        REPLY_DELAY
    } else {
        Duration::ZERO
    };
    let handler = async move |Json(body): Json<Value>| {
        let request = Request::parse(&body);
        let events = event_stream(next_reply(&script, &request), &request);
        let delayed_events = futures_util::stream::once(async move {
            tokio::time::sleep(delay).await;
            Ok::<_, Infallible>(events)
        });
        let headers = [("content-type", "text/event-stream")];
        (headers, Body::from_stream(delayed_events))
    };
    let router = Router::new().route("/chat/completions", post(handler));
    // If the server ends, the gateway reports that the model does not answer.
    let _ = axum::serve(listener, router).await;
}

/// Encodes a reply as server-sent events.
fn event_stream(reply: Reply, request: &Request) -> String {
    let (delta, finish_reason) = match reply {
        Reply::Text(text) => (json!({"content": text}), "stop"),
        Reply::ToolCall(name, arguments) => {
            let call = json!({
                "index": 0,
                "id": format!("call_{}", request.message_count),
                "function": {"name": name, "arguments": arguments.to_string()},
            });
            (json!({"tool_calls": [call]}), "tool_calls")
        }
    };
    let chunk = json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]});
    format!("data: {chunk}\n\ndata: [DONE]\n\n")
}

fn next_reply(script: &Script, request: &Request) -> Reply {
    let Some(stage) = request.stage else {
        return chat_reply(script, request);
    };
    // After the first review, the prompt lists its finding F1.
    let is_second_round = request.has_text("**F1 (");
    match (stage, request.step) {
        ("order", _) => Reply::ToolCall(
            "submit_order",
            json!({"title": script.title, "goal": script.goal, "acceptance": script.acceptance}),
        ),
        ("design", 0) => Reply::ToolCall("read_file", json!({"path": "backoff.sh"})),
        ("design", _) => Reply::ToolCall(
            "submit_design",
            json!({"summary": script.design, "files": ["backoff.sh", "tests/**"]}),
        ),
        ("work", 0) if is_second_round => patch(
            "tests/backoff.sh",
            "expect 10 60",
            "expect 10 60\nexpect 64 60",
        ),
        ("work", 1) if is_second_round => {
            let faulty_lines = FIRST_ATTEMPT.trim_end_matches("\necho \"$delay\"");
            patch("backoff.sh", faulty_lines, FIX)
        }
        ("work", 0) => patch("tests/backoff.sh", "expect 1 1", NEW_TESTS),
        ("work", 1) => patch("backoff.sh", "echo 1", FIRST_ATTEMPT),
        ("work", 2) => run_command("sh tests/backoff.sh"),
        ("work", _) => {
            let summary = &script.work[usize::from(is_second_round)];
            Reply::ToolCall("submit_work", json!({"summary": summary}))
        }
        ("review", 0) => run_command("sh backoff.sh 64"),
        ("review", _) => Reply::ToolCall("submit_review", review(script, is_second_round)),
        _ => Reply::ToolCall(
            "submit_ruling",
            json!({"decision": "accept", "reason": script.ruling}),
        ),
    }
}

fn patch(path: &str, old: &str, new: &str) -> Reply {
    Reply::ToolCall("patch", json!({"path": path, "old": old, "new": new}))
}

fn run_command(command: &str) -> Reply {
    Reply::ToolCall("terminal", json!({"command": command}))
}

/// The first review fails the work, and the second passes it.
fn review(script: &Script, is_second_round: bool) -> Value {
    let mut findings = Vec::new();
    let mut cases = Vec::new();
    let mut resolved = Vec::new();
    if is_second_round {
        let commands = [
            "[ $(sh backoff.sh 64) = 60 ]",
            "[ $(sh backoff.sh 6) = 32 ] && [ $(sh backoff.sh 7) = 60 ]",
        ];
        for (case, command) in script.cases.iter().zip(commands) {
            cases.push(json!({"case": case, "command": command}));
        }
        resolved.push("F1");
    } else {
        for (severity, [title, evidence]) in [("P1", &script.finding), ("P3", &script.nit)] {
            findings.push(json!({"severity": severity, "title": title, "evidence": evidence}));
        }
    }

    let verdict = if is_second_round { "pass" } else { "fail" };
    let [normal, abnormal, extreme] = &script.answers[usize::from(is_second_round)];
    json!({
        "verdict": verdict,
        "findings": findings,
        "falsification": cases,
        "resolved": resolved,
        "normal": normal,
        "abnormal": abnormal,
        "extreme": extreme,
    })
}

fn chat_reply(script: &Script, request: &Request) -> Reply {
    // The only tool that is called in a chat is `task_start`.
    if request.step > 0 {
        return Reply::Text(script.started.clone());
    }
    if request.has_text(&script.request) && request.is_for("hermes") {
        return Reply::ToolCall("task_start", json!({"request": script.title}));
    }
    Reply::Text(discussion_line(script, request).into())
}

fn discussion_line<'a>(script: &'a Script, request: &Request) -> &'a str {
    if request.has_text("you were addressed") {
        return &script.otherwise;
    }
    if request.has_text(&script.question) {
        for (bot, line) in [
            ("hermes", &script.opening),
            ("a_architect", &script.architect),
            ("b_coder", &script.coder),
        ] {
            if request.is_for(bot) {
                return line;
            }
        }
    }
    if request.is_for("hermes") {
        if request.has_text(&script.coder) {
            return &script.verdict;
        }
        if request.has_text("role=\"lead\"") {
            return &script.otherwise;
        }
    }
    "(pass)"
}
