//! A task's parts as Markdown, for the bots' briefs and for the report.

use super::Task;
pub use crate::base::text::bullet_list;
use crate::chat::markdown::code_block;
use crate::team::workflow::{
    Case, Check, Completion, Design, Disposition, Finding, HandOff, Objection, Order, ReviewRecord,
    ReworkReason,
};

pub fn short(commit: &str) -> String {
    format!("{commit:.10}")
}

/// Leaves out whatever is empty.
pub fn sections<const N: usize>(mark: &str, parts: [(&str, String); N]) -> String {
    let parts = parts
        .into_iter()
        .filter(|(_, text)| !text.trim().is_empty());
    parts
        .map(|(title, text)| format!("{mark} {title}\n{}\n\n", text.trim()))
        .collect()
}

fn fields<const N: usize>(parts: [(&str, String); N]) -> String {
    let parts = parts
        .into_iter()
        .filter(|(_, text)| !text.trim().is_empty());
    parts
        .map(|(name, text)| {
            format!(
                "**{name}:**{}{}\n\n",
                if text.starts_with("- ") { "\n" } else { " " },
                text.trim()
            )
        })
        .collect()
}

pub fn order(order: &Order) -> String {
    fields([
        ("Goal", order.goal.clone()),
        ("Acceptance", bullet_list(&order.acceptance)),
        ("Background", order.background.clone().unwrap_or_default()),
        ("Must hold", bullet_list(&order.constraints)),
        ("Should hold", bullet_list(&order.preferences)),
        (
            "Related tasks",
            bullet_list(order.related.iter().map(|id| format!("#{id}"))),
        ),
        ("Cautions", bullet_list(&order.cautions)),
        ("On failure", order.on_failure.clone().unwrap_or_default()),
        (
            "Subtasks",
            bullet_list(order.subtasks.iter().map(|it| &it.request)),
        ),
    ])
}

pub fn design(design: &Design) -> String {
    let marks = [
        (design.high_risk, "It is of high risk."),
        (design.changes_tests, "It changes existing tests."),
    ];
    let marks = bullet_list(
        marks
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, mark)| mark),
    );
    format!(
        "{}\n\n{}",
        design.summary,
        fields([
            (
                "Files",
                bullet_list(design.files.iter().map(|file| format!("`{file}`")))
            ),
            ("Declared", marks)
        ])
    )
}

pub fn objection(
    Objection {
        problem,
        evidence,
        risk,
        alternative,
    }: &Objection,
) -> String {
    fields(
        [
            ("Problem", problem),
            ("Evidence", evidence),
            ("Risk", risk),
            ("Alternative", alternative),
        ]
        .map(|(name, text)| (name, text.clone())),
    )
}

pub fn hand_off(
    HandOff {
        target,
        address,
        task,
    }: &HandOff,
) -> String {
    format!(
        "@{} {task} ({})",
        target.trim_start_matches('@'),
        address.join(", ")
    )
}

pub fn result(result: &Completion) -> String {
    let more = [
        ("Files", bullet_list(&result.artifacts)),
        ("Next", result.next.iter().map(hand_off).collect()),
        ("Risks", bullet_list(&result.risks)),
        ("Questions", bullet_list(&result.questions)),
    ];
    format!("{}\n\n{}", result.summary, fields(more))
}

/// The command, its exit code, its duration and its commit.
pub fn outcome(check: &Check) -> String {
    let exit = check
        .exit
        .map_or("killed: out of time or output".into(), |code| {
            format!("exit {code}")
        });
    format!(
        "$ {}\n{} {exit} · {:.1} s · {}",
        check.command,
        if check.is_green() { "✅" } else { "❌" },
        check.millis as f32 / 1000.0,
        short(&check.commit)
    )
}

pub fn checks<'a>(checks: impl IntoIterator<Item = &'a Check>) -> String {
    checks
        .into_iter()
        .map(|check| code_block(&format!("{}\n{}", outcome(check), check.output)) + "\n")
        .collect()
}

fn case(case: &Case) -> String {
    let files = case.files.iter().map(|file| {
        format!(
            "With the file `{}`:\n{}\n",
            file.path,
            code_block(&file.content)
        )
    });
    format!(
        "The gateway ran this case, and it failed:\n{}\n{}",
        code_block(&case.command),
        files.collect::<String>()
    )
}

pub fn finding(finding: &Finding) -> String {
    let state = match &finding.closed {
        None if finding.is_upheld => "open, and upheld by a ruling".into(),
        None => "open".into(),
        Some(Disposition::Resolved) => "resolved".into(),
        Some(Disposition::Deferred) => "deferred to the backlog".into(),
        Some(Disposition::Dismissed(evidence)) => format!("dismissed: {evidence}"),
    };
    let evidence = finding.case.as_ref().map_or_else(
        || finding.flaw.evidence.clone(),
        |it| case(it) + &code_block(&finding.flaw.evidence),
    );
    let rebuttal = finding
        .rebuttal
        .as_ref()
        .map(|text| format!("\nThe coder's rebuttal: {text}"))
        .unwrap_or_default();
    format!(
        "**{} ({:?}) {}** ({state})\n{evidence}{rebuttal}\n\n",
        finding.id, finding.flaw.severity, finding.flaw.title
    )
}

pub fn review(
    ReviewRecord {
        by,
        review,
        cases,
        passed,
        ..
    }: &ReviewRecord,
) -> String {
    let answers = fields([
        ("Normal", review.normal.clone()),
        ("Abnormal", review.abnormal.clone()),
        ("Extreme", review.extreme.clone()),
    ]);
    let cases: String = cases
        .iter()
        .map(|(case, check)| format!("{}\n{}\n", case.case, code_block(&outcome(check))))
        .collect();
    format!(
        "By {by}: {}.\n\n{answers}{cases}\n",
        if *passed { "pass" } else { "fail" }
    )
}

pub fn setback(setback: &ReworkReason) -> String {
    const MOVED: &str = "The base has moved, and your worktree now holds your change on top of it.";
    match setback {
        ReworkReason::Red(check) => format!("The gateway's own run failed.\n{}", checks([check])),
        ReworkReason::Conflict(files) => {
            format!(
                "{MOVED} Resolve the conflicts in these files, keeping what both sides meant:\n{}",
                bullet_list(files)
            )
        }
        ReworkReason::RedWhenJoined(check) => {
            format!("{MOVED} Together they fail.\n{}", checks([check]))
        }
        ReworkReason::Outgrown => {
            "The task was called trivial, but the change is too large or too \
                              delicate for that, so it needs a design."
                .into()
        }
        ReworkReason::Rework(reason) => format!("The ruling ordered rework: {reason}"),
        ReworkReason::Denied => "A lead did not agree to the last result.".into(),
    }
}

/// The request of the card that a finding becomes.
pub fn follow_up(task: &Task, left: &Finding) -> String {
    let evidence = crate::base::text::truncate_end(&left.flaw.evidence, 4000);
    format!(
        "[{:?}] {:.200}\n\n{evidence}\n\nFound as {} in the review of task #{}.",
        left.flaw.severity, left.flaw.title, left.id, task.id
    )
}
