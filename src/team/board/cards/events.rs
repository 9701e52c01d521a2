//! The cards that tell the chat about an event in a task's workflow.
//!
//! Most functions here take the task both as it was `before` the event and as it is after it.

use serde_json::{Value, json};

use super::ending::ended;
use super::parts::{MAX_ITEM_CHARS, MAX_OUTPUT_CHARS, checks_block, findings, marked_item, text};
use super::{proof, pull_request};
use crate::base::text::{bullet_list, truncate_end, truncate_middle};
use crate::chat::markdown::code_block;
use crate::chat::{Card, Layout, Tone};
use crate::config::workflow::SubmissionKind;
use crate::config::{BotId, Config, Language};
use crate::team::board::markdown::{self, short_commit};
use crate::team::board::task::{Task, TaskState};
use crate::team::workflow::{
    Argument, Block, Event, FindingResolution, Label, ReviewReturn, ReworkReason, Submission,
    first_red,
};

pub const START_TEXT: &str = "task_start";
pub const BLOCKED_TEXT: &str = "task_blocked";
const MAX_SUMMARY_CHARS: usize = 900;

/// Announces that a task has started, with its goal if it has a work order.
pub fn start(task: &Task) -> Card {
    let body = markdown::optional(&task.run.plan.order, |order| {
        let goal = truncate_end(&order.goal, MAX_SUMMARY_CHARS);
        format!("{goal}\n\n{}", bullet_list(&order.acceptance))
    });
    let note = text(START_TEXT, task).with("workflow", &task.run.workflow.name);
    Card::task(Tone::Info, note, body)
}

/// The event's own card if it has one, and then one for a block or an end that it has caused.
pub fn for_event(before: &Task, task: &Task, event: &Event, config: &Config) -> Vec<Card> {
    let mut cards = Vec::new();
    if let Event::Submitted(by, ..) = event
        && before.run.is_revising_order()
    {
        cards = revised_order(before, task, &BotId::new(&by.to_string()));
    } else if let Some(mut card) = event_card(before, task, event, config.language) {
        let markdown = format!("{}\n\n{}", card.markdown, footer(before, task, event));
        card.markdown = markdown.trim_end().into();
        cards.push(card);
    }
    if let Event::Prepared(base) = event
        && let Some(upstream) = &base.diverged_from
    {
        let note = text("task_diverged", task)
            .with("base", &base.branch)
            .with("upstream", upstream);
        cards.push(Card::task(Tone::Warning, note, String::new()));
    }
    if let Some(block) = &task.run.block
        && before.run.block.is_none()
    {
        cards.push(blocked(task, block));
    }
    if let Some(ending) = task.run.ending()
        && task.state() != before.state()
        && task.state() != TaskState::Cancelled
    {
        cards.push(ended(task, ending, config));
    }
    cards
}

/// START as it is now, and a new card that says so. Nothing if all that START shows has stayed.
fn revised_order(before: &Task, task: &Task, author: &BotId) -> Vec<Card> {
    let start_card = start(task);
    if start_card == start(before) {
        return Vec::new();
    }
    let note = text("task_step", task)
        .with("kind", "revision")
        .with("detail", Value::Null);
    let news = Card::from_bot(Layout::Step, author, start_card.markdown.clone());
    vec![start_card.with_author(author), news.with_note(Some(note))]
}

/// The labels that an event has earned.
pub fn new_labels<'a>(before: &'a Task, task: &'a Task) -> impl Iterator<Item = &'a Label> {
    let old_labels = &before.run.outputs.documents.labels;
    let labels = task.run.outputs.documents.labels.iter();
    labels.filter(|label| !old_labels.contains(label))
}

fn event_card(before: &Task, task: &Task, event: &Event, language: Language) -> Option<Card> {
    match event {
        Event::Prepared(base) => {
            let red = base.red.as_ref().filter(|_| task.run.reviews.is_none())?;
            Some(warning(task, "red_base", checks_block([red])))
        }
        Event::Submitted(by, submission, extras) => {
            // A card shows a person as it would a bot that has no profile.
            let author = match &extras.person {
                Some(name) => BotId::new(&format!("👤 {name}")),
                None => BotId::new(&by.to_string()),
            };
            submitted(before, task, &author, submission)
        }
        Event::Verified(verification) if first_red(&verification.checks).is_some() => {
            Some(warning(task, "red", checks_block(&verification.checks)))
        }
        Event::Verified(_) | Event::Probed(_) => weakened_or_flaky(task, event, language),
        Event::Published(_) | Event::Seen(_) | Event::Heard(_) | Event::CaughtUp(_) => {
            pull_request::for_event(before, task, event)
        }
        Event::BaseMended => Some(warning(task, "base_mended", String::new())),
        Event::CasesRan(_) => match &task.run.work.proof.review_return {
            None => reviewed(before, task),
            Some(ReviewReturn::CannotRun(runs)) => {
                Some(warning(task, "cases_not_run", checks_block(runs)))
            }
            Some(ReviewReturn::NoAttack) => Some(warning(task, "no_attack", String::new())),
            Some(ReviewReturn::Unpinned) => None,
        },
        Event::Returned { reason, .. } => match reason {
            ReworkReason::Conflict(files) => {
                let files = truncate_middle(&files.join("\n"), MAX_OUTPUT_CHARS);
                Some(warning(task, "conflict", code_block(&files)))
            }
            ReworkReason::RedWhenJoined(red) => {
                Some(warning(task, "red_when_joined", checks_block([red])))
            }
            ReworkReason::LostWhenJoined(tests) => Some(warning(
                task,
                "red_when_joined",
                code_block(&bullet_list(tests.lines())),
            )),
            ReworkReason::BaseMended => Some(warning(task, "base_mended", String::new())),
            _ => None,
        },
        _ => None,
    }
}

/// The card for a green commit that has gone back for a loss, or that was red before.
fn weakened_or_flaky(task: &Task, event: &Event, language: Language) -> Option<Card> {
    let work = &task.run.work;
    let verification = work.proof.verification.as_ref()?;
    let kind = if matches!(work.rework_reason, Some(ReworkReason::Weakened(_))) {
        "weakened"
    } else if verification.flaky.is_some() && matches!(event, Event::Verified(_)) {
        "flaky"
    } else {
        return None;
    };
    let runs = proof::troubling_runs(verification, language);
    Some(warning(task, kind, code_block(runs.trim_end())))
}

/// News that does not stop the task. `kind` chooses the template's words.
pub fn warning(task: &Task, kind: &str, body: String) -> Card {
    let note = text("task_news", task).with("kind", kind);
    Card::task(Tone::Warning, note, body)
}

fn blocked(task: &Task, block: &Block) -> Card {
    let note = text(BLOCKED_TEXT, task)
        .with("why", block.reason)
        .with("project", &task.project);
    Card::task(Tone::Error, note, detail_of(block))
        .with_button("unblock", &format!("/unblock {}", task.id))
        .with_button("retry", &format!("/retry {}", task.id))
        .with_button("cancel", &format!("/cancel {}", task.id))
}

/// What a BLOCKED card becomes once the task is blocked no longer. It has no buttons.
pub fn answered_block(task: &Task, block: &Block) -> Card {
    let note = text("task_unblocked", task)
        .with("why", block.reason)
        .with("is_cancelled", task.state() == TaskState::Cancelled);
    Card::task(Tone::Info, note, detail_of(block))
}

fn detail_of(block: &Block) -> String {
    if block.detail.is_empty() {
        return String::new();
    }
    code_block(&block.detail)
}

/// The new findings, the hand-off and the labels that go below an event's card.
fn footer(before: &Task, task: &Task, event: &Event) -> String {
    let run = &task.run;
    let mut footer = String::new();
    if matches!(event, Event::Submitted(..)) {
        let old_count = before.run.work.findings.len();
        footer += &findings(run.work.findings.iter().skip(old_count));
    }
    footer.push('\n');

    if matches!(event, Event::Submitted(..) | Event::CasesRan(_))
        && let Some(hand_off) = &run.outputs.documents.hand_off
    {
        footer += &marked_item("➡️", &markdown::hand_off(hand_off));
        footer += "\n\n";
    }
    for label in new_labels(before, task) {
        footer += &format!("🏷 `{}` ", label.name);
    }
    footer.trim().into()
}

fn submitted(before: &Task, task: &Task, author: &BotId, submission: &Submission) -> Option<Card> {
    let step_card = |kind: &str, detail: Value, body: String| {
        let note = text("task_step", task)
            .with("kind", kind)
            .with("detail", detail);
        Card::from_bot(Layout::Step, author, body).with_note(Some(note))
    };
    let summary = truncate_end(submission.summary(), MAX_SUMMARY_CHARS);

    let card = match submission {
        Submission::Order(_) if before.run.plan.order.is_none() => start(task).with_author(author),
        Submission::Order(order) => {
            let subtasks = order.subtasks.iter().map(|subtask| &subtask.request);
            let items = order.acceptance.iter().chain(subtasks);
            let body = bullet_list(items.map(|item| truncate_end(item, MAX_ITEM_CHARS)));
            step_card("order", Value::Null, body)
        }
        Submission::Design(design) => step_card("design", json!(design.high_risk), summary),
        Submission::Work(work, change) => {
            let is_fix = before.run.work.change.is_some();
            let kind = if task.run.work.proof.is_pushed {
                "answer"
            } else if is_fix {
                "fix"
            } else {
                "work"
            };
            let detail = json!({
                "files": change.files,
                "commit": short_commit(&change.commit),
                "flags": change.flags.len(),
            });
            let rebuttals = list_arguments("↩️", &work.rebuttals);
            step_card(kind, detail, format!("{summary}\n\n{rebuttals}"))
        }
        Submission::Objection(objection) => {
            let body = bullet_list([
                marked_item("❗", &objection.problem),
                marked_item("🔎", &objection.evidence),
                marked_item("⚠️", &objection.risk),
                marked_item("💡", &objection.alternative),
            ]);
            step_card("objection", Value::Null, body)
        }
        // A review is shown once the gateway has run its cases.
        Submission::Review(_) => return None,
        Submission::Ruling(ruling) => {
            let kind = match before.run.stage().submission_kind() {
                Some(SubmissionKind::Ruling) => "ruling",
                _ => "decision",
            };
            let dismissals = list_arguments("✖️", &ruling.dismiss);
            let body = format!("{summary}\n\n{dismissals}");
            step_card(kind, json!(ruling.decision), body)
        }
        // The card for the task's end shows the last result.
        Submission::Result(_) if task.run.ending().is_some() => return None,
        Submission::Result(_) => step_card("result", Value::Null, summary),
    };
    Some(card)
}

fn list_arguments(mark: &str, arguments: &[Argument]) -> String {
    bullet_list(arguments.iter().map(|argument| {
        let evidence = truncate_end(&argument.evidence, MAX_ITEM_CHARS);
        format!("{mark} **{}** {evidence}", argument.id)
    }))
}

fn reviewed(before: &Task, task: &Task) -> Option<Card> {
    let record = task.run.work.proof.reviews.last()?;
    let body = if record.by.is_person() && record.passed {
        truncate_end(&record.review.normal, MAX_SUMMARY_CHARS)
    } else {
        let relevant = task.run.work.findings.iter().filter(|finding| {
            finding.is_blocking()
                || (!record.passed && finding.needs_fix())
                || record.raised.contains(&finding.id)
        });
        let cases = checks_block(record.cases.iter().map(|(_, check)| check));
        format!("{}\n{cases}", findings(relevant))
    };

    let note = text("task_review", task)
        .with("passed", record.passed)
        .with("resolved", newly_resolved(before, task))
        .with("cases", record.cases.len());
    let person = BotId::new("👤");
    let author = record.by.as_bot().unwrap_or(&person);
    Some(Card::from_bot(Layout::Review, author, body).with_note(Some(note)))
}

/// The ids of the findings that an event has resolved.
fn newly_resolved<'a>(before: &Task, task: &'a Task) -> Vec<&'a str> {
    let mut ids = Vec::new();
    for finding in &task.run.work.findings {
        let mut old_findings = before.run.work.findings.iter();
        let was_open = old_findings.any(|old| old.id == finding.id && old.is_open());
        if was_open && matches!(finding.closed, Some(FindingResolution::Resolved)) {
            ids.push(finding.id.as_str());
        }
    }
    ids
}
