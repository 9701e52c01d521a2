//! The auditor: a second look at a task's log, and the changes that it proposes to what the bots
//! are told.
//!
//! An audit only ever stores a [`proposal`]. A file changes in `applying`, after a lead's word, and
//! only one that `target` names.

mod applying;
mod audit_run;
mod brief;
mod control;
mod conventions;
pub mod docket;
mod plain_file;
pub mod proposal;
mod report;
mod revision;
mod strictness;
mod submission;
mod target;
mod tools;
mod trigger;
mod worker;

use serde::{Deserialize, Serialize};

pub use self::applying::Home;
pub use self::control::Audits;
pub use self::worker::Auditor;
use crate::chat::Place;
use crate::config::TaskId;
use crate::store::{Commit, Placement};

/// The start of the names of its queues.
pub const QUEUE: &str = "audit:";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AuditJob {
    Audit {
        task: TaskId,
        id: String,
    },
    /// A lead has accepted or undone it, and waits for the outcome in `asked_in`.
    Apply {
        proposal: u64,
        asked_in: Box<Place>,
    },
}

impl AuditJob {
    fn enqueue(self, commit: &mut Commit, placement: &Placement) {
        let queue = match &self {
            Self::Audit { task, .. } => format!("{QUEUE}{task}"),
            Self::Apply { proposal, .. } => format!("{QUEUE}proposal:{proposal}"),
        };
        commit.enqueue_placed(placement, &queue, &self);
    }
}

/// Why a file was left as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum Problem {
    #[error("it has changed")]
    Changed,
    #[error("it is a link, or lies behind one")]
    Link,
    #[error("uncommitted work is in the way: {0}")]
    Uncommitted(String),
    #[error("the home has settings that are not reloaded")]
    NotReloaded,
    #[error("the home does not load: {0}")]
    Unloadable(String),
    #[error("{0}")]
    Failed(String),
}

impl Problem {
    /// Its detail must fit a card, beside the proposal's own words.
    fn detail(error: impl ToString) -> String {
        crate::base::text::truncate_end(&crate::base::secret::redact(&error.to_string()), 300)
    }

    fn failed(error: impl ToString) -> Self {
        Self::Failed(Self::detail(error))
    }

    pub fn unloadable(error: impl ToString) -> Self {
        Self::Unloadable(Self::detail(error))
    }
}
