//! What bots submit. The comments on these types are the tools' descriptions, which a model reads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Change;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Submission {
    Order(Order),
    Design(Design),
    /// With what the gateway found in the worktree.
    Work(Work, Change),
    Objection(Objection),
    Review(Review),
    Ruling(Ruling),
    Result(Completion),
}

impl Submission {
    /// Its own words.
    pub fn gist(&self) -> &str {
        match self {
            Self::Order(Order { goal: words, .. })
            | Self::Design(Design { summary: words, .. })
            | Self::Work(Work { summary: words, .. }, _)
            | Self::Objection(Objection { problem: words, .. })
            | Self::Review(Review { normal: words, .. })
            | Self::Ruling(Ruling { reason: words, .. })
            | Self::Result(Completion { summary: words, .. }) => words,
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
    pub related: Vec<u64>,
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
    /// Findings that you hold to be wrong.
    #[serde(default)]
    pub rebuttals: Vec<Argument>,
}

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

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Flaw {
    pub severity: Severity,
    pub title: String,
    pub evidence: String,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Accept,
    Rework,
    Escalate,
}

/// Deliver your result. This ends your turn.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Completion {
    /// Your conclusions.
    pub summary: String,
    /// Paths of the files to keep and deliver.
    #[serde(default)]
    pub artifacts: Vec<String>,
    pub next: Option<HandOff>,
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

impl Completion {
    /// Older records kept their artifacts by name alone.
    pub fn kept(&self) -> &[String] {
        if self.kept_at.is_empty() {
            &self.artifacts
        } else {
            &self.kept_at
        }
    }
}

/// Who should go on, and with what.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HandOff {
    /// A teammate or a role.
    pub target: String,
    /// Paths that they should read.
    pub address: Vec<String>,
    pub task: String,
}
