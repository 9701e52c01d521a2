//! Moves a run from stage to stage, along the routes that its workflow gives for each outcome.

use super::{BlockReason, Ending, Phase, Question, WorkflowRun};
use crate::config::workflow::{Route, StageKind, StageOutcome, Target};

/// The outcome that stands in for a special one where a stage has no route or label for that.
fn fallback_for(outcome: StageOutcome) -> StageOutcome {
    match outcome {
        StageOutcome::Disputed => StageOutcome::Fail,
        StageOutcome::Fix => StageOutcome::Rework,
        StageOutcome::Outgrown => StageOutcome::Done,
        other => other,
    }
}

/// Says which bound a run has reached.
fn exhaustion_detail(stage: &str, outcome: StageOutcome, times: usize) -> String {
    match fallback_for(outcome) {
        StageOutcome::Red => format!("The checks failed in the stage `{stage}` (×{times})."),
        StageOutcome::Fail => format!("The review failed in the stage `{stage}` (×{times})."),
        StageOutcome::Rework => {
            format!("The work was sent back in the stage `{stage}` (×{times}).")
        }
        StageOutcome::Objected => format!("The coder objected in the stage `{stage}` (×{times})."),
        _ => format!("The stage `{stage}` ended with `{outcome}` (×{times})."),
    }
}

impl WorkflowRun {
    /// Ends the current stage with `outcome`: adds its labels and follows its route.
    pub(super) fn leave_stage(&mut self, mut outcome: StageOutcome) {
        let fallback = fallback_for(outcome);
        if !self.stage().on.contains_key(&outcome) {
            outcome = fallback;
        }
        if outcome == StageOutcome::Disputed {
            outcome = self.count_dispute();
        }

        if self.stage().labels.contains_key(&outcome) {
            self.add_outcome_labels(outcome);
        } else {
            self.add_outcome_labels(fallback);
        }

        // Only red runs in a row count towards the bound.
        if outcome == StageOutcome::Green {
            let red_route = self.route_name(StageOutcome::Red);
            self.progress.route_counts.remove(&red_route);
        }
        self.follow_route(outcome);
    }

    /// Counts a disputed review as a failed one too, so that rebuttals buy no further loops.
    /// Returns `Fail` where only the last failure is left, and `Disputed` otherwise.
    fn count_dispute(&mut self) -> StageOutcome {
        let Some(Route::Sequence(targets)) = self.stage().on.get(&StageOutcome::Fail) else {
            return StageOutcome::Disputed;
        };
        let max_failures = targets.len();
        let fail_route = self.route_name(StageOutcome::Fail);

        let failures = self.progress.route_counts.entry(fail_route).or_default();
        if *failures + 1 >= max_failures {
            return StageOutcome::Fail;
        }
        *failures += 1;
        StageOutcome::Disputed
    }

    /// Names a route of the current stage in the stored counts.
    fn route_name(&self, outcome: StageOutcome) -> String {
        format!("{} {outcome}", self.stage().name)
    }

    fn follow_route(&mut self, outcome: StageOutcome) {
        match self.stage().on.get(&outcome).cloned() {
            Some(Route::Always(target)) => self.go_to(target),
            Some(Route::Sequence(targets)) => self.follow_bounded_route(outcome, &targets),
            None if outcome == StageOutcome::Deny => self.set_block(BlockReason::Denied, "", None),
            None => {
                let progress = &self.progress;
                let author_stage = progress.last_work_stage.or(progress.last_submission_stage);
                let detail = exhaustion_detail(&self.stage().name, outcome, 1);
                self.set_block(
                    BlockReason::Exhausted,
                    &detail,
                    author_stage.map(Target::Stage),
                );
            }
        }
    }

    /// Goes to the next of `targets`. After the last one the run blocks, and the count starts over.
    fn follow_bounded_route(&mut self, outcome: StageOutcome, targets: &[Target]) {
        let name = self.route_name(outcome);
        let times_taken = self.progress.route_counts.remove(&name).unwrap_or(0);
        if let Some(&target) = targets.get(times_taken) {
            self.progress.route_counts.insert(name, times_taken + 1);
            self.go_to(target);
        } else {
            let detail = exhaustion_detail(&self.stage().name, outcome, times_taken + 1);
            self.set_block(BlockReason::Exhausted, &detail, Some(targets[0]));
        }
    }

    /// Goes to `target`, or to the first stage after it that is not skipped.
    pub(super) fn go_to(&mut self, target: Target) {
        self.context_version += 1;
        match target {
            Target::Stage(index) if self.is_skipped(index) => {
                self.go_to(self.workflow.target_after(index));
            }
            Target::Stage(index) => self.move_to_stage(index),
            Target::Done => self.finish(),
        }
    }

    fn is_skipped(&self, index: usize) -> bool {
        let stage = &self.workflow.stages[index];
        stage.when.as_ref().is_some_and(|fact| !self.has_fact(fact))
            || stage
                .unless
                .as_ref()
                .is_some_and(|fact| self.has_fact(fact))
    }

    /// Goes back to a stage that has run before, without asking whether it is skipped.
    pub(super) fn return_to_stage(&mut self, index: usize) {
        self.context_version += 1;
        self.move_to_stage(index);
    }

    fn move_to_stage(&mut self, index: usize) {
        let is_revising = self.begin_revision(index);
        if !is_revising {
            self.enter_stage(index);
        }
    }

    /// Enters the current stage again, so that its gates are checked again.
    pub(super) fn reenter_stage(&mut self) {
        self.enter_stage(self.progress.stage);
    }

    fn enter_stage(&mut self, index: usize) {
        self.progress.stage = index;
        self.progress.phase = Phase::Stage;
        self.remove_stage_labels();
        let has_passed = self.pass_stage_gate();
        if !has_passed {
            return;
        }

        // Incomplete work is not published, so a lead is not asked about publishing it either.
        let is_incomplete = !self.outputs.unmerged_subtasks.is_empty();
        let next_stage = self.workflow.stages.get(index + 1);
        let is_publish_next = next_stage.is_some_and(|stage| stage.kind == StageKind::Publish);
        match &self.stage().kind {
            StageKind::Ask(_) if is_publish_next && is_incomplete => self.finish(),
            StageKind::Ask(question) => {
                self.progress.phase = Phase::AwaitingApproval(Question::Stage(question.clone()));
            }
            StageKind::Publish if self.progress.has_unread_amendment || is_incomplete => {
                self.finish()
            }
            StageKind::Merge if self.reverts.is_none() => self.enforce_merge_gate(),
            _ => {}
        }
    }

    /// Ends a run that has no stage left, unless it has unmerged work or an unread amendment.
    fn finish(&mut self) {
        if self.work.change.is_some() {
            self.block_as_unproven();
        } else if let Some(stage) = self.stage_to_read_amendment() {
            self.return_to_stage(stage);
        } else if self.outputs.unmerged_subtasks.is_empty() {
            self.end(Ending::Delivered);
        } else {
            self.end(Ending::Incomplete(self.outputs.unmerged_subtasks.clone()));
        }
    }

    /// The stage that must run again before the end, because a person has added to the work order.
    pub(super) fn stage_to_read_amendment(&self) -> Option<usize> {
        if self.progress.has_unread_amendment {
            self.progress.last_submission_stage
        } else {
            None
        }
    }

    pub(super) fn end(&mut self, ending: Ending) {
        self.progress.phase = Phase::Ended(ending);
    }

    /// Blocks the run. Once unblocked it goes to `resume_at`, or else stays in its stage.
    pub(super) fn set_block(
        &mut self,
        reason: BlockReason,
        detail: &str,
        resume_at: Option<Target>,
    ) {
        self.block = Some(reason.because(detail));
        self.progress.resume_at = resume_at;
    }
}
