//! Why a task cannot go on without a person.

use serde::{Deserialize, Serialize};

use crate::base::text::ends;

const LONGEST_DETAIL: usize = 1200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    pub why: Why,
    pub detail: String,
}

/// `cards/texts/` says for each what a person can do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Why {
    /// The worker called `task_block`.
    Question,
    Escalated,
    /// A loop reached its bound.
    Exhausted,
    NoSubmission,
    Refused,
    Stalled,
    Denied,
    Unanswered,
    Crashed,
    ModelFailed,
    AgentMissing,
    AgentSignedOut,
    AgentModel,
    AgentFailed,
    /// No bot can take a role, or an author would judge their own work.
    Roles,
    Dependency,
    #[serde(alias = "too_many_cards")]
    TooManyTasks,
    /// The workflow came to the merge without the evidence for it.
    Unproven,
    /// A gate lacks a label or a document.
    Gate,
    /// What a person handed in cannot be taken.
    NotTaken,
    NotPublished,
    NoVerdict,
    NoProject,
    NotARepository,
    EmptyRepository,
    NoBranch,
    UncommittedWork,
    Git,
    /// A revert conflicts, or fails the checks.
    NotReverted,
    CannotVerify,
    /// A check was ended for its memory, its processes or the disk.
    OverLimit,
    NoSandbox,
    Internal,
}

impl Why {
    pub fn because(self, detail: impl AsRef<str>) -> Block {
        Block {
            why: self,
            detail: ends(detail.as_ref().trim(), LONGEST_DETAIL),
        }
    }
}
