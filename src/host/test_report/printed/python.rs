//! The output of pytest and unittest, for runs that started without our hook.

use std::collections::{BTreeMap, HashSet};
use std::mem::take;
use std::sync::LazyLock;

use regex::Regex;

use crate::host::test_report::report::{Run, Runner, Tally, TestOutcome, TestResult, parse_count};

const STATUS: &str = "(PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)";

static PYTEST_SUMMARY: LazyLock<Regex> = LazyLock::new(|| {
    let counts = r"(?:(?:[0-9]+ [a-z ]+,? )+|no tests ran )";
    let duration = r"[0-9.]+(?:s| seconds)(?: \(.*\))?";
    Regex::new(&format!("^(?:=+ )?{counts}in {duration}(?: =+)?$")).unwrap()
});
static PYTEST_TEST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([^ :]+\.[a-z]+::[^ \[]+(?:\[.*?\])?)(?: <- \S+)?(?: |$)").unwrap()
});
static PYTEST_STATUS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"{STATUS}(?: \(.*\))?(?: +\[[ 0-9%/]+\])?$")).unwrap());
static XDIST_TEST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(
        r"^\[gw[0-9]+\] (?:\[[ 0-9%/]+\] )?{STATUS} ([^ :]+::.+)$"
    ))
    .unwrap()
});
/// What follows these headings may quote other runs.
static PYTEST_DETAILS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^=+ (FAILURES|ERRORS|PASSES|warnings summary|short test summary info) =+$")
        .unwrap()
});
static UNITTEST_TEST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(FAIL: |ERROR: |UNEXPECTED SUCCESS: )?([^ :]+) \(([^ ()]+\.[^ ()]+)\)( .*|$)")
        .unwrap()
});
static UNITTEST_SUMMARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^Ran ([0-9]+) tests? in [0-9.]+s$").unwrap());

pub fn read_pytest(lines: &[&str], noise: &mut [bool]) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut outcomes = BTreeMap::new();
    // With `-s`, what a test prints comes between its name and its status.
    let mut running = None;
    let mut in_details = false;
    let mut quoted_runs = 0;
    for (line, noise) in lines.iter().zip(noise) {
        if PYTEST_SUMMARY.is_match(line) {
            if quoted_runs > 0 {
                quoted_runs -= 1;
                continue;
            }
            let tests = describe_pytest(take(&mut outcomes));
            runs.push(Run::counted(
                Runner::Pytest,
                tests,
                Tally::from_summary(line),
            ));
            in_details = false;
            running = None;
        } else if in_details {
            quoted_runs += usize::from(line.contains("= test session starts ="));
        } else if PYTEST_DETAILS.is_match(line) {
            in_details = true;
        } else if let Some(found) = XDIST_TEST.captures(line) {
            let (_, [status, test]) = found.extract();
            outcomes.insert(test, pytest_outcome(status));
            *noise = true;
        } else {
            if let Some(found) = PYTEST_TEST.captures(line) {
                let (whole, [test]) = found.extract();
                running = Some(test);
                // xdist announces each test, but `--collect-only` lists them in the same way.
                *noise = whole == *line && !outcomes.is_empty();
            }
            if let Some(test) = running
                && let Some(found) = PYTEST_STATUS.captures(line)
            {
                let outcome = pytest_outcome(&found[1]);
                outcomes.insert(test, outcome);
                *noise = outcome != TestOutcome::Failed;
                running = None;
            }
        }
    }
    // `-qq` prints no summary.
    if !outcomes.is_empty() {
        runs.push(Run::named(Runner::Pytest, describe_pytest(outcomes)));
    }
    runs
}

fn pytest_outcome(status: &str) -> TestOutcome {
    match status {
        "PASSED" => TestOutcome::Passed,
        "FAILED" | "ERROR" => TestOutcome::Failed,
        _ => TestOutcome::Skipped,
    }
}

fn describe_pytest(outcomes: BTreeMap<&str, TestOutcome>) -> Vec<TestResult> {
    let mut tests = Vec::new();
    for (test, outcome) in outcomes {
        let (file, rest) = test.split_once("::").unwrap_or_default();
        let names = rest.split(['[', ' ']).next().unwrap_or_default();
        let path: Vec<&str> = names.split("::").collect();
        tests.push(TestResult::new(file, &path, outcome));
    }
    tests
}

/// The tests of one run of unittest, each as its class and its method.
#[derive(Default)]
struct Cases<'a> {
    /// Only `-v` lists these.
    listed: Vec<((&'a str, &'a str), TestOutcome)>,
    failed: HashSet<(&'a str, &'a str)>,
}

pub fn read_unittest(lines: &[&str]) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut cases = Cases::default();
    for (index, line) in lines.iter().enumerate() {
        if let Some(found) = UNITTEST_SUMMARY.captures(line) {
            let verdict = lines.get(index + 2).unwrap_or(&"");
            runs.push(take(&mut cases).finish(parse_count(&found[1]), verdict));
        } else {
            cases.read_line(line);
        }
    }
    runs
}

impl<'a> Cases<'a> {
    fn read_line(&mut self, line: &'a str) {
        if let Some(found) = UNITTEST_TEST.captures(line) {
            let text = |group| found.get(group).map_or("", |part| part.as_str());
            let heading = text(1);
            let name = text(2);
            let rest = text(4);
            // Python 3.11 began to repeat the name after the class.
            let class = text(3).strip_suffix(&format!(".{name}")).unwrap_or(text(3));
            if name.starts_with("setUp") || name.starts_with("tearDown") {
                return;
            } else if !heading.is_empty() {
                self.failed.insert((class, name));
            } else if rest.is_empty() || rest.starts_with(" ...") {
                self.listed.push(((class, name), TestOutcome::Passed));
            }
        }
        let is_skipped = line.contains("... skipped ") || line.ends_with("expected failure");
        if let Some((_, outcome)) = self.listed.last_mut()
            && is_skipped
            && !line.starts_with([' ', 'O', 'F'])
        {
            *outcome = TestOutcome::Skipped;
        }
    }

    /// `verdict` is like `FAILED (failures=1, skipped=2)`, where each failed subtest counts.
    fn finish(self, ran: usize, verdict: &str) -> Run {
        let is_test = |class: &str| !class.starts_with("unittest.loader.");
        let mut skipped = 0;
        for part in verdict.split(['(', ',', ')']) {
            if let Some(("skipped" | "expected failures", count)) = part.trim().split_once('=') {
                skipped += parse_count(count);
            }
        }
        let total = Tally {
            passed: ran.saturating_sub(skipped + self.failed.len()),
            failed: self
                .failed
                .iter()
                .filter(|(class, _)| is_test(class))
                .count(),
        };
        let mut tests = Vec::new();
        for ((class, name), mut outcome) in self.listed {
            if self.failed.contains(&(class, name)) {
                outcome = TestOutcome::Failed;
            }
            if is_test(class) {
                let (module, class) = class.rsplit_once('.').unwrap_or(("", class));
                tests.push(TestResult::new(module, &[class, name], outcome));
            }
        }
        Run::counted(Runner::Unittest, tests, total)
    }
}
