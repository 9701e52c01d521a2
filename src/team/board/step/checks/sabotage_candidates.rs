//! Chooses the files whose sabotage a base's checks are most likely to notice.

use std::collections::BTreeSet;

use super::trial::Trial;
use crate::config::path_matcher;
use crate::host::test_report::{TestOutcome, TestResult};
use crate::host::test_source::{defines_tests, is_code, test_bodies};
use crate::team::board::step::outcome::StepResult;

/// At most this many files are sabotaged on one base.
const MAX_FILES_TRIED: usize = 3;
/// To choose those, this many tests are looked up, and this many files read for each purpose.
const MAX_TESTS_LOOKED_UP: usize = 6;
const MAX_FILES_READ: usize = 20;

pub fn extension(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or_default();
    name.rsplit_once('.').unwrap_or_default().1
}

impl Trial<'_> {
    /// Only files that the commit keeps. The last one is a source file, in case the tests are
    /// somewhere unexpected.
    pub async fn sabotage_candidates(&self) -> StepResult<Vec<String>> {
        let mut tests = self.files_of_reported_tests().await?;
        tests.extend(self.likely_test_files().await?);
        let mut sources = Vec::new();
        for file in &self.facts.files {
            if file.is_deleted {
                tests.retain(|path| *path != file.path);
            } else if !file.is_new && !file.is_test && is_code(&file.path) {
                sources.push(file.old_path.clone());
            }
        }
        let mut seen = BTreeSet::new();
        tests.retain(|path| seen.insert(path.clone()));

        // Another command of `verify` may run the tests of another language.
        if self.project.settings.verify.len() > 1
            && let Some(first) = tests.first()
            && let Some(index) = tests
                .iter()
                .position(|path| extension(path) != extension(first))
        {
            tests.swap(1, index);
        }
        let spare_tests = tests.split_off(tests.len().min(MAX_FILES_TRIED - 1));
        sources.retain(|path| !tests.contains(path));
        let mut candidates = [tests, sources, spare_tests].concat();
        candidates.truncate(MAX_FILES_TRIED);
        Ok(candidates)
    }

    /// The files that define tests which have passed on the base.
    async fn files_of_reported_tests(&self) -> StepResult<Vec<String>> {
        let repository = &self.project.repository;
        let is_test = path_matcher(&self.project.settings.tests);
        let mut suites = BTreeSet::new();
        let mut tests: Vec<_> = self.facts.base_run.report.tests.iter().collect();
        tests.retain(|test| test.outcome == TestOutcome::Passed && suites.insert(&test.file));
        // A doctest's file is a module, in which a runner may look for no other test.
        tests.sort_by_key(|test| !is_test(&test.file));

        let mut files = Vec::new();
        for TestResult { file, name, .. } in tests.into_iter().take(MAX_TESTS_LOOKED_UP) {
            let mut paths = repository.files_containing(self.base, name).await?;
            paths.retain(|path| is_code(path));
            paths.sort_by_key(|path| path != file);
            for path in paths.into_iter().take(MAX_FILES_READ) {
                let text = repository.read_text(self.base, &path).await?;
                if !test_bodies(&path, &text.unwrap_or_default(), name).is_empty() {
                    files.push(path);
                    break;
                }
            }
        }
        Ok(files)
    }

    /// The files that `verify` names, and the project's test files. Helpers come last.
    async fn likely_test_files(&self) -> StepResult<Vec<String>> {
        let repository = &self.project.repository;
        let settings = self.project.settings;
        let is_test = path_matcher(&settings.tests);
        let commands = settings.verify.join(" ");
        let is_named = |path: &str| {
            let mut words = commands.split([' ', ';', '&', '"', '\'']);
            words.any(|word| word.trim_start_matches("./") == path)
        };

        let mut paths = repository.list_files(self.base).await?;
        paths.retain(|path| (is_test(path) && is_code(path)) || is_named(path));
        paths.sort_by_cached_key(|path| (!is_test(path), !is_named(path)));
        // The first of each language goes ahead, so that none is cut off.
        let mut extensions = BTreeSet::new();
        let (firsts, rest): (Vec<_>, Vec<_>) = paths
            .into_iter()
            .partition(|path| extensions.insert(extension(path).to_owned()));
        let mut paths = [firsts, rest].concat();
        paths.truncate(MAX_FILES_READ);

        let mut likely = Vec::new();
        let mut others = Vec::new();
        for path in paths {
            let text = repository
                .read_text(self.base, &path)
                .await?
                .unwrap_or_default();
            if defines_tests(&path, &text) || (is_named(&path) && is_test(&path)) {
                likely.push(path);
            } else if !text.trim().is_empty() {
                others.push(path);
            }
        }
        Ok([likely, others].concat())
    }
}
