//! How reviews and rulings open and close findings.
//!
//! A review takes effect only after the gateway has run its falsification cases. A case that fails
//! becomes a finding and fails the review, whatever the reviewer's verdict was.

use super::{
    ApplyError, BlockReason, Case, CaseRun, Check, Decision, Finding, FindingResolution, Flaw,
    Phase, Review, ReviewRecord, ReworkReason, Ruling, Severity, Verdict, WorkflowRun,
};
use crate::base::text::truncate_output;
use crate::config::Actor;
use crate::config::workflow::{StageOutcome, SubmissionKind};

/// How much of a failed case's output its finding keeps.
const MAX_EVIDENCE_CHARS: usize = 3000;
const MAX_KEPT_REVIEWS: usize = 2;
/// High-risk work needs this many passed reviews in a row.
const MIN_HIGH_RISK_PASSES: u8 = 2;

impl Review {
    /// Whether the reviewer says that `finding` is fixed.
    pub(super) fn resolves(&self, finding: &Finding) -> bool {
        self.resolved.iter().any(|id| finding.has_id(id))
    }
}

impl WorkflowRun {
    pub(super) fn needs_second_review(&self) -> bool {
        self.reviews.is_none()
            && self.is_high_risk()
            && self.work.proof.passed_reviews < MIN_HIGH_RISK_PASSES
    }

    pub(super) fn add_finding(&mut self, flaw: Flaw, case: Option<Case>) {
        let id = format!("F{}", self.work.findings.len() + 1);
        self.work.findings.push(Finding {
            id,
            flaw,
            case,
            rebuttal: None,
            is_upheld: false,
            closed: None,
        });
    }

    /// Completes the review that was waiting for these results.
    pub(super) fn on_cases_ran(
        &mut self,
        cases: Vec<Case>,
        runs: Vec<CaseRun>,
    ) -> Result<(), ApplyError> {
        let Phase::AwaitingCases(by, review) = self.progress.phase.clone() else {
            return Err(ApplyError::UnexpectedEvent);
        };
        if runs.len() != cases.len() {
            return Err(ApplyError::UnexpectedEvent);
        }
        if let Some(reason) = self.reason_to_return(&by, &review, &runs) {
            self.return_review(reason);
            return Ok(());
        }
        let checks = runs.into_iter().map(|run| run.check);
        let cases: Vec<_> = cases.into_iter().zip(checks).collect();

        let failed = self.close_resolved_findings(&review, &cases);
        let raised = self.add_review_findings(&review, &failed);
        let passed = review.verdict == Verdict::Pass && failed.is_empty();
        let offers_fix = review.fix_myself;
        self.record_review(ReviewRecord {
            by,
            review,
            cases,
            passed,
            raised,
        });

        self.progress.phase = Phase::Stage;
        if !passed {
            self.leave_stage(self.failed_review_outcome(offers_fix));
        } else if self.needs_second_review() {
            // The same stage is held again, with a fresh context.
            self.context_version += 1;
        } else {
            self.leave_stage(StageOutcome::Pass);
        }
        Ok(())
    }

    /// Closes the findings that the review calls fixed, unless their cases still fail. Returns the
    /// failed cases that count against the work.
    fn close_resolved_findings<'a>(
        &mut self,
        review: &Review,
        cases: &'a [(Case, Check)],
    ) -> Vec<&'a (Case, Check)> {
        let mut failed: Vec<_> = cases.iter().collect();
        failed.retain(|(_, check)| !check.is_green());

        for finding in &mut self.work.findings {
            if !review.resolves(finding) {
                continue;
            }
            let still_fails = failed.iter().any(|(case, _)| finding.has_case(case));
            if !still_fails {
                finding.closed = Some(FindingResolution::Resolved);
            } else if finding.is_disputed() {
                // Author and reviewer agree that the case is wrong. They may be right, and a lead
                // will be asked before the merge.
                finding.closed = finding.rebuttal.clone().map(FindingResolution::Dismissed);
                failed.retain(|(case, _)| !finding.has_case(case));
            }
        }
        failed
    }

    /// Adds the review's findings, and one for each failed case that no open finding has. Returns
    /// their ids.
    fn add_review_findings(&mut self, review: &Review, failed: &[&(Case, Check)]) -> Vec<String> {
        let old_count = self.work.findings.len();
        for flaw in &review.findings {
            let mut flaw = flaw.clone();
            let Some((case, check)) = failed.iter().find(|(case, _)| flaw.is_proven_by(case))
            else {
                self.add_finding(flaw, None);
                continue;
            };
            // A case that fails blocks the merge, however lightly its finding was rated.
            flaw.severity = flaw.severity.min(Severity::P1);
            flaw.evidence += "\n\n";
            flaw.evidence += &truncate_output(&check.output, MAX_EVIDENCE_CHARS);
            self.add_finding(flaw, Some(case.clone()));
        }
        for (case, check) in failed {
            if self.open_findings().any(|finding| finding.has_case(case)) {
                continue;
            }
            let flaw = Flaw {
                severity: Severity::P1,
                title: case.case.clone(),
                evidence: truncate_output(&check.output, MAX_EVIDENCE_CHARS),
                proven_by: None,
                path: None,
                line: None,
            };
            self.add_finding(flaw, Some(case.clone()));
        }

        let added = &self.work.findings[old_count..];
        added.iter().map(|finding| finding.id.clone()).collect()
    }

    pub(super) fn open_findings(&self) -> impl Iterator<Item = &Finding> {
        let findings = self.work.findings.iter();
        findings.filter(|finding| finding.is_open())
    }

    fn record_review(&mut self, record: ReviewRecord) {
        let proof = &mut self.work.proof;
        proof.passed_reviews = if record.passed {
            proof.passed_reviews.saturating_add(1)
        } else {
            0
        };
        proof.accepted_by = None;
        proof.useless_reviews = 0;
        // Any further review starts from a new brief.
        proof.is_pin_unread = false;

        proof.reviews.push(record);
        let excess = proof.reviews.len().saturating_sub(MAX_KEPT_REVIEWS);
        proof.reviews.drain(..excess);
    }

    fn failed_review_outcome(&self, offers_fix: bool) -> StageOutcome {
        let is_disputed = self
            .open_findings()
            .any(|finding| finding.needs_fix() && finding.is_disputed());
        if is_disputed {
            StageOutcome::Disputed
        } else if offers_fix && self.stage().on.contains_key(&StageOutcome::Fix) {
            StageOutcome::Fix
        } else {
            StageOutcome::Fail
        }
    }

    pub(super) fn accept_ruling(&mut self, by: Actor, ruling: Ruling) {
        // A decision stage submits a ruling too, but on something other than the commit.
        let is_on_commit = self.stage().submission_kind() == Some(SubmissionKind::Ruling);
        if is_on_commit {
            self.rule_on_findings(&ruling);
        }
        if let Some(amendment) = ruling.amendment() {
            self.plan.amendments.push(amendment.to_owned());
        }
        self.work.ruling = Some(ruling.clone());
        self.work.rework_reason = None;

        match ruling.decision {
            Decision::Accept => {
                if is_on_commit {
                    let proof = &mut self.work.proof;
                    proof.passed_reviews = proof.passed_reviews.max(1);
                    proof.accepted_by = Some(by);
                }
                self.leave_stage(StageOutcome::Accept);
            }
            Decision::Rework => {
                self.work.rework_reason = Some(ReworkReason::Rework(ruling.reason));
                let outcome = if ruling.fix_myself {
                    StageOutcome::Fix
                } else {
                    StageOutcome::Rework
                };
                self.leave_stage(outcome);
            }
            Decision::Escalate => self.set_block(BlockReason::Escalated, &ruling.reason, None),
        }
    }

    fn rule_on_findings(&mut self, ruling: &Ruling) {
        for finding in &mut self.work.findings {
            if !finding.is_open() {
                continue;
            }
            let mut dismissals = ruling.dismiss.iter();
            if let Some(argument) = dismissals.find(|argument| finding.has_id(&argument.id)) {
                finding.closed = Some(FindingResolution::Dismissed(argument.evidence.clone()));
                continue;
            }
            match ruling.decision {
                Decision::Accept => finding.closed = Some(FindingResolution::Deferred),
                Decision::Rework => finding.is_upheld = finding.rebuttal.is_some(),
                Decision::Escalate => {}
            }
        }
    }
}
