//! The output of `cargo test` and `cargo nextest run`.

use std::collections::{BTreeMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;

use crate::host::test_report::report::{Run, Runner, Tally, TestOutcome, TestResult};

static BINARY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^ +(?:Running .*/([^/ ]+)-[0-9a-f]{16}(?:[)` .]|$)|Doc-tests (\S+)$)").unwrap()
});
static START: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^running [0-9]+ tests?$").unwrap());
/// What a test prints without capture may come before this, or in place of the status.
static TEST: LazyLock<Regex> = LazyLock::new(|| {
    let doctest = r"\S+ - (?:.* )?\(line [0-9]+\)";
    Regex::new(&format!(
        r"test ({doctest}|\S+)(?: - [a-z ]+)? \.\.\.(?: |$)"
    ))
    .unwrap()
});
static NEXTEST_START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ {4}Starting [0-9]+ tests? across").unwrap());
static NEXTEST_TEST: LazyLock<Regex> = LazyLock::new(|| {
    let status = r"(?:TRY [0-9]+ )?([A-Z][A-Z+ -]*?)(?: [0-9/]+)?";
    Regex::new(&format!(
        r"^ *{status} \[[ 0-9.s]*\] +(?:\(.*?\) )?(\S+) +(\S+)$"
    ))
    .unwrap()
});

pub fn read(lines: &[&str], noise: &mut [bool]) -> Vec<Run> {
    let mut libtest = Libtest::default();
    let mut runs = Vec::new();
    let mut index = 0;
    while index < lines.len() {
        if NEXTEST_START.is_match(lines[index]) {
            // This also passes over the output of failed tests, which is libtest's.
            let (run, length) = read_nextest(&lines[index..], &mut noise[index..]);
            runs.push(run);
            index += length;
        } else {
            libtest.read_line(lines[index]);
            index += 1;
        }
    }
    libtest.abandon();
    runs.extend(libtest.runs);
    runs
}

#[derive(Default)]
struct Libtest<'a> {
    runs: Vec<Run>,
    binary: &'a str,
    /// Above 1 while a test shows the output of other tests.
    depth: usize,
    /// Each test's name, and the rest of its line.
    tests: Vec<(&'a str, &'a str)>,
    /// Whether the captured output and the list of failures have begun.
    in_details: bool,
    failures: HashSet<&'a str>,
}

impl<'a> Libtest<'a> {
    fn read_line(&mut self, line: &'a str) {
        if !self.in_details
            && let Some(found) = BINARY.captures(line)
        {
            self.abandon();
            let name = found.get(1).or(found.get(2));
            self.binary = name.map_or("", |name| name.as_str());
        } else if START.is_match(line) {
            self.depth += 1;
        } else if self.depth == 0 {
            // Not libtest's output.
        } else if let Some(summary) = line.strip_prefix("test result: ") {
            self.depth -= 1;
            if self.depth == 0 {
                self.finish(Tally::from_summary(summary));
            }
        } else if self.depth > 1 {
            // These are not the project's tests.
        } else if line == "failures:" || line == "successes:" {
            self.in_details = true;
            self.failures.clear();
        } else if self.in_details {
            self.failures.extend(line.strip_prefix("    "));
        } else if line.starts_with("error: test failed") {
            self.abandon();
        } else {
            // Threads that print can put two tests on one line.
            for found in TEST.captures_iter(line) {
                let name = found.get(1).map_or("", |name| name.as_str());
                self.tests.push((name, &line[found.get_match().end()..]));
            }
        }
    }

    /// A status may be lost among what tests print, so the list of failures decides.
    fn finish(&mut self, total: Tally) {
        let mut tests = Vec::new();
        for (name, status) in self.tests.drain(..) {
            let outcome = if total.failed > 0 && self.failures.contains(name) {
                TestOutcome::Failed
            } else if status == "ignored" || status.starts_with("ignored, ") {
                TestOutcome::Skipped
            } else if status.starts_with("bench:") {
                continue;
            } else {
                TestOutcome::Passed
            };
            tests.push(describe(self.binary, name, outcome));
        }
        if Tally::of(&tests).minus(total) != Tally::default() {
            // Some of those lines were printed by tests.
            tests.clear();
        }
        self.runs.push(Run::counted(Runner::Cargo, tests, total));
        self.in_details = false;
        self.failures.clear();
    }

    /// Ends a run that crashed or exited before its summary.
    fn abandon(&mut self) {
        let mut tests = Vec::new();
        for (name, status) in self.tests.drain(..) {
            let outcome = match status.split(',').next() {
                Some("ok") => TestOutcome::Passed,
                Some("ignored") => TestOutcome::Skipped,
                _ => TestOutcome::Failed,
            };
            tests.push(describe(self.binary, name, outcome));
        }
        if !tests.is_empty() {
            self.runs.push(Run::named(Runner::Cargo, tests));
        }
        self.depth = 0;
        self.binary = "";
    }
}

/// Reads one run up to its summary, and says how many lines that took.
fn read_nextest(lines: &[&str], noise: &mut [bool]) -> (Run, usize) {
    let mut outcomes = BTreeMap::new();
    let mut total = Tally::default();
    let mut length = 0;
    for (line, noise) in lines.iter().zip(noise) {
        length += 1;
        if line.starts_with("     Summary [") {
            total = Tally::from_summary(line);
            break;
        }
        let Some(found) = NEXTEST_TEST.captures(line) else {
            continue;
        };
        let (_, [status, binary, name]) = found.extract();
        let outcome = match status {
            "START" | "SLOW" | "RETRY" | "DELAY" | "TERMINATING" => continue,
            "PASS" | "LEAK" | "FLAKY" | "TIMEOUT-PASS" => TestOutcome::Passed,
            "SKIP" => TestOutcome::Skipped,
            _ => TestOutcome::Failed,
        };
        *noise = outcome == TestOutcome::Skipped;
        // The last try counts.
        outcomes.insert((binary, name), outcome);
    }
    let mut tests = Vec::new();
    for ((binary, name), outcome) in outcomes {
        tests.push(describe(binary, name, outcome));
    }
    (Run::counted(Runner::Cargo, tests, total), length)
}

fn describe(binary: &str, name: &str, outcome: TestOutcome) -> TestResult {
    if let Some((file, item)) = name.split_once(" - ") {
        let item = item
            .rsplit_once("(line ")
            .map_or(item, |(item, _)| item.trim());
        let item = if item.is_empty() { "(crate)" } else { item };
        let path: Vec<&str> = item.split("::").collect();
        return TestResult::new(file, &path, outcome);
    }
    let mut path: Vec<&str> = name.split("::").collect();
    // rstest makes a module of the function, with `case_1` or `case_2_description` in it.
    let is_case = |pair: &[&str]| pair[0] != "tests" && is_generated_case(pair[1]);
    if let Some(case) = path.windows(2).position(is_case) {
        path.truncate(case + 1);
    }
    TestResult::new(binary, &path, outcome)
}

fn is_generated_case(name: &str) -> bool {
    let Some(rest) = name.strip_prefix("case_") else {
        return false;
    };
    let number = rest.split('_').next().unwrap_or_default();
    number.parse::<u32>().is_ok()
}
