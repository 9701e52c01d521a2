//! Decides whether a review's cases count. If they do not, the review goes back to its reviewer,
//! and the coder hears nothing of it.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{BlockReason, Case, Check, Phase, Review, Verdict, WorkflowRun};
use crate::config::Actor;

/// A review whose cases are useless this often in a row blocks the task.
const MAX_USELESS_REVIEWS: u8 = 3;

/// Matches an error about something that is missing or cannot be read, and captures its name.
static MISSING_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        // Python.
        r"No module named '?([\w.]+)",
        r"cannot import name '(\w+)'",
        r"can't open file '(?:[^']*/)?([^'/]+)'",
        r"ERROR: (?:file or directory )?not found: (?:\S*/)?(\S+)",
        r#"File "(?:[^"]*/)?([^"/]+)", line \d+\n(?:.*\n){1,2}(?:Syntax|Indentation)Error"#,
        // JavaScript.
        r"Cannot find (?:module|package) '(?:[^']*/)?([^'/]+)'",
        r#"Failed to (?:resolve import "|load url )([^"\s]+)"#,
        r"does not provide an export named '(\w+)'",
        r"(?m)^(?:\S*/)?([^/\s:]+):\d+\n(?:.*\n){1,3}SyntaxError",
        // Rust, Go and Java.
        r"(?m)^error: (?:expected|unexpected|.*delimiter).*\n *--> (?:\S*/)?([^/\s:]+):",
        r"([^/\s:]+\.go):\d+:\d+: (?:syntax error|expected )",
        r"unresolved imports? `(?:[\w:]+::)?(\w+)`",
        r"no (?:test|example|bin) target named `([^`]+)`",
        r"no required module provides package ([^\s;:]+)",
        r"package (\S+) (?:is not in (?:std|GOROOT)|does not exist)",
        // Shells.
        r"([^/\s:]+): (?:line )?\d+: (?:[sS]yntax error|unexpected EOF)",
        r"sh: \d+: (?:cannot|Can't) open ([^\s:]+)",
    ];
    Regex::new(&patterns.join("|")).expect("the tests compile it")
});
/// Matches an error in the syntax of the command itself, or of a program that is written in it.
static BAD_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(?m)^\S*\b(ba|da)?sh: -c: line \d+: (syntax error|unexpected EOF)",
        r"(?m)^sh: \d+: Syntax error",
        r"\[(eval|stdin)\]:\d+\n(.*\n){1,4}SyntaxError",
        r#"File "<(string|stdin)>", line \d+\n(.*\n){1,2}(Syntax|Indentation)Error"#,
    ];
    Regex::new(&patterns.join("|")).expect("the tests compile it")
});

/// The gateway's run of one case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaseRun {
    #[serde(flatten)]
    pub check: Check,
    /// It was seen to fail on the base, or with the changed files emptied.
    #[serde(default)]
    pub touches_change: bool,
    /// It seems unable to run, but passes on the base. So the work has broken what it needs.
    #[serde(default)]
    pub passes_on_base: bool,
}

/// Why a review went back to its reviewer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReviewReturn {
    /// These cases failed before they could test anything.
    CannotRun(Vec<Check>),
    /// Every case passes without the change too.
    NoAttack,
    /// It came out only during the review that no test fails without the change.
    Unpinned,
}

impl Case {
    /// Whether `check`, a run of this case, failed through a fault of the case. What only the
    /// project's code fails to import is that code's fault.
    pub fn could_not_run(&self, check: &Check) -> bool {
        if check.is_green() {
            return false;
        }
        if check.could_not_start() || BAD_COMMAND.is_match(&check.output) {
            return true;
        }
        MISSING_NAME.captures_iter(&check.output).any(|captures| {
            let mut names = captures.iter().skip(1).flatten();
            names.any(|name| self.mentions(name.as_str()))
        })
    }

    fn mentions(&self, name: &str) -> bool {
        let mut texts = vec![&self.command];
        for file in &self.files {
            texts.extend([&file.path, &file.content]);
        }
        texts.iter().any(|text| has_word(text, name))
    }
}

/// Whether `word` is in `text`, and not as a part of a longer name.
fn has_word(text: &str, word: &str) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    text.match_indices(word).any(|(start, _)| {
        !text[..start].ends_with(is_in_name) && !text[start + word.len()..].starts_with(is_in_name)
    })
}

impl WorkflowRun {
    /// Whether the review that waits for its cases needs one that touches the change.
    pub fn needs_attack(&self) -> bool {
        match &self.progress.phase {
            Phase::AwaitingCases(by, review) => is_bots_pass(by, review),
            _ => false,
        }
    }

    /// `runs` begins with those of the review's own cases.
    pub(super) fn reason_to_return(
        &self,
        by: &Actor,
        review: &Review,
        runs: &[CaseRun],
    ) -> Option<ReviewReturn> {
        let mut not_run = Vec::new();
        for (case, run) in review.falsification.iter().zip(runs) {
            if case.could_not_run(&run.check) && !run.passes_on_base {
                not_run.push(run.check.clone());
            }
        }
        if !not_run.is_empty() {
            return Some(ReviewReturn::CannotRun(not_run));
        }

        let would_pass = is_bots_pass(by, review) && runs.iter().all(|run| run.check.is_green());
        if !would_pass {
            None
        } else if !runs.iter().any(|run| run.touches_change) {
            Some(ReviewReturn::NoAttack)
        } else if self.work.proof.is_pin_unread {
            Some(ReviewReturn::Unpinned)
        } else {
            None
        }
    }

    /// The reviewer goes on in the same context.
    pub(super) fn return_review(&mut self, reason: ReviewReturn) {
        self.progress.phase = Phase::Stage;
        let proof = &mut self.work.proof;
        let problem = match &reason {
            ReviewReturn::CannotRun(_) => Some("The review has cases that cannot run."),
            ReviewReturn::NoAttack => Some("No case of the review fails without the change."),
            ReviewReturn::Unpinned => None,
        };
        proof.review_return = Some(reason);
        // Whatever the reason, the reviewer is shown the latest evidence with it.
        proof.is_pin_unread = false;

        let Some(problem) = problem else { return };
        proof.useless_reviews += 1;
        if proof.useless_reviews >= MAX_USELESS_REVIEWS {
            proof.useless_reviews = 0;
            self.set_block(BlockReason::Refused, problem, None);
        }
    }
}

fn is_bots_pass(by: &Actor, review: &Review) -> bool {
    review.verdict == Verdict::Pass && !by.is_person()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::team::workflow::CaseFile;

    #[test]
    fn a_case_is_at_fault_only_for_what_it_names_itself() {
        let case = Case {
            case: "c".into(),
            command: "python attack.py && node ./probe.js".into(),
            files: vec![CaseFile {
                path: "attack.py".into(),
                content: "import hypothesis\nfrom calc import sub\nuse calc::mul;".into(),
            }],
        };
        let cases = [
            (127, "bash: line 1: python: command not found", true),
            (126, "Permission denied", true),
            (1, "ModuleNotFoundError: No module named 'hypothesis'", true),
            (1, "ImportError: cannot import name 'sub' from 'calc'", true),
            (1, "Error: Cannot find module '/p/probe.js'", true),
            (101, "error[E0432]: unresolved import `calc::mul`", true),
            (2, "bash: -c: line 2: syntax error: unexpected end", true),
            (
                1,
                "  File \"/p/attack.py\", line 1\n  (\n  ^\nSyntaxError: x",
                true,
            ),
            (
                1,
                "  File \"/p/lib.py\", line 1\n  (\n  ^\nSyntaxError: x",
                false,
            ),
            (1, "ModuleNotFoundError: No module named 'numpy'", false),
            (1, "ModuleNotFoundError: No module named 'hypo'", false),
            (
                1,
                "[eval]:1\nf(1,\n    \n\nSyntaxError: Unexpected end",
                true,
            ),
            (
                1,
                "/p/probe.js:1\nf(1,\n ^\n\nSyntaxError: Unexpected end",
                true,
            ),
            (
                1,
                "/p/lib.js:1\nf(1,\n ^\n\nSyntaxError: Unexpected end",
                false,
            ),
            (2, "attack.py: 2: Syntax error: end of file", true),
            (2, "add.sh: 2: Syntax error: end of file", false),
            (1, "AssertionError: 4 != 5", false),
            (0, "No module named 'hypothesis', so skipped", false),
        ];
        for (exit, output, expected) in cases {
            let check = Check {
                command: case.command.clone(),
                commit: String::new(),
                exit: Some(exit),
                millis: 0,
                output: output.into(),
            };
            assert_eq!(case.could_not_run(&check), expected, "{output}");
        }
    }
}
