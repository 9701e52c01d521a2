//! TAP, the `spec` reporter of `node:test`, and the summaries of Jest and Vitest.

use std::sync::LazyLock;

use regex::Regex;

use crate::host::test_report::report::{MAX_GROUPS, Run, Runner, Tally, TestOutcome, TestResult};

static JEST_SUMMARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^Tests: +.*[0-9]+ total$").unwrap());
static VITEST_SUMMARY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ +Tests  [0-9].* \([0-9]+\)$").unwrap());
static TAP_TEST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(not )?ok [0-9]+(?: -)?( .*?)??(?: # (?i:(skip|todo)\S*(?: .*)?|time=.*))?$")
        .unwrap()
});
static SPEC_TEST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^([✔✖﹣⚠]) (.*?)(?: \([0-9.]+ms\))?( # .*)?$").unwrap());
/// Node reports a file as a test if it has none, or could not be loaded.
static FILE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(/.*|\S+)\.[cm]?[jt]sx?$").unwrap());

pub fn read_summaries(lines: &[&str]) -> Vec<Run> {
    let mut runs = Vec::new();
    for line in lines {
        let runner = if JEST_SUMMARY.is_match(line) {
            Runner::Jest
        } else if VITEST_SUMMARY.is_match(line) {
            Runner::Vitest
        } else {
            continue;
        };
        runs.push(Run::counted(runner, Vec::new(), Tally::from_summary(line)));
    }
    runs
}

/// The groups around the current line, each with its indentation.
#[derive(Default)]
struct Groups(Vec<(usize, String)>);

impl Groups {
    fn open(&mut self, indent: usize, name: String) {
        self.close(indent);
        if self.0.len() < MAX_GROUPS {
            self.0.push((indent, name));
        }
    }

    fn close(&mut self, indent: usize) {
        self.0.retain(|(outer, _)| *outer < indent);
    }

    /// Describes a test, unless it stands for a file.
    fn describe(&self, name: &str, outcome: TestOutcome) -> Option<TestResult> {
        let mut path: Vec<&str> = self.0.iter().map(|(_, group)| group.as_str()).collect();
        path.push(name);
        // Node 18 puts a file around its tests.
        if FILE.is_match(path[0]) {
            path.remove(0);
        }
        (!path.is_empty()).then(|| TestResult::new("", &path, outcome))
    }
}

fn split_indent(line: &str) -> (usize, &str) {
    let text = line.trim_start_matches(' ');
    (line.len() - text.len(), text)
}

pub fn read_tap(lines: &[&str]) -> Run {
    let mut tests = Vec::new();
    let mut groups = Groups::default();
    let mut in_tap = false;
    // The indentation of the open block of YAML, whose text may quote anything.
    let mut details = None;
    let mut follows_test = false;
    let mut is_listed = false;
    for line in lines {
        let (indent, text) = split_indent(line);
        let was_test = std::mem::take(&mut follows_test);
        if let Some(block) = details {
            if indent == block && text == "type: 'suite'" && std::mem::take(&mut is_listed) {
                tests.pop();
            } else if indent <= block && text == "..." {
                details = None;
            }
        } else if line.starts_with("TAP version ") || line.starts_with("1..") {
            in_tap = true;
        } else if !in_tap {
            continue;
        } else if was_test && text == "---" {
            details = Some(indent);
        } else if let Some(name) = text.strip_prefix("# Subtest: ") {
            groups.open(indent, unescape(name));
        } else if let Some(found) = TAP_TEST.captures(text) {
            let outcome = match (found.get(1), found.get(3)) {
                (_, Some(_)) => TestOutcome::Skipped,
                (Some(_), None) => TestOutcome::Failed,
                (None, None) => TestOutcome::Passed,
            };
            groups.close(indent);
            let name = unescape(found.get(2).map_or("", |name| name.as_str()));
            let test = groups.describe(&name, outcome);
            is_listed = test.is_some();
            follows_test = true;
            tests.extend(test);
        }
    }
    Run::named(Runner::Node, tests)
}

fn unescape(name: &str) -> String {
    name.trim().replace("\\#", "#").replace("\\\\", "\\")
}

/// A suite looks the same as a test with subtests here, so neither is listed.
pub fn read_spec(lines: &[&str]) -> Run {
    let mut tests = Vec::new();
    // Other programs print ticks too, so these count only once Node's summary follows.
    let mut pending = Vec::new();
    let mut groups = Groups::default();
    for line in lines {
        let (indent, text) = split_indent(line);
        if line.starts_with("ℹ tests ") {
            tests.append(&mut pending);
        } else if line.starts_with("test at ") {
            // The list of failures repeats the next line.
            groups.open(0, String::new());
        } else if let Some(name) = text.strip_prefix("▶ ") {
            groups.open(indent, name.to_owned());
        } else if let Some(found) = SPEC_TEST.captures(text) {
            let ends_group = groups.0.iter().any(|(outer, _)| *outer == indent);
            groups.close(indent);
            let has_only_name = text.ends_with(&found[2]);
            if ends_group || has_only_name {
                continue;
            }
            let outcome = match &found[1] {
                "✔" if found.get(3).is_none() => TestOutcome::Passed,
                "✖" if found.get(3).is_none() => TestOutcome::Failed,
                _ => TestOutcome::Skipped,
            };
            pending.extend(groups.describe(&found[2], outcome));
        }
    }
    Run::named(Runner::Node, tests)
}
