//! What the gateway has seen for itself, and the findings that must be closed.

use serde::{Deserialize, Serialize};

use super::flags::Flag;
use super::{Case, Flaw, Review, Severity};
use crate::config::{BotId, Merge};

/// One command that the gateway ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub commit: String,
    /// `None` if it was killed for its time or its output.
    pub exit: Option<i32>,
    pub millis: u64,
    pub output: String,
}

impl Check {
    pub fn is_green(&self) -> bool {
        self.exit == Some(0)
    }
}

pub fn first_red(checks: &[Check]) -> Option<&Check> {
    checks.iter().find(|check| !check.is_green())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Base {
    pub branch: String,
    pub commit: String,
    /// What failed before the task changed anything.
    pub red: Option<Check>,
}

/// The task's work, which is always one commit on its base.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Change {
    pub commit: String,
    pub files: usize,
    pub flags: Vec<Flag>,
    /// It touches money, authentication or stored data.
    pub is_risky: bool,
    /// It is too large or too delicate to go without a design.
    pub needs_design: bool,
    /// What only a lead can let through.
    pub concerns: Vec<Concern>,
    /// What a lead is shown of the diff: protected files first, then tests.
    pub excerpt: String,
}

/// A reason why a merge needs a lead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum Concern {
    /// The project wants every merge confirmed.
    Confirm,
    HighRisk,
    Protected(Vec<String>),
    /// The base's versions of these tests fail on the new code.
    Tests(Vec<String>),
    /// The diff is too large to have been looked at whole.
    Huge,
    /// The bot that accepted the work also wrote some of it.
    OwnWork(BotId),
    /// A finding was dismissed although its case fails.
    Overruled(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verification {
    /// Empty if the project has no `verify`.
    pub checks: Vec<Check>,
    pub old_tests: Option<OldTests>,
    pub merge: Merge,
}

/// Existing tests that the work changed, run in their old form on the new code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OldTests {
    pub files: Vec<String>,
    /// The contract lists them all.
    pub are_declared: bool,
    pub red: Option<Check>,
}

/// All that speaks for one commit. The next commit starts with none of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proof {
    pub verification: Option<Verification>,
    /// The latest two.
    pub reviews: Vec<Reviewed>,
    /// Reviews in a row that passed, or that a ruling overturned.
    pub signatures: u8,
    pub accepted_by: Option<BotId>,
    /// A lead has allowed its merge.
    pub is_approved: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reviewed {
    pub by: BotId,
    pub review: Review,
    pub cases: Vec<(Case, Check)>,
    /// The verdict, after the gateway has run the cases.
    pub passed: bool,
    /// The ids of the findings that it added.
    pub raised: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    #[serde(flatten)]
    pub flaw: Flaw,
    /// Set if it is a falsification case that failed.
    pub case: Option<Case>,
    pub rebuttal: Option<String>,
    /// A ruling has rejected the rebuttal.
    pub is_upheld: bool,
    pub closed: Option<Closure>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Closure {
    Resolved,
    /// With the ruling's evidence.
    Dismissed(String),
    Deferred,
}

impl Finding {
    pub fn is_open(&self) -> bool {
        self.closed.is_none()
    }

    pub fn blocks(&self) -> bool {
        self.is_open() && self.flaw.severity <= Severity::P1
    }

    pub fn needs_a_fix(&self) -> bool {
        self.is_open() && self.flaw.severity <= Severity::P2
    }

    pub fn is_disputed(&self) -> bool {
        self.rebuttal.is_some() && !self.is_upheld
    }

    pub fn is(&self, id: &str) -> bool {
        self.id.eq_ignore_ascii_case(id.trim())
    }
}

/// Why work came back to its author, other than for findings.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setback {
    Red(Check),
    /// Joined with the newer base, these files hold conflict markers.
    Conflict(Vec<String>),
    /// Joined with the newer base, it fails.
    RedWhenJoined(Check),
    Outgrown,
    Rework(String),
    Denied,
}
