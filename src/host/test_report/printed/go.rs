//! The output of `go test -v` and `go test -json`.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::host::test_report::report::{Run, Runner, TestOutcome, TestResult};

/// A test's own output may come before this, if it ends without a line break.
static RESULT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"--- (PASS|FAIL|SKIP): (\S+) \([0-9.]+s\)$").unwrap());
static PROGRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^=== (?:RUN|PAUSE|CONT|NAME) +(\S*)$").unwrap());
static PACKAGE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(ok  |FAIL)\t(\S+)").unwrap());
/// The number of a repeated name, and of a fuzz test's seed.
static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"#[0-9]+$").unwrap());

pub fn read_text(lines: &[&str], noise: &mut [bool]) -> Run {
    let mut tests = Vec::new();
    let mut start = None;
    for (index, line) in lines.iter().enumerate() {
        if start.is_none() && (PROGRESS.is_match(line) || line.starts_with("--- FAIL: ")) {
            start = Some(index);
        }
        let Some(found) = PACKAGE.captures(line) else {
            continue;
        };
        let Some(start) = start.take() else {
            continue;
        };
        let noise = &mut noise[start..index];
        tests.extend(read_package(&found[2], &lines[start..index], noise));
        if &found[1] != "FAIL" {
            noise.fill(true);
        }
    }
    // A test binary that was run directly, or a run that was cut short.
    if let Some(start) = start {
        tests.extend(read_package("", &lines[start..], &mut noise[start..]));
    }
    Run::named(Runner::Go, tests)
}

fn read_package(package: &str, lines: &[&str], noise: &mut [bool]) -> Vec<TestResult> {
    let mut tests = Vec::new();
    let mut outcomes = HashMap::new();
    for (line, noise) in lines.iter().zip(noise.iter_mut()) {
        let Some(found) = RESULT.captures(line) else {
            continue;
        };
        let (whole, [status, name]) = found.extract();
        // Logs are indented like subtests, and may quote another run.
        let is_quoted = line.starts_with(' ') && (!name.contains('/') || line.trim() != whole);
        if is_quoted {
            continue;
        }
        let Some(outcome) = outcome(status) else {
            continue;
        };
        *noise = outcome != TestOutcome::Failed;
        outcomes.insert(name, outcome);
        tests.push(describe(package, name, outcome));
    }

    // Without -v, only the logs of tests that fail are shown.
    let mut hides_logs = false;
    for (line, noise) in lines.iter().zip(noise) {
        if let Some(found) = PROGRESS.captures(line) {
            let outcome = outcomes.get(&found[1]);
            hides_logs = outcome.is_some_and(|outcome| *outcome != TestOutcome::Failed);
            *noise = true;
        } else if !line.starts_with("    ") || RESULT.is_match(line) {
            hides_logs = false;
        } else if hides_logs {
            *noise = true;
        }
    }
    tests
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    #[serde(default)]
    package: String,
    test: String,
}

pub fn read_json(lines: &[&str]) -> Run {
    let mut tests = Vec::new();
    for line in lines {
        if !line.starts_with('{') {
            continue;
        }
        let Ok(event) = serde_json::from_str::<Event>(line) else {
            continue;
        };
        if let Some(outcome) = outcome(&event.action) {
            tests.push(describe(&event.package, &event.test, outcome));
        }
    }
    Run::named(Runner::Go, tests)
}

fn outcome(status: &str) -> Option<TestOutcome> {
    match status {
        "PASS" | "pass" => Some(TestOutcome::Passed),
        "FAIL" | "fail" => Some(TestOutcome::Failed),
        "SKIP" | "skip" => Some(TestOutcome::Skipped),
        _ => None,
    }
}

fn describe(package: &str, name: &str, outcome: TestOutcome) -> TestResult {
    let mut path: Vec<_> = name
        .split('/')
        .map(|part| NUMBER.replace(part, ""))
        .collect();
    // A subtest without a name is one more run of its parent.
    path.retain(|part| !part.is_empty());
    TestResult::new(package, &path, outcome)
}
