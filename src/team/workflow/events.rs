//! The events that the board reports to a run, and what each of them changes.
//!
//! Submissions are handled in `submit.rs`, the checks in `verification.rs`, the results of a
//! review's cases in `review.rs`, the events of a merge in `merge.rs`, and those of a pull request
//! in `pull_request.rs`.

use serde::{Deserialize, Serialize};

use super::{
    ApplyError, Base, Block, BlockReason, CaseRun, Change, DeployResult, Ending, FindingResolution,
    Heard, Joined, Landed, LinkedPage, MergePolicy, PendingMerge, Phase, Probes, Published, Push,
    Question, ReviewTarget, ReworkReason, Seen, StageResult, Step, Submission, SubmissionExtras,
    Verification, WorkflowRun,
};
use crate::config::workflow::{ParallelTasks, StageKind, StageOutcome, Target};
use crate::config::{Actor, TaskId};

/// Something that has happened to a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Prepared(Base),
    /// The base was red, and passes its checks now.
    BaseMended,
    Submitted(Actor, Box<Submission>, Box<SubmissionExtras>),
    /// This commit has the same files as the task's, with a message that is up to date.
    Reworded(String),
    /// A debate has ended. It holds the debate's number and its verdict.
    Debated(u64, String),
    /// A record stage has produced this text for its document.
    Recorded(String),
    Verified(Box<Verification>),
    /// The probes that a verification left pending have run.
    Probed(Box<Probes>),
    /// The results of a review's cases, in the order of the cases.
    CasesRan(Vec<CaseRun>),
    /// A lead has answered the run's question.
    Answered {
        allowed: bool,
        by: String,
    },
    /// All subtasks have ended.
    ChildrenDone {
        /// Those whose work is not on the base.
        unmerged: Vec<TaskId>,
    },
    /// The work was moved onto a newer base, and needs its author again.
    Returned {
        base: String,
        commit: String,
        #[serde(rename = "setback")]
        reason: ReworkReason,
    },
    /// The project's settings have changed, and do not let the work merge as it is.
    #[serde(rename = "held")]
    PolicyChanged(MergePolicy),
    /// The base has gained the same change from elsewhere.
    NothingToMerge,
    /// The store was restored from a backup, and the work was merged after that backup was made.
    FoundMerged {
        #[serde(rename = "landing")]
        merge: PendingMerge,
        deploys: bool,
    },
    /// The base branch is about to be moved.
    #[serde(rename = "landing")]
    Merging(PendingMerge),
    /// The base branch was not moved after all.
    #[serde(rename = "not_landed")]
    NotMerged,
    #[serde(rename = "landed")]
    Merged {
        /// Whether the project's `after_merge` is to run next.
        deploys: bool,
    },
    /// The gateway has read pages that the task links.
    LinksRead(Vec<LinkedPage>),
    /// The task's branch is about to be pushed.
    Pushing(Box<Push>),
    Published(Published),
    /// The pull request is no longer open, so the work has not got into it.
    NotPushed,
    Seen(Seen),
    Heard(Heard),
    /// It holds nothing if the work stays as it is.
    CaughtUp(Option<Box<Joined>>),
    /// What the forge has merged is here.
    #[serde(rename = "merge_fetched")]
    Landed(Box<Landed>),
    /// The work that a person wants reviewed is here.
    ReviewTargetFound(Box<(ReviewTarget, Base, Change)>),
    ReviewPosted,
    /// The project's `after_merge` is about to be started.
    Deploying,
    Deployed(DeployResult),
    /// The bot used up its steps while making progress, and goes on with a fresh context.
    Refreshed,
    /// A person has added to the work order.
    Amended,
    Blocked(Block),
    Unblocked {
        #[serde(rename = "afresh")]
        fresh_context: bool,
    },
}

impl Event {
    /// Whether it can come while a worker has the step, and not from that worker.
    pub fn is_from_outside(&self) -> bool {
        matches!(self, Self::Amended | Self::Seen(_))
    }
}

impl WorkflowRun {
    /// Advances the run by `event`. After an error the run is unchanged.
    pub fn apply(&mut self, event: Event) -> Result<(), ApplyError> {
        let is_step_over = self.is_step_ended_by(&event);
        self.handle(event)?;
        if is_step_over {
            self.step_version += 1;
        }
        Ok(())
    }

    fn is_step_ended_by(&self, event: &Event) -> bool {
        match event {
            // These are stored in the middle of a step, which goes on.
            Event::BaseMended
            | Event::Reworded(_)
            | Event::Merging(_)
            | Event::NotMerged
            | Event::LinksRead(_)
            | Event::Pushing(_)
            | Event::ReviewTargetFound(_)
            | Event::Deploying => false,
            Event::Probed(probes) => !self.is_being_reviewed() || self.is_sent_back_by(probes),
            Event::Amended => self.is_waiting_to_merge() || self.is_following(),
            Event::Seen(seen) => self.is_step_ended_when(seen),
            _ => true,
        }
    }

    /// Calls the handler of `event`, if the current step is one in which it can happen.
    fn handle(&mut self, event: Event) -> Result<(), ApplyError> {
        match (event, self.step()) {
            // The result of a stage.
            (Event::Prepared(base), Step::Prepare) => self.on_prepared(base),
            (Event::Submitted(by, submission, extras), Step::BotStage(bot_stage)) => {
                *self = self.after_submission(bot_stage, by, *submission, *extras)?;
            }
            (Event::Debated(_, verdict), Step::Debate(_)) => self.on_debated(verdict),
            (Event::Recorded(text), Step::Record(_)) => self.on_recorded(text),
            (Event::Reworded(commit), Step::Verify | Step::BotStage(_))
                if !self.are_probes_pending() =>
            {
                self.on_reworded(commit)
            }
            (Event::Verified(verification), Step::Verify) => self.on_verified(*verification),
            (Event::Probed(probes), Step::BotStage(_) | Step::Cases(_))
                if self.are_probes_pending() =>
            {
                self.on_probed(*probes);
            }
            (Event::CasesRan(runs), Step::Cases(cases)) if !self.are_probes_pending() => {
                self.on_cases_ran(cases, runs)?;
            }
            (Event::Answered { allowed, .. }, Step::Ask(question)) => {
                self.on_answered(question.clone(), allowed);
            }
            (Event::ChildrenDone { unmerged }, Step::Spawn(_)) => self.on_children_done(unmerged),
            (Event::Refreshed, Step::BotStage(_)) => self.context_version += 1,

            // A red base has been mended.
            (Event::BaseMended, Step::BotStage(_) | Step::Verify) if self.is_base_red() => {
                self.forget_base_failure();
            }
            (
                Event::Returned {
                    base,
                    commit,
                    reason,
                },
                Step::Verify,
            ) if self.is_base_red() => self.on_moved_to_mended_base(base, commit, reason),

            // The merge and the deployment.
            (
                Event::Returned {
                    base,
                    commit,
                    reason,
                },
                Step::Merge(None),
            ) => self.on_returned(base, commit, reason),
            (Event::PolicyChanged(policy), Step::Merge(None)) => self.apply_policy(policy),
            (Event::NothingToMerge, Step::Merge(None)) => self.end(Ending::Delivered),
            (Event::Merging(merge), Step::Merge(None)) if self.is_verified(&merge) => {
                self.progress.phase = Phase::Merging(merge);
            }
            (Event::NotMerged, Step::Merge(Some(_))) => self.progress.phase = Phase::Stage,
            (Event::Merged { deploys }, Step::Merge(Some(merge))) => {
                self.on_merged(merge.clone(), deploys);
            }
            (Event::Deploying, Step::Deploy { has_begun, .. }) if !has_begun => self.on_deploying(),
            (Event::Deployed(deploy), Step::Deploy { .. }) => self.on_deployed(deploy),

            // The pull request.
            (Event::Pushing(push), Step::Merge(None)) if self.is_push_verified(&push) => {
                self.on_pushing(*push);
            }
            (Event::Published(published), Step::Merge(None)) if self.has_pushed() => {
                self.on_published(published);
            }
            (Event::NotPushed, Step::Merge(None)) if self.forge.pull_request.is_some() => {
                self.progress.phase = Phase::Following;
            }
            (Event::Heard(heard), Step::Follow) => self.on_heard(heard),
            (Event::CaughtUp(joined), Step::CatchUp) => self.on_caught_up(joined.map(|it| *it)),
            (Event::CaughtUp(Some(joined)), Step::Merge(None)) => self.on_caught_up(Some(*joined)),
            (Event::Landed(landed), Step::Land(_)) => self.on_landed(*landed),

            // The review of a person's work.
            (Event::ReviewTargetFound(found), Step::Prepare) => {
                let (target, base, change) = *found;
                self.on_review_target_found(target, base, change);
            }
            (Event::ReviewPosted, Step::PostReview) => self.end(Ending::Reviewed),

            // These can interrupt almost any step.
            (Event::LinksRead(pages), _) => self.on_links_read(pages),
            (Event::Seen(seen), _)
                if self.forge.pull_request.is_some() && !self.is_irreversible() =>
            {
                self.on_seen(seen);
            }
            (Event::FoundMerged { merge, deploys }, _)
                if self.block.is_none() && !self.is_irreversible() =>
            {
                self.deploy_or_end(merge, deploys);
            }
            (Event::Amended, _) if !self.is_irreversible() => self.on_amended(),
            (Event::Blocked(block), step) if !matches!(step, Step::Idle) => {
                self.block = Some(block);
            }
            (
                Event::Unblocked {
                    fresh_context: afresh,
                },
                _,
            ) if self.block.is_some() => self.on_unblocked(afresh),

            _ => return Err(ApplyError::UnexpectedEvent),
        }
        Ok(())
    }

    fn on_prepared(&mut self, base: Base) {
        self.work.base = Some(base);
        self.go_to(Target::Stage(0));
    }

    /// A bot gets them only with a new brief.
    fn on_links_read(&mut self, pages: Vec<LinkedPage>) {
        if pages.iter().any(|page| !page.has_failed) {
            self.context_version += 1;
        }
        self.forge.linked.extend(pages);
    }

    fn on_reworded(&mut self, commit: String) {
        if let Some(change) = &mut self.work.change {
            change.commit = commit;
        }
    }

    fn on_debated(&mut self, verdict: String) {
        self.accept_result(StageResult {
            summary: verdict,
            ..StageResult::default()
        });
    }

    fn on_recorded(&mut self, text: String) {
        self.save_stage_document(text);
        self.leave_stage(StageOutcome::Done);
    }

    fn is_base_red(&self) -> bool {
        let base = self.work.base.as_ref();
        base.is_some_and(|base| base.red.is_some())
    }

    fn forget_base_failure(&mut self) {
        if let Some(base) = &mut self.work.base {
            base.red = None;
        }
    }

    /// The failure was not the author's, so it costs none of their tries.
    fn on_moved_to_mended_base(&mut self, base: String, commit: String, reason: ReworkReason) {
        self.move_to_base(base, commit, reason);
        match self.progress.last_work_stage {
            Some(stage) => self.return_to_stage(stage),
            None => self.block_as_unproven(),
        }
    }

    fn on_answered(&mut self, question: Question, allowed: bool) {
        match question {
            Question::Stage(_) if allowed => {
                self.plan.is_order_approved = self.plan.order.is_some();
                self.leave_stage(StageOutcome::Allow);
            }
            Question::Stage(_) => {
                self.work.rework_reason = Some(ReworkReason::Denied);
                self.leave_stage(StageOutcome::Deny);
            }
            Question::ChangeTests if allowed => {
                self.plan.tests_may_change = true;
                self.leave_stage(StageOutcome::Done);
            }
            Question::Merge(_) if allowed => {
                self.work.proof.is_approved = true;
                self.reenter_stage();
            }
            Question::ChangeTests | Question::Merge(_) => {
                self.set_block(BlockReason::Denied, "", None)
            }
        }
    }

    fn on_children_done(&mut self, unmerged: Vec<TaskId>) {
        if matches!(
            self.stage().kind,
            StageKind::Parallel(ParallelTasks::Fixes, _)
        ) {
            let disposition = if unmerged.is_empty() {
                FindingResolution::Resolved
            } else {
                FindingResolution::Deferred
            };
            for finding in &mut self.work.findings {
                if finding.needs_fix() {
                    finding.closed = Some(disposition.clone());
                }
            }
            self.work.rework_reason = None;
        }

        self.outputs.unmerged_subtasks.extend(&unmerged);
        // Each amendment was passed on to the subtasks.
        self.progress.has_unread_amendment = false;
        self.leave_stage(StageOutcome::Done);

        // A stage with a checkout would judge the project as if the missing work were in it.
        let is_running = self.block.is_none() && self.ending().is_none();
        if !unmerged.is_empty() && is_running && self.has_checkout_ahead() {
            let missing: String = unmerged.iter().map(|id| format!("#{id} ")).collect();
            self.set_block(BlockReason::Dependency, &missing, None);
        }
    }

    /// Whether the current stage or a later one works in a checkout of the project.
    fn has_checkout_ahead(&self) -> bool {
        self.workflow.stages[self.progress.stage..]
            .iter()
            .any(|stage| {
                stage
                    .bot_stage()
                    .is_some_and(|bot_stage| bot_stage.checkout)
            })
    }

    fn on_amended(&mut self) {
        self.progress.has_unread_amendment = true;
        self.note_change_of_mind();
        self.amend_pull_request();
        self.forge.linked.retain(|page| !page.has_failed);
        // The merge gate sends the run back to a bot, who reads the amendment.
        if self.is_waiting_to_merge() {
            self.reenter_stage();
        }
    }

    fn is_waiting_to_merge(&self) -> bool {
        self.block.is_none() && self.stage().kind == StageKind::Merge && self.can_reenter_stage()
    }

    /// Nothing is to be pushed, so the gates have no say.
    fn is_only_to_answer(&self) -> bool {
        self.work.proof.is_pushed && self.stage().kind == StageKind::Merge
    }

    fn can_reenter_stage(&self) -> bool {
        matches!(
            self.progress.phase,
            Phase::Stage | Phase::AwaitingApproval(_)
        )
    }

    fn on_unblocked(&mut self, fresh_context: bool) {
        let revising_stage = self.stage_to_revise_after_block();
        self.block = None;
        self.forge.linked.retain(|page| !page.has_failed);
        if fresh_context {
            self.context_version += 1;
        }

        let resume_at = self.progress.resume_at.take();
        if let Some(target) = resume_at.or(revising_stage.map(Target::Stage)) {
            self.go_to(target);
        } else if self.can_reenter_stage() && !self.is_only_to_answer() {
            self.reenter_stage();
        }
    }

    /// The earlier stage that is to act on a person's answer to the block. Without an answer the
    /// blocked step is tried again, as is right after a limit was raised.
    fn stage_to_revise_after_block(&self) -> Option<usize> {
        let progress = &self.progress;
        if !progress.has_unread_amendment {
            return None;
        }
        match self.block.as_ref()?.reason {
            // Asking again would be pointless: the answer says what to do instead.
            BlockReason::Denied if matches!(self.stage().kind, StageKind::Ask(_)) => {
                progress.last_work_stage.or(progress.last_submission_stage)
            }
            BlockReason::OverLimit => progress.last_work_stage,
            _ => None,
        }
    }
}
