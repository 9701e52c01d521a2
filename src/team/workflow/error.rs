//! Why a run does not take an event. The texts are written for the bot that submitted, and say
//! what to do instead.

use super::submission::{MAX_CASES, MAX_DOCUMENT_CHARS, MAX_FINDINGS};

/// The error of [`WorkflowRun::apply`](super::WorkflowRun::apply).
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// The event does not fit the run's current step.
    #[error("The task has moved on, so this no longer applies.")]
    UnexpectedEvent,
    /// The submission leaves out something that a gate needs. It holds the block's detail.
    #[error("The gate {0}. A final document has no line `Status: draft`.")]
    GateClosed(String),
    #[error(transparent)]
    InvalidSubmission(#[from] SubmissionError),
}

/// A rule that a submission breaks.
#[derive(Debug, thiserror::Error)]
pub enum SubmissionError {
    // Any submission.
    #[error("The submission is over 48 kB. Shorten it.")]
    TooLarge,
    #[error("That is not this stage's submission.")]
    WrongKind,
    #[error("`{0}` must not be empty.")]
    EmptyField(&'static str),
    #[error("{id} is no open finding. The open ones: [{}].", .open.join(", "))]
    NoOpenFinding { id: String, open: Vec<String> },

    // The extras of a submission.
    #[error(
        "A hand-off needs a target, an address (paths that exist) and a task. Give all three in \
         `next`."
    )]
    IncompleteHandOff,
    #[error("Give the whole {0} in `document`, in at most {MAX_DOCUMENT_CHARS} characters.")]
    BadDocument(String),
    #[error("This stage writes no document.")]
    UnexpectedDocument,
    #[error("That is more fixes than this stage can list.")]
    TooManyFixes,
    #[error("`rework` needs a fix of P0 to P2 in `fixes`, and such a fix needs `rework`.")]
    FixesContradictDecision,

    // A work order.
    #[error("Give at least one acceptance criterion.")]
    NoAcceptanceCriteria,
    #[error("This workflow has no subtasks. Leave them out.")]
    UnexpectedSubtasks,
    #[error("Give up to 10 subtasks, each with a request, and name only earlier ones in `after`.")]
    BadSubtasks,

    // A design, work, an objection or a result.
    #[error("List in `files` the paths or globs that the work may touch.")]
    BadDesignFiles,
    #[error("{0} is none of the feedback. Use the ids that it has, such as C1.")]
    NoSuchFeedback(String),
    #[error("A ruling has upheld {0}. Fix it.")]
    RebutsUpheldFinding(String),
    #[error("An objection comes once, before any work. Use a rebuttal, or task_block.")]
    ObjectionNotAllowed,
    #[error("Write {0}, and list it in `artifacts`.")]
    MissingArtifact(String),

    // A review.
    #[error("You wrote some of this work, so you cannot review it.")]
    ReviewOfOwnWork,
    #[error("Give at most {MAX_FINDINGS} findings and {MAX_CASES} cases, the worst first.")]
    TooManyFindingsOrCases,
    #[error("A case's files need plain relative paths, like tests/attack.sh.")]
    BadCasePath,
    #[error("No case is called `{0}`. Give `proven_by` the text of a `case`, or leave it out.")]
    NoSuchCase(String),
    #[error("`fail` needs an open finding of P0 to P2. P3 and P4 never block.")]
    FailWithoutFinding,
    #[error("A review with a P0 or P1 finding is a `fail`.")]
    PassWithNewBlocker,
    #[error(
        "Still open: {}. List what is really fixed in `resolved`, or give `fail`.",
        .0.join(", ")
    )]
    PassWithOpenBlockers(Vec<String>),
    #[error(
        "`pass` needs two or more different falsification cases, each a command that could fail."
    )]
    TooFewCases,

    // A ruling.
    #[error("This stage cannot dismiss findings.")]
    DismissalNotAllowed,
    #[error("An amendment needs `rework`.")]
    AcceptWithAmendment,
    #[error("This commit has no green run and review, so it cannot be accepted.")]
    AcceptWithoutProof,
    #[error(
        "Still open: {}. Choose `rework` or `escalate`, or dismiss with evidence what is wrong.",
        .0.join(", ")
    )]
    AcceptWithOpenBlockers(Vec<String>),
}
