//! Short summaries of tasks, so that the board can be scheduled and listed without reading every
//! task.
//!
//! One document lists the open tasks and those that ended last. The backlog has no limit, so each
//! of its tasks has a document of its own.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::merge_queue::MergeTurn;
use super::task::{Task, TaskState};
use crate::config::{BotId, ChatId, TaskId};
use crate::store::{Collection, Key, Result, Store};

pub const INDEX: Key<TaskIndex> = Key::fixed("board");
pub const BACKLOG: Collection<TaskSummary> = Collection::new("backlog:");

const MAX_RECENT_TASKS: usize = 20;

/// These keys sort with the newest task first, so that showing a few reads only a few.
pub fn backlog_key(id: TaskId) -> Key<TaskSummary> {
    BACKLOG.key(format_args!("-{:020}", u64::MAX - id.0))
}

/// The list of open and recently ended tasks.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskIndex {
    /// The id of the newest task.
    pub last_id: TaskId,
    /// The tasks that have left the backlog and have not ended, sorted by id.
    pub open: Vec<TaskSummary>,
    /// The tasks that ended last, the latest first.
    pub recent: Vec<TaskSummary>,
}

/// What the scheduler and the lists need to know about a task.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskSummary {
    pub id: TaskId,
    pub chat: ChatId,
    pub project: Option<String>,
    pub owner: Option<BotId>,
    pub state: TaskState,
    pub waits_for: Vec<TaskId>,
    pub is_paused: bool,
    #[serde(rename = "has_a_worker")]
    pub has_worker: bool,
    is_stranded: bool,
    #[serde(rename = "has_begun")]
    has_finished_a_step: bool,
    priority: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    merge_turn: Option<MergeTurn>,
}

impl TaskSummary {
    pub fn of(task: &Task) -> Self {
        Self {
            id: task.id,
            chat: task.place.chat.clone(),
            project: task.project.clone(),
            owner: task.schedule.owner.clone(),
            state: task.state(),
            waits_for: task.schedule.waits_for.clone(),
            is_paused: task.pause.is_some(),
            has_worker: task.dispatch().is_some(),
            is_stranded: task.dispatch().is_some_and(|dispatch| dispatch.is_stranded),
            has_finished_a_step: task.run.step_version > 0,
            priority: task.schedule.priority,
            merge_turn: MergeTurn::of(task),
        }
    }
}

impl TaskIndex {
    pub async fn load(store: &Store) -> Result<Self> {
        Ok(store.get(&INDEX).await?.unwrap_or_default())
    }

    /// Replaces a task's summary, and moves it to the list that its state calls for.
    pub fn update(&mut self, summary: TaskSummary) {
        self.open.retain(|old| old.id != summary.id);
        if summary.state == TaskState::Backlog {
            return;
        }

        self.recent.retain(|old| old.id != summary.id);
        if summary.state.has_ended() {
            self.recent.insert(0, summary);
            self.recent.truncate(MAX_RECENT_TASKS);
        } else {
            let position = self.open.partition_point(|old| old.id < summary.id);
            self.open.insert(position, summary);
        }
    }

    /// The task that gets the next worker, if one is free. A task that is between two steps goes
    /// before any that has yet to begin.
    pub fn next_to_dispatch(&self, max_parallel: usize) -> Option<TaskId> {
        if self.busy_workers() >= max_parallel {
            return None;
        }
        self.open
            .iter()
            .filter(|task| task.state == TaskState::Ready && !task.is_paused)
            .filter(|task| !self.must_wait_to_merge(task))
            .min_by_key(|task| (!task.has_finished_a_step, Reverse(task.priority), task.id))
            .map(|task| task.id)
    }

    fn must_wait_to_merge(&self, task: &TaskSummary) -> bool {
        let Some(turn) = &task.merge_turn else {
            return false;
        };
        // The state is read too, since that is all that is changed for a damaged task.
        let rivals = self.open.iter();
        rivals
            .filter(|other| other.project == task.project && other.state != TaskState::Blocked)
            .filter_map(|other| other.merge_turn.as_ref())
            .any(|other| turn.waits_for(other))
    }

    /// The number for a task that joins the end of the merge queue.
    pub fn next_merge_turn(&self) -> u64 {
        let turns = self.open.iter().filter_map(|task| task.merge_turn.as_ref());
        turns.map(|turn| turn.number).max().unwrap_or(0) + 1
    }

    pub fn busy_workers(&self) -> usize {
        self.open
            .iter()
            .filter(|task| task.has_worker && !task.is_stranded)
            .count()
    }

    /// The open tasks, for a list that may be cut short: first the running, then the blocked, and
    /// then the newest.
    pub fn open_by_relevance(&self) -> Vec<&TaskSummary> {
        let mut summaries: Vec<_> = self.open.iter().collect();
        summaries.sort_by_key(|task| {
            Reverse((
                task.has_worker,
                task.state == TaskState::Running,
                task.state == TaskState::Blocked,
                task.id,
            ))
        });
        summaries
    }

    pub fn open_ids_where(&self, is_wanted: impl Fn(&TaskSummary) -> bool) -> Vec<TaskId> {
        self.open
            .iter()
            .filter(|task| is_wanted(task))
            .map(|task| task.id)
            .collect()
    }

    pub fn count_owned_by(&self, bot: &BotId) -> usize {
        self.open
            .iter()
            .filter(|task| task.owner.as_ref() == Some(bot))
            .count()
    }
}
