//! The pieces that several of a task's cards share.

use crate::base::text::{bullet_list, truncate_end, truncate_output};
use crate::chat::markdown::code_block;
use crate::chat::{Card, Text};
use crate::config::Language;
use crate::team::board::markdown::check_summary;
use crate::team::board::task::Task;
use crate::team::workflow::{Check, Finding, Severity};

pub const MAX_RESULT_CHARS: usize = 3000;
pub const MAX_OUTPUT_CHARS: usize = 700;
/// The limit for one item of a list.
pub const MAX_ITEM_CHARS: usize = 400;
/// The limit for a finding's title, and for its evidence.
const MAX_FINDING_CHARS: usize = 200;

/// The template `key`, with the task's id and title among its values.
pub fn text(key: &str, task: &Task) -> Text {
    Text::new(key)
        .with("id", task.id)
        .with("title", &task.details.title)
}

/// Translates the gateway's own lines in a card's body: results of checks, and causes of failure.
pub fn translated(mut card: Card, language: Language) -> Card {
    card.markdown = language.translate_causes(&card.markdown);
    card
}

/// One item of a list, shortened and behind a symbol.
pub fn marked_item(mark: &str, text: &str) -> String {
    format!("{mark} {}", truncate_end(text, MAX_ITEM_CHARS))
}

pub fn check_with_short_output(check: &Check) -> String {
    let output = truncate_output(check.output.trim(), MAX_OUTPUT_CHARS);
    format!("{}\n{output}", check_summary(check))
}

/// One code block for all the checks, or nothing if there are none. A failure has its output.
pub fn checks_block<'a>(checks: impl IntoIterator<Item = &'a Check>) -> String {
    let mut lines = Vec::new();
    for check in checks {
        if check.is_green() {
            lines.push(check_summary(check));
        } else {
            lines.push(check_with_short_output(check));
        }
    }
    if lines.is_empty() {
        return String::new();
    }
    code_block(&lines.join("\n"))
}

/// Lists findings, the worst first.
pub fn findings<'a>(findings: impl Iterator<Item = &'a Finding>) -> String {
    let mut sorted: Vec<_> = findings.collect();
    sorted.sort_by_key(|finding| finding.flaw.severity);
    bullet_list(sorted.into_iter().map(finding_item))
}

fn finding_item(finding: &Finding) -> String {
    let flaw = &finding.flaw;
    let mark = match flaw.severity {
        Severity::P0 => "🔴",
        Severity::P1 => "🟠",
        Severity::P2 => "🟡",
        Severity::P3 => "🔵",
        Severity::P4 => "⚪",
    };
    let title = truncate_end(&flaw.title, MAX_FINDING_CHARS);
    let heading = format!("{mark} **{} {}** {title}", flaw.severity, finding.id);

    // The evidence of a failed case is a command's output, which is shown with the checks.
    if finding.case.is_some() {
        return heading;
    }
    let evidence = truncate_end(&flaw.evidence, MAX_FINDING_CHARS);
    format!("{heading}\n{evidence}")
}
