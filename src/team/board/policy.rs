//! A project's merge policy, as it is at the moment of acting.

use std::sync::Arc;

use super::checks::OpenProject;
use super::worker::{StepOutcome, StepResult, Worker};
use super::{BoardTransaction, Task, deliverable};
use crate::chat::settings::room_at;
use crate::config::{Config, MergeMode, Project};
use crate::store::{Result, Transaction};
use crate::team::workflow::{BlockReason, Event, MergePolicy, flags};

pub(super) async fn merge_for(
    transaction: &mut Transaction<'_>,
    config: &Config,
    project: &Project,
    task: &Task,
) -> Result<MergeMode> {
    let room = room_at(transaction, config, &task.place).await?;
    Ok(project.merge_mode(room.is_none_or(|room| room.open)))
}

/// Before an event that may bring a task to the gate.
pub async fn refresh_merge(
    desk: &mut BoardTransaction<'_, '_>,
    config: &Config,
    mut task: Task,
) -> Result<()> {
    let project = task
        .project
        .as_deref()
        .and_then(|name| config.project(name));
    if let Some(project) = project.filter(|_| task.run.work.proof.verification.is_some()) {
        let merge = merge_for(desk.transaction, config, project, &task).await?;
        task.run.set_merge(merge);
    }
    desk.put(task);
    Ok(())
}

impl Worker<'_> {
    pub(super) async fn merge_now(&self, config: &Config, project: &Project) -> Result<MergeMode> {
        merge_for(&mut self.all.store().begin(), config, project, self.task).await
    }

    /// How the step ends instead, if the base may not move now.
    pub(super) async fn held_back(
        &self,
        site: &OpenProject<'_>,
    ) -> StepResult<Option<StepOutcome>> {
        let run = &self.task.run;
        // A revert is a lead's own word.
        if run.reverts.is_none() {
            let policy = self.policy(site).await?;
            if !run.can_merge_under(&policy) {
                return Ok(Some(StepOutcome::Event(Event::PolicyChanged(policy))));
            }
        }
        // After a reload the step begins again, so that its checks are the new ones too.
        let is_reloaded = !Arc::ptr_eq(&self.all.supervisor.config.get(), &self.context.config);
        Ok(is_reloaded.then_some(StepOutcome::NothingToApply))
    }

    async fn policy(&self, site: &OpenProject<'_>) -> StepResult<MergePolicy> {
        let (base, commit) = self.commits()?;
        if let Some(branch) = site
            .project
            .branch
            .as_ref()
            .filter(|branch| **branch != base.branch)
        {
            let fix = "Set it back and send /reload, or cancel the task and start it again";
            let detail = format!(
                "This task is built on {}, and the project's branch is {branch}. {fix}.",
                base.branch
            );
            return Err(BlockReason::Git.because(detail).into());
        }
        let files = site.repository.changed_files(&base.commit, commit).await?;
        let protected = deliverable::protected(
            self.config,
            site.project,
            &files,
            &site.repository.trusted_files().await?,
        );
        Ok(MergePolicy {
            protected: protected.map_err(|problem| BlockReason::Denied.because(problem))?,
            is_risky: flags::is_risky(&files, site.project),
            merge: self.merge_now(self.config, site.project).await?,
        })
    }
}
