//! The probe that runs the base's tests on the new code, since weakening a test is the easiest way
//! to pass it.

use std::collections::BTreeSet;

use super::comparison::{self, Departure, FewerRuns};
use super::edited_files::with_old_tests;
use super::shared_checkout::Edits;
use super::suite::{RESULT_LIFETIME, SuiteRun};
use super::trial::{Expect, Facts, Trial};
use crate::config::path_matcher;
use crate::host::test_source::{defines_tests, test_bodies};
use crate::team::board::step::outcome::StepResult;
use crate::team::workflow::OldTests;

const MAX_FILES_NAMED: usize = 20;

impl Trial<'_> {
    /// `None` if the commit has the base's tests as they are.
    pub async fn run_old_tests(&self) -> StepResult<Option<OldTests>> {
        let subject = self.subject("old tests");
        if let Some(old_tests) = self.project.recall(&subject).await? {
            return Ok(Some(old_tests));
        }

        let mut old_tests = self.run_with_old_tests().await?;
        old_tests.rewritten = self.rewritten_tests(old_tests.rewritten);
        if old_tests.files.is_empty() {
            old_tests.files.clone_from(&old_tests.rewritten);
        }
        if old_tests.files.is_empty() {
            return Ok(None);
        }

        // A failure is not remembered, since a test may fail by chance.
        if !old_tests.have_failed() {
            self.project
                .remember(&subject, &old_tests, RESULT_LIFETIME)
                .await?;
        }
        Ok(Some(old_tests))
    }

    /// Puts the base's tests back and runs the checks, unless there is nothing to put back.
    async fn run_with_old_tests(&self) -> StepResult<OldTests> {
        let edits = self.examine(plan_edits).await?;
        let files = edits.paths();
        if files.is_empty() {
            return Ok(OldTests::default());
        }
        let run = self.run_edited(self.commit, &edits, Expect::Green).await?;

        // A source file that was given its old inline tests is no test file, so the checks may
        // change it.
        let is_test = path_matcher(&self.project.settings.tests);
        let written = edits.written.iter().map(|(path, _)| path);
        let source_files: Vec<_> = written.filter(|path| !is_test(path)).collect();
        let mut rewritten = run.rewritten_tests.clone();
        rewritten.retain(|path| !source_files.contains(&path));

        let mut old_tests = self.examine(move |facts| judge(facts, &run, files)).await?;
        old_tests.rewritten = rewritten;
        Ok(old_tests)
    }

    /// The test files whose rewriting is a loss. The commit's own run has rewritten them, or they
    /// are among those rewritten `in_probe`.
    fn rewritten_tests(&self, in_probe: Vec<String>) -> Vec<String> {
        let mut rewritten = self.facts.commit_run.rewritten_tests.clone();
        // What the checks do to the commit's own changes, such as formatting them, is no loss.
        rewritten.retain(|path| self.facts.files.iter().all(|file| file.path != *path));
        rewritten.extend(in_probe);

        let may_change = path_matcher(self.project.worker.task.run.tests_that_may_change());
        let on_base = &self.facts.base_run.rewritten_tests;
        rewritten.retain(|path| !on_base.contains(path) && !may_change(path));
        rewritten.truncate(MAX_FILES_NAMED);
        rewritten
    }
}

fn plan_edits(facts: &Facts) -> Edits {
    let emptied = files_with_tests_moved_out(facts);
    with_old_tests(&facts.files, facts.base_run.is_counted(), &emptied)
}

/// The source files that have moved inline tests to other files, and have changed none.
fn files_with_tests_moved_out(facts: &Facts) -> Vec<&str> {
    let reported = comparison::runs_by_test(&facts.base_run.report);
    let mut paths = Vec::new();
    for file in facts.files.iter().filter(|file| !file.is_test) {
        let mut has_moved_test = false;
        let mut has_changed_test = false;
        for id in reported.keys() {
            let old_bodies = test_bodies(&file.old_path, &file.old_text, id.name);
            if old_bodies.is_empty() {
                continue;
            }
            if comparison::departure(id, file, &facts.files) == Some(Departure::Unchanged) {
                has_moved_test = true;
            } else if old_bodies != test_bodies(&file.path, &file.new_text, id.name) {
                has_changed_test = true;
            }
        }
        if has_moved_test && !has_changed_test {
            paths.push(file.path.as_str());
        }
    }
    paths
}

/// Where the tests are counted, they decide. The run may be red for a linter or for coverage.
fn judge(facts: &Facts, run: &SuiteRun, mut files: Vec<String>) -> OldTests {
    let mut found = comparison::compare(&facts.base_run, run, &facts.files, FewerRuns::AreLost);
    if run.red().is_none() {
        // What the commit's own run lacks as well has not failed for being in its old form.
        let on_commit = facts.compare();
        let lost_anyway = BTreeSet::from_iter(&on_commit.lost);
        found.lost.retain(|id| !lost_anyway.contains(id));
        found.lost_unnamed = found.lost_unnamed.saturating_sub(on_commit.lost_unnamed);
    }
    let failed = comparison::names(&found.lost, found.lost_unnamed);

    let mut red = None;
    if failed.count > 0 || has_uncounted_tests(facts) {
        red = run.checks.iter().rfind(|check| !check.is_green()).cloned();
    }
    files.truncate(MAX_FILES_NAMED);
    OldTests {
        files,
        red,
        failed,
        rewritten: Vec::new(),
    }
}

/// Whether a changed test may be one that no runner reports, such as a shell script.
fn has_uncounted_tests(facts: &Facts) -> bool {
    let reported = comparison::runs_by_test(&facts.base_run.report);
    if reported.is_empty() {
        let mut files = facts.files.iter();
        return !facts.base_run.is_counted() || files.any(|file| file.is_test && !file.is_new);
    }
    facts.files.iter().any(|file| {
        // Anything else is a helper or data, whose effect shows in the tests that use it.
        let is_run = file.is_script() || defines_tests(&file.path, &file.old_text);
        let mut tests = reported.keys();
        file.is_test
            && !file.is_new
            && !file.may_change
            && is_run
            && !tests.any(|id| id.is_from(&file.old_path, &file.old_text))
    })
}
