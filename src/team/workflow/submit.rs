//! What a valid submission changes in a run. Reviews and rulings are in `review.rs`.

use super::{
    ApplyError, BlockReason, Change, Design, Order, Phase, Proof, Question, ReworkReason,
    StageResult, Submission, SubmissionExtras, Work, WorkflowRun,
};
use crate::base::text::truncate_end;
use crate::config::Actor;
use crate::config::workflow::{BotStage, StageOutcome, Target};

const MAX_NOTE_CHARS: usize = 600;

impl WorkflowRun {
    /// Returns the run as it is after the submission. It works on a copy, because only the result
    /// shows whether the next gate rejects the submission.
    pub(super) fn after_submission(
        &self,
        bot_stage: &BotStage,
        by: Actor,
        submission: Submission,
        extras: SubmissionExtras,
    ) -> Result<Self, ApplyError> {
        self.validate_submission(&by, bot_stage, &submission)?;
        self.validate_extras(&by, bot_stage, &submission, &extras)?;

        let mut next = self.clone();
        if let Some(stage) = self.progress.stage_after_revision
            && let Submission::Order(order) = submission
        {
            next.accept_revision(order, stage);
            return Ok(next);
        }
        next.save_note(&submission);
        next.accept_extras(extras);
        next.accept_submission(by, submission);

        // If this very stage should have provided what the gate lacks, the author can correct that
        // at once, and no person need be troubled.
        if let Some(block) = &next.block
            && block.reason == BlockReason::Gate
            && next.progress.resume_at == Some(Target::Stage(self.progress.stage))
        {
            return Err(ApplyError::GateClosed(block.detail.clone()));
        }
        Ok(next)
    }

    /// Replaces the stage's notes, which record stages copy into their documents.
    fn save_note(&mut self, submission: &Submission) {
        if self.workflow.documents.is_empty() {
            return;
        }
        let index = self.progress.stage;
        let text = truncate_end(submission.summary(), MAX_NOTE_CHARS);

        let notes = &mut self.outputs.documents.notes;
        notes.retain(|(stage, ..)| *stage != index);
        for role in &self.workflow.stages[index].signers {
            notes.push((index, role.clone(), text.clone()));
        }
    }

    fn accept_extras(&mut self, extras: SubmissionExtras) {
        if let Some(text) = extras.document {
            self.save_stage_document(text);
        }
        self.outputs.documents.hand_off = extras.next;
        for flaw in extras.fixes {
            self.add_finding(flaw, None);
        }
    }

    fn accept_submission(&mut self, by: Actor, submission: Submission) {
        self.progress.has_unread_amendment = false;
        self.progress.last_submission_stage = Some(self.progress.stage);
        match submission {
            Submission::Order(order) => self.accept_order(&by, order),
            Submission::Design(design) => self.accept_design(design),
            Submission::Work(work, change) => self.accept_work(by, work, change),
            Submission::Objection(objection) => {
                self.plan.objection = Some(objection);
                self.leave_stage(StageOutcome::Objected);
            }
            Submission::Review(review) => {
                self.progress.last_review_stage = Some(self.progress.stage);
                self.work.proof.review_return = None;
                self.progress.phase = Phase::AwaitingCases(by, review);
            }
            Submission::Ruling(ruling) => self.accept_ruling(by, ruling),
            Submission::Result(result) => self.accept_result(result),
        }
    }

    fn accept_order(&mut self, by: &Actor, order: Order) {
        self.plan.is_order_outdated = false;
        let stage = self.progress.stage;
        if self.plan.is_order_approved
            && self.plan.order_stage != Some(stage)
            && let Some(approved) = &mut self.plan.order
        {
            // A later stage may split what was approved, but not change it.
            approved.subtasks = order.subtasks;
        } else {
            self.plan.order = Some(order);
            self.plan.order_stage = Some(stage);
            self.plan.is_order_by_person = by.is_person();
            self.plan.is_order_approved = false;
        }

        if matches!(self.work.rework_reason, Some(ReworkReason::Denied)) {
            self.work.rework_reason = None;
        }
        self.leave_stage(StageOutcome::Done);
    }

    fn accept_design(&mut self, design: Design) {
        // A lead's approval covers only the files that they saw.
        let old_files = self.plan.design.as_ref().map(|old| &old.files);
        if old_files != Some(&design.files) {
            self.plan.tests_may_change = false;
        }
        let needs_approval = design.changes_tests && !self.plan.tests_may_change;
        self.plan.design = Some(design);

        if matches!(self.work.rework_reason, Some(ReworkReason::Outgrown)) {
            self.work.rework_reason = None;
        }
        if needs_approval {
            self.progress.phase = Phase::AwaitingApproval(Question::ChangeTests);
        } else {
            self.leave_stage(StageOutcome::Done);
        }
    }

    fn accept_work(&mut self, by: Actor, work: Work, change: Change) {
        self.take_answers(&work);
        if self.go_to_answers_if_unchanged(&change) {
            return;
        }
        for rebuttal in &work.rebuttals {
            for finding in &mut self.work.findings {
                if finding.has_id(&rebuttal.id) {
                    finding.rebuttal = Some(rebuttal.evidence.clone());
                }
            }
        }

        self.set_commit_message(&work);
        let is_outgrown = self.is_trivial() && change.needs_design;
        self.work.authors.insert(by);
        let previous = self.work.change.replace(change);
        if !self.work.proof.reviews.is_empty() {
            self.work.reviewed_commit = previous.map(|change| change.commit);
        }
        self.work.proof = Proof::default();
        self.remove_verdict_labels();
        self.progress.last_work_stage = Some(self.progress.stage);

        if is_outgrown && let Some(order) = &mut self.plan.order {
            order.trivial = false;
            self.work.rework_reason = Some(ReworkReason::Outgrown);
            self.leave_stage(StageOutcome::Outgrown);
        } else {
            self.work.rework_reason = None;
            self.leave_stage(StageOutcome::Done);
        }
    }

    pub(super) fn accept_result(&mut self, result: StageResult) {
        let stage = self.stage().name.clone();
        self.outputs.results.retain(|(name, _)| *name != stage);
        self.outputs.results.push((stage, result));
        self.work.rework_reason = None;
        self.leave_stage(StageOutcome::Done);
    }
}
