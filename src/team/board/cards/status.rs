//! A task's status card, which is posted once and then edited as the task advances.

use serde_json::{Value, json};

use super::parts::translated;
use super::pull_request::{self, pull_request_facts};
use crate::base::random;
use crate::base::time::Timestamp;
use crate::chat::{Card, Layout, Text, Tone};
use crate::config::{Language, PersonId, Spend};
use crate::team::board::task::{BoardStatus, Task, TaskState};

use crate::team::workflow::Step;

const MAX_LEADS_MENTIONED: usize = 3;

/// The template values that describe a task, other than its time and its cost.
pub fn facts(task: &Task) -> Value {
    let run = &task.run;
    json!({
        "id": task.id,
        "title": task.details.title,
        "state": task.state(),
        "workflow": run.workflow.name,
        "project": task.project,
        "stage": run.stage().name,
        "stage_title": run.stage().title,
        "awaits_a_person": matches!(task.status, BoardStatus::AwaitingPerson { .. }),
        "is_preparing": run.workflow.uses_git() && run.work.base.is_none(),
        "bot": task.working_bot(),
        "step": task.current_stage.last_tool_call,
        "silent_try": task.current_stage.silent_try,
        "is_asking": task.is_awaiting_approval(),
        "pause": task.pause,
        "waits_for": task.schedule.waits_for,
        "why": run.block.as_ref().map(|block| block.reason),
        "troubles": run.troubles(),
        "is_at_merge": matches!(run.step(), Step::Merge(_)) && !run.goes_by_pull_request(),
        "pull_request": pull_request_facts(task),
        "comments": task.amendment_count(),
        "findings": run.work.findings.iter().filter(|finding| finding.is_open()).count(),
    })
}

/// Changes when the card is worth an edit. A new tool call alone is not.
pub fn fingerprint(task: &Task) -> String {
    let mut facts = facts(task);
    facts["step"] = Value::Null;
    random::fingerprint(&facts.to_string())
}

/// How long the task has taken, without its time in the backlog.
pub fn elapsed_minutes(task: &Task) -> u64 {
    if task.state() == TaskState::Backlog {
        return 0;
    }
    let lifecycle = &task.lifecycle;
    let start = lifecycle.left_backlog.unwrap_or(lifecycle.created);
    let end = lifecycle.ended.unwrap_or_else(Timestamp::now);
    end.since(start).as_secs() / 60
}

pub fn status(task: &Task, spent: Spend, names_project: bool) -> Text {
    Text::new("task_card")
        .with("task", facts(task))
        .with("names_project", names_project)
        .with("minutes", elapsed_minutes(task))
        .with("spent", spent)
}

/// What a task's cards show that is not in the task itself.
pub struct CardContext {
    pub spent: Spend,
    pub spent_by_model: Vec<(String, Spend)>,
    pub leads: Vec<PersonId>,
    pub language: Language,
    /// The fleet has several projects.
    pub names_project: bool,
}

impl CardContext {
    pub fn status_card(&self, task: &Task) -> Card {
        let card = Card::task(
            Tone::Info,
            status(task, self.spent, self.names_project),
            pull_request::link(task),
        );
        if task.state().has_ended() {
            card
        } else {
            card.with_button("cancel", &format!("/cancel {}", task.id))
        }
    }

    /// Adds the costs to any other card of the task. In a group, a card about a block, a pull request
    /// that is ready or the task's end also mentions whoever asked for the task, or else the leads.
    pub fn complete(&self, task: &Task, mut card: Card) -> Card {
        let needs_attention = matches!(card.text_key(), "task_done" | "task_reviewed")
            || card.layout == Layout::Task(Tone::Error)
            || (card.has_text("task_pull_request") && !card.buttons.is_empty());
        if needs_attention && !task.place.direct {
            card.pings = match &task.details.requester {
                Some(requester) => vec![requester.id.clone()],
                None => Vec::from_iter(self.leads.iter().take(MAX_LEADS_MENTIONED).cloned()),
            };
        }
        card.note = card.note.map(|note| {
            note.with("spent", self.spent)
                .with("by_model", &self.spent_by_model)
        });
        translated(card, self.language)
    }
}
