//! The ways in which an operation on the board can fail.

use serde::Serialize;

use super::index::INDEX;
use crate::chat::{Card, Text};
use crate::config::{BotId, TaskId};
use crate::store;

/// Why the board did not do what it was asked. Nothing has changed.
#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum TaskRefusal {
    #[error("There is no task #{0} here. /board lists the tasks.")]
    NoTask(TaskId),
    #[error("Task #{0} has ended. Start a new one for what is left.")]
    Ended(TaskId),
    #[error("Task #{0} is being merged, so it is too late. /revert can take it back afterwards.")]
    Merging(TaskId),
    #[error("Task #{0} is not blocked.")]
    NotBlocked(TaskId),
    #[error(
        "Task #{0} is under way already. Only a blocked, cancelled or backlog task can be started."
    )]
    UnderWay(TaskId),
    #[error("Task #{0} has no merge that could be taken back.")]
    NotMerged(TaskId),
    #[error(
        "Task #{0} has no pull request that is ready to merge. /show {0} says where it stands."
    )]
    NotInReview(TaskId),
    #[error("The pull request of task #{0} has changed since that card. Use its latest one.")]
    HeadChanged(TaskId),
    #[error("Task #{0} is no finished review with findings, or another task is mending them.")]
    NothingToMend(TaskId),
    #[error("No bot works on the revert #{0}. Change its branch yourself, or start a task.")]
    NoAuthor(TaskId),
    #[error("Task #{0} reviewed a fork, which the team cannot change.")]
    InFork(TaskId),
    #[error("Task #{0} would end up waiting for itself.")]
    Cycle(TaskId),
    #[error("{0} tasks are open, which is the limit. Finish or cancel some first.")]
    Full(usize),
    #[error("One task may lead to {0} others at most. Put the rest in a comment.")]
    TooManyTasks(usize),
    #[error("A task takes {0} comments at most. Start a new one.")]
    TooManyComments(usize),
    #[error("The text must be 1 to {0} characters long.")]
    Length(usize),
    #[error(
        "The workflow {0} needs a project, and this chat has none. Give the room one in \
         fleet.toml."
    )]
    NeedsProject(String),
    #[error("Task #{0} is not waiting for you.")]
    NotYours(TaskId),
    #[error("Begin with `accept` or `rework`, like /submit {0} rework it loses the draft.")]
    NoVerdict(TaskId),
    #[error("{0} keeps to its role, and this is the work of `{1}`. Start it with no owner.")]
    #[serde(rename = "boundary")]
    OutsideRole(BotId, String),
    /// The text says what was wrong, and what to write instead.
    #[error("{0}")]
    Invalid(String),
}

impl TaskRefusal {
    pub fn card(&self) -> Card {
        let text = Text::new("task_refused")
            .with("refusal", self)
            .with("english", self.to_string());
        Card::warning(text)
    }
}

/// Why an operation on the board failed.
#[derive(Debug, thiserror::Error)]
pub enum BoardError {
    #[error(transparent)]
    Refused(#[from] TaskRefusal),
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl BoardError {
    /// Separates a refusal, which is shown to whoever asked, from a failure of the store, after
    /// which the job is tried again.
    pub fn split<T>(result: Result<T, Self>) -> store::Result<Result<T, TaskRefusal>> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(Self::Refused(refusal)) => Ok(Err(refusal)),
            Err(Self::Store(error)) => Err(error),
        }
    }
}

impl From<BoardError> for store::Error {
    /// For the board's own jobs. Their tasks exist, so a refusal means that the store is damaged.
    fn from(error: BoardError) -> Self {
        match error {
            BoardError::Store(error) => error,
            BoardError::Refused(refusal) => Self::Unreadable {
                key: INDEX.as_str().into(),
                reason: format!("the board refused its own step: {refusal}"),
            },
        }
    }
}
