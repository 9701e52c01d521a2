//! Renders the parts of a task as Markdown, for the bots' briefs and for the task's report.

use super::evidence_text;
pub use super::evidence_text::{check_summary, check_with_output, checks, short_commit};
use super::task::Task;
use crate::base::text::{bullet_list, truncate_end};
use crate::chat::markdown::code_block;
use crate::config::Config;
use crate::team::workflow::{
    Case, Design, Finding, FindingResolution, NextTask, Objection, Order, ReviewRecord,
    ReworkReason, StageResult,
};

const MAX_FOLLOW_UP_TITLE_CHARS: usize = 200;
const MAX_FOLLOW_UP_EVIDENCE_CHARS: usize = 4000;

/// Renders a value, or gives an empty text if there is none.
pub fn optional<T>(value: &Option<T>, render: impl FnOnce(&T) -> String) -> String {
    value.as_ref().map(render).unwrap_or_default()
}

/// Puts each text under its heading, and leaves out the empty ones.
pub fn sections<'a>(sections: impl IntoIterator<Item = (&'a str, String)>) -> String {
    sections
        .into_iter()
        .filter(|(_, text)| !text.trim().is_empty())
        .map(|(title, text)| format!("## {title}\n{}\n\n", text.trim()))
        .collect()
}

/// Puts each text behind its name in bold, and leaves out the empty ones.
fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let mut markdown = String::new();
    for (name, text) in fields {
        if !text.trim().is_empty() {
            let separator = if text.starts_with("- ") { "\n" } else { " " };
            markdown += &format!("**{name}:**{separator}{}\n\n", text.trim());
        }
    }
    markdown
}

pub fn order(order: &Order) -> String {
    let related = order.related.iter().map(|id| format!("#{id}"));
    let subtasks = order.subtasks.iter().map(|subtask| &subtask.request);
    fields([
        ("Goal", order.goal.clone()),
        ("Acceptance", bullet_list(&order.acceptance)),
        ("Background", order.background.clone().unwrap_or_default()),
        ("Must hold", bullet_list(&order.constraints)),
        ("Should hold", bullet_list(&order.preferences)),
        ("Related tasks", bullet_list(related)),
        ("Cautions", bullet_list(&order.cautions)),
        ("On failure", order.on_failure.clone().unwrap_or_default()),
        ("Subtasks", bullet_list(subtasks)),
    ])
}

/// The task's work order, or its request if it has no order.
pub fn order_or_request(task: &Task) -> String {
    match &task.run.plan.order {
        Some(work_order) => order(work_order),
        None => task.details.request.clone(),
    }
}

pub fn design(design: &Design) -> String {
    let mut declarations = Vec::new();
    if design.high_risk {
        declarations.push("It is of high risk.");
    }
    if design.changes_tests {
        declarations.push("It changes existing tests.");
    }
    let files = design.files.iter().map(|file| format!("`{file}`"));
    let details = fields([
        ("Files", bullet_list(files)),
        ("Declared", bullet_list(declarations)),
    ]);
    format!("{}\n\n{details}", design.summary)
}

pub fn objection(objection: &Objection) -> String {
    fields([
        ("Problem", objection.problem.clone()),
        ("Evidence", objection.evidence.clone()),
        ("Risk", objection.risk.clone()),
        ("Alternative", objection.alternative.clone()),
    ])
}

pub fn hand_off(hand_off: &NextTask) -> String {
    let target = hand_off.target.trim_start_matches('@');
    let paths = hand_off.address.join(", ");
    format!("@{target} {} ({paths})", hand_off.task)
}

pub fn result(result: &StageResult) -> String {
    let details = fields([
        ("Files", bullet_list(&result.artifacts)),
        ("Next", optional(&result.next, hand_off)),
        ("Risks", bullet_list(&result.risks)),
        ("Questions", bullet_list(&result.questions)),
    ]);
    format!("{}\n\n{details}", result.summary)
}

/// A result under the name of the stage that gave it.
pub fn stage_result((stage, completion): &(String, StageResult)) -> String {
    format!("### {stage}\n{}", result(completion))
}

/// Lists the paths of the files that a task has delivered.
pub fn artifacts(task: &Task, config: &Config) -> String {
    let files = task.artifacts(config);
    bullet_list(files.iter().map(|file| file.to_string_lossy()))
}

fn failed_case(case: &Case) -> String {
    let command = code_block(&case.command);
    let mut text = format!("This case failed when the finding was raised:\n{command}\n");
    for file in &case.files {
        let content = code_block(&file.content);
        text += &format!("With the file `{}`:\n{content}\n", file.path);
    }
    text
}

pub fn finding(finding: &Finding) -> String {
    let flaw = &finding.flaw;
    let state = match &finding.closed {
        None if finding.is_upheld => "open, and upheld by a ruling".into(),
        None => "open".into(),
        Some(FindingResolution::Resolved) => "resolved".into(),
        Some(FindingResolution::Deferred) => "deferred to the backlog".into(),
        Some(FindingResolution::Dismissed(evidence)) => format!("dismissed: {evidence}"),
    };
    let evidence = match &finding.case {
        Some(case) => failed_case(case) + &code_block(&flaw.evidence),
        None => flaw.evidence.clone(),
    };
    let rebuttal = match &finding.rebuttal {
        Some(text) => format!("\nThe coder's rebuttal: {text}"),
        None => String::new(),
    };
    let place = optional(&flaw.place(), |place| format!("In {place}: "));
    format!(
        "**{} ({}) {}** ({state})\n{place}{evidence}{rebuttal}\n\n",
        finding.id, flaw.severity, flaw.title
    )
}

pub fn review(record: &ReviewRecord) -> String {
    let verdict = if record.passed { "pass" } else { "fail" };
    let answers = fields([
        ("Normal", record.review.normal.clone()),
        ("Abnormal", record.review.abnormal.clone()),
        ("Extreme", record.review.extreme.clone()),
    ]);
    let mut cases = String::new();
    for (case, check) in &record.cases {
        cases += &format!(
            "Case: {}\n{}\n",
            case.case,
            code_block(&check_summary(check))
        );
    }
    format!("By {}: {verdict}.\n\n{answers}{cases}\n", record.by)
}

pub fn rework_reason(reason: &ReworkReason) -> String {
    const MOVED: &str = "The base has moved, and your worktree now holds your change on top of it.";
    match reason {
        ReworkReason::Red(check) => format!("The gateway's own run failed.\n{}", checks([check])),
        ReworkReason::Conflict(files) => format!(
            "{MOVED} Resolve the conflicts in these files, keeping what both sides meant:\n{}",
            bullet_list(files)
        ),
        ReworkReason::RedWhenJoined(check) => {
            format!("{MOVED} Together they fail.\n{}", checks([check]))
        }
        ReworkReason::LostWhenJoined(tests) => format!(
            "{MOVED} These tests of the newer base do not run and pass with it:\n{}",
            evidence_text::test_list(tests)
        ),
        ReworkReason::BaseMoved => {
            format!("{MOVED} It also holds what people have pushed, if anything. Keep that.")
        }
        ReworkReason::PersonPushed => String::from(
            "A person has pushed to the pull request, and your worktree now holds their commits \
             too. Keep what they did.",
        ),
        ReworkReason::BaseMended => format!(
            "The checks failed, but so did the base, which has been mended since. {MOVED} Run the \
             checks, and submit again."
        ),
        ReworkReason::Weakened(verification) => format!(
            "The checks pass, but your change has weakened them.\n\n{}\nPut back what was lost, \
             and fix the cause. If the work order truly needs this, submit again and say why: a \
             lead then decides before the merge.",
            evidence_text::losses(verification)
        ),
        ReworkReason::Outgrown => String::from(
            "The task was called trivial, but the change is too large or too delicate for that, \
             so it needs a design.",
        ),
        ReworkReason::Rework(reason) => format!("The ruling ordered rework: {reason}"),
        ReworkReason::Denied => "A lead did not agree to the last result.".into(),
    }
}

/// The request of the backlog task that an unfixed finding of `task` becomes.
pub fn follow_up_request(task: &Task, finding: &Finding) -> String {
    let flaw = &finding.flaw;
    let title = format!("{:.MAX_FOLLOW_UP_TITLE_CHARS$}", flaw.title);
    let evidence = truncate_end(&flaw.evidence, MAX_FOLLOW_UP_EVIDENCE_CHARS);
    format!(
        "[{}] {title}\n\n{evidence}\n\nFound as {} in the review of task #{}.",
        flaw.severity, finding.id, task.id
    )
}
