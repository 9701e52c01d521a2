//! Decides whether a task that has ended is audited automatically. It is if it took long, repeated
//! a stage often, or used many tokens.

use std::collections::BTreeMap;

use super::index::{self, AuditRefusal};
use crate::base::time::Timestamp;
use crate::chat::outbox::{self, Delivery};
use crate::config::{self, Config, TaskId};
use crate::model::ledger::spent_on_task;
use crate::store::{Result, Store, Transaction};
use crate::team::board::{LogEntry, LogEvent, Task, TaskState};
use crate::team::workflow::Event;

/// What a root task and its subtasks took.
#[derive(Clone, Copy, Default)]
struct Effort {
    minutes: u64,
    loops: u64,
    tokens: u64,
}

impl Effort {
    fn is_worth_auditing(self, thresholds: &config::Auditor) -> bool {
        self.minutes >= thresholds.after_minutes
            || self.loops >= thresholds.after_loops
            || self.tokens >= thresholds.after_tokens
    }
}

/// Called whenever a task ends. A root task and its subtasks get one audit together, under the root
/// task, when the last of them has ended.
pub async fn start_audit_if_due(
    transaction: &mut Transaction<'_>,
    config: &Config,
    ended_task: TaskId,
) -> Result<()> {
    let store = transaction.store();
    let Some(ended_task) = Task::load(store, ended_task).await? else {
        return Ok(());
    };
    if !config.auditor.automatic {
        return Ok(());
    }

    let Some(root) = Task::load(store, ended_task.relations.root_task).await? else {
        return Ok(());
    };
    // Whoever cancels a task wants no more spent on it.
    if !root.state().has_ended() || root.state() == TaskState::Cancelled {
        return Ok(());
    }
    if index::is_audited(transaction, root.id).await? {
        return Ok(());
    }

    let subtasks = load_subtasks(store, &root).await?;
    if !subtasks.iter().all(|subtask| subtask.state().has_ended()) {
        return Ok(());
    }
    let effort = measure_effort(store, &root, &subtasks).await?;
    if !effort.is_worth_auditing(&config.auditor) {
        return Ok(());
    }

    let started = index::start_audit(transaction, &root, &root.place).await?;
    if let Err(refusal @ (AuditRefusal::Halted | AuditRefusal::TooManyOpen)) = started {
        let delivery = Delivery::new(&root.place, refusal.card(root.id));
        outbox::post(transaction, &delivery);
    }
    Ok(())
}

/// The tasks into which `task` was split, and theirs in turn, sorted by id. A task waits for its
/// subtasks, so they are among its dependencies.
pub async fn load_subtasks(store: &Store, task: &Task) -> Result<Vec<Task>> {
    let mut subtasks = Vec::new();
    let mut unvisited = vec![(task.id, task.schedule.depends_on.clone())];
    while let Some((parent, dependencies)) = unvisited.pop() {
        // A subtask is always newer than its parent.
        for id in dependencies.into_iter().filter(|id| *id > parent) {
            if let Some(subtask) = Task::load(store, id).await?
                && subtask.relations.parent == Some(parent)
            {
                unvisited.push((id, subtask.schedule.depends_on.clone()));
                subtasks.push(subtask);
            }
        }
    }
    subtasks.sort_by_key(|subtask| subtask.id);
    Ok(subtasks)
}

/// The root task's tokens include those of its subtasks. Minutes and loops are the highest of any
/// one task.
async fn measure_effort(store: &Store, root: &Task, subtasks: &[Task]) -> Result<Effort> {
    let mut effort = Effort {
        tokens: spent_on_task(store, root.id).await?.tokens,
        ..Effort::default()
    };
    for task in subtasks.iter().chain([root]) {
        let log = task.log(store).await?;
        effort.minutes = effort.minutes.max(minutes_taken(task, &log));
        effort.loops = effort.loops.max(count_loops(submitted_stages(&log)));
    }
    Ok(effort)
}

/// From the first event of a task's workflow to the task's end.
fn minutes_taken(task: &Task, log: &[LogEntry]) -> u64 {
    let first_event = log
        .iter()
        .find(|entry| matches!(entry.event, LogEvent::Event(_)));
    let Some(first_event) = first_event else {
        return 0;
    };
    let ended = task.lifecycle.ended.unwrap_or_else(Timestamp::now);
    ended.since(first_event.at).as_secs() / 60
}

/// The stage of each submission in a log.
fn submitted_stages(log: &[LogEntry]) -> impl Iterator<Item = &str> {
    log.iter()
        .filter(|entry| matches!(entry.event, LogEvent::Event(Event::Submitted(..))))
        .map(|entry| entry.stage.as_str())
}

/// How often the most repeated stage was done again.
fn count_loops<'a>(stages: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut counts: BTreeMap<&str, u64> = BTreeMap::new();
    for stage in stages {
        *counts.entry(stage).or_default() += 1;
    }
    counts.into_values().max().map_or(0, |count| count - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reaching_any_one_threshold_makes_a_task_worth_auditing() {
        let thresholds = config::Auditor::default();
        let cases = [
            ((59, 2, 1_999_999), false),
            ((60, 0, 0), true),
            ((0, 3, 0), true),
            ((0, 0, 2_000_000), true),
        ];
        for ((minutes, loops, tokens), expected) in cases {
            let effort = Effort {
                minutes,
                loops,
                tokens,
            };
            assert_eq!(effort.is_worth_auditing(&thresholds), expected);
        }
    }

    #[test]
    fn a_loop_counts_once_however_many_stages_it_has() {
        let cases = [
            ("", 0),
            ("order build review", 0),
            ("build review build review", 1),
            ("build build build review", 2),
        ];
        for (stages, expected) in cases {
            assert_eq!(count_loops(stages.split_whitespace()), expected, "{stages}");
        }
    }
}
