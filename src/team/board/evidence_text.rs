//! Renders what the gateway's runs have shown, for the bots' briefs and the task's report. Each run
//! comes under a sentence that says what it was.

use crate::base::text::bullet_list;
use crate::chat::markdown::code_block;
use crate::team::workflow::{Check, OldTests, Pin, Probes, ReviewReturn, TestNames, Verification};

const UNPINNED: &str = "No test was seen to fail without this change. That is right for \
                        documentation or a refactoring; otherwise nothing guards the new \
                        behaviour.";

pub fn short_commit(commit: &str) -> String {
    format!("{commit:.10}")
}

/// The command, its exit code, its duration and its commit, as plain text.
pub fn check_summary(check: &Check) -> String {
    let command = &check.command;
    let mark = if check.is_green() { "✅" } else { "❌" };
    let seconds = check.millis as f32 / 1000.0;
    let commit = short_commit(&check.commit);
    let result = match check.exit {
        Some(code) => format!("{mark} exit {code} · {seconds:.1} s · {commit}"),
        None => format!("❌ killed: out of time or output · {seconds:.1} s · {commit}"),
    };
    format!("$ {command}\n{result}")
}

/// The summary of a check and its whole output, as plain text.
pub fn check_with_output(check: &Check) -> String {
    format!("{}\n{}", check_summary(check), check.output)
}

/// A code block for each check, with its output.
pub fn checks<'a>(checks: impl IntoIterator<Item = &'a Check>) -> String {
    checks
        .into_iter()
        .map(|check| code_block(&check_with_output(check)) + "\n")
        .collect()
}

pub fn test_list(tests: &TestNames) -> String {
    let mut lines = tests.names.clone();
    match tests.count.saturating_sub(lines.len()) {
        0 => {}
        count if lines.is_empty() => lines.push(format!("{count} that the runner does not name")),
        count => lines.push(format!("{count} more")),
    }
    bullet_list(lines)
}

pub fn verification(verification: &Verification) -> String {
    let mut text = checks(&verification.checks);
    if verification.checks.iter().any(|check| !check.is_green()) {
        return text;
    }
    if let Some(red) = &verification.flaky {
        text += "FLAKY: the very same files failed before they passed:\n";
        text += &checks([red]);
    }
    text += &match &verification.tests {
        Some(tests) => format!(
            "Tests passed: {}, of which new: {}.\n",
            tests.passed, tests.new
        ),
        None => "Tests were not counted, since no known runner reported any.\n".into(),
    };
    text += &lost_tests(verification);

    if verification.are_probes_pending {
        if let Some(known_pin) = &verification.probes.pin {
            text += &pin(known_pin);
        }
        text += "Meanwhile the gateway tests the checks themselves.\n";
    } else {
        text += &probes(&verification.probes);
    }
    text
}

pub fn probes(probes: &Probes) -> String {
    let mut text = sabotage(probes);
    if let Some(run) = &probes.old_tests {
        text += &old_tests(run);
    }
    if let Some(known_pin) = &probes.pin {
        text += &pin(known_pin);
    }
    text
}

/// Only what shows that the work has weakened the checks.
pub fn losses(verification: &Verification) -> String {
    let probes = &verification.probes;
    let mut text = String::new();
    if probes.sabotage.as_ref().is_some_and(|run| !run.is_noticed) {
        text += &sabotage(probes);
    }
    text += &lost_tests(verification);
    if let Some(run) = &probes.old_tests
        && run.have_failed()
    {
        text += &old_tests(run);
    }
    text
}

fn lost_tests(verification: &Verification) -> String {
    match &verification.tests {
        Some(tests) if tests.lost.count > 0 => format!(
            "These tests ran on the base, and do NOT run and pass on this commit:\n{}\n",
            test_list(&tests.lost)
        ),
        _ => String::new(),
    }
}

fn sabotage(probes: &Probes) -> String {
    match &probes.sabotage {
        Some(run) if !run.is_noticed => format!(
            "The checks CANNOT FAIL. The gateway made {} fail on purpose. That turns the base red, \
             but this commit lets it pass:\n{}",
            run.file,
            checks([&run.check])
        ),
        Some(run) => format!(
            "The checks can fail: they turn red when {} is sabotaged.\n",
            run.file
        ),
        // Without a pin, no probe has run, as in what an earlier release has stored.
        None if probes.pin.is_none() => String::new(),
        None => "The checks were not shown to be able to fail, on the base either.\n".into(),
    }
}

fn old_tests(run: &OldTests) -> String {
    let files = run.files.join(", ");
    if !run.have_failed() {
        return format!("The base's tests pass on this code too, with {files} as on the base.\n");
    }
    if !run.rewritten.is_empty() {
        let files = run.rewritten.join(", ");
        return format!(
            "The checks REWRITE these tests while they run, so they prove nothing: {files}\n"
        );
    }
    format!(
        "With {files} as on the base, the base's tests FAIL on this code:\n{}{}\n",
        test_list(&run.failed),
        checks(&run.red)
    )
}

fn pin(pin: &Pin) -> String {
    if pin.tests.count > 0 {
        let tests = test_list(&pin.tests);
        format!("These tests fail without the change, and pass with it:\n{tests}\n")
    } else if pin.is_pinned() {
        "The checks fail without the change, and pass with it.\n".into()
    } else {
        format!("{UNPINNED}\n")
    }
}

/// What a reviewer is to do about a review that came back.
pub fn review_return(reason: &ReviewReturn) -> String {
    match reason {
        ReviewReturn::CannotRun(runs) => format!(
            "These cases could not run, so they say nothing about the work:\n{}Mend or replace \
             them. If what they miss is the work's fault, make that a finding without a case.",
            checks(runs)
        ),
        ReviewReturn::NoAttack => String::from(
            "Each of your cases also passes on the base, and with the changed files emptied, so \
             none of them tests this change. Give one that runs or reads what has changed.",
        ),
        ReviewReturn::Unpinned => {
            "The gateway's runs have ended since you began. Decide again in their light.".into()
        }
    }
}
