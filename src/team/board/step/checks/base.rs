//! Checks a task's base: before any model is called, and again for as long as it is red.

use super::command::cannot_verify;
use super::environment::SetupResult;
use crate::team::board::step::outcome::{StepOutcome, StepResult};
use crate::team::board::step::worker::StepWorker;
use crate::team::workflow::{Base, BlockReason, Event, Step};

impl StepWorker<'_> {
    /// Chooses the task's base, and finds out whether it can be checked at all.
    pub async fn prepare_base(&self) -> StepResult<Base> {
        let project = self.open_project().await?;
        let mut base = match &self.task.run.work.base {
            // That of a person's work, which is to be reviewed.
            Some(base) => base.clone(),
            None => self.choose_base(&project).await?,
        };
        if project.uses_pull_requests() && self.task.run.reviews.is_none() {
            Box::pin(project.check_forge_access()).await?;
        }
        project.require_sandbox().await?;
        let repository = &project.repository;
        repository.check_for_obstacles(&base.commit).await?;
        let is_reviewed = !base.is_side_branch;
        let empty_submodules = repository
            .fetch_submodules(&base.commit, is_reviewed)
            .await?;
        self.look_up_requester().await?;
        if self.task.run.reverts.is_some() {
            return Ok(base);
        }

        base.red = project.verify_base(&base.commit).await?.red().cloned();
        if base.red.is_some() && !empty_submodules.is_empty() {
            let detail = format!(
                "The base fails its checks, and these submodules cannot be fetched. Run `git \
                 submodule update --init --recursive` in the project.\n{}",
                empty_submodules.join("\n")
            );
            return Err(BlockReason::Git.because(detail).into());
        }
        if let Some(red) = &base.red
            && project.is_environment_failure(red)
        {
            return Err(cannot_verify(red));
        }
        match project.prepare_environment(&base, &base.commit).await? {
            SetupResult::Prepared(_) => Ok(base),
            SetupResult::Failed(red) => Err(cannot_verify(&red)),
        }
    }

    /// Somebody may have mended the settings or the machine since the base was red. The step then
    /// begins again, so that no bot is sent after a failure that is gone.
    pub async fn recheck_red_base(&self) -> StepResult<Option<StepOutcome>> {
        let run = &self.task.run;
        let Some(base) = &run.work.base else {
            return Ok(None);
        };
        if base.red.is_none() || !matches!(run.step(), Step::BotStage(_) | Step::Verify) {
            return Ok(None);
        }
        let project = self.open_project().await?;
        let base_run = project.verify_base(&base.commit).await?;
        if base_run.checks.is_empty() || base_run.red().is_some() {
            return Ok(None);
        }
        self.store_event(Event::BaseMended).await?;
        Ok(Some(StepOutcome::Unfinished))
    }

    /// The newest commit of the base branch, if that passes while the task's own base is red.
    pub async fn find_mended_base(&self) -> StepResult<Option<String>> {
        let (base, _) = self.base_and_commit()?;
        if base.red.is_none() || self.task.run.reviews.is_some() {
            return Ok(None);
        }
        let project = self.open_project().await?;
        let newest = project.fetch_base(base).await?.newest;
        if newest == base.commit || project.verify_base(&newest).await?.red().is_some() {
            return Ok(None);
        }
        Ok(Some(newest))
    }
}
