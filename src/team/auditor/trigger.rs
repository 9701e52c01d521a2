//! Whether a task that has ended is audited unasked.

use std::collections::BTreeMap;

use super::docket::{self, AuditRefusal};
use crate::base::time::Timestamp;
use crate::chat::outbox::{self, Delivery};
use crate::config::{self, Config, TaskId};
use crate::model::ledger::spent_on_task;
use crate::store::{Result, Store, Transaction};
use crate::team::board::{LogEntry, LogEvent, Task, TaskState};
use crate::team::workflow::Event;

#[derive(Clone, Copy, Default)]
struct Length {
    minutes: u64,
    loops: u64,
    tokens: u64,
}

impl Length {
    fn is_long(self, limits: &config::Auditor) -> bool {
        self.minutes >= limits.after_minutes
            || self.loops >= limits.after_loops
            || self.tokens >= limits.after_tokens
    }
}

/// How often the most repeated stage was done again, given the stage of each submission.
fn loops<'a>(stages: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut times = BTreeMap::new();
    for stage in stages {
        *times.entry(stage).or_insert(0) += 1;
    }
    times.into_values().max().map_or(0, |most: u64| most - 1)
}

/// The tasks into which `task` was split, and theirs, by number. A task waits for its parts, so
/// `after` has them.
async fn parts(store: &Store, task: &Task) -> Result<Vec<Task>> {
    let (mut found, mut pending) = (
        Vec::new(),
        vec![(task.id, task.schedule.depends_on.clone())],
    );
    while let Some((whole, after)) = pending.pop() {
        for id in after.into_iter().filter(|id| *id > whole) {
            if let Some(part) = Task::load(store, id)
                .await?
                .filter(|it| it.relations.parent == Some(whole))
            {
                pending.push((id, part.schedule.depends_on.clone()));
                found.push(part);
            }
        }
    }
    found.sort_by_key(|part| part.id);
    Ok(found)
}

/// The tasks that `task` has led to, and that have begun.
pub async fn offspring(store: &Store, task: &Task) -> Result<Vec<Task>> {
    Ok(parts(store, task)
        .await?
        .into_iter()
        .filter(Task::has_begun)
        .collect())
}

/// The first task's tokens include the others'. Time and loops are those of the longest.
async fn measure(store: &Store, first: &Task, parts: &[Task]) -> Result<Length> {
    let mut length = Length {
        tokens: spent_on_task(store, first.id).await?.tokens,
        ..Length::default()
    };
    for task in parts.iter().chain([first]) {
        let log = task.log(store).await?;
        let began = log
            .iter()
            .find(|entry| matches!(entry.what, LogEvent::Event(_)))
            .map(|entry| entry.at);
        let took = began
            .map(|began| {
                task.lifecycle
                    .ended
                    .unwrap_or_else(Timestamp::now)
                    .since(began)
            })
            .unwrap_or_default();
        let is_submission =
            |entry: &&LogEntry| matches!(entry.what, LogEvent::Event(Event::Submitted(..)));
        length.minutes = length.minutes.max(took.as_secs() / 60);
        length.loops = length.loops.max(loops(
            log.iter()
                .filter(is_submission)
                .map(|entry| entry.stage.as_str()),
        ));
    }
    Ok(length)
}

/// A family is audited once, under its first task, when the last of it has ended.
pub async fn consider(
    transaction: &mut Transaction<'_>,
    config: &Config,
    ended: TaskId,
) -> Result<()> {
    let store = transaction.store();
    let Some(ended) = Task::load(store, ended)
        .await?
        .filter(|_| config.auditor.automatic)
    else {
        return Ok(());
    };
    // Whoever cancels a task wants no more spent on it.
    let is_finished =
        |task: &Task| task.state().has_ended() && task.state() != TaskState::Cancelled;
    let Some(first) = Task::load(store, ended.relations.root_task)
        .await?
        .filter(is_finished)
    else {
        return Ok(());
    };
    if transaction
        .read::<()>(&docket::audited(first.id))
        .await?
        .is_some()
    {
        return Ok(());
    }
    let parts = parts(store, &first).await?;
    if !parts.iter().all(|part| part.state().has_ended())
        || !measure(store, &first, &parts)
            .await?
            .is_long(&config.auditor)
    {
        return Ok(());
    }
    if let Err(refusal @ (AuditRefusal::Halted | AuditRefusal::Full)) =
        docket::open(transaction, &first, &first.place).await?
    {
        outbox::post(
            transaction,
            &Delivery::new(&first.place, refusal.card(first.id)),
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_measure_makes_a_task_long() {
        let cases = [
            ((59, 2, 1_999_999), false),
            ((60, 0, 0), true),
            ((0, 3, 0), true),
            ((0, 0, 2_000_000), true),
        ];
        for ((minutes, loops, tokens), expected) in cases {
            assert_eq!(
                Length {
                    minutes,
                    loops,
                    tokens
                }
                .is_long(&config::Auditor::default()),
                expected
            );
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
            assert_eq!(loops(stages.split_whitespace()), expected, "{stages}");
        }
    }
}
