//! The review of a person's pull request, as it is posted.

use super::Words;
use crate::base::text::{truncate_end, truncate_output};
use crate::chat::markdown::code_block;
use crate::host::forge::{NewInlineComment, posted};
use crate::host::git::Diff;
use crate::team::board::task::Task;
use crate::team::workflow::{Finding, first_red};

const MAX_EVIDENCE_CHARS: usize = 1200;
/// GitHub takes 65,536 characters in all.
const MAX_PART_CHARS: usize = 20_000;

/// A comment for each finding on a line that `diff` shows, with the key of its marker. A forge
/// refuses any other line, or hides the comment.
pub fn inline_comments(
    task: &Task,
    diff: &Diff,
    words: Words<'_>,
) -> Vec<(String, NewInlineComment)> {
    let mut comments = Vec::new();
    for finding in &task.run.work.findings {
        let flaw = &finding.flaw;
        let path = flaw
            .path
            .as_deref()
            .map(|path| path.trim_start_matches("./"));
        if let Some(file) = diff
            .file_diffs
            .iter()
            .find(|file| Some(&*file.path) == path)
            && let Some(line) = flaw.line
            && let Some(old_line) = file.find_line(line)
        {
            let key = key_of(task, finding);
            let text = format!(
                "{}\n\n{}",
                words.finding_heading(finding),
                evidence(task, finding, words)
            );
            let comment = NewInlineComment {
                path: file.path.clone(),
                old_path: file.old_path.clone(),
                line,
                old_line,
                body: posted::signed(&text, &key),
            };
            comments.push((key, comment));
        }
    }
    comments
}

/// It lists every finding, with its evidence unless that is in one of the comments `inline_keys`.
pub fn review_body(task: &Task, inline_keys: &[String], key: &str, words: Words<'_>) -> String {
    let work = &task.run.work;
    let verification = work.proof.verification.as_ref();
    let checks = verification.map_or(&[][..], |verification| &verification.checks);
    let verdict = if first_red(checks).is_some() {
        "review_red"
    } else if work.findings.iter().any(Finding::needs_fix) {
        "review_failed"
    } else {
        "review_passed"
    };

    let mut findings = String::new();
    for finding in &work.findings {
        findings += &words.finding_heading(finding);
        if let Some(place) = finding.flaw.place() {
            findings += &format!("({place})");
        }
        if !inline_keys.contains(&key_of(task, finding)) {
            findings += &format!("\n\n{}", evidence(task, finding, words));
        }
        findings += "\n\n";
    }
    let summary = work
        .proof
        .reviews
        .last()
        .map(|record| &*record.review.normal);
    let parts = [
        format!(
            "**{}**\n\n{}",
            words.say(verdict),
            summary.unwrap_or_default()
        ),
        findings,
        format!(
            "### {}\n\n{}",
            words.say("proof"),
            words.proof(task, checks)
        ),
    ];

    // Each is made safe alone, so that one cannot leave a code block open for the next.
    let parts = parts.map(|part| posted::markdown(&truncate_end(&part, MAX_PART_CHARS)));
    format!("{}\n\n{}", parts.join("\n\n"), posted::marker(key))
}

fn key_of(task: &Task, finding: &Finding) -> String {
    format!("review-{}-{}", task.slug, finding.id)
}

fn evidence(task: &Task, finding: &Finding, words: Words<'_>) -> String {
    let text = truncate_output(&finding.flaw.evidence, MAX_EVIDENCE_CHARS);
    let Some(case) = &finding.case else {
        return text;
    };
    if words.shows_output {
        return code_block(&format!("$ {}\n{text}", case.command));
    }
    // The case's output has been added to the finding, but not to what the reviewer submitted.
    let reviews = task.run.work.proof.reviews.iter();
    let mut submitted = reviews.flat_map(|record| &record.review.findings);
    let flaw = submitted.find(|flaw| flaw.title == finding.flaw.title);
    let text = flaw.map_or("", |flaw| &flaw.evidence);
    let command = code_block(&format!("$ {}", case.command));
    format!("{}\n\n{command}", truncate_output(text, MAX_EVIDENCE_CHARS))
}
