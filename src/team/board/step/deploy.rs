//! The step that runs a project's `after_merge`, after a merge or in a publish stage.
//!
//! The command runs at most once, whatever happens to the gateway or its store. If it may have run,
//! its result is reported as unknown.

use super::outcome::{StepOutcome, StepResult};
use super::worker::{StepWorker, TaskUpdate};
use crate::config::{MergeMode, Project};
use crate::host::git::Repository;
use crate::team::board::project_command::MAX_OUTPUT_CHARS;
use crate::team::workflow::{Check, DeployResult, Event};

impl StepWorker<'_> {
    /// Whether `after_merge` is to run once this task is merged.
    pub fn deploys_after_merge(&self, project: &Project) -> bool {
        project.after_merge.is_some()
            && !self.task.relations.defers_publication
            && self.task.side_branch().is_none()
    }

    /// `commit` is `None` in a publish stage. `has_begun` says that an earlier run of this step was
    /// cut off.
    pub async fn deploy(&self, commit: Option<&str>, has_begun: bool) -> StepResult<StepOutcome> {
        if has_begun {
            return Ok(deployed(DeployResult::Unknown));
        }
        let name = self.task.project.as_deref().unwrap_or_default();
        let _deploy_lock = self.locks.lock(&format!("deploy/{name}")).await;

        // The wait for the lock may have been long, so the latest settings are read.
        let config = self.supervisor.config.get();
        let Some(project) = config.project(name) else {
            return Ok(deployed(DeployResult::Nothing));
        };
        let Some(command) = &project.after_merge else {
            return Ok(deployed(DeployResult::Nothing));
        };
        // The stored check of a publish stage has an empty commit.
        let checked_commit = commit.unwrap_or_default();
        let not_run = |problem: String| {
            let check = Check::not_run(command, checked_commit, problem);
            deployed(DeployResult::Ran(check))
        };

        match self.has_deploy_receipt(project, commit).await {
            Ok(true) => return Ok(deployed(DeployResult::Unknown)),
            Ok(false) => {}
            Err(error) => return Ok(not_run(error.to_string())),
        }
        let run = &self.task.run;
        let was_merged_on_forge = run.forge.pull_request.is_some();
        if was_merged_on_forge && !is_checked_out(project, checked_commit).await {
            let problem = "Not run: the project's checkout could not be moved to the merge. Pull \
                           there, and run it by hand.";
            return Ok(not_run(problem.into()));
        }
        // The parts of a publish stage were merged on the forge, each by a task of its own.
        if commit.is_none() && project.has_pull_requests() && !self.has_all_merges(project).await? {
            let problem = "Not run: the project's checkout could not be moved to the forge's \
                           newest commit. Pull there, and run it by hand.";
            return Ok(not_run(problem.into()));
        }
        // A publish stage comes after a question of its own, and only a lead can ask for a revert.
        let has_lead_agreed = commit.is_none()
            || was_merged_on_forge
            || run.reverts.is_some()
            || run.work.proof.is_approved;
        if !has_lead_agreed && self.merge_mode(&config, project).await? != MergeMode::Auto {
            let problem = "Not run: `merge` has stopped being \"auto\", and no lead was asked \
                           about this merge.";
            return Ok(not_run(problem.into()));
        }

        if self.store_event(Event::Deploying).await? == TaskUpdate::StepStopped {
            return Ok(StepOutcome::Unfinished);
        }
        if let Err(error) = self.write_deploy_receipt(project, commit).await {
            return Ok(not_run(error.to_string()));
        }
        let sandbox = &self.supervisor.services.sandbox;
        let result = sandbox
            .run_trusted(
                command,
                &project.directory(),
                project.timeout,
                MAX_OUTPUT_CHARS,
            )
            .await;
        match result {
            Ok(finished) => {
                let check = Check::from_finished(command, checked_commit, finished);
                Ok(deployed(DeployResult::Ran(check)))
            }
            Err(error) => Ok(not_run(error.to_string())),
        }
    }

    /// Moves the checkout to the forge's base, and returns whether it is there.
    async fn has_all_merges(&self, settings: &Project) -> StepResult<bool> {
        let project = self.open_project().await?;
        let base = Box::pin(self.choose_base(&project)).await?;
        let _merge_lock = self.locks.lock(&project.folders().path("merge")).await;
        if let Err(error) = project
            .repository
            .catch_up(&base.branch, &base.commit)
            .await
        {
            tracing::info!(%error, "the local branch stays behind");
        }
        Ok(is_checked_out(settings, &base.commit).await)
    }
}

async fn is_checked_out(project: &Project, commit: &str) -> bool {
    match Repository::open(&project.path).await {
        Ok(repository) => matches!(repository.contains("HEAD", commit).await, Ok(true)),
        Err(_) => false,
    }
}

fn deployed(result: DeployResult) -> StepOutcome {
    StepOutcome::Event(Event::Deployed(result))
}
