//! The jobs that the board queues.
//!
//! Each task has a queue of its own, so its old worker has ended before its next one begins.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::task::Task;
use crate::base::time::Timestamp;
use crate::chat::Place;
use crate::config::TaskId;
use crate::store::{Commit, Transaction};

/// The names of all the board's queues start with this.
pub const QUEUE_PREFIX: &str = "task:";

const GATEWAY_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// The payload of a job in one of the board's queues.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoardJob {
    /// Does the task's current step, unless the dispatch with this id has been called off.
    Work { task: TaskId, dispatch: String },
    /// Takes the answer, if there is one, to the approval for which the task waits.
    Answered(TaskId),
    /// Writes the report of a task that has ended, and cleans up after it.
    #[serde(rename = "tidy")]
    Finalize(TaskId),
    /// Checks whether the gateway that must do the task's step is up.
    #[serde(rename = "watch")]
    CheckGateway(TaskId),
    /// Starts the tasks that can start, after a halt has ended or a setting has changed.
    Schedule,
    /// Catches up on the card and the scheduling of a task that was changed without them.
    Reschedule(TaskId),
    /// Answers `/diff` in this place.
    Diff(TaskId, Place),
    /// Looks at the task's pull request. `failures` counts the looks in a row that have failed.
    Poll { task: TaskId, failures: u32 },
    /// Does what `/merge` in this place has asked, if the pull request still has this head.
    MergePullRequest {
        task: TaskId,
        head: String,
        place: Place,
    },
    /// Closes the pull request of a task that was cancelled.
    ClosePullRequest(TaskId),
}

impl BoardJob {
    pub(super) fn queue(&self) -> String {
        match self {
            Self::Work { task, .. }
            | Self::Answered(task)
            | Self::Finalize(task)
            | Self::ClosePullRequest(task)
            | Self::Reschedule(task) => format!("{QUEUE_PREFIX}{task}"),
            Self::CheckGateway(task) => format!("{QUEUE_PREFIX}{task}:watch"),
            Self::Diff(task, _) => format!("{QUEUE_PREFIX}{task}:diff"),
            Self::Poll { task, .. } | Self::MergePullRequest { task, .. } => {
                format!("{QUEUE_PREFIX}{task}:forge")
            }
            Self::Schedule => QUEUE_PREFIX.into(),
        }
    }

    pub fn enqueue(self, commit: &mut Commit) {
        commit.enqueue(&self.queue(), &self);
    }

    /// Queues it for the gateway that has the task's files.
    pub fn enqueue_pinned(self, task: &Task, commit: &mut Commit) {
        commit.enqueue_placed(&task.placement(), &self.queue(), &self);
    }

    /// The queue and the payload of the job that an approval queues when it is answered.
    pub(super) fn on_answer(task: TaskId) -> (String, serde_json::Value) {
        let job = Self::Answered(task);
        (job.queue(), serde_json::json!(job))
    }

    /// Sets the one timer for the task's next [`Self::Poll`].
    pub(super) fn schedule_poll(task: TaskId, failures: u32, wait: Duration, commit: &mut Commit) {
        let job = Self::Poll { task, failures };
        let queue = job.queue();
        commit.set_timer(&queue, Timestamp::now() + wait, &queue, &job);
    }

    /// Sets a timer for the next [`Self::CheckGateway`], if there can be several gateways.
    pub(super) fn schedule_gateway_check(task: TaskId, transaction: &mut Transaction<'_>) {
        if transaction.store().is_shared() {
            let job = Self::CheckGateway(task);
            let queue = job.queue();
            let due = Timestamp::now() + GATEWAY_CHECK_INTERVAL;
            transaction.set_timer(&queue, due, &queue, &job);
        }
    }
}
