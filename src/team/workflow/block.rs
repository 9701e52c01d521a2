//! A block stops a task until a person acts. This module lists the reasons for one.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::text::truncate_output;

const MAX_DETAIL_CHARS: usize = 1200;

/// Why a task cannot go on without a person.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Block {
    #[serde(rename = "why")]
    pub reason: BlockReason,
    pub detail: String,
}

/// The kinds of block. For each of them, `cards/texts/` tells a person what they can do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BlockReason {
    /// The bot called `task_block`.
    Question,
    /// A ruling left the decision to a person.
    Escalated,
    /// A loop reached its bound.
    Exhausted,
    /// The bot ended its turn without submitting.
    NoSubmission,
    /// The bot's submissions were refused again and again.
    Refused,
    /// The bot used up its steps or kept repeating a call.
    Stalled,
    Denied,
    /// No lead answered a question in time.
    Unanswered,
    Crashed,
    ModelFailed,
    AgentMissing,
    AgentSignedOut,
    AgentModel,
    AgentFailed,
    /// No bot can take a role, or an author would judge their own work.
    Roles,
    /// The work of a task that this one needs is missing.
    Dependency,
    TooManyTasks,
    /// The workflow came to the merge without the evidence for it.
    Unproven,
    /// A gate lacks a label or a document.
    Gate,
    /// What a person handed in cannot be used.
    NotTaken,
    NotPublished,
    /// A debate ended without a verdict.
    NoVerdict,
    NoProject,
    NotARepository,
    EmptyRepository,
    NoBranch,
    /// The branch that the task names is neither here nor on a remote.
    NoSuchBranch,
    UncommittedWork,
    Git,
    /// The forge refuses the token or a call, or stays down.
    Forge,
    /// What a person wants reviewed cannot be found, or has no change.
    NothingToReview,
    /// A revert conflicts, or fails the checks.
    NotReverted,
    CannotVerify,
    /// A check was killed for using too much memory or disk, or too many processes.
    OverLimit,
    NoSandbox,
    Internal,
}

impl BlockReason {
    /// Makes a block for this reason. A long `detail` loses its middle.
    pub fn because(self, detail: impl AsRef<str>) -> Block {
        Block {
            reason: self,
            detail: truncate_output(detail.as_ref().trim(), MAX_DETAIL_CHARS),
        }
    }

    /// The spelling in prompts and reports. The store and the templates use snake case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Question => "Question",
            Self::Escalated => "Escalated",
            Self::Exhausted => "Exhausted",
            Self::NoSubmission => "NoSubmission",
            Self::Refused => "Refused",
            Self::Stalled => "Stalled",
            Self::Denied => "Denied",
            Self::Unanswered => "Unanswered",
            Self::Crashed => "Crashed",
            Self::ModelFailed => "ModelFailed",
            Self::AgentMissing => "AgentMissing",
            Self::AgentSignedOut => "AgentSignedOut",
            Self::AgentModel => "AgentModel",
            Self::AgentFailed => "AgentFailed",
            Self::Roles => "Roles",
            Self::Dependency => "Dependency",
            Self::TooManyTasks => "TooManyTasks",
            Self::Unproven => "Unproven",
            Self::Gate => "Gate",
            Self::NotTaken => "NotTaken",
            Self::NotPublished => "NotPublished",
            Self::NoVerdict => "NoVerdict",
            Self::NoProject => "NoProject",
            Self::NotARepository => "NotARepository",
            Self::EmptyRepository => "EmptyRepository",
            Self::NoBranch => "NoBranch",
            Self::NoSuchBranch => "NoSuchBranch",
            Self::UncommittedWork => "UncommittedWork",
            Self::Git => "Git",
            Self::Forge => "Forge",
            Self::NothingToReview => "NothingToReview",
            Self::NotReverted => "NotReverted",
            Self::CannotVerify => "CannotVerify",
            Self::OverLimit => "OverLimit",
            Self::NoSandbox => "NoSandbox",
            Self::Internal => "Internal",
        }
    }
}

impl fmt::Display for BlockReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}
