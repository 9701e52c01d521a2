//! The cards with which a task asks something of a person: a lead's approval, or a stage's work.

use super::parts::{MAX_RESULT_CHARS, findings, text};
use super::proof::{self, RunLabel};
use crate::base::text::{truncate_end, truncate_middle};
use crate::chat::{Card, Text, Tone};
use crate::config::{Actor, Language};
use crate::team::board::markdown::{self, short_commit};
use crate::team::board::task::Task;
use crate::team::workflow::{Question, WorkState};

const MAX_QUESTION_DETAIL_CHARS: usize = 11_000;

/// The text of a question for a lead, and the detail on which they are to decide.
pub fn question(task: &Task, question: &Question, language: Language) -> (Text, String) {
    let detail = match question {
        Question::Stage(_) => latest_output(task),
        Question::ChangeTests => markdown::optional(&task.run.plan.design, |design| {
            format!("{}\n\n{}", design.summary, design.files.join("\n"))
        }),
        Question::Merge(_) => checks_and_diff(&task.run.work, language),
    };
    let text = text("task_question", task)
        .with("question", question)
        .with("is_push", task.run.goes_by_pull_request())
        .with("side_branch", task.side_branch())
        .with("proof", proof::facts(&task.run.work));
    (text, truncate_middle(&detail, MAX_QUESTION_DETAIL_CHARS))
}

fn latest_output(task: &Task) -> String {
    if let Some((_, result)) = task.run.outputs.results.last() {
        result.summary.clone()
    } else if let Some(design) = &task.run.plan.design {
        design.summary.clone()
    } else {
        markdown::order_or_request(task)
    }
}

fn checks_and_diff(work: &WorkState, language: Language) -> String {
    let mut lines = Vec::new();
    if let Some(verification) = &work.proof.verification {
        let checks = RunLabel::Checks.over(&verification.checks, language);
        lines.push(checks + &proof::troubling_runs(verification, language));
    }

    let mut commits = Vec::new();
    if let Some(base) = &work.base {
        commits.push(short_commit(&base.commit));
    }
    if let Some(change) = &work.change {
        commits.push(short_commit(&change.commit));
    }
    lines.push(format!("$ git diff {}", commits.join(" ")));

    if let Some(change) = &work.change {
        lines.push(change.excerpt.clone());
    }
    lines.join("\n")
}

/// Tells the person who holds the current stage that it waits for them.
pub fn your_turn(task: &Task, holder: &Actor) -> Card {
    let run = &task.run;
    let instructions = if let Some(reason) = &run.work.rework_reason {
        markdown::rework_reason(reason)
    } else if let Some(hand_off) = &run.outputs.documents.hand_off {
        markdown::hand_off(hand_off)
    } else {
        markdown::order_or_request(task)
    };
    let instructions = truncate_end(&instructions, MAX_RESULT_CHARS);
    let all_findings = run.work.findings.iter();
    let to_fix = findings(all_findings.filter(|finding| finding.needs_fix()));

    let stage = run.stage();
    let base = run.work.base.as_ref();
    let note = text("task_your_turn", task)
        .with("stage", stage.title.as_ref().unwrap_or(&stage.name))
        .with("role", stage.bot_stage().map(|stage| &stage.role))
        .with("form", stage.submission_kind())
        .with("branch", task.branch())
        .with("base", base.map(|base| short_commit(&base.commit)));

    let mut card = Card::task(Tone::Warning, note, format!("{instructions}\n\n{to_fix}"));
    card.pings = Vec::from_iter(holder.as_person().cloned());
    card
}
