//! The state and title of every task, in memory, so that thousands can be counted and searched.
//!
//! All tasks are read once. After that, the board's index tells which may have changed.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::TryStreamExt;

use super::index::TaskIndex;
use super::task::{TASKS, Task, TaskState};
use crate::config::TaskId;
use crate::store::{Result, Store};

#[derive(Default)]
pub struct Catalogue {
    entries: BTreeMap<TaskId, Entry>,
    /// The index as it was at the last update.
    known: Option<TaskIndex>,
}

struct Entry {
    state: TaskState,
    /// Its number, title and project, in lower case.
    words: String,
}

impl Catalogue {
    pub async fn update(&mut self, store: &Store) -> Result<()> {
        let index = TaskIndex::load(store).await?;
        match self.known.as_ref().and_then(|known| changed(known, &index)) {
            Some(ids) => {
                for id in ids {
                    if let Some(task) = Task::load(store, id).await? {
                        self.insert(&task);
                    }
                }
            }
            None => {
                let collection = TASKS;
                let mut tasks = store.each(&collection);
                while let Some((_, task)) = tasks.try_next().await? {
                    self.insert(&task);
                }
            }
        }
        self.known = Some(index);
        Ok(())
    }

    fn insert(&mut self, task: &Task) {
        let project = task.project.as_deref().unwrap_or_default();
        let entry = Entry {
            state: task.state(),
            words: format!("#{} {} {project}", task.id, task.details.title).to_lowercase(),
        };
        self.entries.insert(task.id, entry);
    }

    /// The tasks in one of `states` whose words `is_wanted` accepts, the newest first.
    pub fn find(&self, states: &[TaskState], is_wanted: impl Fn(&str) -> bool) -> Vec<TaskId> {
        let entries = self.entries.iter().rev();
        entries
            .filter(|(_, entry)| states.contains(&entry.state) && is_wanted(&entry.words))
            .map(|(id, _)| *id)
            .collect()
    }
}

/// The tasks that may have changed. `None` if more have ended since than an index lists.
fn changed(before: &TaskIndex, now: &TaskIndex) -> Option<BTreeSet<TaskId>> {
    let is_continuous = match before.recent.first() {
        Some(latest) => now.recent.contains(latest),
        None => now.recent.is_empty(),
    };
    if !is_continuous {
        return None;
    }
    let mut ids: BTreeSet<_> = (before.last_id.0 + 1..=now.last_id.0).map(TaskId).collect();
    let newly_ended = now
        .recent
        .iter()
        .filter(|task| !before.recent.contains(task));
    let listed = before.open.iter().chain(&now.open).chain(newly_ended);
    ids.extend(listed.map(|task| task.id));
    Some(ids)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::config::ChatId;

    fn index(last_id: u64, open: &[u64], recent: &[u64]) -> TaskIndex {
        let summary = |id: &u64| {
            let summary = json!({
                "id": id, "chat": ChatId::console(), "state": "done", "waits_for": [],
                "priority": 0, "is_paused": false, "has_a_worker": false, "is_stranded": false,
                "has_begun": true,
            });
            from_value(summary).unwrap()
        };
        TaskIndex {
            last_id: TaskId(last_id),
            open: open.iter().map(summary).collect(),
            recent: recent.iter().map(summary).collect(),
        }
    }

    #[test]
    fn only_new_open_and_newly_ended_tasks_are_read_again() {
        let before = index(9, &[7], &[5, 4]);
        let cases = [
            (index(9, &[7], &[5, 4]), Some(vec![7])),
            (index(11, &[2], &[7, 5, 4]), Some(vec![2, 7, 10, 11])),
            // Task 3 has left the backlog and ended, between two looks.
            (index(9, &[7], &[3, 5]), Some(vec![3, 7])),
            (index(9, &[], &[7, 3]), None),
        ];
        for (now, expected) in cases {
            let ids = changed(&before, &now).map(|ids| ids.iter().map(|id| id.0).collect());
            assert_eq!(ids, expected);
        }
    }
}
