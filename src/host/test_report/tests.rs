//! Short samples of output, and what a command may leave in its folders.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::report::Tally;
use super::{TestRecorder, TestReport, hooks};

const ONE_CASE: &str = r#"<testsuite><testcase classname="A" name="b"/></testsuite>"#;

/// One line for each test, and one for those without names.
pub fn summarise(report: &TestReport) -> Vec<String> {
    let mut lines = Vec::new();
    for test in &report.tests {
        let mut path = test.groups.clone();
        path.push(test.name.clone());
        lines.push(format!(
            "{:?} {}: {}",
            test.outcome,
            test.file,
            path.join(" > ")
        ));
    }
    let Tally { passed, failed } = report.unnamed;
    if passed + failed > 0 {
        lines.push(format!("{passed} passed, {failed} failed"));
    }
    lines
}

/// Has `command` stand in for a command. It is given the checkout and the hooks' folder.
fn record(checkout: &Path, output: &str, command: impl FnOnce(&Path, &Path)) -> Vec<String> {
    let folder = TempDir::new().unwrap();
    let recorder = TestRecorder::prepare(checkout, folder.path()).unwrap();
    command(checkout, folder.path());
    summarise(&recorder.read(output).0)
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn reads_what_runners_print() {
    let table: &[(&str, &[&str])] = &[
        ("ok 1 thing\n✔ built (3ms)\ntest a ... ok\n", &[]),
        (
            "running 2 tests\ntest a.rs - (line 1) ... ok\n\
             test a.rs - m::A<T>::f (line 9) - compile fail ... ok\n\
             test result: ok. 2 passed; 0 failed;",
            &["Passed a.rs: (crate)", "Passed a.rs: m > A<T> > f"],
        ),
        (
            "running 1 test\ntest a ... running 1 test\nrunning 1 test\ntest inner ... ok\n\
             test result: ok. 1 passed; 0 failed;\nok\ntest result: ok. 1 passed; 0 failed;",
            &["Passed : a"],
        ),
        (
            "running 1 test\ntest ghost ... ok\ntest a ... ok\n\
             test result: ok. 1 passed; 0 failed;",
            &["1 passed, 0 failed"],
        ),
        (
            "running 3 tests\ntest a ... ok\ntest exits ... ",
            &["Passed : a", "Failed : exits"],
        ),
        (
            "    Starting 2 tests across 1 binary\n  TRY 1 FAIL [ 0.1s] c a\n\
             TRY 2 PASS [ 0.1s] c a\nSIGSEGV [ 0.1s] (2/2) c b\n     \
             Summary [ 0.2s] 2 tests run: 1 passed (1 flaky), 1 failed",
            &["Passed c: a", "Failed c: b"],
        ),
        (
            "==== 1 failed, 2 passed, 3 xpassed in 61.0s (0:01:01) ====",
            &["2 passed, 1 failed"],
        ),
        ("a.py::test_a\n\n1 test collected in 0.01s", &[]),
        (
            "Ran 5 tests in 0.1s\n\nOK (skipped=1, expected failures=1)",
            &["3 passed, 0 failed"],
        ),
        (
            "TAP version 13\n# sums\nok 1 is equal\nnot ok 2 later # TODO\n1..2",
            &["Passed : is equal", "Skipped : later"],
        ),
        (
            "=== RUN   TestA\n    a_test.go:1: log\n        --- PASS: TestQuoted (0.00s)\n\
             --- PASS: TestA (0.00s)\n    --- PASS: TestA/#00 (0.00s)\nok  \tp\t(cached)\n\
             FAIL\tq [build failed]",
            &["Passed p: TestA", "Passed p: TestA"],
        ),
    ];
    let checkout = TempDir::new().unwrap();
    for (output, expected) in table {
        assert_eq!(
            record(checkout.path(), output, |_, _| {}),
            *expected,
            "{output}"
        );
    }
}

#[test]
fn reads_junit_cases() {
    let table: &[(&str, &str, &[&str])] = &[
        ("add(int)[3]", "", &["Passed A: add"]),
        ("adds two()", "<flakyFailure/>", &["Passed A: adds two"]),
        ("adds (twice)", "<error/>", &["Failed A: adds (twice)"]),
        ("[1] 2, 3", "<skipped/>", &["Skipped A: (parametrised)"]),
        (
            "add",
            "<system-out><![CDATA[<a>\u{1b}]]></system-out>",
            &["Passed A: add"],
        ),
        ("initializationError", "<error/>", &[]),
        (
            "deep",
            &("<a>".repeat(100_000) + &"</a>".repeat(100_000)),
            &[],
        ),
    ];
    for (name, inside, expected) in table {
        let xml = format!(r#"<s><testcase classname="A" name="{name}">{inside}</testcase></s>"#);
        let checkout = TempDir::new().unwrap();
        let found = record(checkout.path(), "", |checkout, _| {
            write(&checkout.join("out.xml"), &xml);
            write(&checkout.join("copy/out.xml"), &xml);
        });
        assert_eq!(found, *expected, "{name}");
    }
}

#[test]
fn keeps_fixtures_and_counts_neither_them_nor_their_copies() {
    let checkout = TempDir::new().unwrap();
    let fixture = checkout.path().join("build/test-results/test/TEST-A.xml");
    write(&fixture, ONE_CASE);
    write(&fixture.with_file_name("binary/results.bin"), "");
    let found = record(checkout.path(), "", |checkout, _| {
        write(&checkout.join("out/TEST-A.xml"), ONE_CASE);
    });
    assert_eq!(found, [""; 0]);
    assert!(fixture.exists());
}

#[test]
fn passes_over_links_and_pipes() {
    let outside = TempDir::new().unwrap();
    let record_line =
        r#"{"runner":"Jest","tests":[{"file":"","groups":[],"name":"a","outcome":"Passed"}]}"#;
    write(&outside.path().join("a.xml"), ONE_CASE);
    write(&outside.path().join("a.jsonl"), record_line);
    let checkout = TempDir::new().unwrap();
    let found = record(checkout.path(), "", |checkout, folder| {
        for (root, name) in [(checkout, "a.xml"), (folder, "a.jsonl")] {
            symlink(outside.path(), root.join("link")).unwrap();
            symlink(outside.path().join(name), root.join(name)).unwrap();
            let pipe = root.join(format!("pipe-{name}"));
            assert!(Command::new("mkfifo").arg(pipe).status().unwrap().success());
        }
        write(&folder.join("runs/1.jsonl"), record_line);
    });
    assert_eq!(found, ["Passed : a"]);
}

#[test]
fn leaves_out_a_hook_that_would_change_a_script() {
    let table = [
        ("PYTHONPATH=src pytest", "hook_python", true),
        ("PYTHONPATH=src:${PYTHONPATH:-} pytest", "hook_python", true),
        ("PYTHONPATH=$PYTHONPATH:src pytest", "hook_python", false),
        ("export PYTHONPATH ?= src", "hook_python", false),
        ("NODE_OPTIONS=\"$NODE_OPTIONS --a\" jest", "hook_node", true),
        ("NODE_OPTIONS=${NODE_OPTIONS:---a} jest", "hook_node", false),
        ("node --permission a.js", "hook_node", false),
    ];
    for (script, hook, expected) in table {
        let prefix = hooks::prefix(Path::new("/hooks"), script);
        assert_eq!(prefix.contains(hook), expected, "{script}");
    }
}

#[test]
fn a_secret_in_a_report_file_is_redacted() {
    crate::base::secret::hide("zq-report-key");
    let checkout = tempfile::tempdir().unwrap();
    let hooks = tempfile::tempdir().unwrap();
    let recorder = TestRecorder::prepare(checkout.path(), hooks.path()).unwrap();
    let xml = "<testsuite><testcase classname='A' name='uses zq-report-key'/></testsuite>";
    std::fs::write(checkout.path().join("junit.xml"), xml).unwrap();

    let (report, _) = recorder.read("");
    assert_eq!(report.tests[0].name, "uses [REDACTED]");
}
