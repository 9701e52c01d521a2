//! What a script has the fake model answer.

use serde_json::{Value, json};

use super::watched::Watched;

/// Holds a stream until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(pub(super) Watched<bool>);

impl Gate {
    pub fn open(&self) {
        self.0.update(|open| *open = true);
    }
}

/// What the fake model does with one request: the steps of a stream, or an HTTP error.
#[derive(Default)]
pub struct Reply {
    steps: Vec<Step>,
    pub(super) failure: Option<(u16, Value)>,
    pub(super) retry_after: Option<u64>,
    calls: usize,
    cut: bool,
}

pub(super) enum Step {
    Send(String),
    Wait(Gate),
}

impl Reply {
    pub fn text(text: impl AsRef<str>) -> Self {
        Self::default().then(text)
    }

    pub fn thought(reasoning: &str) -> Self {
        Self::default().delta(json!({"reasoning_content": reasoning}))
    }

    pub fn hand_off(target: &str, message: &str) -> Self {
        Self::default().and_hand_off(target, message)
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::default().and_call(tool, &arguments.to_string())
    }

    pub fn run(command: &str) -> Self {
        Self::call("terminal", json!({"command": command}))
    }

    pub fn after(gate: &Gate) -> Self {
        Self::default().wait(gate)
    }

    /// A stream that never ends.
    pub fn endless() -> Self {
        Self::after(&Gate::default())
    }

    pub fn error(status: u16, code: &str, message: &str) -> Self {
        Self {
            failure: Some((status, json!({"error": {"message": message, "code": code}}))),
            ..Self::default()
        }
    }

    pub fn retry_after(self, seconds: u64) -> Self {
        Self {
            retry_after: Some(seconds),
            ..self
        }
    }

    pub fn then(self, text: impl AsRef<str>) -> Self {
        self.delta(json!({"content": text.as_ref()}))
    }

    pub fn wait(mut self, gate: &Gate) -> Self {
        self.steps.push(Step::Wait(gate.clone()));
        self
    }

    pub fn and_hand_off(self, target: &str, message: &str) -> Self {
        self.and_call(
            "message_agent",
            &json!({"target": target, "message": message}).to_string(),
        )
    }

    /// The arguments come in two pieces, as they do from real servers.
    pub fn and_call(mut self, tool: &str, arguments: &str) -> Self {
        let index = self.calls;
        self.calls += 1;
        let (head, tail) = arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
        let function = json!({"name": tool, "arguments": head});
        // The server replaces `REQUEST` with the request's number, which makes the id unique.
        let id = format!("call_REQUEST_{index}");
        let first = json!({"index": index, "id": id, "type": "function", "function": function});
        let second = json!({"index": index, "function": {"arguments": tail}});
        self.delta(json!({"tool_calls": [first]}))
            .delta(json!({"tool_calls": [second]}))
    }

    /// Ends the stream with no finish reason.
    pub fn cut(self) -> Self {
        Self { cut: true, ..self }
    }

    /// Ends the stream as the limit on output does.
    pub fn at_the_limit(mut self) -> Self {
        let end = chunk(&json!({}), Some("length"));
        self.steps.push(Step::Send(end + "data: [DONE]\n\n"));
        self.cut()
    }

    /// The whole stream: an opening, the scripted steps and, unless it is cut, an end.
    pub(super) fn into_steps(self) -> Vec<Step> {
        let opening = chunk(&json!({"role": "assistant"}), None);
        let mut steps = vec![Step::Send(format!(": keep-alive\n\n{opening}"))];
        steps.extend(self.steps);
        if self.cut {
            return steps;
        }

        let finish_reason = if self.calls > 0 { "tool_calls" } else { "stop" };
        let finish = chunk(&json!({}), Some(finish_reason));
        let tokens = json!({"prompt_tokens": 90, "completion_tokens": 9, "total_tokens": 99});
        let usage = json!({"choices": [], "usage": tokens});
        steps.push(Step::Send(format!(
            "{finish}data: {usage}\n\ndata: [DONE]\n\n"
        )));
        steps
    }

    pub fn delta(mut self, delta: Value) -> Self {
        self.steps.push(Step::Send(chunk(&delta, None)));
        self
    }
}

fn chunk(delta: &Value, finish: Option<&str>) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
    format!(
        "data: {}\n\n",
        json!({"id": "chatcmpl-1", "object": "chat.completion.chunk", "choices": [choice]})
    )
}
