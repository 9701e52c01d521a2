//! The auditor's jobs, in the form in which they are queued.

use serde::{Deserialize, Serialize};

use crate::chat::Place;
use crate::config::TaskId;
use crate::store::{Commit, Placement};

/// The name of each of the auditor's queues starts with this.
pub const QUEUE_PREFIX: &str = "audit:";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum AuditJob {
    /// Runs the audit `id`, from wherever it had got to.
    Audit { task: TaskId, id: String },
    /// Writes the file of a proposal that a lead has accepted or undone. The lead waits for the
    /// outcome in `asked_in`.
    Apply { proposal: u64, asked_in: Box<Place> },
}

impl AuditJob {
    pub fn enqueue(self, commit: &mut Commit, placement: &Placement) {
        let queue = match &self {
            Self::Audit { task, .. } => format!("{QUEUE_PREFIX}{task}"),
            Self::Apply { proposal, .. } => format!("{QUEUE_PREFIX}proposal:{proposal}"),
        };
        commit.enqueue_placed(placement, &queue, &self);
    }
}
