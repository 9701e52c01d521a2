//! Checks, just before a merge, that the project's settings still allow it.

use std::sync::Arc;

use super::outcome::{StepOutcome, StepResult};
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::config::{Config, MergeMode, Project};
use crate::store::Result;
use crate::team::board::merge_mode;
use crate::team::workflow::{BlockReason, Event, MergePolicy, flags};

impl StepWorker<'_> {
    /// The project's merge mode for this task under `config`.
    pub async fn merge_mode(&self, config: &Config, project: &Project) -> Result<MergeMode> {
        merge_mode::for_task(&mut self.store().begin(), config, project, self.task).await
    }

    /// Returns `None` if the base may move now, and otherwise how the step ends instead.
    pub async fn outcome_if_merge_forbidden(
        &self,
        project: &OpenProject<'_>,
    ) -> StepResult<Option<StepOutcome>> {
        let run = &self.task.run;
        // A revert is what a lead has asked for, so it needs no further approval.
        if run.reverts.is_none() {
            let policy = self.merge_policy(project).await?;
            if !run.can_merge_under(&policy) {
                return Ok(Some(StepOutcome::Event(Event::PolicyChanged(policy))));
            }
        }

        // After a reload the step begins again, so that it uses the new settings and checks.
        let was_reloaded = !Arc::ptr_eq(&self.supervisor.config.get(), &self.context.config);
        if was_reloaded {
            return Ok(Some(StepOutcome::Unfinished));
        }
        Ok(None)
    }

    async fn merge_policy(&self, project: &OpenProject<'_>) -> StepResult<MergePolicy> {
        let (base, commit) = self.base_and_commit()?;
        let settings = project.settings;
        if let Some(branch) = &settings.branch
            && *branch != base.branch
            && !base.is_side_branch
        {
            let detail = format!(
                "This task is built on {}, and the project's branch is {branch}. Set it back and \
                 send /reload, or cancel the task and start it again.",
                base.branch
            );
            return Err(BlockReason::Git.because(detail).into());
        }

        let repository = &project.repository;
        let files = repository.changed_files(&base.commit, commit).await?;
        let protected = project
            .inspection()
            .protected_files(&files)
            .await
            .map_err(|problem| BlockReason::Denied.because(problem))?;
        Ok(MergePolicy {
            protected,
            is_risky: flags::is_risky(&files, settings),
            merge: self.merge_mode(self.config, settings).await?,
        })
    }
}
