//! The card that announces the end of a task.

use super::parts::{MAX_RESULT_CHARS, marked_item, text};
use super::proof::{self, RunLabel};
use super::pull_request::{self, pull_request_facts};
use super::status::elapsed_minutes;
use crate::base::text::{bullet_list, truncate_end};
use crate::chat::markdown::code_block;
use crate::chat::{Card, Tone};
use crate::config::{Config, Language};
use crate::team::board::markdown::{self, short_commit};
use crate::team::board::task::Task;
use crate::team::workflow::{
    Concern, DeployResult, Ending, Finding, FindingResolution, StageResult, WorkflowRun,
};

pub fn ended(task: &Task, ending: &Ending, config: &Config) -> Card {
    if matches!(ending, Ending::Reviewed) {
        return pull_request::reviewed(task);
    }
    let run = &task.run;
    let work = &run.work;
    let reviews = &work.proof.reviews;
    let kind = ending_kind(run, ending);

    let commit = match ending {
        Ending::Merged { merge, .. } => Some(&merge.new),
        _ => work.change.as_ref().map(|change| &change.commit),
    };
    let unmerged = match ending {
        Ending::Incomplete(subtasks) => subtasks.as_slice(),
        _ => &[],
    };
    let cases: usize = reviews.iter().map(|review| review.cases.len()).sum();
    let unfixed = work.findings.iter().filter(|finding| is_unfixed(finding));
    let needs_care = kind != "merged" && has_serious_concern(run);
    let has_unpushed_work = run.forge.pull_request.is_some() && !work.proof.is_pushed;

    let note = text("task_done", task)
        .with("kind", kind)
        .with("deploy", deploy_outcome(run, ending))
        .with("commit", commit.map(|commit| short_commit(commit)))
        .with("base", work.base.as_ref().map(|base| &base.branch))
        .with("branch", task.branch())
        .with("unmerged", unmerged)
        .with("reviewer", reviews.last().map(|review| &review.by))
        .with("cases", cases)
        .with("findings", work.findings.len())
        .with("left", unfixed.count())
        .with("needs_care", needs_care)
        .with("troubles", run.troubles())
        .with("side_branch", task.side_branch())
        .with("pull_request", pull_request_facts(task))
        .with("has_unpushed_work", has_unpushed_work)
        .with("proof", (!has_unpushed_work).then(|| proof::facts(work)))
        .with("files", task.artifacts(config).len())
        .with("minutes", elapsed_minutes(task));
    let body = match run.outputs.results.last() {
        Some((_, result)) if kind == "delivered" => result_body(run, result),
        _ => pull_request::link(task) + &final_runs(run, ending, config.language),
    };
    let tone = if run.troubles().is_empty() {
        Tone::Success
    } else {
        Tone::Warning
    };
    Card::task(tone, note, body)
}

/// Whether a finding is left for a later task.
pub fn is_unfixed(finding: &Finding) -> bool {
    matches!(finding.closed, None | Some(FindingResolution::Deferred))
}

/// Whether a merge would need a lead even in a project that merges without asking.
fn has_serious_concern(run: &WorkflowRun) -> bool {
    let concerns = run.concerns();
    concerns.iter().any(|concern| *concern != Concern::Confirm)
}

/// The template's word for the ending.
fn ending_kind(run: &WorkflowRun, ending: &Ending) -> &'static str {
    match ending {
        Ending::Merged { .. } => "merged",
        Ending::OnBranch => "on_branch",
        Ending::Unverified => "unverified",
        Ending::Incomplete(_) => "incomplete",
        Ending::Delivered if has_own_change(run) => "already_there",
        Ending::Delivered | Ending::Reviewed => "delivered",
    }
}

fn has_own_change(run: &WorkflowRun) -> bool {
    run.work.change.is_some() || run.reverts.is_some()
}

/// The template's word for how `after_merge` went, if it was to run.
fn deploy_outcome(run: &WorkflowRun, ending: &Ending) -> Option<&'static str> {
    match ending {
        Ending::Merged { deploy, .. } => match deploy.as_ref()? {
            DeployResult::Ran(check) if check.is_green() => Some("deployed"),
            DeployResult::Ran(_) | DeployResult::Nothing => Some("failed"),
            DeployResult::Unknown => Some("unknown"),
        },
        Ending::Delivered if !has_own_change(run) => match run.outputs.published.as_ref()? {
            DeployResult::Nothing => Some("nothing"),
            DeployResult::Ran(_) | DeployResult::Unknown => Some("deployed"),
        },
        _ => None,
    }
}

/// The checks of the merged commit or else the task's own, what a person should know of besides,
/// and `after_merge`.
fn final_runs(run: &WorkflowRun, ending: &Ending, language: Language) -> String {
    let verification = run.work.proof.verification.as_ref();
    let checks = match (ending, verification) {
        (Ending::Merged { merge, .. }, _) => &merge.checks[..],
        (_, Some(verification)) => &verification.checks,
        (_, None) => &[],
    };
    let mut text = RunLabel::Checks.over(checks, language);
    if let Some(verification) = verification {
        text += &proof::troubling_runs(verification, language);
    }
    if let Ending::Merged {
        deploy: Some(DeployResult::Ran(check)),
        ..
    } = ending
    {
        text += &RunLabel::AfterMerge.over([check], language);
    }

    if text.is_empty() {
        return text;
    }
    code_block(text.trim_end())
}

fn result_body(run: &WorkflowRun, result: &StageResult) -> String {
    let mut items = Vec::new();
    for risk in &result.risks {
        items.push(marked_item("⚠️", risk));
    }
    for question in &result.questions {
        items.push(marked_item("❓", question));
    }
    if let Some(hand_off) = &run.outputs.documents.hand_off {
        items.push(marked_item("➡️", &markdown::hand_off(hand_off)));
    }
    let summary = truncate_end(&result.summary, MAX_RESULT_CHARS);
    format!("{summary}\n\n{}", bullet_list(items))
}
