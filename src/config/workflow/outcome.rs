//! The kinds of thing that a bot can submit, and the outcomes in which a stage can end.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a bot submits to end its stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
// RENAME Form SubmissionKind
pub enum Form {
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
// RENAME Outcome StageOutcome
pub enum Outcome {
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

impl Form {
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

    pub(super) fn outcomes(self) -> &'static [Outcome] {
        match self {
            Self::Order | Self::Design | Self::Result => &[Outcome::Done],
            Self::Work => &[Outcome::Done, Outcome::Objected, Outcome::Outgrown],
            Self::Review => &[
                Outcome::Pass,
                Outcome::Fail,
                Outcome::Disputed,
                Outcome::Fix,
            ],
            Self::Ruling => &[Outcome::Accept, Outcome::Rework, Outcome::Fix],
            Self::Decision => &[Outcome::Accept, Outcome::Rework],
        }
    }
}

impl Outcome {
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

impl fmt::Display for Form {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}
