//! The one document that lists the open tasks, so that no decision has to read through the rest.
//! Pure.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::task::{Status, Task, TaskState};
use crate::config::{BotId, ChatId, TaskId};

pub const KEY: &str = "board";
pub const BACKLOG: &str = "backlog:";
const MAX_RECENT: usize = 20;

/// These sort with the newest first, so that showing a few reads only a few.
pub fn backlog_key(id: TaskId) -> String {
    format!("{BACKLOG}-{:020}", u64::MAX - id.0)
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskIndex {
    pub last_id: TaskId,
    pub open: Vec<TaskSummary>,
    /// The tasks that ended last.
    pub recent: Vec<TaskSummary>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskSummary {
    pub id: TaskId,
    pub chat: ChatId,
    pub project: Option<String>,
    pub owner: Option<BotId>,
    pub state: TaskState,
    pub waits_for: Vec<TaskId>,
    pub is_paused: bool,
    pub has_a_worker: bool,
    #[serde(default)]
    is_stranded: bool,
    has_begun: bool,
    priority: i32,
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
            has_a_worker: matches!(task.status, Status::Running(_)),
            is_stranded: task.dispatch().is_some_and(|dispatch| dispatch.is_stranded),
            has_begun: task.run.step_version > 0,
            priority: task.schedule.priority,
        }
    }
}

impl TaskIndex {
    pub fn note(&mut self, line: TaskSummary) {
        self.open.retain(|old| old.id != line.id);
        match line.state {
            TaskState::Backlog => {}
            state if state.has_ended() => {
                self.recent.retain(|old| old.id != line.id);
                self.recent.insert(0, line);
                self.recent.truncate(MAX_RECENT);
            }
            _ => {
                self.recent.retain(|old| old.id != line.id);
                self.open
                    .insert(self.open.partition_point(|old| old.id < line.id), line);
            }
        }
    }

    /// The task that gets the next worker. One that has begun keeps its place between its stages.
    pub fn next(&self, most_at_once: usize) -> Option<&TaskSummary> {
        let has_room = self.at_work() < most_at_once;
        let ready = self
            .open
            .iter()
            .filter(|line| has_room && line.state == TaskState::Ready && !line.is_paused);
        ready.min_by_key(|line| (!line.has_begun, Reverse(line.priority), line.id))
    }

    pub fn at_work(&self) -> usize {
        self.open
            .iter()
            .filter(|line| line.has_a_worker && !line.is_stranded)
            .count()
    }

    /// The open tasks, for a list that may be cut short: those under way, the blocked, and then the
    /// newest.
    pub fn foremost(&self) -> Vec<&TaskSummary> {
        let mut lines: Vec<_> = self.open.iter().collect();
        lines.sort_by_key(|line| {
            Reverse((
                line.has_a_worker,
                line.state == TaskState::Running,
                line.state == TaskState::Blocked,
                line.id,
            ))
        });
        lines
    }

    pub fn ids(&self, wanted: impl Fn(&TaskSummary) -> bool) -> Vec<TaskId> {
        self.open
            .iter()
            .filter(|line| wanted(line))
            .map(|line| line.id)
            .collect()
    }

    pub fn load_of(&self, bot: &BotId) -> usize {
        self.ids(|line| line.owner.as_ref() == Some(bot)).len()
    }
}
