//! The rules that a submission must keep before a run accepts it.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use serde::Serialize;

use super::submission::{MAX_CASES, MAX_DOCUMENT_CHARS, MAX_FINDINGS};
use super::{
    Argument, Case, Decision, Design, Finding, Flaw, NextTask, Objection, Order, Review, Ruling,
    Severity, StageResult, Submission, SubmissionError, SubmissionExtras, Verdict, Work,
    WorkflowRun,
};
use crate::config::workflow::{BotStage, ChildTaskSpec, ParallelTasks, StageKind, SubmissionKind};
use crate::config::{Actor, compile_glob};

const MAX_SUBMISSION_BYTES: usize = 48_000;
const MAX_FIXES: usize = 10;
const MIN_CASES_TO_PASS: usize = 2;

type Result = std::result::Result<(), SubmissionError>;

impl WorkflowRun {
    pub(super) fn validate_submission(
        &self,
        by: &Actor,
        bot_stage: &BotStage,
        submission: &Submission,
    ) -> Result {
        validate_size(submission)?;
        if self.is_barred(by, bot_stage.submission_kind) {
            return Err(SubmissionError::ReviewOfOwnWork);
        }
        match (bot_stage.submission_kind, submission) {
            (SubmissionKind::Order, Submission::Order(order)) => self.validate_order(order),
            (SubmissionKind::Design, Submission::Design(design)) => validate_design(design),
            (SubmissionKind::Work, Submission::Work(work, _)) => self.validate_work(work),
            (SubmissionKind::Work, Submission::Objection(objection)) => {
                self.validate_objection(objection)
            }
            (SubmissionKind::Review, Submission::Review(review)) => {
                self.validate_review(by, review)
            }
            (SubmissionKind::Ruling, Submission::Ruling(ruling)) => self.validate_ruling(ruling),
            (SubmissionKind::Decision, Submission::Ruling(ruling)) => validate_decision(ruling),
            (SubmissionKind::Result, Submission::Result(result)) => {
                validate_result(by, bot_stage, result)
            }
            _ => Err(SubmissionError::WrongKind),
        }
    }

    pub(super) fn validate_extras(
        &self,
        by: &Actor,
        bot_stage: &BotStage,
        submission: &Submission,
        extras: &SubmissionExtras,
    ) -> Result {
        validate_size(&(&extras.next, &extras.fixes))?;

        let decision = match submission {
            Submission::Ruling(ruling) => Some(ruling.decision),
            _ => None,
        };
        // An objection or an escalation leaves the stage's work undone, so it needs neither a
        // hand-off nor a document.
        let completes_stage =
            !matches!(submission, Submission::Objection(_)) && decision != Some(Decision::Escalate);

        let needs_hand_off = bot_stage.hand_off && completes_stage && is_bot(by);
        validate_hand_off(extras.next.as_ref(), needs_hand_off)?;
        self.validate_document(extras.document.as_deref(), completes_stage)?;
        validate_fixes(&extras.fixes, bot_stage, decision)
    }

    fn validate_document(&self, document: Option<&str>, is_required: bool) -> Result {
        let length = document.map_or(0, |text| text.trim().chars().count());
        let Some(name) = &self.stage().document else {
            if length > 0 {
                return Err(SubmissionError::UnexpectedDocument);
            }
            return Ok(());
        };

        if document.is_none() && !is_required {
            return Ok(());
        }
        if length == 0 || length > MAX_DOCUMENT_CHARS {
            return Err(SubmissionError::BadDocument(name.clone()));
        }
        Ok(())
    }

    fn validate_order(&self, order: &Order) -> Result {
        require_text("title", &order.title)?;
        require_text("goal", &order.goal)?;
        if order.acceptance.is_empty() {
            return Err(SubmissionError::NoAcceptanceCriteria);
        }
        for criterion in &order.acceptance {
            require_text("acceptance", criterion)?;
        }

        if order.subtasks.is_empty() {
            return Ok(());
        }
        let mut stages = self.workflow.stages.iter();
        if !stages
            .any(|stage| matches!(stage.kind, StageKind::Parallel(ParallelTasks::Subtasks, _)))
        {
            return Err(SubmissionError::UnexpectedSubtasks);
        }
        if !ChildTaskSpec::is_valid_list(&order.branches()) {
            return Err(SubmissionError::BadSubtasks);
        }
        Ok(())
    }

    fn validate_work(&self, work: &Work) -> Result {
        require_text("summary", &work.summary)?;
        self.validate_answers(work)?;
        self.validate_arguments(&work.rebuttals)?;
        for finding in &self.work.findings {
            if finding.is_upheld && is_argued(finding, &work.rebuttals) {
                return Err(SubmissionError::RebutsUpheldFinding(finding.id.clone()));
            }
        }
        Ok(())
    }

    fn validate_objection(&self, objection: &Objection) -> Result {
        if !self.can_object() {
            return Err(SubmissionError::ObjectionNotAllowed);
        }
        require_text("problem", &objection.problem)?;
        require_text("evidence", &objection.evidence)?;
        require_text("risk", &objection.risk)?;
        require_text("alternative", &objection.alternative)
    }

    fn validate_review(&self, by: &Actor, review: &Review) -> Result {
        require_text("normal", &review.normal)?;
        require_text("abnormal", &review.abnormal)?;
        require_text("extreme", &review.extreme)?;
        if review.findings.len() > MAX_FINDINGS || review.falsification.len() > MAX_CASES {
            return Err(SubmissionError::TooManyFindingsOrCases);
        }
        validate_flaws(&review.findings)?;
        validate_cases(&review.falsification)?;
        validate_proofs(review)?;
        for id in &review.resolved {
            self.require_open_finding(id)?;
        }

        match review.verdict {
            Verdict::Fail => self.validate_failing_review(review),
            Verdict::Pass => self.validate_passing_review(by, review),
        }
    }

    fn validate_failing_review(&self, review: &Review) -> Result {
        let has_new_flaw = has_flaw_as_bad_as(&review.findings, Severity::P2);
        let has_old_flaw = self
            .open_findings()
            .any(|finding| finding.needs_fix() && !review.resolves(finding));
        if !has_new_flaw && !has_old_flaw {
            return Err(SubmissionError::FailWithoutFinding);
        }
        Ok(())
    }

    fn validate_passing_review(&self, by: &Actor, review: &Review) -> Result {
        if has_flaw_as_bad_as(&review.findings, Severity::P1) {
            return Err(SubmissionError::PassWithNewBlocker);
        }
        let blockers = self.blockers_except(|finding| review.resolves(finding));
        if !blockers.is_empty() {
            return Err(SubmissionError::PassWithOpenBlockers(blockers));
        }
        if is_bot(by) && count_distinct_cases(&review.falsification) < MIN_CASES_TO_PASS {
            return Err(SubmissionError::TooFewCases);
        }
        Ok(())
    }

    fn validate_ruling(&self, ruling: &Ruling) -> Result {
        require_text("reason", &ruling.reason)?;
        self.validate_arguments(&ruling.dismiss)?;
        if ruling.decision != Decision::Accept {
            return Ok(());
        }

        if ruling.amendment().is_some() {
            return Err(SubmissionError::AcceptWithAmendment);
        }
        if self.green_verification().is_none() || self.work.proof.reviews.is_empty() {
            return Err(SubmissionError::AcceptWithoutProof);
        }
        let blockers = self.blockers_except(|finding| is_argued(finding, &ruling.dismiss));
        if !blockers.is_empty() {
            return Err(SubmissionError::AcceptWithOpenBlockers(blockers));
        }
        Ok(())
    }

    fn validate_arguments(&self, arguments: &[Argument]) -> Result {
        for argument in arguments {
            self.require_open_finding(&argument.id)?;
            require_text("evidence", &argument.evidence)?;
        }
        Ok(())
    }

    fn require_open_finding(&self, id: &str) -> Result {
        if self.open_findings().any(|finding| finding.has_id(id)) {
            return Ok(());
        }
        let open_ids = self.open_findings().map(|finding| finding.id.clone());
        Err(SubmissionError::NoOpenFinding {
            id: id.to_owned(),
            open: open_ids.collect(),
        })
    }

    /// Lists the blocking findings that the submission does not close, each like `F1 (P0)`.
    fn blockers_except(&self, is_closed: impl Fn(&Finding) -> bool) -> Vec<String> {
        self.open_findings()
            .filter(|finding| finding.is_blocking() && !is_closed(finding))
            .map(|finding| format!("{} ({})", finding.id, finding.flaw.severity))
            .collect()
    }
}

/// A person who holds a role is not held to the rules about hand-offs, artifacts and cases.
fn is_bot(submitter: &Actor) -> bool {
    !submitter.is_person()
}

fn is_argued(finding: &Finding, arguments: &[Argument]) -> bool {
    arguments
        .iter()
        .any(|argument| finding.has_id(&argument.id))
}

fn has_flaw_as_bad_as(flaws: &[Flaw], severity: Severity) -> bool {
    flaws.iter().any(|flaw| flaw.severity <= severity)
}

fn require_text(field: &'static str, text: &str) -> Result {
    if text.trim().is_empty() {
        return Err(SubmissionError::EmptyField(field));
    }
    Ok(())
}

fn validate_size(value: &impl Serialize) -> Result {
    match serde_json::to_string(value) {
        Ok(json) if json.len() <= MAX_SUBMISSION_BYTES => Ok(()),
        _ => Err(SubmissionError::TooLarge),
    }
}

fn validate_design(design: &Design) -> Result {
    require_text("summary", &design.summary)?;
    let mut patterns = design.files.iter();
    let has_bad_pattern =
        patterns.any(|pattern| pattern.is_empty() || compile_glob(pattern).is_none());
    if design.files.is_empty() || has_bad_pattern {
        return Err(SubmissionError::BadDesignFiles);
    }
    Ok(())
}

/// Validates a ruling on something other than the commit.
fn validate_decision(ruling: &Ruling) -> Result {
    if !ruling.dismiss.is_empty() {
        return Err(SubmissionError::DismissalNotAllowed);
    }
    require_text("reason", &ruling.reason)
}

fn validate_result(by: &Actor, bot_stage: &BotStage, result: &StageResult) -> Result {
    require_text("summary", &result.summary)?;
    if let Some(name) = &bot_stage.artifact
        && !result.artifacts.contains(name)
        && is_bot(by)
    {
        return Err(SubmissionError::MissingArtifact(name.clone()));
    }
    Ok(())
}

fn validate_hand_off(hand_off: Option<&NextTask>, is_required: bool) -> Result {
    let is_incomplete = match hand_off {
        Some(hand_off) => {
            hand_off.target.trim().is_empty()
                || hand_off.address.is_empty()
                || hand_off.task.trim().is_empty()
        }
        None => is_required,
    };
    if is_incomplete {
        return Err(SubmissionError::IncompleteHandOff);
    }
    Ok(())
}

fn validate_fixes(fixes: &[Flaw], bot_stage: &BotStage, decision: Option<Decision>) -> Result {
    let max_fixes = if bot_stage.lists_fixes { MAX_FIXES } else { 0 };
    if fixes.len() > max_fixes {
        return Err(SubmissionError::TooManyFixes);
    }
    validate_flaws(fixes)?;

    let needs_rework = has_flaw_as_bad_as(fixes, Severity::P2);
    let asks_for_rework = decision == Some(Decision::Rework);
    if bot_stage.lists_fixes && needs_rework != asks_for_rework {
        return Err(SubmissionError::FixesContradictDecision);
    }
    Ok(())
}

fn validate_flaws(flaws: &[Flaw]) -> Result {
    for flaw in flaws {
        require_text("title", &flaw.title)?;
        require_text("evidence", &flaw.evidence)?;
    }
    Ok(())
}

fn validate_cases(cases: &[Case]) -> Result {
    for case in cases {
        require_text("case", &case.case)?;
        require_text("command", &case.command)?;
    }
    for file in cases.iter().flat_map(|case| &case.files) {
        if !is_plain_relative_path(&file.path) {
            return Err(SubmissionError::BadCasePath);
        }
    }
    Ok(())
}

/// A finding may name only a case of its own review.
fn validate_proofs(review: &Review) -> Result {
    for flaw in &review.findings {
        let name = flaw.proven_by.as_deref().unwrap_or_default().trim();
        let mut cases = review.falsification.iter();
        if !name.is_empty() && !cases.any(|case| flaw.is_proven_by(case)) {
            return Err(SubmissionError::NoSuchCase(name.into()));
        }
    }
    Ok(())
}

/// Whether `path` stays inside a checkout, and outside its `.git`.
fn is_plain_relative_path(path: &str) -> bool {
    !path.is_empty()
        && Path::new(path).components().all(|part| match part {
            Component::Normal(name) => !name.eq_ignore_ascii_case(".git"),
            _ => false,
        })
}

/// Counts the cases that could fail. Cases with the same command and the same file contents count
/// once, whatever their spacing and comments.
fn count_distinct_cases(cases: &[Case]) -> usize {
    let mut distinct = BTreeSet::new();
    for case in cases {
        if can_fail(&case.command) {
            let contents: Vec<_> = case.files.iter().map(|file| &file.content).collect();
            distinct.insert((words_before_comment(&case.command), contents));
        }
    }
    distinct.len()
}

/// False for a command that plainly tests nothing, such as `true` or `make test || true`.
fn can_fail(command: &str) -> bool {
    let is_compound = command.contains(['|', '&', ';', '\n']);
    match words_before_comment(command)[..] {
        [.., "||", "true" | ":"] => false,
        [] | ["true" | ":" | "echo" | "printf" | "exit", ..] => is_compound,
        _ => true,
    }
}

fn words_before_comment(command: &str) -> Vec<&str> {
    command
        .split_whitespace()
        .take_while(|word| !word.starts_with('#'))
        .collect()
}
