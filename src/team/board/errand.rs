//! The board's jobs. A task has one queue, so its old worker has ended before its next one begins.

use serde::{Deserialize, Serialize};

use super::Task;
use crate::config::TaskId;
use crate::store::Commit;

/// The start of the names of its queues.
pub const QUEUE: &str = "task:";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoardJob {
    Work {
        task: TaskId,
        dispatch: String,
    },
    /// The approval on which it is parked may have an outcome.
    Answered(TaskId),
    Tidy(TaskId),
    /// Looks whether the gateway that must do its step is up.
    Watch(TaskId),
    /// A halt has ended, or a setting has changed, so more may start.
    Schedule,
    /// The task was changed with no scheduling, so its card and what follows from it are due.
    Reschedule(TaskId),
}

impl BoardJob {
    pub(super) fn queue(&self) -> String {
        match self {
            Self::Work { task, .. }
            | Self::Answered(task)
            | Self::Tidy(task)
            | Self::Reschedule(task) => {
                format!("{QUEUE}{task}")
            }
            Self::Watch(task) => format!("{QUEUE}{task}:watch"),
            Self::Schedule => QUEUE.into(),
        }
    }

    pub fn enqueue(self, commit: &mut Commit) {
        commit.enqueue(&self.queue(), &self);
    }

    /// For one that needs the task's files.
    pub(super) fn enqueue_for(self, task: &Task, commit: &mut Commit) {
        commit.enqueue_placed(&task.placement(), &self.queue(), &self);
    }

    pub(super) fn answered(task: TaskId) -> (String, serde_json::Value) {
        (
            Self::Answered(task).queue(),
            serde_json::json!(Self::Answered(task)),
        )
    }
}
