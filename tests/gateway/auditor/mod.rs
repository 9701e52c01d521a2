//! The auditor, after tasks of the workflow `solo`.

mod audits;
mod conventions;
mod proposals;

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::{Fleet, Platform, Post, Reply, Request};

const MEMORY: &str = "profiles/hermes/MEMORY.md";

/// Appends a line, unless `old` names what it replaces.
fn proposing(file: &str, old: &str, new: &str) -> Value {
    let evidence = json!([{"task": 1, "quote": "the-result"}]);
    json!({"file": file, "edits": [{"old": old, "new": new}], "reason": "the-reason", "evidence": evidence})
}

fn submitting(proposals: &[Value]) -> Reply {
    let findings = json!({
        "result": "partly", "cause": "dispatching", "summary": "the-summary", "repeated_mistakes": ["the-mistake"],
        "workflow_fault": "the-fault", "worth_keeping": ["the-lesson"], "proposals": proposals,
    });
    Reply::call("submit_audit", findings)
}

struct Audited {
    fleet: Fleet,
    /// What the auditor answers next. With none left, it proposes nothing.
    replies: Arc<Mutex<Vec<Reply>>>,
}

impl Deref for Audited {
    type Target = Fleet;

    fn deref(&self) -> &Fleet {
        &self.fleet
    }
}

impl DerefMut for Audited {
    fn deref_mut(&mut self) -> &mut Fleet {
        &mut self.fleet
    }
}

impl Audited {
    async fn prepare(platform: Platform) -> Self {
        let replies = Arc::new(Mutex::new(Vec::new()));
        let left = replies.clone();
        let script = move |request: &Request| match &*request.bot {
            "strong" => left
                .lock()
                .unwrap()
                .pop()
                .unwrap_or_else(|| submitting(&[])),
            _ if request.tools().contains(&"task_complete") => {
                Reply::call("task_complete", json!({"summary": "the-result"}))
            }
            _ => Reply::text("the-answer"),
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

    async fn run_a_task(&mut self) {
        self.connect().await;
        self.chat.ask("/task solo: the-request", "DONE").await;
    }

    fn answers<const N: usize>(&self, replies: [Reply; N]) {
        *self.replies.lock().unwrap() = replies.into_iter().rev().collect();
    }

    /// Audits task 1, and returns the card of the last proposal.
    async fn propose(&self, proposals: &[Value]) -> Post {
        self.answers([submitting(proposals)]);
        let (asked, last) = (
            self.chat.say("/audit 1").await.number,
            proposals.last().unwrap()["file"].as_str().unwrap(),
        );
        self.chat
            .post_where(last, |post| {
                post.number > asked && post.shows(last) && post.button("Accept").is_some()
            })
            .await
    }

    /// Returns the notice that answers, which unlike the card holds no reason.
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
    async fn prompt(&self) -> String {
        self.chat.ask("<@hermes> hello", "the-answer").await;
        self.model.requests().last().unwrap().messages()[0]["content"].to_string()
    }

    fn has(&self, file: &str) -> bool {
        self.home.path().join(file).exists()
    }

    fn audit_calls(&self) -> usize {
        self.model
            .speakers()
            .iter()
            .filter(|model| *model == "strong")
            .count()
    }
}
