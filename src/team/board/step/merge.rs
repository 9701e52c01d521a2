//! The step that merges a task's work into the base branch.
//!
//! The work is rebuilt as one commit on the newest base, in a checkout of the gateway's own, and is
//! verified there. Then the pending merge is stored, and only then is the branch fast-forwarded. So
//! the branch gets the very commit that was verified, and after a crash the step knows what to look
//! for.

use std::ops::ControlFlow::{self, Break, Continue};

use super::outcome::{StepOutcome, StepResult};
use super::project::OpenProject;
use super::worker::{StepWorker, TaskUpdate};
use crate::team::board::{documents, markdown};
use crate::team::workflow::{
    Base, BlockReason, Check, Event, PendingMerge, ReworkReason, first_red,
};

/// People may commit faster than the checks run.
const MAX_ATTEMPTS: usize = 5;
pub(super) const MAX_CONFLICTS_NAMED: usize = 50;

/// How one attempt to merge went.
enum MergeAttempt {
    /// The step is over, whether or not the work was merged.
    Ended(StepOutcome),
    /// The base branch has moved, so the work must be rebuilt on it.
    BaseMoved,
}

impl StepWorker<'_> {
    /// `pending` is the merge that an earlier run of this step stored before it was cut off.
    pub async fn merge(&self, pending: Option<&PendingMerge>) -> StepResult<StepOutcome> {
        let project = self.open_project().await?;
        let Some(base) = &self.task.run.work.base else {
            return Err(BlockReason::Unproven.because("").into());
        };
        let _merge_lock = self.locks.lock(&project.folders().path("merge")).await;

        if let Some(pending) = pending
            && let MergeAttempt::Ended(outcome) = self.resume_merge(&project, base, pending).await?
        {
            return Ok(outcome);
        }
        if let Some(outcome) = self.outcome_if_merge_forbidden(&project).await? {
            return Ok(outcome);
        }
        for _ in 0..MAX_ATTEMPTS {
            match self.attempt_merge(&project, base).await? {
                MergeAttempt::Ended(outcome) => return Ok(outcome),
                MergeAttempt::BaseMoved => continue,
            }
        }

        let detail = format!(
            "{} moved {MAX_ATTEMPTS} times while the merge was being checked",
            base.branch
        );
        Err(BlockReason::Git.because(detail).into())
    }

    /// Gives the work back to its author on the `newest` base, which passes its checks.
    pub async fn move_to_mended_base(&self, newest: String) -> StepResult<StepOutcome> {
        let project = self.open_project().await?;
        let (base, _) = self.base_and_commit()?;
        let _merge_lock = self.locks.lock(&project.folders().path("merge")).await;
        let (rebased, conflicts) = self.rebuild_on(&project, base, &newest).await?;
        let reason = if conflicts.is_empty() {
            ReworkReason::BaseMended
        } else {
            ReworkReason::Conflict(conflicts)
        };
        self.return_for_rework(newest, rebased, reason)
    }

    /// Finishes a stored merge.
    async fn resume_merge(
        &self,
        project: &OpenProject<'_>,
        base: &Base,
        pending: &PendingMerge,
    ) -> StepResult<MergeAttempt> {
        if project.is_on_branch(&pending.new, &base.branch).await? {
            return Ok(MergeAttempt::Ended(self.merged(project)));
        }
        // If the gate is closed, the step begins again without the pending merge, and deals with
        // the gate then.
        let is_gate_open = matches!(self.outcome_if_merge_forbidden(project).await, Ok(None));
        if !is_gate_open {
            self.store_event(Event::NotMerged).await?;
            return Ok(MergeAttempt::Ended(StepOutcome::Unfinished));
        }
        // The git process of a killed gateway may still be moving the branch. This notices that.
        self.fast_forward(project, base, pending).await
    }

    /// Builds, verifies and makes the merge.
    async fn attempt_merge(
        &self,
        project: &OpenProject<'_>,
        base: &Base,
    ) -> StepResult<MergeAttempt> {
        let state = project.fetch_base(base).await?;
        let newest = state.newest;
        let rebased = match Box::pin(self.join_with(project, base, &newest)).await? {
            Continue(rebased) => rebased,
            Break(outcome) => return Ok(MergeAttempt::Ended(outcome)),
        };
        let new_tip = self.add_documents(project, &newest, &rebased).await?;
        let checks = match Box::pin(self.check_joined(project, &newest, &rebased, &new_tip)).await?
        {
            Continue(checks) => checks,
            Break(outcome) => return Ok(MergeAttempt::Ended(outcome)),
        };
        if checks.is_empty() && self.task.run.reverts.is_none() {
            let detail = "the project no longer has a `verify`";
            return Err(BlockReason::CannotVerify.because(detail).into());
        }
        // The settings may have changed while the checks ran.
        if let Some(outcome) = self.outcome_if_merge_forbidden(project).await? {
            return Ok(MergeAttempt::Ended(outcome));
        }

        let pending = PendingMerge {
            old: state.local,
            new: new_tip,
            checks,
            diverged_from: state.diverged_from,
        };
        if self.store_event(Event::Merging(pending.clone())).await? == TaskUpdate::StepStopped {
            return Ok(MergeAttempt::Ended(StepOutcome::Unfinished));
        }
        self.fast_forward(project, base, &pending).await
    }

    /// The work as one commit on `newest`. The step ends if that conflicts, or changes nothing.
    pub(super) async fn join_with(
        &self,
        project: &OpenProject<'_>,
        base: &Base,
        newest: &str,
    ) -> StepResult<ControlFlow<StepOutcome, String>> {
        let (rebased, conflicts) = self.rebuild_on(project, base, newest).await?;
        if !conflicts.is_empty() {
            let reason = ReworkReason::Conflict(conflicts);
            return Ok(Break(self.return_for_rework(
                newest.into(),
                rebased,
                reason,
            )?));
        }
        let changed_files = project.repository.changed_files(newest, &rebased).await?;
        if changed_files.is_empty() {
            return Ok(Break(StepOutcome::Event(Event::NothingToMerge)));
        }
        Ok(Continue(rebased))
    }

    /// Runs the checks on `tip`, which has the work `rebased` on `newest`. The step ends unless
    /// they pass, and lose no test.
    pub(super) async fn check_joined(
        &self,
        project: &OpenProject<'_>,
        newest: &str,
        rebased: &str,
        tip: &str,
    ) -> StepResult<ControlFlow<StepOutcome, Vec<Check>>> {
        let run = project.verify(tip).await?;
        let checks = run.checks.clone();
        let reason = if let Some(red) = first_red(&checks) {
            ReworkReason::RedWhenJoined(red.clone())
        } else if let Some(lost) =
            Box::pin(project.tests_lost_when_joined(newest, tip, run)).await?
        {
            ReworkReason::LostWhenJoined(lost)
        } else {
            return Ok(Continue(checks));
        };
        Ok(Break(self.return_for_rework(
            newest.into(),
            rebased.into(),
            reason,
        )?))
    }

    /// Makes a stored merge. If the branch does not have the commit afterwards, it stores that and
    /// returns `BaseMoved` or git's error.
    async fn fast_forward(
        &self,
        project: &OpenProject<'_>,
        base: &Base,
        pending: &PendingMerge,
    ) -> StepResult<MergeAttempt> {
        let PendingMerge { old, new, .. } = pending;
        let repository = &project.repository;
        let result = match self.write_merge_receipt(project, new).await {
            Ok(()) => repository.fast_forward(&base.branch, old, new).await,
            Err(error) => Err(error),
        };

        // The branch says whether the merge was made, whatever git has reported.
        if project.is_on_branch(new, &base.branch).await? {
            return Ok(MergeAttempt::Ended(self.merged(project)));
        }
        self.store_event(Event::NotMerged).await?;
        result?;
        Ok(MergeAttempt::BaseMoved)
    }

    fn merged(&self, project: &OpenProject<'_>) -> StepOutcome {
        StepOutcome::Event(Event::Merged {
            deploys: self.deploys_after_merge(project.settings),
        })
    }

    /// Makes the task's change, or its revert, one commit on `newest`. Returns that commit and the
    /// files that conflict in it.
    async fn rebuild_on(
        &self,
        project: &OpenProject<'_>,
        base: &Base,
        newest: &str,
    ) -> StepResult<(String, Vec<String>)> {
        let repository = &project.repository;
        let mut applied = if let Some(commit) = &self.task.run.reverts {
            if !repository.contains(newest, commit).await? {
                let commit = markdown::short_commit(commit);
                let detail = format!("{} does not hold the commit {commit}", base.branch);
                return Err(BlockReason::Git.because(detail).into());
            }
            let commit = self.task.run.reverted_change.as_ref().unwrap_or(commit);
            repository.download(&format!("{commit}^")).await?;
            let folder = project.folders().checkout("merge");
            let worktree = project.check_out(&folder, newest).await?;
            worktree.revert(commit).await?
        } else {
            let (_, commit) = self.base_and_commit()?;
            if base.commit == newest {
                return Ok((self.with_current_message(project).await?, Vec::new()));
            }
            let folder = project.folders().checkout("merge");
            let worktree = project.check_out(&folder, newest).await?;
            worktree.cherry_pick(commit).await?
        };

        let commit = self.commit_tree(project, &applied.tree, newest).await?;
        applied.conflicts.truncate(MAX_CONFLICTS_NAMED);
        Ok((commit, applied.conflicts))
    }

    /// Returns a commit on `parent` that has the files of `commit` and the task's documents.
    pub(super) async fn add_documents(
        &self,
        project: &OpenProject<'_>,
        parent: &str,
        commit: &str,
    ) -> StepResult<String> {
        if self.task.run.workflow.documents.is_empty() {
            return Ok(commit.into());
        }
        let log = self.task.log(self.store()).await?;
        let files = documents::files_for_merge(self.task, self.config, &log);
        let tree = project.repository.tree_with_files(commit, &files).await?;
        self.commit_tree(project, &tree, parent).await
    }

    /// Sends the work back to its author, as `commit` on the newer `base`. A revert has no author,
    /// so it is blocked instead.
    fn return_for_rework(
        &self,
        base: String,
        commit: String,
        reason: ReworkReason,
    ) -> StepResult<StepOutcome> {
        if self.task.run.reverts.is_none() {
            return Ok(StepOutcome::Event(Event::Returned {
                base,
                commit,
                reason,
            }));
        }
        let detail = match &reason {
            ReworkReason::RedWhenJoined(red) => markdown::check_with_output(red),
            ReworkReason::Conflict(files) => files.join("\n"),
            _ => String::new(),
        };
        Err(BlockReason::NotReverted.because(detail).into())
    }
}
