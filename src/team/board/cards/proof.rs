//! What a card shows of a commit: what it changes, what proves it, and the runs behind that.

use serde_json::{Value, json};

use super::parts::check_with_short_output;
use crate::base::text::bullet_list;
use crate::config::Language;
use crate::team::board::evidence_text::check_summary;
use crate::team::workflow::{Check, Verification, WorkState};

// These are small, since a card's text is cut at 1,800 characters, and the question to a lead comes
// after the lists.
const MAX_FILES_SHOWN: usize = 6;
const MAX_TESTS_SHOWN: usize = 3;
const MAX_LINE_CHARS: usize = 70;

/// What a run was for.
#[derive(Clone, Copy)]
pub enum RunLabel {
    Checks,
    Flaky,
    Lost,
    Sabotage,
    OldTests,
    Rewritten,
    AfterMerge,
    Cases,
}

impl RunLabel {
    /// It is translated here and not in a template, since it stands inside a code block.
    fn heading(self, language: Language) -> String {
        let (english, chinese) = match self {
            Self::Checks => ("The checks on this commit", "本次提交的检查"),
            Self::Flaky => ("An earlier run of the same files", "相同文件的上一次运行"),
            Self::Lost => ("Tests that no longer run and pass", "不再运行并通过的测试"),
            Self::Sabotage => (
                "With a sabotaged file, this should fail",
                "故意破坏文件后，本应失败",
            ),
            Self::OldTests => (
                "The base's tests on the new code",
                "基线的测试在新代码上运行",
            ),
            Self::Rewritten => (
                "Tests that the checks rewrite as they run",
                "检查运行时被改写的测试",
            ),
            Self::Cases => ("The reviewer's attacks", "复审者的证伪用例"),
            Self::AfterMerge => ("After the merge", "合并之后"),
        };
        match language {
            Language::English => format!("# {english}"),
            Language::Chinese => format!("# {chinese}"),
        }
    }

    /// The heading and the checks, or nothing if there are none. A failure has its output.
    pub fn over<'a>(
        self,
        checks: impl IntoIterator<Item = &'a Check>,
        language: Language,
    ) -> String {
        let mut text = String::new();
        for check in checks {
            if check.is_green() {
                text += &check_summary(check);
            } else {
                text += &check_with_short_output(check);
            }
            text.push('\n');
        }
        if text.is_empty() {
            return text;
        }
        format!("{}\n{text}", self.heading(language))
    }
}

/// The value `proof` of the template `task_proof`. It is null if the task has no commit.
pub fn facts(work: &WorkState) -> Value {
    let Some(change) = &work.change else {
        return Value::Null;
    };
    let files = change.stats.lines(change.files, MAX_FILES_SHOWN);
    let verification = work.proof.verification.as_ref();
    json!({
        "files": change.files.saturating_sub(change.stats.renamed),
        "added": change.stats.added,
        "removed": change.stats.removed,
        "has_generated": change.stats.has_generated,
        "list": shorten(&files),
        "checks": verification.map_or(Value::Null, check_facts),
    })
}

fn check_facts(verification: &Verification) -> Value {
    let probes = &verification.probes;
    // Without a pin, the project has no checks or a release without probes has run them.
    let Some(pin) = &probes.pin else {
        return Value::Null;
    };
    let tests = verification.tests.as_ref();
    let sabotage = probes.sabotage.as_ref();
    let pinning = &pin.tests.names[..pin.tests.names.len().min(MAX_TESTS_SHOWN)];
    json!({
        "tests": tests.map(|tests| json!({"passed": tests.passed, "new": tests.new})),
        "is_pinned": pin.is_pinned(),
        "failed_before": pin.tests.count,
        "pinning": shorten(pinning),
        "sabotaged": sabotage.map(|sabotage| &sabotage.file),
        "can_fail": sabotage.is_some_and(|sabotage| sabotage.is_noticed),
        "is_flaky": verification.flaky.is_some(),
    })
}

/// Cuts off the start of each long line. The end has a file's name and counts, or a test's name.
fn shorten(lines: &[String]) -> Vec<String> {
    let mut shortened = Vec::new();
    for line in lines {
        let excess = line.chars().count().saturating_sub(MAX_LINE_CHARS);
        let mark = if excess > 0 { "…" } else { "" };
        shortened.push(mark.chars().chain(line.chars().skip(excess)).collect());
    }
    shortened
}

/// `checks`, the runs that are troubling and the cases of the reviews, as plain text.
pub fn all_runs(
    work: &WorkState,
    checks: &[Check],
    language: Language,
    shows_output: bool,
) -> String {
    let mut checks = checks.to_vec();
    let mut verification = work.proof.verification.clone();
    let cases = work.proof.reviews.iter().flat_map(|review| &review.cases);
    let mut cases: Vec<_> = cases.map(|(_, check)| check.clone()).collect();
    if !shows_output {
        let others = verification
            .iter_mut()
            .flat_map(Verification::other_runs_mut);
        for check in checks.iter_mut().chain(&mut cases).chain(others) {
            check.output.clear();
        }
    }

    let mut text = RunLabel::Checks.over(&checks, language);
    if let Some(verification) = &verification {
        text += &troubling_runs(verification, language);
    }
    text + &RunLabel::Cases.over(&cases, language)
}

/// The runs that a person should not overlook, each under its label, as plain text.
pub fn troubling_runs(verification: &Verification, language: Language) -> String {
    let probes = &verification.probes;
    let mut text = RunLabel::Flaky.over(&verification.flaky, language);
    if let Some(sabotage) = &probes.sabotage
        && !sabotage.is_noticed
    {
        text += &RunLabel::Sabotage.over([&sabotage.check], language);
    }
    if let Some(tests) = &verification.tests
        && tests.lost.count > 0
    {
        let heading = RunLabel::Lost.heading(language);
        text += &format!("{heading}\n{}", bullet_list(tests.lost.lines()));
    }
    if let Some(old_tests) = &probes.old_tests
        && !old_tests.rewritten.is_empty()
    {
        let heading = RunLabel::Rewritten.heading(language);
        text += &format!("{heading}\n{}", bullet_list(&old_tests.rewritten));
    } else if let Some(old_tests) = &probes.old_tests
        && old_tests.have_failed()
    {
        let heading = RunLabel::OldTests.heading(language);
        text += &format!("{heading}\n{}", bullet_list(old_tests.failed.lines()));
        if let Some(red) = &old_tests.red {
            text += &format!("{}\n", check_with_short_output(red));
        }
    }
    text
}
