//! The evidence on which a merge rests: the checks that the gateway ran itself, the reviews, and
//! the findings that must be closed. A check that passed is called green, and one that failed red.

use serde::{Deserialize, Serialize};

use super::flags::{DiffStats, Flag};
use super::{Case, Flaw, Review, ReviewReturn, Severity, TestNames, Verification};
use crate::config::Actor;

// The exit codes that a shell gives these cases.
pub const EXIT_CANNOT_EXECUTE: i32 = 126;
const EXIT_NOT_FOUND: i32 = 127;

/// One command that the gateway ran.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    pub command: String,
    pub commit: String,
    /// `None` if it was killed for running too long or printing too much.
    pub exit: Option<i32>,
    pub millis: u64,
    pub output: String,
}

impl Check {
    pub fn is_green(&self) -> bool {
        self.exit == Some(0)
    }

    pub fn could_not_start(&self) -> bool {
        matches!(self.exit, Some(EXIT_CANNOT_EXECUTE | EXIT_NOT_FOUND))
    }
}

pub fn first_red(checks: &[Check]) -> Option<&Check> {
    checks.iter().find(|check| !check.is_green())
}

/// The branch that a task is to merge into, and the commit of it on which the work is built.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Base {
    pub branch: String,
    pub commit: String,
    /// The check that failed before the task changed anything.
    pub red: Option<Check>,
    /// It is not the project's branch, so no `after_merge` follows the merge.
    #[serde(default)]
    pub is_side_branch: bool,
    /// The branch's upstream, if each of the two has commits that the other lacks.
    pub diverged_from: Option<String>,
    /// Those of people's latest commits, which show the repository's style.
    #[serde(default)]
    pub subjects: Vec<String>,
}

/// The task's work, which is one commit on its base. Only a person's work under review may be more.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Change {
    pub commit: String,
    /// The number of changed files.
    pub files: usize,
    #[serde(default)]
    pub stats: DiffStats,
    pub flags: Vec<Flag>,
    /// It touches money, authentication or stored data.
    pub is_risky: bool,
    /// It is too large or too delicate to go without a design.
    pub needs_design: bool,
    /// What in the diff needs a lead's approval.
    pub concerns: Vec<Concern>,
    /// What a lead is shown of the diff: a part of each file, source first.
    pub excerpt: String,
}

/// A reason why a merge needs a lead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum Concern {
    /// The project wants every merge confirmed.
    Confirm,
    HighRisk,
    /// The change touches these files, which a lead must see.
    Protected(Vec<String>),
    /// The base's versions of these tests fail on the new code.
    Tests(Vec<String>),
    /// These tests ran on the base, and do not run and pass on the commit.
    LostTests(TestNames),
    /// The checks pass although this file is sabotaged, which makes them fail on the base.
    CannotFail(String),
    /// The diff is too large to have been looked at whole.
    Huge,
    /// The bot that accepted the work also wrote some of it.
    OwnWork(Actor),
    /// The finding with this id was dismissed although its case fails.
    Overruled(String),
}

/// All the evidence in favour of one commit. The next commit starts with none of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proof {
    pub verification: Option<Verification>,
    /// The latest two, oldest first.
    pub reviews: Vec<ReviewRecord>,
    /// How many reviews in a row have passed. A ruling that accepts the work makes it at least one.
    #[serde(rename = "signatures")]
    pub passed_reviews: u8,
    /// The bot whose ruling accepted the work.
    pub accepted_by: Option<Actor>,
    /// A lead has allowed its merge.
    pub is_approved: bool,
    /// The pull request has it, and nobody has asked for more in the chat since.
    #[serde(default)]
    pub is_pushed: bool,
    /// Set while the reviewer is to submit a review again.
    pub review_return: Option<ReviewReturn>,
    /// How many reviews in a row went back for their cases.
    #[serde(default)]
    pub(super) useless_reviews: u8,
    /// No test pins the change, and the reviewer's brief was written before that was known.
    #[serde(default)]
    pub(super) is_pin_unread: bool,
}

/// A review, with what the gateway found when it ran the cases.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewRecord {
    pub by: Actor,
    pub review: Review,
    pub cases: Vec<(Case, Check)>,
    /// The verdict, after the gateway has run the cases.
    pub passed: bool,
    /// The ids of the findings that it added.
    pub raised: Vec<String>,
}

/// A reported flaw, tracked under an id such as `F1` until it is closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    #[serde(flatten)]
    pub flaw: Flaw,
    /// Set if it is a falsification case that failed.
    pub case: Option<Case>,
    /// The author's evidence that the finding is wrong.
    pub rebuttal: Option<String>,
    /// A ruling has rejected the rebuttal.
    pub is_upheld: bool,
    pub closed: Option<FindingResolution>,
}

/// How a finding was closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingResolution {
    Resolved,
    /// It was found to be wrong, on this evidence.
    Dismissed(String),
    /// The task went on without a fix.
    Deferred,
}

impl Finding {
    pub fn is_open(&self) -> bool {
        self.closed.is_none()
    }

    /// Whether it prevents a merge.
    pub fn is_blocking(&self) -> bool {
        self.is_open() && self.flaw.severity <= Severity::P1
    }

    /// Whether it is serious enough to fail a review.
    pub fn needs_fix(&self) -> bool {
        self.is_open() && self.flaw.severity <= Severity::P2
    }

    pub fn is_disputed(&self) -> bool {
        self.rebuttal.is_some() && !self.is_upheld
    }

    /// Ignores case and surrounding spaces, since `id` comes from a model.
    pub fn has_id(&self, id: &str) -> bool {
        self.id.eq_ignore_ascii_case(id.trim())
    }

    pub(super) fn has_case(&self, case: &Case) -> bool {
        self.case.as_ref() == Some(case)
    }
}

/// Why work came back to its author, other than for findings.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReworkReason {
    Red(Check),
    /// These files hold conflict markers after the work was joined with the newer base.
    Conflict(Vec<String>),
    /// The work fails this check after it was joined with the newer base.
    RedWhenJoined(Check),
    /// These tests of the newer base do not run and pass once the work is joined with it.
    LostWhenJoined(TestNames),
    /// Its pull request needs the newer base, with which the work does not conflict.
    BaseMoved,
    /// A person has pushed to its branch, and the work now includes that.
    PersonPushed,
    /// The work failed on a base that failed too, and was moved to a newer one that passes.
    BaseMended,
    /// The checks pass, but this shows that the work has weakened them.
    Weakened(Box<Verification>),
    /// The task was called trivial, but its change needs a design.
    Outgrown,
    /// A ruling sent it back, for this reason.
    Rework(String),
    /// A lead answered a stage's question with no.
    Denied,
}
