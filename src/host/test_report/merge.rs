//! Joins what hooks, output and JUnit files say, so that no test is counted twice.

use std::collections::{HashMap, HashSet};

use super::junit::JunitFile;
use super::report::{MAX_TESTS, Run, Runner, Tally, TestReport, TestResult};

/// The most runs whose two accounts are paired up, which takes quadratic time.
const MAX_PAIRED_RUNS: usize = 2_000;

pub fn merge(recorded: Vec<Run>, mut printed: Vec<Run>, files: Vec<JunitFile>) -> TestReport {
    remove_recorded_runs(&mut printed, &recorded);
    remove_recorded_node_tests(&mut printed, &recorded);
    let mut report = TestReport::default();
    for run in recorded.into_iter().chain(printed) {
        report.tests.extend(run.tests);
        report.unnamed = report.unnamed.plus(run.unnamed);
    }
    add_junit_files(&mut report, files);

    let excess = report.tests.split_off(report.tests.len().min(MAX_TESTS));
    report.unnamed = report.unnamed.plus(Tally::of(&excess));
    // Runners work in parallel, so their order means nothing.
    report.tests.sort_by(|a, b| order(a).cmp(&order(b)));
    report
}

fn order(test: &TestResult) -> (&str, &[String], &str, u8) {
    (&test.file, &test.groups, &test.name, test.outcome as u8)
}

/// A run that a hook recorded has also printed a summary: the one most like it.
fn remove_recorded_runs(printed: &mut Vec<Run>, recorded: &[Run]) {
    let mut totals: Vec<Tally> = printed.iter().map(Run::total).collect();
    let runs = recorded.iter().filter(|run| run.runner != Runner::Node);
    for run in runs.take(MAX_PAIRED_RUNS) {
        let total = run.total();
        let same_runner = (0..printed.len()).filter(|&index| printed[index].runner == run.runner);
        let closest = same_runner.min_by_key(|&index| {
            let other = totals[index];
            (
                other.passed.abs_diff(total.passed),
                other.failed.abs_diff(total.failed),
            )
        });
        if let Some(index) = closest {
            printed.swap_remove(index);
            totals.swap_remove(index);
        }
    }
}

/// Node records each file apart but prints them together, so its tests are paired one by one.
fn remove_recorded_node_tests(printed: &mut [Run], recorded: &[Run]) {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for run in recorded.iter().filter(|run| run.runner == Runner::Node) {
        for test in &run.tests {
            *counts.entry(without_escapes(&test.name)).or_default() += 1;
        }
    }
    for run in printed.iter_mut().filter(|run| run.runner == Runner::Node) {
        run.tests
            .retain(|test| match counts.get_mut(&without_escapes(&test.name)) {
                Some(count) if *count > 0 => {
                    *count -= 1;
                    false
                }
                _ => true,
            });
    }
}

/// TAP writes a line break and a backslash before an `n` alike.
fn without_escapes(name: &str) -> String {
    let name = name
        .replace('\n', "n")
        .replace('\t', "t")
        .replace('\r', "r");
    name.replace('\\', "")
}

fn add_junit_files(report: &mut TestReport, files: Vec<JunitFile>) {
    if files.is_empty() {
        return;
    }
    let known: HashSet<String> = report.tests.iter().map(|test| test.name.clone()).collect();
    for file in files {
        if !file.is_from_jvm {
            let repeated = file
                .tests
                .iter()
                .filter(|test| is_known(&test.name, &known));
            if repeated.count() * 2 >= file.tests.len() {
                continue;
            }
            // It may give the names of tests that were only counted.
            report.unnamed = report.unnamed.minus(Tally::of(&file.tests));
        }
        report.tests.extend(file.tests);
    }
}

/// JUnit writers put the groups before a name, each with a separator of its own.
fn is_known(name: &str, known: &HashSet<String>) -> bool {
    let mut separators = name.match_indices([' ', ':', '/', '.']);
    known.contains(name)
        || separators.any(|(at, _)| known.contains(&name[at + 1..]) || known.contains(&name[..at]))
}
