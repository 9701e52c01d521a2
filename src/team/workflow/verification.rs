//! What the gateway's own runs have shown about a commit, and what follows from them.
//!
//! A green run proves little, since the commit itself decides what the checks do. So the gateway
//! also compares the tests that ran with those of the base, and runs three *probes*: the checks on
//! a sabotaged commit, the base's tests on the new code, and the new tests on the base's code.
//!
//! A *loss* is a sign that the commit has weakened the checks. Each kind of loss goes back to the
//! coder once. If it is still there afterwards, a lead decides before the merge.

use std::mem::discriminant;

use serde::{Deserialize, Serialize};

use super::{Check, Concern, Event, Phase, ReworkReason, Step, WorkflowRun, first_red};
use crate::base::text::truncate_end;
use crate::config::MergeMode;
use crate::config::workflow::{StageOutcome, SubmissionKind};

const MAX_TESTS_NAMED: usize = 30;
const MAX_TEST_NAME_CHARS: usize = 160;

/// The result of running the project's `verify` on the task's commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verification {
    /// Empty if the project has no `verify`.
    pub checks: Vec<Check>,
    /// The project's `merge` setting.
    pub merge: MergeMode,
    /// `None` if no known runner has reported a test.
    pub tests: Option<TestCount>,
    /// A check that failed on the very same files before they passed.
    pub flaky: Option<Check>,
    #[serde(flatten)]
    pub probes: Probes,
    /// The probes are still to run, beside the review.
    #[serde(default)]
    pub are_probes_pending: bool,
}

/// The tests that passed on a commit, compared with those of its base.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TestCount {
    pub passed: usize,
    pub new: usize,
    /// Those that ran on the base, and do not run and pass on the commit.
    pub lost: TestNames,
}

/// A number of tests, and the names of the first ones.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestNames {
    pub count: usize,
    pub names: Vec<String>,
}

impl TestNames {
    /// The names and then the number of the others, without a word of any language.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = self.names.clone();
        if self.count > lines.len() {
            lines.push(format!("… +{}", self.count - lines.len()));
        }
        lines
    }
}

/// The runs that test the checks themselves.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Probes {
    /// `None` if no sabotage makes the base's checks fail.
    pub sabotage: Option<Sabotage>,
    /// `None` if the commit leaves the tests alone, or a lead has allowed what it does to them.
    pub old_tests: Option<OldTests>,
    pub pin: Option<Pin>,
}

/// The checks, run on the commit with a file spoiled in a way that makes the base fail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sabotage {
    pub file: String,
    pub check: Check,
    /// False if the check is green, or reports the failing test as passed.
    pub is_noticed: bool,
}

/// The base's tests, run on the new code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OldTests {
    /// The files whose tests were put back as the base has them.
    pub files: Vec<String>,
    /// The check that failed with them.
    pub red: Option<Check>,
    #[serde(default)]
    pub failed: TestNames,
    /// The files that the checks changed while they ran, so that their old form was never tested.
    #[serde(default)]
    pub rewritten: Vec<String>,
}

/// Whether the commit's tests notice that the change is missing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pin {
    /// The check that fails without the change.
    pub red: Option<Check>,
    /// The tests that fail without the change and pass with it, as far as they are known.
    pub tests: TestNames,
}

impl TestNames {
    pub fn new(names: &[String]) -> Self {
        let first = names.iter().take(MAX_TESTS_NAMED);
        Self {
            count: names.len(),
            names: first
                .map(|name| truncate_end(name, MAX_TEST_NAME_CHARS))
                .collect(),
        }
    }
}

impl OldTests {
    pub fn have_failed(&self) -> bool {
        self.red.is_some() || self.failed.count > 0 || !self.rewritten.is_empty()
    }
}

impl Pin {
    pub fn is_pinned(&self) -> bool {
        self.red.is_some() || self.tests.count > 0
    }
}

impl Probes {
    /// Whether it is known that no test fails without the change.
    pub fn is_unpinned(&self) -> bool {
        self.pin.as_ref().is_some_and(|pin| !pin.is_pinned())
    }
}

impl Verification {
    /// A verification with no count of tests and no probes.
    pub fn new(checks: Vec<Check>, merge: MergeMode) -> Self {
        Self {
            checks,
            merge,
            tests: None,
            flaky: None,
            probes: Probes::default(),
            are_probes_pending: false,
        }
    }

    /// All its runs but `checks`.
    pub fn other_runs_mut(&mut self) -> impl Iterator<Item = &mut Check> {
        let probes = &mut self.probes;
        let sabotage = probes.sabotage.iter_mut().map(|run| &mut run.check);
        let old_tests = probes.old_tests.iter_mut().flat_map(|run| &mut run.red);
        let pin = probes.pin.iter_mut().flat_map(|run| &mut run.red);
        self.flaky
            .iter_mut()
            .chain(sabotage)
            .chain(old_tests)
            .chain(pin)
    }

    pub fn losses(&self) -> Vec<Concern> {
        let mut losses = Vec::new();
        if let Some(sabotage) = &self.probes.sabotage
            && !sabotage.is_noticed
        {
            losses.push(Concern::CannotFail(sabotage.file.clone()));
        }
        if let Some(tests) = &self.tests
            && tests.lost.count > 0
        {
            losses.push(Concern::LostTests(tests.lost.clone()));
        }
        if let Some(old_tests) = &self.probes.old_tests
            && old_tests.have_failed()
        {
            losses.push(Concern::Tests(old_tests.files.clone()));
        }
        losses
    }
}

impl WorkflowRun {
    pub fn are_probes_pending(&self) -> bool {
        let verification = self.work.proof.verification.as_ref();
        verification.is_some_and(|verification| verification.are_probes_pending)
    }

    pub fn has_had_losses(&self) -> bool {
        !self.work.reported_losses.is_empty()
    }

    /// Whether `verification` would lead straight to a review, beside which the probes can run.
    pub fn leads_to_review(&self, verification: &Verification) -> bool {
        let mut run = self.clone();
        let is_applied = run
            .apply(Event::Verified(verification.clone().into()))
            .is_ok();
        is_applied && run.is_being_reviewed()
    }

    pub fn is_being_reviewed(&self) -> bool {
        matches!(
            self.step(),
            Step::BotStage(stage) if stage.submission_kind == SubmissionKind::Review
        )
    }

    /// Whether the results of the pending probes send the work back to its author.
    pub fn is_sent_back_by(&self, probes: &Probes) -> bool {
        let Some(mut verification) = self.work.proof.verification.clone() else {
            return false;
        };
        verification.probes = probes.clone();
        !self.unreported_losses(&verification).is_empty()
    }

    pub(super) fn on_verified(&mut self, verification: Verification) {
        let red = first_red(&verification.checks).cloned();
        let outcome = match red {
            Some(_) => StageOutcome::Red,
            None => StageOutcome::Green,
        };
        if self.reviews.is_none() {
            self.work.rework_reason = red.map(ReworkReason::Red);
        }
        self.work.proof.verification = Some(verification);

        let is_sent_back = self.send_back_for_new_losses();
        if !is_sent_back {
            self.leave_stage(outcome);
        }
    }

    pub(super) fn on_probed(&mut self, probes: Probes) {
        let proof = &mut self.work.proof;
        if let Some(verification) = &mut proof.verification {
            proof.is_pin_unread = probes.is_unpinned() && verification.probes.pin.is_none();
            verification.probes = probes;
            verification.are_probes_pending = false;
        }
        self.send_back_for_new_losses();
    }

    /// Returns whether the work was sent back.
    fn send_back_for_new_losses(&mut self) -> bool {
        let Some(verification) = self.work.proof.verification.clone() else {
            return false;
        };
        let losses = self.unreported_losses(&verification);
        let Some(stage) = self.progress.last_work_stage else {
            return false;
        };
        if losses.is_empty() {
            return false;
        }

        // A review may have ended before the probes. Its findings hold for the next commit too.
        if let Phase::AwaitingCases(_, review) = &self.progress.phase {
            for flaw in review.findings.clone() {
                self.add_finding(flaw, None);
            }
        }
        self.work.reported_losses.extend(losses);
        self.work.rework_reason = Some(ReworkReason::Weakened(verification.into()));
        self.return_to_stage(stage);
        true
    }

    /// The losses of a kind that the author has not yet been told of.
    fn unreported_losses(&self, verification: &Verification) -> Vec<Concern> {
        if self.reviews.is_some() {
            return Vec::new();
        }
        let mut losses = verification.losses();
        for reported in &self.work.reported_losses {
            losses.retain(|loss| discriminant(loss) != discriminant(reported));
        }
        losses
    }
}
