//! What a bot submits at the end of its stage.
//!
//! The types that derive `JsonSchema` are the arguments of the `submit_*` tools, and a model reads
//! their doc comments as the tools' descriptions. Notes for programmers are plain comments here.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Change;
use crate::config::TaskId;

pub(super) const MAX_DOCUMENT_CHARS: usize = 20_000;
/// In one review.
pub(super) const MAX_FINDINGS: usize = 20;
pub(super) const MAX_CASES: usize = 10;

/// What ends the stage of a bot, or of a person who holds its role.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Submission {
    Order(Order),
    Design(Design),
    /// The author's account of the work, and what the gateway found in the worktree.
    Work(Work, Change),
    Objection(Objection),
    Review(Review),
    Ruling(Ruling),
    Result(StageResult),
}

impl Submission {
    /// The one field that best sums it up.
    pub fn summary(&self) -> &str {
        match self {
            Self::Order(order) => &order.goal,
            Self::Design(design) => &design.summary,
            Self::Work(work, _) => &work.summary,
            Self::Objection(objection) => &objection.problem,
            Self::Review(review) => &review.normal,
            Self::Ruling(ruling) => &ruling.reason,
            Self::Result(result) => &result.summary,
        }
    }
}

/// Submit the work order. This ends your turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Order {
    pub title: String,
    pub goal: String,
    /// Each one checkable.
    pub acceptance: Vec<String>,
    pub background: Option<String>,
    /// What must hold.
    #[serde(default)]
    pub constraints: Vec<String>,
    /// What should hold if it can.
    #[serde(default)]
    pub preferences: Vec<String>,
    /// Numbers of related tasks.
    #[serde(default)]
    pub related: Vec<TaskId>,
    #[serde(default)]
    pub cautions: Vec<String>,
    pub on_failure: Option<String>,
    /// Skips the design.
    #[serde(default)]
    pub trivial: bool,
    #[serde(default)]
    pub subtasks: Vec<Subtask>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Subtask {
    pub request: String,
    /// Earlier subtasks that it needs, counted from 1.
    #[serde(default)]
    pub after: Vec<usize>,
}

/// Submit the contract. This ends your turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Design {
    /// What, why, how, and what not to do.
    pub summary: String,
    /// The paths or globs that the work may touch.
    pub files: Vec<String>,
    #[serde(default)]
    pub high_risk: bool,
    #[serde(default)]
    pub changes_tests: bool,
}

/// Have the gateway commit your folder and check it. This ends your turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Work {
    pub summary: String,
    /// Subject and body for the whole change as it now is, not for this round.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_message: Option<String>,
    /// Findings that you hold to be wrong.
    #[serde(default)]
    pub rebuttals: Vec<Argument>,
    // Only a stage that has feedback from a pull request shows this field.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(skip)]
    pub answers: Vec<Answer>,
}

// The author's reply to one item of feedback.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Answer {
    /// Such as C1.
    pub id: String,
    pub text: String,
}

impl Answer {
    pub(super) fn is_for(&self, id: &str) -> bool {
        self.id.trim().eq_ignore_ascii_case(id)
    }
}

// An argument against a finding: an author's rebuttal, or a ruling's reason to dismiss it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Argument {
    /// Such as F1.
    pub id: String,
    pub evidence: String,
}

/// Object to the contract, once and before you submit any work. The architect answers and the lead
/// rules.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Objection {
    pub problem: String,
    pub evidence: String,
    pub risk: String,
    pub alternative: String,
}

/// Submit the review. This ends your turn.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    pub verdict: Verdict,
    /// New ones only.
    #[serde(default)]
    pub findings: Vec<Flaw>,
    #[serde(default)]
    pub falsification: Vec<Case>,
    /// Is it correct when things are normal, and how do you know?
    pub normal: String,
    /// Is it safe when they go wrong?
    pub abnormal: String,
    /// Is it under control at the extremes?
    pub extreme: String,
    /// Ids of open findings, such as F1.
    #[serde(default)]
    pub resolved: Vec<String>,
    // The reviewer offers to make the fix. Only a stage with a route for that shows this field.
    #[serde(default)]
    #[schemars(skip)]
    pub fix_myself: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
}

impl Verdict {
    /// The spelling in reports. The store and the tools use lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pass => "Pass",
            Self::Fail => "Fail",
        }
    }
}

// A problem as it is reported. The run gives it an id, which makes it a `Finding`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Flaw {
    pub severity: Severity,
    pub title: String,
    pub evidence: String,
    /// The `case` of the falsification case that fails because of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proven_by: Option<String>,
    // Only the review of a person's work shows these two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub line: Option<u64>,
}

impl Flaw {
    /// Its file and line, as far as it names them.
    pub fn place(&self) -> Option<String> {
        let path = self.path.as_ref()?;
        Some(match self.line {
            Some(line) => format!("{path}:{line}"),
            None => path.clone(),
        })
    }

    /// Ignores case and surrounding spaces, since the name comes from a model.
    pub(super) fn is_proven_by(&self, case: &Case) -> bool {
        let name = self.proven_by.as_deref().unwrap_or_default();
        name.trim().eq_ignore_ascii_case(case.case.trim())
    }
}

// P0 is the worst, so a worse severity compares as less.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Severity {
    P0,
    P1,
    P2,
    P3,
    P4,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::P0 => "P0",
            Self::P1 => "P1",
            Self::P2 => "P2",
            Self::P3 => "P3",
            Self::P4 => "P4",
        }
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

// A falsification case: a reviewer's attempt to break the work, which the gateway runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Case {
    /// What it attacks.
    pub case: String,
    /// Exits 0 only if the code withstands it.
    pub command: String,
    /// Written into the checkout first.
    #[serde(default)]
    pub files: Vec<CaseFile>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CaseFile {
    pub path: String,
    pub content: String,
}

/// Submit your ruling. This ends your turn.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ruling {
    pub decision: Decision,
    pub reason: String,
    /// Open findings that the evidence refutes.
    #[serde(default)]
    pub dismiss: Vec<Argument>,
    /// With rework: an addition to the work order.
    pub amend: Option<String>,
    /// With rework: you make the fix.
    #[serde(default)]
    pub fix_myself: bool,
}

impl Ruling {
    /// What it adds to the work order. A blank text counts as none.
    pub(super) fn amendment(&self) -> Option<&str> {
        self.amend.as_deref().filter(|text| !text.trim().is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Accept,
    Rework,
    Escalate,
}

impl Decision {
    /// The spelling in reports. The store and the tools use lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Accept => "Accept",
            Self::Rework => "Rework",
            Self::Escalate => "Escalate",
        }
    }
}

/// Deliver your result. This ends your turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct StageResult {
    /// Your conclusions.
    pub summary: String,
    /// Paths of the files to keep and deliver.
    #[serde(default)]
    pub artifacts: Vec<String>,
    pub next: Option<NextTask>,
    #[serde(default)]
    pub risks: Vec<String>,
    /// For a person.
    #[serde(default)]
    pub questions: Vec<String>,
    /// Where the gateway keeps each artifact, below the task's folder for them.
    #[serde(default)]
    #[schemars(skip)]
    pub kept_at: Vec<String>,
}

impl StageResult {
    /// The paths of the gateway's copies of the artifacts, relative to the task's artifact folder.
    pub fn kept_paths(&self) -> &[String] {
        &self.kept_at
    }
}

/// Who should go on, and with what.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(expecting = "struct HandOff")] // A model reads this if it sends anything but an object.
pub struct NextTask {
    /// A teammate or a role.
    pub target: String,
    /// Paths that they should read.
    pub address: Vec<String>,
    pub task: String,
}
