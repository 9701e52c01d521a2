//! What is known of the tests that a command ran.

use serde::{Deserialize, Serialize};

use crate::base::secret::redact;

/// The most tests that a report names. The rest are counted.
pub(super) const MAX_TESTS: usize = 200_000;
const MAX_NAME_CHARS: usize = 300;
pub(super) const MAX_GROUPS: usize = 16;

/// The tests that a command ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestReport {
    /// One entry for each run of a test: a parametrised test appears once per parameter set, under
    /// the same name.
    pub tests: Vec<TestResult>,
    /// Tests that a runner only counted, as `cargo test -q` does. None of them is in `tests`.
    pub unnamed: Tally,
}

/// How many tests passed and how many failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
}

/// One run of one test.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestResult {
    /// The file relative to the checkout if the runner tells, else the test binary without its
    /// hash, the package or the class. May be empty.
    pub file: String,
    /// The modules, classes, `describe` blocks or parent tests around it, outermost first.
    pub groups: Vec<String>,
    /// Its own name, without line numbers, durations or generated parameters.
    pub name: String,
    pub outcome: TestOutcome,
}

/// How a run of a test ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TestOutcome {
    /// Also on a retry.
    Passed,
    Failed,
    /// Also ignored, to do, or expected to fail.
    Skipped,
}

/// A test runner whose reports can be read.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub(super) enum Runner {
    Cargo,
    Go,
    Jest,
    Node,
    Pytest,
    Unittest,
    Vitest,
}

/// One run of one runner. Hooks write these as lines of JSON.
#[derive(Debug, Deserialize)]
pub(super) struct Run {
    pub runner: Runner,
    pub tests: Vec<TestResult>,
    #[serde(skip)]
    pub unnamed: Tally,
}

impl Run {
    pub fn named(runner: Runner, tests: Vec<TestResult>) -> Self {
        let unnamed = Tally::default();
        Self {
            runner,
            tests,
            unnamed,
        }
    }

    /// A run whose summary gave `total`, of which `tests` are known by name.
    pub fn counted(runner: Runner, tests: Vec<TestResult>, total: Tally) -> Self {
        let unnamed = total.minus(Tally::of(&tests));
        Self {
            runner,
            tests,
            unnamed,
        }
    }

    pub fn total(&self) -> Tally {
        self.unnamed.plus(Tally::of(&self.tests))
    }
}

impl Tally {
    pub(super) fn of(tests: &[TestResult]) -> Self {
        let count = |outcome| tests.iter().filter(|test| test.outcome == outcome).count();
        Self {
            passed: count(TestOutcome::Passed),
            failed: count(TestOutcome::Failed),
        }
    }

    /// Reads a summary such as `1 failed, 2 passed`.
    pub(super) fn from_summary(summary: &str) -> Self {
        Self {
            passed: number_before(summary, " passed"),
            failed: number_before(summary, " failed"),
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            passed: self.passed.saturating_add(other.passed),
            failed: self.failed.saturating_add(other.failed),
        }
    }

    pub(super) fn minus(self, other: Self) -> Self {
        Self {
            passed: self.passed.saturating_sub(other.passed),
            failed: self.failed.saturating_sub(other.failed),
        }
    }
}

fn number_before(text: &str, word: &str) -> usize {
    let Some((before, _)) = text.split_once(word) else {
        return 0;
    };
    parse_count(before.rsplit(' ').next().unwrap_or_default())
}

/// Reads at most 32 bits, so that sums of counts cannot overflow.
pub(super) fn parse_count(digits: &str) -> usize {
    digits.parse::<u32>().unwrap_or(0) as usize
}

impl TestResult {
    /// `path` is the groups and then the name. Everything is cut to its limit.
    pub(super) fn new(file: &str, path: &[impl AsRef<str>], outcome: TestOutcome) -> Self {
        let name = path.last().map_or("", AsRef::as_ref);
        let depth = path.len().saturating_sub(1).min(MAX_GROUPS);
        Self {
            file: shorten(file),
            groups: path[..depth]
                .iter()
                .map(|group| shorten(group.as_ref()))
                .collect(),
            name: shorten(name),
            outcome,
        }
    }
}

/// A name from a report file has not passed through the redaction of the output.
fn shorten(name: &str) -> String {
    redact(name.trim()).chars().take(MAX_NAME_CHARS).collect()
}
