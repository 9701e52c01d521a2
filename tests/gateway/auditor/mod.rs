//! The auditor, which reads the log of a finished task and proposes changes to the bots' guidance.
//! The tasks here are of the workflow `solo`.

mod audits;
mod conventions;
mod proposals;

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Fleet, Platform, Post, Reply, Request};

const MEMORY: &str = "profiles/hermes/MEMORY.md";

/// A proposal to replace `old` with `new` in a file. With an empty `old`, it appends a line.
fn proposal(file: &str, old: &str, new: &str) -> Value {
    json!({
        "file": file,
        "edits": [{"old": old, "new": new}],
        "reason": "the-reason",
        "evidence": [{"task": 1, "quote": "the-result"}],
    })
}

fn submit_audit(proposals: &[Value]) -> Reply {
    let findings = json!({
        "result": "partly",
        "cause": "dispatching",
        "summary": "the-summary",
        "repeated_mistakes": ["the-mistake"],
        "workflow_fault": "the-fault",
        "worth_keeping": ["the-lesson"],
        "proposals": proposals,
    });
    Reply::call("submit_audit", findings)
}

/// A fleet with a scripted auditor, whose model is `strong`.
struct AuditedFleet {
    fleet: Fleet,
    /// What the auditor answers next, in reverse order. With none left, it proposes nothing.
    replies: Arc<Mutex<Vec<Reply>>>,
}

impl Deref for AuditedFleet {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

impl DerefMut for AuditedFleet {
    fn deref_mut(&mut self) -> &mut Fleet {
        &mut self.fleet
    }
}

impl AuditedFleet {
    async fn prepare(platform: Platform) -> Self {
        let replies = Arc::new(Mutex::new(Vec::new()));
        let remaining = replies.clone();
        let script = move |request: &Request| {
            if request.bot == "strong" {
                let next = remaining.lock().unwrap().pop();
                next.unwrap_or_else(|| submit_audit(&[]))
            } else if request.tools().contains(&"task_complete") {
                Reply::call("task_complete", json!({"summary": "the-result"}))
            } else {
                Reply::text("the-answer")
            }
        };

        let fleet = Fleet::prepare(platform, script).await;
        let strong = format!(
            "[models.strong]\nbase_url = {:?}\nmodel = 'strong'\napi_key = '${{MODEL_KEY}}'",
            fleet.model.url
        );
        fleet
            .home
            .replace("[rooms.dev]", &format!("{strong}\n\n[rooms.dev]"));
        Self { fleet, replies }
    }

    async fn with_a_task() -> Self {
        let mut fleet = Self::prepare(Platform::Feishu).await;
        fleet.run_a_task().await;
        fleet
    }

    /// Starts the gateway, and runs task 1 to its end.
    async fn run_a_task(&mut self) {
        self.connect().await;
        self.chat.ask("/task solo: the-request", "DONE").await;
    }

    fn script_auditor<const N: usize>(&self, replies: [Reply; N]) {
        *self.replies.lock().unwrap() = replies.into_iter().rev().collect();
    }

    /// Audits task 1, and returns the card of the last proposal.
    async fn propose(&self, proposals: &[Value]) -> Post {
        self.script_auditor([submit_audit(proposals)]);
        let asked = self.chat.say("/audit 1").await.number;
        let last_file = proposals.last().unwrap()["file"].as_str().unwrap();
        self.chat
            .post_where(last_file, |post| {
                post.number > asked && post.shows(last_file) && post.button("Accept").is_some()
            })
            .await
    }

    /// Sends `/proposal <words>`, and expects an answer that shows `needle`. The answer is told
    /// from the proposal's card by not holding the reason.
    async fn decide(&self, words: &str, needle: &str) -> Post {
        let asked = self.chat.say(format!("/proposal {words}")).await.number;
        let answer = self
            .chat
            .post_where(words, |post| {
                post.number > asked && !post.shows("the-reason")
            })
            .await;
        answer.assert_shows(&[needle]);
        answer
    }

    /// The system prompt of a new turn of Hermes.
    async fn system_prompt(&self) -> String {
        self.chat.ask("<@hermes> hello", "the-answer").await;
        let requests = self.model.requests();
        requests.last().unwrap().messages()[0]["content"].to_string()
    }

    fn has_file(&self, file: &str) -> bool {
        self.home.path().join(file).exists()
    }

    fn audit_request_count(&self) -> usize {
        self.model
            .speakers()
            .iter()
            .filter(|model| *model == "strong")
            .count()
    }
}
