//! The demo's model: a Chat Completions server that reads its lines from the request's tools and
//! history.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::Lines;

/// Slow enough to be followed.
const PACE: Duration = Duration::from_millis(1200);
const TESTS: &str = "expect 1 1\nexpect 2 2\nexpect 4 8\nexpect 10 60";
/// It overflows after a long outage, which the review finds.
const FIRST_TRY: &str =
    "delay=$((1 << ($1 - 1)))\nif [ \"$delay\" -gt 60 ]; then delay=60; fi\necho \"$delay\"";
const MENDED: &str = "# Capped before the shift, which would overflow after a long outage.\nif [ \
                      \"$1\" -gt 6 ]; then delay=60; else delay=$((1 << ($1 - 1))); fi";

enum Line {
    Say(String),
    Call(&'static str, Value),
}

pub(super) async fn serve(listener: TcpListener, lines: Arc<Lines>, is_paced: bool) {
    let answer = async move |Json(request): Json<Value>| {
        let (delta, finish) = match next_line(&lines, &request) {
            Line::Say(text) => (json!({"content": text}), "stop"),
            Line::Call(name, arguments) => {
                let id = format!(
                    "call_{}",
                    request["messages"].as_array().map_or(0, Vec::len)
                );
                (
                    json!({"tool_calls": [{"index": 0, "id": id, "function": {"name": name, "arguments": arguments.to_string()}}]}),
                    "tool_calls",
                )
            }
        };
        let events = format!(
            "data: {}\n\ndata: [DONE]\n\n",
            json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
        );
        let later = async move {
            tokio::time::sleep(if is_paced { PACE } else { Duration::ZERO }).await;
            Ok::<_, Infallible>(events)
        };
        (
            [("content-type", "text/event-stream")],
            Body::from_stream(futures_util::stream::once(later)),
        )
    };
    let _ = axum::serve(
        listener,
        Router::new().route("/chat/completions", post(answer)),
    )
    .await;
}

fn next_line(lines: &Lines, request: &Value) -> Line {
    let messages = request["messages"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let text = |message: Option<&Value>| {
        message
            .and_then(|it| it["content"].as_str())
            .unwrap_or_default()
            .to_owned()
    };
    let (system, news) = (
        text(messages.first()),
        text(messages.iter().rfind(|it| it["role"] == "user")),
    );
    let step = messages
        .iter()
        .rev()
        .take_while(|it| it["role"] != "user")
        .filter(|it| it["role"] == "tool")
        .count();
    let offers = |tool: &str| {
        request["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|it| it["function"]["name"] == tool)
    };
    let is_again = news.contains("**F1 (");
    let patch = |path: &str, old: &str, new: &str| {
        Line::Call("patch", json!({"path": path, "old": old, "new": new}))
    };
    let run = |command: &str| Line::Call("terminal", json!({"command": command}));
    let stage = ["order", "design", "work", "review", "ruling"]
        .into_iter()
        .find(|stage| offers(&format!("submit_{stage}")));
    match (stage, is_again, step) {
        (Some("order"), ..) => Line::Call(
            "submit_order",
            json!({"title": lines.title, "goal": lines.goal, "acceptance": lines.acceptance}),
        ),
        (Some("design"), _, 0) => Line::Call("read_file", json!({"path": "backoff.sh"})),
        (Some("design"), ..) => Line::Call(
            "submit_design",
            json!({"summary": lines.design, "files": ["backoff.sh", "tests/**"]}),
        ),
        (Some("work"), false, 0) => patch("tests/backoff.sh", "expect 1 1", TESTS),
        (Some("work"), false, 1) => patch("backoff.sh", "echo 1", FIRST_TRY),
        (Some("work"), true, 0) => patch(
            "tests/backoff.sh",
            "expect 10 60",
            "expect 10 60\nexpect 64 60",
        ),
        (Some("work"), true, 1) => patch(
            "backoff.sh",
            FIRST_TRY.trim_end_matches("\necho \"$delay\""),
            MENDED,
        ),
        (Some("work"), _, 2) => run("sh tests/backoff.sh"),
        (Some("work"), ..) => Line::Call(
            "submit_work",
            json!({"summary": lines.work[usize::from(is_again)]}),
        ),
        (Some("review"), _, 0) => run("sh backoff.sh 64"),
        (Some("review"), ..) => Line::Call("submit_review", review(lines, is_again)),
        (Some(_), ..) => Line::Call(
            "submit_ruling",
            json!({"decision": "accept", "reason": lines.ruling}),
        ),
        (None, _, 0) if news.contains(&lines.request) && system.contains("@hermes (you)") => {
            Line::Call("task_start", json!({"request": lines.title}))
        }
        (None, _, 1..) => Line::Say(lines.started.clone()),
        (None, ..) => Line::Say(in_chat(lines, &system, &news).into()),
    }
}

fn review(lines: &Lines, is_again: bool) -> Value {
    let flaw = |severity: &str, [title, evidence]: &[String; 2]| json!({"severity": severity, "title": title, "evidence": evidence});
    let commands = [
        "[ $(sh backoff.sh 64) = 60 ]",
        "[ $(sh backoff.sh 6) = 32 ] && [ $(sh backoff.sh 7) = 60 ]",
    ];
    let cases = lines
        .cases
        .iter()
        .zip(commands)
        .map(|(case, command)| json!({"case": case, "command": command}));
    let [normal, abnormal, extreme] = &lines.answers[usize::from(is_again)];
    let (verdict, findings, resolved) = match is_again {
        false => (
            "fail",
            vec![flaw("P1", &lines.finding), flaw("P3", &lines.nit)],
            vec![],
        ),
        true => ("pass", vec![], vec!["F1"]),
    };
    let cases: Vec<_> = cases.filter(|_| is_again).collect();
    json!({"verdict": verdict, "findings": findings, "falsification": cases, "resolved": resolved, "normal": normal, "abnormal": abnormal, "extreme": extreme})
}

fn in_chat<'a>(lines: &'a Lines, system: &str, news: &str) -> &'a str {
    let (is, heard) = (
        |bot: &str| system.contains(&format!("@{bot} (you)")),
        |line: &String| news.contains(line),
    );
    match () {
        () if news.contains("you were addressed") => &lines.otherwise,
        () if heard(&lines.question) && is("hermes") => &lines.opening,
        () if heard(&lines.question) && is("a_architect") => &lines.architect,
        () if heard(&lines.question) && is("b_coder") => &lines.coder,
        () if is("hermes") && heard(&lines.coder) => &lines.verdict,
        () if is("hermes") && news.contains("role=\"lead\"") => &lines.otherwise,
        () => "(pass)",
    }
}
