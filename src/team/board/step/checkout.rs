//! Puts the right commit into a bot's folder before its stage begins or goes on.

use std::time::Instant;

use super::checks::RunPlace;
use super::outcome::StepResult;
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::agent::Agent;
use crate::config::workflow::SubmissionKind;
use crate::team::board::markdown::short_commit;
use crate::team::workflow::{BlockReason, Check, ReworkReason};

impl StepWorker<'_> {
    /// Makes the agent's folder ready, and runs `setup` there if that is needed. Returns the
    /// command of `setup` that failed, if one did.
    ///
    /// `is_fresh` says that the bot starts a new context. Otherwise its files stay as they were.
    pub async fn prepare_checkout(
        &self,
        project: &OpenProject<'_>,
        agent: &Agent<'_>,
        kind: SubmissionKind,
        is_fresh: bool,
    ) -> StepResult<Option<Check>> {
        let work = &self.task.run.work;
        let folder = &agent.environment.workspace;
        let base = match &work.base {
            Some(base) => base.commit.clone(),
            None => project.newest_base().await?.1,
        };
        let commit = work.change.as_ref().map_or(&base, |change| &change.commit);
        let repository = &project.repository;
        let exists = repository.find_worktree(folder.root()).is_some() && folder.root().is_dir();

        let needs_setup = if kind == SubmissionKind::Work {
            let was_reset = self
                .prepare_task_worktree(project, agent, &base, commit, is_fresh)
                .await?;
            was_reset || !exists || (is_fresh && work.change.is_none())
        } else if is_fresh || !exists {
            project.check_out(folder, commit).await?;
            matches!(kind, SubmissionKind::Review | SubmissionKind::Ruling) || work.base.is_none()
        } else {
            if let Some(worktree) = repository.find_worktree(folder.root()) {
                worktree.attach_to_mirror().await?;
            }
            false
        };

        if !needs_setup {
            return Ok(None);
        }
        let started = Instant::now();
        if !project.settings.setup.is_empty() {
            project.share_kept_folders(folder, commit).await?;
        }
        let place = RunPlace::new(folder, &agent.environment.package_cache, commit);
        let failure = project.set_up(place).await?;
        tracing::debug!(millis = started.elapsed().as_millis(), "a bot's setup took");
        Ok(failure)
    }

    /// Makes the agent's folder the worktree of the task's branch. If the work has been moved to a
    /// newer base, the worktree is reset to `commit`, and this returns true.
    async fn prepare_task_worktree(
        &self,
        project: &OpenProject<'_>,
        agent: &Agent<'_>,
        base: &str,
        commit: &str,
        is_fresh: bool,
    ) -> StepResult<bool> {
        let repository = &project.repository;
        let folder = &agent.environment.workspace;
        let branch = self.task.branch();
        folder
            .ensure_exists()
            .map_err(|problem| BlockReason::Git.because(problem))?;
        let worktree = repository
            .branch_worktree(folder.root(), &branch, commit)
            .await?;
        let tip = repository.branch_tip(&branch).await?.unwrap_or_default();

        let was_returned_by_merge = matches!(
            self.task.run.work.rework_reason,
            Some(ReworkReason::Conflict(_) | ReworkReason::RedWhenJoined(_))
        );
        let needs_reset = (is_fresh && was_returned_by_merge && tip != commit)
            || !repository.contains(&tip, base).await?;
        if needs_reset {
            // Both the uncommitted files and the old tip are saved first.
            agent
                .on_files(|files| files.checkpoint("before the move to a newer base"))
                .await
                .map_err(|problem| BlockReason::Git.because(problem))?;
            let backup_ref = format!("{}-{}", self.task.commit_ref(), short_commit(&tip));
            repository.set_ref(&backup_ref, &tip).await?;
            worktree.reset(commit).await?;
        }
        worktree.attach_to_mirror().await?;
        Ok(needs_reset)
    }
}
