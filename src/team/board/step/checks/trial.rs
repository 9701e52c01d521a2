//! A green commit beside its base: what the probes and the comparison of their tests start from.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::command::{cannot_verify, on_disk};
use super::comparison::{self, Comparison, FewerRuns, TestId};
use super::edited_files::EditedFile;
use super::shared_checkout::Edits;
use super::suite::{AfterFailure, SuiteRun};
use crate::config::path_matcher;
use crate::host::test_source::is_code;
use crate::team::board::step::outcome::StepResult;
use crate::team::board::step::project::OpenProject;
use crate::team::workflow::{TestCount, TestNames};

/// Once this much has been read of a commit's files, the rest counts as having no text. A diff of
/// that size needs a lead anyway.
const MAX_TEXT_BYTES: usize = 64 << 20;

/// A commit and its base.
pub struct Trial<'a> {
    pub project: &'a OpenProject<'a>,
    pub base: &'a str,
    pub commit: &'a str,
    pub facts: Arc<Facts>,
}

/// What is known of a commit and its base before any probe.
#[derive(Clone)]
pub struct Facts {
    pub base_run: SuiteRun,
    pub commit_run: SuiteRun,
    pub files: Vec<EditedFile>,
    /// Test files that a red base could not load, and that the commit does not run either.
    unrun_files: Vec<String>,
}

/// Whether a run is expected to pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Expect {
    Green,
    Red,
}

impl Facts {
    pub fn compare(&self) -> Comparison<'_> {
        let fewer_runs = FewerRuns::AreAllowedInChangedFiles;
        comparison::compare(&self.base_run, &self.commit_run, &self.files, fewer_runs)
    }

    fn count_tests(&self) -> Option<TestCount> {
        if !self.base_run.is_counted() && !self.commit_run.is_counted() {
            return None;
        }
        let comparison = self.compare();
        let mut labels: Vec<_> = comparison.lost.iter().map(TestId::label).collect();
        labels.extend_from_slice(&self.unrun_files);
        let mut lost = TestNames::new(&labels);
        lost.count += comparison.lost_unnamed;
        Some(TestCount {
            passed: self.commit_run.passed_count(),
            new: comparison.new.len() + comparison.new_unnamed + comparison.new_runs,
            lost,
        })
    }
}

impl<'a> Trial<'a> {
    pub async fn new(
        project: &'a OpenProject<'a>,
        base: &'a str,
        commit: &'a str,
        commit_run: SuiteRun,
    ) -> StepResult<Self> {
        let base_run = project.verify_base(base).await?;
        // Against a base that has not run, nothing could be found to be lost.
        if let Some(red) = base_run.red()
            && project.is_environment_failure(red)
        {
            return Err(cannot_verify(red));
        }
        let facts = Facts {
            files: read_edited_files(project, base, commit, &base_run).await?,
            base_run,
            commit_run,
            unrun_files: Vec::new(),
        };
        let mut trial = Self {
            project,
            base,
            commit,
            facts: Arc::new(facts),
        };

        if trial.facts.base_run.red().is_some() && trial.facts.commit_run.is_counted() {
            trial.add_tests_that_base_missed().await?;
        }
        Ok(trial)
    }

    /// A red base may have stopped before it reached all its tests.
    async fn add_tests_that_base_missed(&mut self) -> StepResult<()> {
        let unreached = self.tests_under_old_settings().await?;
        let facts = Arc::make_mut(&mut self.facts);
        facts.base_run.report.tests.extend(unreached);

        let unrun_files = self.files_that_never_load().await?;
        Arc::make_mut(&mut self.facts).unrun_files = unrun_files;
        Ok(())
    }

    /// Calls `examine` on a blocking thread, since parsing sources is slow.
    pub async fn examine<T: Send + 'static>(
        &self,
        examine: impl FnOnce(&Facts) -> T + Send + 'static,
    ) -> StepResult<T> {
        let facts = self.facts.clone();
        on_disk("comparing the tests", move || Ok(examine(&facts))).await
    }

    pub async fn count_tests(&self) -> StepResult<Option<TestCount>> {
        self.examine(Facts::count_tests).await
    }

    /// What a probe's result is remembered under.
    pub fn subject(&self, probe: &str) -> String {
        let allowed = self.project.worker.task.run.tests_that_may_change();
        format!("{probe} {} {} {allowed:?}", self.base, self.commit)
    }

    /// Runs the checks with `edits` on `commit`, which is the trial's commit or its base.
    pub async fn run_edited(
        &self,
        commit: &str,
        edits: &Edits,
        expect: Expect,
    ) -> StepResult<SuiteRun> {
        let checkout = self.project.lock_checkout().await;
        checkout.open_edited(commit, self.base, edits).await?;
        let mut place = checkout.place(commit);
        if expect == Expect::Red {
            let facts = &self.facts;
            let usual = facts.base_run.checks.iter().chain(&facts.commit_run.checks);
            place = place.expecting_failure(usual);
        }

        let before = checkout.checksums(edits.paths()).await?;
        let mut run = self.project.run_suite(place, AfterFailure::GoOn).await?;
        let after = checkout.checksums(edits.paths()).await?;
        for (path, checksum) in before {
            if after.get(&path).is_some_and(|new| *new != checksum) {
                run.rewritten_tests.push(path);
            }
        }
        Ok(run)
    }
}

async fn read_edited_files(
    project: &OpenProject<'_>,
    base: &str,
    commit: &str,
    base_run: &SuiteRun,
) -> StepResult<Vec<EditedFile>> {
    let repository = &project.repository;
    let is_listed = path_matcher(&project.settings.tests);
    let may_change = path_matcher(project.worker.task.run.tests_that_may_change());
    let commands = project.settings.verify.join(" ");
    let base_tests = &base_run.report.tests;
    let reported: HashSet<_> = base_tests.iter().map(|test| &*test.file).collect();
    let is_test = |path: &str| is_listed(path) || (reported.contains(path) && !is_code(path));

    // A test that becomes something else has been deleted, and not moved.
    let mut old_paths = HashMap::new();
    for (old, new) in repository.renames(base, commit).await? {
        if is_test(&old) == is_test(&new) {
            old_paths.insert(new, old);
        }
    }
    let moved_away: HashSet<_> = old_paths.values().collect();

    let mut files = Vec::new();
    let mut bytes_read = 0;
    for changed in repository.changed_files(base, commit).await? {
        if moved_away.contains(&changed.path) {
            continue;
        }
        let old_path = old_paths
            .get(&changed.path)
            .unwrap_or(&changed.path)
            .clone();
        let mut file = EditedFile {
            is_new: changed.is_new && old_path == changed.path,
            is_deleted: changed.is_deleted,
            is_test: is_test(&old_path),
            is_named_by_verify: commands.contains(&old_path),
            may_change: may_change(&old_path),
            path: changed.path,
            old_path,
            ..EditedFile::default()
        };
        if bytes_read < MAX_TEXT_BYTES {
            let (old_text, new_text) = tokio::try_join!(
                repository.read_text(base, &file.old_path),
                repository.read_text(commit, &file.path)
            )?;
            file.old_text = old_text.unwrap_or_default();
            file.new_text = new_text.unwrap_or_default();
            bytes_read += file.old_text.len() + file.new_text.len();
        }
        files.push(file);
    }
    Ok(files)
}
