//! Runs a project's `setup` and `verify` once, and learns which tests that ran.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::command::{RunPlace, on_disk};
use crate::base::time::DAY;
use crate::config::path_matcher;
use crate::host::test_report::{TestOutcome, TestRecorder, TestReport};
use crate::team::board::step::outcome::StepResult;
use crate::team::board::step::project::OpenProject;
use crate::team::workflow::{Check, first_red};

pub const RESULT_LIFETIME: Duration = DAY.saturating_mul(30);
/// A base may be red for a reason that the gateway cannot see, such as a database that is down. So
/// that is believed only for this long, or for [`RED_LIFETIME_IN_RUNS`] times the run's duration.
const MIN_RED_LIFETIME: Duration = Duration::from_secs(600);
const RED_LIFETIME_IN_RUNS: u32 = 10;
/// The test recorder's folder, inside the package cache.
const RECORDER_FOLDER: &str = "test-reports";

/// One run of the checks.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SuiteRun {
    /// Those of `verify`, or else the command of `setup` that failed.
    pub checks: Vec<Check>,
    pub report: TestReport,
    /// The commands that reported a test that failed.
    pub commands_with_failures: Vec<String>,
    /// The test files that the run itself has changed, as `jest -u` does.
    pub rewritten_tests: Vec<String>,
    /// The failure of an earlier run on the same files, if this one is green.
    pub flaky: Option<Check>,
}

/// What a run does after a command of `verify` has failed.
#[derive(Clone, Copy, PartialEq)]
pub enum AfterFailure {
    Stop,
    /// For a base or a probe, since a linter's complaint says nothing about the tests after it.
    GoOn,
}

#[derive(Clone, Copy, PartialEq)]
enum CommitKind {
    /// It is merged, and many tasks share it.
    Base,
    Work,
}

impl SuiteRun {
    pub fn red(&self) -> Option<&Check> {
        first_red(&self.checks)
    }

    pub fn passed_count(&self) -> usize {
        let named = self.report.tests.iter();
        let passed = named.filter(|test| test.outcome == TestOutcome::Passed);
        passed.count() + self.report.unnamed.passed
    }

    /// Whether a known runner has reported any test.
    pub fn is_counted(&self) -> bool {
        let unnamed = self.report.unnamed;
        !self.report.tests.is_empty() || unnamed.passed + unnamed.failed > 0
    }
}

impl OpenProject<'_> {
    /// Only a green result is remembered, since a test may fail by chance.
    pub async fn verify(&self, commit: &str) -> StepResult<SuiteRun> {
        self.recall_or_run(commit, CommitKind::Work).await
    }

    /// A failure of the base's code is remembered too, for a while.
    pub(super) async fn verify_base(&self, commit: &str) -> StepResult<SuiteRun> {
        self.recall_or_run(commit, CommitKind::Base).await
    }

    /// Whether a failed check says nothing about the code, because it was killed, could not be
    /// started, or is a command of `setup`.
    pub(super) fn is_environment_failure(&self, red: &Check) -> bool {
        red.exit.is_none() || red.could_not_start() || !self.settings.verify.contains(&red.command)
    }

    async fn recall_or_run(&self, commit: &str, kind: CommitKind) -> StepResult<SuiteRun> {
        if self.settings.verify.is_empty() {
            return Ok(SuiteRun::default());
        }
        if let Some(run) = self.recall_run(commit, kind).await? {
            return Ok(run);
        }
        let checkout = self.lock_checkout().await;
        // Another task may have checked the same commit while this one waited for the lock.
        if let Some(run) = self.recall_run(commit, kind).await? {
            return Ok(run);
        }

        let worktree = checkout.open(commit).await?;
        let after_failure = match kind {
            CommitKind::Base => AfterFailure::GoOn,
            CommitKind::Work => AfterFailure::Stop,
        };
        let mut run = self
            .run_suite(checkout.place(commit), after_failure)
            .await?;
        self.note_flakiness(commit, &mut run).await?;
        let is_test = path_matcher(&self.settings.tests);
        run.rewritten_tests = worktree.modified_files().await?;
        run.rewritten_tests.retain(|path| is_test(path));

        let lifetime = match run.red() {
            None => RESULT_LIFETIME,
            Some(red) if kind == CommitKind::Base && !self.is_environment_failure(red) => {
                MIN_RED_LIFETIME.max(Duration::from_millis(red.millis) * RED_LIFETIME_IN_RUNS)
            }
            // Nothing is kept of a red run, so it cannot help the next one to pass.
            Some(_) => return Ok(run),
        };
        if worktree.clean(&self.settings.keep).await.is_ok() {
            checkout.save(commit).await;
        }
        self.remember(&format!("run {commit}"), &run, lifetime)
            .await?;
        Ok(run)
    }

    async fn recall_run(&self, commit: &str, kind: CommitKind) -> StepResult<Option<SuiteRun>> {
        let run = self.recall::<SuiteRun>(&format!("run {commit}")).await?;
        Ok(run.filter(|run| kind == CommitKind::Base || run.red().is_none()))
    }

    /// Remembers a failure, or marks a green run as flaky if the same files have failed before. The
    /// key is the tree, since the same files may come again as another commit.
    async fn note_flakiness(&self, commit: &str, run: &mut SuiteRun) -> StepResult<()> {
        let subject = format!("failure {}", self.repository.tree_of(commit).await?);
        match run.red() {
            Some(red) => self.remember(&subject, red, RESULT_LIFETIME).await?,
            None => run.flaky = self.recall(&subject).await?,
        }
        Ok(())
    }

    pub(super) async fn run_suite(
        &self,
        place: RunPlace<'_>,
        after_failure: AfterFailure,
    ) -> StepResult<SuiteRun> {
        tracing::debug!(commit = place.commit, "running the checks");
        let mut run = SuiteRun::default();
        if let Some(red) = self.set_up(place).await? {
            run.checks.push(red);
            return Ok(run);
        }

        for command in &self.settings.verify {
            let (check, report) = self.run_recorded(place, command).await?;
            run.checks.push(check);
            let mut outcomes = report.tests.iter().map(|test| test.outcome);
            if report.unnamed.failed > 0 || outcomes.any(|outcome| outcome == TestOutcome::Failed) {
                run.commands_with_failures.push(command.clone());
            }
            run.report.tests.extend(report.tests);
            run.report.unnamed.passed += report.unnamed.passed;
            run.report.unnamed.failed += report.unnamed.failed;
            if after_failure == AfterFailure::Stop && run.red().is_some() {
                break;
            }
        }
        Ok(run)
    }

    async fn run_recorded(
        &self,
        place: RunPlace<'_>,
        command: &str,
    ) -> StepResult<(Check, TestReport)> {
        let checkout = place.folder.root().to_owned();
        let folder = place.cache.join(RECORDER_FOLDER);
        let prepare = move || TestRecorder::prepare(&checkout, &folder);
        let recorder = on_disk("preparing to count the tests", prepare).await?;

        let mut finished = self.run_as(place, command, &recorder.wrap(command)).await?;
        let output = std::mem::take(&mut finished.output);
        let (report, output) = on_disk("counting", move || Ok(recorder.read(&output))).await?;
        finished.output = output;
        Ok((
            Check::from_finished(command, place.commit, finished),
            report,
        ))
    }
}
