//! The cards about a task's pull request, and about its review of a person's.

use serde_json::{Value, json};

use super::events::warning;
use super::parts::{MAX_ITEM_CHARS, MAX_OUTPUT_CHARS, findings, text};
use super::proof;
use crate::base::text::{truncate_end, truncate_middle};
use crate::chat::markdown::code_block;
use crate::chat::{Card, Text, Tone};
use crate::host::forge::ThreadState;
use crate::team::board::markdown::{self, short_commit};
use crate::team::board::task::Task;
use crate::team::workflow::{Event, Feedback, FeedbackKind, PullRequest, ReworkReason, first_red};

const MAX_FEEDBACK_SHOWN: usize = 8;

/// For templates and for `--json`. It is null if the task has no pull request of its own.
pub fn pull_request_facts(task: &Task) -> Value {
    let Some(pull_request) = &task.run.forge.pull_request else {
        return Value::Null;
    };
    json!({
        "number": pull_request.published.number,
        "url": pull_request.published.url,
        "state": pull_request.state,
        "head": pull_request.head,
        "has_unchecked_commits": pull_request.has_unchecked_commits(),
    })
}

/// The link to the task's pull request, in Markdown.
pub fn link(task: &Task) -> String {
    markdown::optional(&task.pull_request_url(), |url| {
        format!("[{url}]({url})\n\n")
    })
}

pub fn for_event(before: &Task, task: &Task, event: &Event) -> Option<Card> {
    let old = before.run.forge.pull_request.as_ref();
    let new = task.run.forge.pull_request.as_ref()?;
    let card =
        |tone, kind: &str, body: &str| Card::task(tone, note(task, new, kind), link(task) + body);
    match event {
        Event::Published(_) => {
            let kind = match old {
                Some(old) if old.state != ThreadState::Open => "opened",
                Some(old) if old.head == new.head => "answered",
                Some(_) => "revised",
                None => "opened",
            };
            let command = format!("/merge {} {}", task.id, short_commit(&new.last_push.head));
            Some(card(Tone::Info, kind, "").with_button("merge", &command))
        }
        Event::Heard(heard) if heard.feedback.is_empty() => {
            let needs_person = heard.may_conflict && task.run.reverts.is_some();
            needs_person.then(|| card(Tone::Warning, "revert_conflicts", ""))
        }
        Event::Heard(heard) => {
            let is_revert = task.run.reverts.is_some();
            let kind = if is_revert {
                "left_to_people"
            } else {
                "feedback"
            };
            Some(card(Tone::Warning, kind, &feedback_block(&heard.feedback)))
        }
        Event::CaughtUp(Some(joined)) => {
            let ReworkReason::Conflict(files) = &joined.reason else {
                return None;
            };
            let files = truncate_middle(&files.join("\n"), MAX_OUTPUT_CHARS);
            Some(warning(task, "conflict", code_block(&files)))
        }
        Event::Seen(_) => match (old?.state, new.state) {
            (ThreadState::Open, ThreadState::Closed) => Some(card(Tone::Warning, "closed", "")),
            (_, ThreadState::Open) if old?.head != new.head && new.has_unchecked_commits() => {
                Some(card(Tone::Info, "person_pushed", ""))
            }
            _ => None,
        },
        _ => None,
    }
}

fn note(task: &Task, pull_request: &PullRequest, kind: &str) -> Text {
    text("task_pull_request", task)
        .with("kind", kind)
        .with("number", pull_request.published.number)
        .with("commit", short_commit(&pull_request.head))
        .with("is_revert", task.run.reverts.is_some())
        .with("has_checks", !pull_request.last_push.checks.is_empty())
        .with("proof", proof::facts(&task.run.work))
}

/// In a code block, since none of it is by somebody in this chat.
fn feedback_block(feedback: &[Feedback]) -> String {
    let mut lines = Vec::new();
    for item in feedback.iter().take(MAX_FEEDBACK_SHOWN) {
        let mark = if item.kind == FeedbackKind::FailedCheck {
            "❌"
        } else {
            "💬"
        };
        let first_line = item.text.trim().lines().next().unwrap_or_default();
        let line = format!("{mark} {}: {first_line}", item.from);
        lines.push(truncate_end(&line, MAX_ITEM_CHARS));
    }
    if feedback.len() > lines.len() {
        lines.push(format!("… +{}", feedback.len() - lines.len()));
    }
    code_block(&lines.join("\n"))
}

/// Says that the forge has not done what a person asked for. `kind` chooses the template's words.
pub fn forge_refusal(task: &Task, kind: &str, reason: &str) -> Card {
    let note = text("task_forge_refused", task).with("kind", kind);
    let reason = if reason.is_empty() {
        String::new()
    } else {
        code_block(reason)
    };
    Card::task(Tone::Warning, note, link(task) + &reason)
}

/// The end of the review of a person's work.
pub fn reviewed(task: &Task) -> Card {
    let work = &task.run.work;
    let verification = work.proof.verification.as_ref();
    let checks = verification.map_or(&[][..], |verification| &verification.checks);
    let is_red = first_red(checks).is_some();
    let note = text("task_reviewed", task)
        .with("is_posted", task.pull_request_url().is_some())
        .with("is_red", is_red)
        .with("has_checks", !checks.is_empty())
        .with("commit", task.final_commit().map(short_commit))
        .with("findings", work.findings.len())
        .with("proof", proof::facts(work));

    let is_sound = !is_red && !work.findings.iter().any(|finding| finding.needs_fix());
    let tone = if is_sound {
        Tone::Success
    } else {
        Tone::Warning
    };
    let card = Card::task(tone, note, link(task) + &findings(work.findings.iter()));
    if work.findings.is_empty() || task.is_from_fork() {
        return card;
    }
    card.with_button("mend", &format!("/mend {}", task.id))
}
