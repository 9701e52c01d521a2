//! A task's parts as Markdown, for the bots' briefs and for the report.

use super::Task;
pub use crate::base::text::bullets;
use crate::chat::markdown::as_code;
use crate::team::workflow::{
    Case, Check, Closure, Completion, Design, Finding, HandOff, Objection, Order, Reviewed, Setback,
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
        ("Acceptance", bullets(&order.acceptance)),
        ("Background", order.background.clone().unwrap_or_default()),
        ("Must hold", bullets(&order.constraints)),
        ("Should hold", bullets(&order.preferences)),
        (
            "Related tasks",
            bullets(order.related.iter().map(|id| format!("#{id}"))),
        ),
        ("Cautions", bullets(&order.cautions)),
        ("On failure", order.on_failure.clone().unwrap_or_default()),
        (
            "Subtasks",
            bullets(order.subtasks.iter().map(|it| &it.request)),
        ),
    ])
}

pub fn design(design: &Design) -> String {
    let marks = [
        (design.high_risk, "It is of high risk."),
        (design.changes_tests, "It changes existing tests."),
    ];
    let marks = bullets(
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
                bullets(design.files.iter().map(|file| format!("`{file}`")))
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
        ("Files", bullets(&result.artifacts)),
        ("Next", result.next.iter().map(hand_off).collect()),
        ("Risks", bullets(&result.risks)),
        ("Questions", bullets(&result.questions)),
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
        .map(|check| as_code(&format!("{}\n{}", outcome(check), check.output)) + "\n")
        .collect()
}

fn case(case: &Case) -> String {
    let files = case.files.iter().map(|file| {
        format!(
            "With the file `{}`:\n{}\n",
            file.path,
            as_code(&file.content)
        )
    });
    format!(
        "The gateway ran this case, and it failed:\n{}\n{}",
        as_code(&case.command),
        files.collect::<String>()
    )
}

pub fn finding(finding: &Finding) -> String {
    let state = match &finding.closed {
        None if finding.is_upheld => "open, and upheld by a ruling".into(),
        None => "open".into(),
        Some(Closure::Resolved) => "resolved".into(),
        Some(Closure::Deferred) => "deferred to the backlog".into(),
        Some(Closure::Dismissed(evidence)) => format!("dismissed: {evidence}"),
    };
    let evidence = finding.case.as_ref().map_or_else(
        || finding.flaw.evidence.clone(),
        |it| case(it) + &as_code(&finding.flaw.evidence),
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
    Reviewed {
        by,
        review,
        cases,
        passed,
        ..
    }: &Reviewed,
) -> String {
    let answers = fields([
        ("Normal", review.normal.clone()),
        ("Abnormal", review.abnormal.clone()),
        ("Extreme", review.extreme.clone()),
    ]);
    let cases: String = cases
        .iter()
        .map(|(case, check)| format!("{}\n{}\n", case.case, as_code(&outcome(check))))
        .collect();
    format!(
        "By {by}: {}.\n\n{answers}{cases}\n",
        if *passed { "pass" } else { "fail" }
    )
}

pub fn setback(setback: &Setback) -> String {
    const MOVED: &str = "The base has moved, and your worktree now holds your change on top of it.";
    match setback {
        Setback::Red(check) => format!("The gateway's own run failed.\n{}", checks([check])),
        Setback::Conflict(files) => {
            format!(
                "{MOVED} Resolve the conflicts in these files, keeping what both sides meant:\n{}",
                bullets(files)
            )
        }
        Setback::RedWhenJoined(check) => {
            format!("{MOVED} Together they fail.\n{}", checks([check]))
        }
        Setback::Outgrown => "The task was called trivial, but the change is too large or too \
                              delicate for that, so it needs a design."
            .into(),
        Setback::Rework(reason) => format!("The ruling ordered rework: {reason}"),
        Setback::Denied => "A lead did not agree to the last result.".into(),
    }
}

/// The request of the card that a finding becomes.
pub fn follow_up(task: &Task, left: &Finding) -> String {
    let evidence = crate::base::text::head(&left.flaw.evidence, 4000);
    format!(
        "[{:?}] {:.200}\n\n{evidence}\n\nFound as {} in the review of task #{}.",
        left.flaw.severity, left.flaw.title, left.id, task.id
    )
}
