//! What a scripted bot can do in answer to one request. The submissions here are valid as they
//! are, and a test spoils or extends them with `Action::with`.

use serde_json::{Value, json};

use super::FIXED;
use crate::support::{Gate, Reply};

/// A review's case that fails if the changed files are empty, whichever they are.
const READS_THE_CHANGE: &str = "git diff -z --name-only HEAD~ HEAD | xargs -0 cat | grep -q .";

/// What a bot does when it is asked.
#[derive(Clone)]
pub enum Action {
    /// Calls a tool with these arguments.
    Call(&'static str, Value),
    Say(&'static str),
    /// Waits for the gate to open, and then acts.
    After(Gate, Box<Action>),
    /// The model's server answers with this HTTP status and message.
    Fail(u16, &'static str),
}

impl Action {
    pub fn after(self, gate: &Gate) -> Self {
        Self::After(gate.clone(), Box::new(self))
    }

    /// Sets one argument of a tool call.
    pub fn with(mut self, key: &str, value: Value) -> Self {
        if let Self::Call(_, arguments) = &mut self {
            arguments[key] = value;
        }
        self
    }

    pub fn add_to(&self, reply: Reply) -> Reply {
        match self {
            Self::Call(tool, arguments) => reply.and_call(tool, &arguments.to_string()),
            Self::Say(text) => reply.then(text),
            Self::After(gate, next) => next.add_to(reply.wait(gate)),
            Self::Fail(status, message) => Reply::error(*status, "error", message),
        }
    }
}

pub fn run(command: &str) -> Action {
    Action::Call("terminal", json!({"command": command}))
}

pub fn write(path: &str, content: &str) -> Action {
    Action::Call("write_file", json!({"path": path, "content": content}))
}

/// Makes the project's script add.
pub fn fix() -> Action {
    write("add.sh", FIXED)
}

/// Never answers.
pub fn hang() -> Action {
    Action::Say("").after(&Gate::default())
}

pub fn order() -> Action {
    let order = json!({
        "title": "Make it add",
        "goal": "It prints the sum.",
        "acceptance": ["the-criterion"],
    });
    Action::Call("submit_order", order)
}

pub fn design() -> Action {
    let design = json!({"summary": "the-contract", "files": ["add.sh", "tests/**"]});
    Action::Call("submit_design", design)
}

/// Submits the coder's work.
pub fn submit() -> Action {
    Action::Call("submit_work", json!({"summary": "All tests pass."}))
}

/// A review's falsification cases, one for each command.
pub fn cases(commands: &[&str]) -> Value {
    commands
        .iter()
        .map(|command| json!({"case": format!("case {command}"), "command": command}))
        .collect()
}

/// A review with one finding for each severity.
pub fn review(verdict: &str, severities: &[&str]) -> Action {
    let mut findings = Vec::new();
    for severity in severities {
        let title = format!("flaw-{severity}");
        findings.push(json!({"severity": severity, "title": title, "evidence": "line 1"}));
    }
    let review = json!({
        "verdict": verdict,
        "findings": findings,
        "normal": "Right.",
        "abnormal": "Loud.",
        "extreme": "Stateless.",
        "falsification": cases(&[READS_THE_CHANGE, "sh -n add.sh"]),
    });
    Action::Call("submit_review", review)
}

/// A review that passes with no findings.
pub fn pass() -> Action {
    review("pass", &[])
}

pub fn ruling(decision: &str) -> Action {
    let ruling = json!({"decision": decision, "reason": format!("the-reason-to-{decision}")});
    Action::Call("submit_ruling", ruling)
}

/// A ruling that asks for one fix for each severity.
pub fn rework_with_fixes(severities: &[&str]) -> Action {
    let mut fixes = Vec::new();
    for severity in severities {
        let title = format!("defect-{severity}");
        fixes.push(json!({"severity": severity, "title": title, "evidence": "e"}));
    }
    ruling("rework").with("fixes", json!(fixes))
}

/// Finishes a stage whose submission is a plain result, such as that of `solo`.
pub fn complete(summary: &str) -> Action {
    Action::Call("task_complete", json!({"summary": summary}))
}
