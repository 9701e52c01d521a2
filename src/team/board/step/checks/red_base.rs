//! Finds the tests of a red base that its own run never reached. They must pass on the commit too,
//! or switching one off would pass for a fix.

use super::comparison::runs_by_test;
use super::edited_files::with_old_settings;
use super::suite::RESULT_LIFETIME;
use super::trial::{Expect, Facts, Trial};
use crate::config::path_matcher;
use crate::host::test_report::{TestOutcome, TestReport, TestResult};
use crate::host::test_source::{defines_tests, is_code};
use crate::team::board::step::outcome::StepResult;

/// At most this many of the test files that a failure names are read.
const MAX_FILES_READ: usize = 50;

impl Trial<'_> {
    /// The tests that run on the commit's code under the base's settings, but that the base does
    /// not report and the commit does not pass.
    pub async fn tests_under_old_settings(&self) -> StepResult<Vec<TestResult>> {
        let edits = with_old_settings(&self.facts.files);
        let setting_count = edits.paths().len();
        if setting_count == 0 || setting_count == self.facts.files.len() {
            return Ok(Vec::new());
        }
        let subject = self.subject("old settings");
        if let Some(tests) = self.project.recall(&subject).await? {
            return Ok(tests);
        }

        let run = self.run_edited(self.commit, &edits, Expect::Red).await?;
        let tests = self
            .examine(move |facts| unknown_tests(facts, &run.report))
            .await?;
        self.project
            .remember(&subject, &tests, RESULT_LIFETIME)
            .await?;
        Ok(tests)
    }

    /// The test files that the base's failure names, and of which neither run reports a test. They
    /// could not be loaded on the base, and are left out on the commit.
    pub async fn files_that_never_load(&self) -> StepResult<Vec<String>> {
        let facts = &self.facts;
        let repository = &self.project.repository;
        let is_test = path_matcher(&self.project.settings.tests);
        let may_change = path_matcher(self.project.worker.task.run.tests_that_may_change());
        let is_in_failure = |path: &str| {
            let mut checks = facts.base_run.checks.iter();
            checks.any(|check| !check.is_green() && check.output.contains(path))
        };
        if facts.commit_run.report.tests.is_empty() {
            return Ok(Vec::new());
        }

        let mut paths = repository.list_files(self.base).await?;
        paths.retain(|path| is_test(path) && is_code(path) && !may_change(path));
        paths.retain(|path| is_in_failure(path));
        let mut files = Vec::new();
        for path in paths.into_iter().take(MAX_FILES_READ) {
            let text = repository
                .read_text(self.base, &path)
                .await?
                .unwrap_or_default();
            let file = path.clone();
            let is_unrun = move |facts: &Facts| {
                defines_tests(&file, &text) && !has_reported_test(facts, &file, &text)
            };
            if self.examine(is_unrun).await? {
                files.push(path);
            }
        }
        Ok(files)
    }
}

fn unknown_tests(facts: &Facts, report: &TestReport) -> Vec<TestResult> {
    let on_base = runs_by_test(&facts.base_run.report);
    let on_commit = runs_by_test(&facts.commit_run.report);
    let mut tests = Vec::new();
    for test in &report.tests {
        let id = test.into();
        let has_passed = on_commit.get(&id).is_some_and(|runs| runs.passed > 0);
        if test.outcome != TestOutcome::Skipped && !on_base.contains_key(&id) && !has_passed {
            tests.push(test.clone());
        }
    }
    tests
}

fn has_reported_test(facts: &Facts, path: &str, text: &str) -> bool {
    let mut ids = runs_by_test(&facts.base_run.report);
    ids.extend(runs_by_test(&facts.commit_run.report));
    let moved = facts.files.iter().find(|file| file.old_path == path);
    let new_path = moved.map_or(path, |file| &file.path);
    ids.keys()
        .any(|id| id.is_from(path, text) || id.is_from(new_path, text))
}
