//! The kinds of thing that a bot can submit, and the outcomes in which a stage can end.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a bot submits to end its stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubmissionKind {
    Order,
    Design,
    Work,
    Review,
    /// A judgement on a commit and its findings.
    Ruling,
    /// A judgement on anything else.
    Decision,
    Result,
}

/// How a stage ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StageOutcome {
    Done,
    Objected,
    /// A task that was called trivial turned out not to be.
    Outgrown,
    Green,
    Red,
    Pass,
    Fail,
    /// The reviewer did not accept a rebuttal.
    Disputed,
    Accept,
    Rework,
    /// Rework that the judging bot does itself.
    Fix,
    Allow,
    Deny,
    Conflict,
}

impl SubmissionKind {
    pub const ALL: [Self; 7] = [
        Self::Order,
        Self::Design,
        Self::Work,
        Self::Review,
        Self::Ruling,
        Self::Decision,
        Self::Result,
    ];

    /// Its name in a workflow file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Order => "order",
            Self::Design => "design",
            Self::Work => "work",
            Self::Review => "review",
            Self::Ruling => "ruling",
            Self::Decision => "decision",
            Self::Result => "result",
        }
    }

    pub(super) fn outcomes(self) -> &'static [StageOutcome] {
        match self {
            Self::Order | Self::Design | Self::Result => &[StageOutcome::Done],
            Self::Work => &[
                StageOutcome::Done,
                StageOutcome::Objected,
                StageOutcome::Outgrown,
            ],
            Self::Review => &[
                StageOutcome::Pass,
                StageOutcome::Fail,
                StageOutcome::Disputed,
                StageOutcome::Fix,
            ],
            Self::Ruling => &[
                StageOutcome::Accept,
                StageOutcome::Rework,
                StageOutcome::Fix,
            ],
            Self::Decision => &[StageOutcome::Accept, StageOutcome::Rework],
        }
    }
}

impl StageOutcome {
    /// Its name in a workflow file.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Objected => "objected",
            Self::Outgrown => "outgrown",
            Self::Green => "green",
            Self::Red => "red",
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Disputed => "disputed",
            Self::Accept => "accept",
            Self::Rework => "rework",
            Self::Fix => "fix",
            Self::Allow => "allow",
            Self::Deny => "deny",
            Self::Conflict => "conflict",
        }
    }
}

impl fmt::Display for SubmissionKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl fmt::Display for StageOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}
