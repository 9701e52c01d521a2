//! The probe that runs the commit's tests on the base's code, to learn whether any of them would
//! notice if the change were taken out again.

use std::collections::BTreeSet;

use super::comparison::{self, TestId, runs_by_test};
use super::edited_files::{has_changed_test_file, with_old_code};
use super::shared_checkout::Edits;
use super::suite::{RESULT_LIFETIME, SuiteRun};
use super::trial::{Expect, Facts, Trial};
use crate::team::board::step::outcome::StepResult;
use crate::team::workflow::Pin;

impl Trial<'_> {
    /// The result, if it is known without a further run.
    pub async fn known_pin(&self) -> StepResult<Option<Pin>> {
        if let Some(pin) = self.project.recall(&self.subject("pin")).await? {
            return Ok(Some(pin));
        }
        self.examine(|facts| {
            let edits = with_old_code(&facts.files);
            if !changes_code(facts, &edits) {
                Some(Pin::default())
            } else if !changes_tests(facts, &edits) {
                Some(judge(facts, &facts.base_run))
            } else {
                None
            }
        })
        .await
    }

    pub async fn find_pin(&self) -> StepResult<Pin> {
        if let Some(pin) = self.known_pin().await? {
            return Ok(pin);
        }
        let edits = self.examine(|facts| with_old_code(&facts.files)).await?;
        let run = self.run_edited(self.commit, &edits, Expect::Red).await?;
        let pin = self.examine(move |facts| judge(facts, &run)).await?;
        self.project
            .remember(&self.subject("pin"), &pin, RESULT_LIFETIME)
            .await?;
        Ok(pin)
    }
}

/// `edits` are those that put the base's code back.
fn changes_code(facts: &Facts, edits: &Edits) -> bool {
    let is_as_committed = |(path, text): &(String, String)| {
        let mut files = facts.files.iter();
        files.any(|file| file.path == *path && file.new_text == *text)
    };
    !edits.removed.is_empty()
        || !edits.from_base.is_empty()
        || !edits.written.iter().all(is_as_committed)
}

fn changes_tests(facts: &Facts, edits: &Edits) -> bool {
    !edits.written.is_empty() || has_changed_test_file(&facts.files)
}

/// Whether the test is an inline one of a source file that the commit adds.
fn is_in_new_source(facts: &Facts, id: &TestId) -> bool {
    let mut files = facts.files.iter();
    files.any(|file| file.is_new && !file.is_test && id.is_defined_in(&file.path, &file.new_text))
}

/// `without_change` is a run of the commit's tests on the base's code.
fn judge(facts: &Facts, without_change: &SuiteRun) -> Pin {
    let before = runs_by_test(&without_change.report);
    let new_tests = BTreeSet::from_iter(facts.compare().new);
    let red = without_change
        .checks
        .iter()
        .rfind(|check| !check.is_green());

    let mut tests = Vec::new();
    for (id, runs) in runs_by_test(&facts.commit_run.report) {
        let has_failed = match before.get(&id) {
            Some(old_runs) => old_runs.failed > 0,
            // It could not be built or loaded, or it lives in a file that the change adds.
            None if new_tests.contains(&id) => red.is_some() || is_in_new_source(facts, &id),
            None => false,
        };
        if has_failed && runs.passed > 0 && runs.failed == 0 {
            tests.push(id);
        }
    }
    let tests = comparison::names(&tests, without_change.report.unnamed.failed);

    // If every test has passed, the run is red for a linter or the like.
    let has_all_passed = facts.commit_run.is_counted()
        && tests.count == 0
        && without_change.passed_count() >= facts.commit_run.passed_count();
    if has_all_passed {
        return Pin::default();
    }
    Pin {
        red: red.cloned(),
        tests,
    }
}
