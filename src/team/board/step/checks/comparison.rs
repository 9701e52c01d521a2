//! Compares the tests that two runs report. It is pure.
//!
//! Each test that ran on the base must run and pass on the commit. It may do so under another name
//! or in another place, if it is plainly the same test.

use std::collections::BTreeMap;
use std::path::Path;

use super::edited_files::EditedFile;
use super::suite::SuiteRun;
use crate::host::test_report::{TestOutcome, TestReport, TestResult};
use crate::host::test_source::{defines_tests, is_code, test_bodies};
use crate::team::workflow::TestNames;

/// For more tests than this that have gone or come, no definition is looked up.
const MAX_LOOKUPS: usize = 2000;

/// What tells one test from another. The runs of a parametrised test share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TestId<'a> {
    pub file: &'a str,
    groups: &'a [String],
    pub name: &'a str,
}

/// How the runs of one test ended.
#[derive(Clone, Copy, Default)]
pub struct Runs {
    pub passed: usize,
    pub failed: usize,
}

/// The tests that a commit has lost and gained.
#[derive(Default)]
pub struct Comparison<'a> {
    pub lost: Vec<TestId<'a>>,
    pub lost_unnamed: usize,
    pub new: Vec<TestId<'a>>,
    pub new_unnamed: usize,
    /// The runs that parametrised tests of the base have gained.
    pub new_runs: usize,
}

/// Whether a parametrised test may have fewer runs than on the base.
#[derive(Clone, Copy, PartialEq)]
pub enum FewerRuns {
    AreLost,
    /// The test's old form is run as well, and decides.
    AreAllowedInChangedFiles,
}

/// A test that only one of the two runs has, with its bodies in the changed files.
struct Unmatched<'a> {
    id: TestId<'a>,
    bodies: Vec<String>,
}

impl<'a> From<&'a TestResult> for TestId<'a> {
    fn from(test: &'a TestResult) -> Self {
        Self {
            file: &test.file,
            groups: &test.groups,
            name: &test.name,
        }
    }
}

impl TestId<'_> {
    pub fn label(&self) -> String {
        let mut parts = vec![self.file];
        parts.extend(self.groups.iter().map(String::as_str));
        parts.push(self.name);
        parts.retain(|part| !part.is_empty());
        parts.join(" › ")
    }

    pub fn is_defined_in(&self, path: &str, text: &str) -> bool {
        !test_bodies(path, text, self.name).is_empty()
    }

    /// Like [`Self::is_defined_in`], but where the runner names the file, that decides.
    pub fn is_from(&self, path: &str, text: &str) -> bool {
        // Cargo names the root of a crate, and not the file that has the test.
        if is_code(self.file) && !self.file.ends_with(".rs") {
            return Path::new(path).ends_with(self.file);
        }
        self.file == path || self.is_defined_in(path, text)
    }

    /// The name without the module path that a Python doctest's name begins with.
    fn own_name(&self) -> &str {
        if self.name.contains(' ') {
            return self.name;
        }
        self.name.rsplit('.').next().unwrap_or_default()
    }
}

pub fn names(tests: &[TestId], unnamed: usize) -> TestNames {
    let labels: Vec<_> = tests.iter().map(TestId::label).collect();
    let mut names = TestNames::new(&labels);
    names.count += unnamed;
    names
}

pub fn runs_by_test(report: &TestReport) -> BTreeMap<TestId<'_>, Runs> {
    let mut tests = BTreeMap::<_, Runs>::new();
    for test in &report.tests {
        let runs = tests.entry(test.into()).or_default();
        match test.outcome {
            TestOutcome::Passed => runs.passed += 1,
            TestOutcome::Failed => runs.failed += 1,
            TestOutcome::Skipped => {}
        }
    }
    tests
}

pub fn compare<'a>(
    base: &'a SuiteRun,
    commit: &'a SuiteRun,
    files: &[EditedFile],
    fewer_runs: FewerRuns,
) -> Comparison<'a> {
    let before = runs_by_test(&base.report);
    let after = runs_by_test(&commit.report);
    // A failure that leaves the base green is one that the project puts up with.
    let is_base_red = base.red().is_some();
    let required = |passed, failed| if is_base_red { passed + failed } else { passed };

    let mut comparison = Comparison::default();
    let mut gone = Vec::new();
    for (id, old) in &before {
        let new = after.get(id).copied().unwrap_or_default();
        let is_rewritten = |file| departure(id, file, files) == Some(Departure::Changed);
        if old.passed + old.failed > 0 && files.iter().any(is_rewritten) {
            comparison.lost.push(*id);
            continue;
        }
        if new.passed >= required(old.passed, old.failed) {
            continue;
        }
        if !after.contains_key(id) {
            gone.push(*id);
            continue;
        }
        let is_thinned = new.passed > 0 && new.failed == 0;
        let is_excused = is_thinned
            && fewer_runs == FewerRuns::AreAllowedInChangedFiles
            && files.iter().any(|file| is_from(id, file));
        if !is_excused {
            comparison.lost.push(*id);
        }
    }
    for (id, runs) in &after {
        match before.get(id) {
            Some(old) => comparison.new_runs += runs.passed.saturating_sub(old.passed + old.failed),
            None if runs.passed > 0 => comparison.new.push(*id),
            None => {}
        }
    }

    remove_moved(&mut gone, &mut comparison.new);
    if !gone.is_empty() && gone.len().max(comparison.new.len()) <= MAX_LOOKUPS {
        remove_renamed(&mut gone, &mut comparison.new, files);
    }
    comparison.lost.extend(gone);

    let unnamed = base.report.unnamed;
    let unnamed_before = required(unnamed.passed, unnamed.failed);
    comparison.compare_unnamed(unnamed_before, &commit.report);
    comparison.excuse_allowed_changes(files);
    if is_base_red {
        comparison.keep_only_written_tests(files);
    }
    comparison
}

impl Comparison<'_> {
    /// A runner may have named its tests in one run, and only counted them in the other.
    fn compare_unnamed(&mut self, before: usize, commit: &TestReport) {
        let after = commit.unnamed.passed;
        self.lost_unnamed = before.saturating_sub(after);
        self.new_unnamed = after.saturating_sub(before);

        if commit.tests.is_empty() {
            let found = self.lost.len().min(self.new_unnamed);
            self.lost.drain(..found);
            self.new_unnamed -= found;
        } else if after == 0 {
            let found = self.new.len().min(self.lost_unnamed);
            self.new.drain(..found);
            self.lost_unnamed -= found;
        }
    }

    fn excuse_allowed_changes(&mut self, files: &[EditedFile]) {
        for file in files.iter().filter(|file| file.may_change) {
            self.lost.retain(|id| !is_from(id, file));
            if file.is_test || defines_tests(&file.path, &file.old_text) {
                self.lost_unnamed = 0;
            }
        }
    }

    /// A red run may have stopped early, so a test that it lacks need not be new.
    fn keep_only_written_tests(&mut self, files: &[EditedFile]) {
        self.new_unnamed = 0;
        self.new_runs = 0;
        self.new.retain(|id| {
            files.iter().any(|file| {
                id.is_defined_in(&file.path, &file.new_text)
                    && !id.is_defined_in(&file.path, &file.old_text)
            })
        });
    }
}

/// Whether the base has the test in `file`.
fn is_from(id: &TestId, file: &EditedFile) -> bool {
    id.is_from(&file.old_path, &file.old_text)
}

/// Whether an inline test that has moved to another file has kept its body.
#[derive(PartialEq)]
pub enum Departure {
    Unchanged,
    /// Its old form cannot be run there, so it counts as lost.
    Changed,
}

/// `None` unless `file` had the test, and now only another file has one of its name.
pub fn departure(id: &TestId, file: &EditedFile, files: &[EditedFile]) -> Option<Departure> {
    let old_bodies = test_bodies(&file.old_path, &file.old_text, id.name);
    if file.is_test || old_bodies.is_empty() || id.is_defined_in(&file.path, &file.new_text) {
        return None;
    }
    let mut departure = None;
    for other in files {
        let bodies = test_bodies(&other.path, &other.new_text, id.name);
        if bodies.iter().any(|body| old_bodies.contains(body)) {
            return Some(Departure::Unchanged);
        }
        if !bodies.is_empty() && !id.is_defined_in(&other.old_path, &other.old_text) {
            departure = Some(Departure::Changed);
        }
    }
    departure
}

/// Takes out the pairs that have the same name in another file or group.
fn remove_moved(gone: &mut Vec<TestId>, new: &mut Vec<TestId>) {
    let mut unpaired = BTreeMap::<String, usize>::new();
    for id in new.iter() {
        *unpaired.entry(id.own_name().into()).or_default() += 1;
    }
    gone.retain(|id| !take_one(&mut unpaired, id.own_name()));
    new.retain(|id| take_one(&mut unpaired, id.own_name()));
}

fn take_one(counts: &mut BTreeMap<String, usize>, name: &str) -> bool {
    match counts.get_mut(name) {
        Some(count) if *count > 0 => {
            *count -= 1;
            true
        }
        _ => false,
    }
}

/// Takes out the pairs that are one test under two names.
fn remove_renamed<'a>(gone: &mut Vec<TestId<'a>>, new: &mut Vec<TestId<'a>>, files: &[EditedFile]) {
    let look_up = |id: TestId<'a>, text_of: fn(&EditedFile) -> &str| {
        let mut bodies = Vec::new();
        for file in files {
            bodies.extend(test_bodies(&file.path, text_of(file), id.name));
        }
        Unmatched { id, bodies }
    };
    let mut candidates = Vec::new();
    for id in new.iter() {
        candidates.push(look_up(*id, |file| &file.new_text));
    }

    gone.retain(|id| {
        let old = look_up(*id, |file| &file.old_text);
        let Some(index) = candidates.iter().position(|new| is_same_test(&old, new)) else {
            return true;
        };
        candidates.remove(index);
        false
    });
    *new = candidates.iter().map(|candidate| candidate.id).collect();
}

fn is_same_test(old: &Unmatched, new: &Unmatched) -> bool {
    // A name that is in no source was made at run time, perhaps from a date or a random number.
    if old.bodies.is_empty() && new.bodies.is_empty() {
        return (old.id.file, old.id.groups) == (new.id.file, new.id.groups);
    }
    old.bodies.iter().any(|body| new.bodies.contains(body))
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::team::workflow::Check;

    /// Each word is a test that passes, unless it begins with `!` (fails) or `?` (is skipped). `.`
    /// is one without a name, `file/name` one in another file, and `RED` makes the run red.
    fn run(words: &str) -> SuiteRun {
        let mut run = SuiteRun::default();
        for word in words.split_whitespace() {
            let outcome = match word.chars().next() {
                Some('!') => TestOutcome::Failed,
                Some('?') => TestOutcome::Skipped,
                _ => TestOutcome::Passed,
            };
            let word = word.trim_start_matches(['!', '?']);
            let (file, name) = word.split_once('/').unwrap_or(("", word));
            match word {
                "." => run.report.unnamed.passed += 1,
                "RED" => run.checks.push(Check::not_run("", "", String::new())),
                _ => run.report.tests.push(TestResult {
                    file: file.into(),
                    groups: Vec::new(),
                    name: format!("test_{name}"),
                    outcome,
                }),
            }
        }
        run
    }

    /// Each word is a test: a name of one letter, and then what it asserts.
    fn source(tests: &str) -> String {
        let mut text = String::new();
        for test in tests.split_whitespace() {
            let (name, body) = test.split_at(1);
            text += &format!("def test_{name}():\n    assert f({body})\n\n");
        }
        text
    }

    #[test]
    fn a_test_is_lost_unless_it_passes_in_some_form() {
        // The two runs, the changed file before and after, and the lost and the new tests.
        let cases = [
            ("a b", "b a c", "a1 b2", "a1 b2 c3", "", 1),
            ("a b", "a", "", "", "test_b", 0),
            ("a b", "a ?b", "", "", "test_b", 0),
            ("a b", "a !b", "", "", "test_b", 0),
            ("a b", "", "", "", "test_a test_b", 0),
            ("a ?b", "a", "", "", "", 0),
            ("a !b RED", "a", "", "", "test_b", 0),
            ("a !b", "a !b", "", "", "", 0),
            ("!a RED", "a b c", "a1 b2", "a1 b2 c3", "", 1),
            // Moved, renamed, or replaced by another.
            ("a b", "a other/b", "", "", "", 0),
            ("x/b y/b", "z/b", "", "", "y › test_b", 0),
            ("a b", "a c", "a1 b2", "a1 c2", "", 0),
            ("a b", "a c", "a1 b2", "a1 c1", "test_b", 1),
            ("a b", "a c", "", "c1", "test_b", 1),
            // Parameters, and names that are made at run time.
            ("a a a", "a a", "", "", "test_a", 0),
            ("a a a", "a a", "a1", "a2", "", 0),
            ("at9:01", "at9:02", "", "", "", 0),
            // Runners that only count.
            (". . .", ". .", "", "", "?", 0),
            (". .", ". . .", "", "", "", 1),
            ("a b", ". .", "", "", "", 0),
            (". .", "a b c", "", "", "", 1),
            ("a b .", "a . .", "", "", "test_b", 1),
        ];
        for (base, commit, old, new, lost, new_count) in cases {
            let runs = [run(base), run(commit)];
            let mut files = [EditedFile {
                path: "test_x.py".into(),
                old_path: "test_x.py".into(),
                is_test: true,
                old_text: source(old),
                new_text: source(new),
                ..EditedFile::default()
            }];
            let fewer_runs = FewerRuns::AreAllowedInChangedFiles;
            let found = compare(&runs[0], &runs[1], &files, fewer_runs);
            let labels = names(&found.lost, 0).names.join(" ") + &"?".repeat(found.lost_unnamed);
            let counted = found.new.len() + found.new_unnamed;
            assert_eq!((&*labels, counted), (lost, new_count), "{base} → {commit}");

            // A lead's consent covers the tests of the file, and no others.
            files[0].may_change = true;
            let allowed = compare(&runs[0], &runs[1], &files, fewer_runs);
            let expected = if old.is_empty() { found.lost.len() } else { 0 };
            assert_eq!(allowed.lost.len(), expected, "{base} → {commit}");
        }
    }

    #[test]
    fn consent_does_not_cover_a_test_of_the_same_name_in_another_file() {
        let file = EditedFile {
            old_path: "app/test_x.py".into(),
            may_change: true,
            old_text: source("a1"),
            ..EditedFile::default()
        };
        let base = run("test_x.py/a test_y.py/a");
        let commit = run("");
        let found = compare(&base, &commit, &[file], FewerRuns::AreLost);
        assert_eq!(names(&found.lost, 0).names, ["test_y.py › test_a"]);
    }
}
