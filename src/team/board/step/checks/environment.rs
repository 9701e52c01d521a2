//! Runs a project's `setup` for the bots, in the checks' warm checkout, and keeps what it has made.

use crate::team::board::environment::{Environments, PreparedEnvironment};
use crate::team::board::step::outcome::StepResult;
use crate::team::board::step::project::OpenProject;
use crate::team::workflow::{Base, Check};

/// A bot's package cache has another path, for which Cargo would build it all again.
const CARGO_BUILD_FOLDER: &str = "target";

/// How `setup` went for a commit.
pub enum SetupResult {
    Prepared(PreparedEnvironment),
    Failed(Check),
}

impl OpenProject<'_> {
    /// Runs `setup`, unless it has run for the same dependencies before.
    pub async fn prepare_environment(&self, base: &Base, commit: &str) -> StepResult<SetupResult> {
        let (environment, commit) = self.find_environment(base, commit).await?;
        if environment.is_saved() || self.settings.setup.is_empty() {
            return Ok(SetupResult::Prepared(environment));
        }

        let checkout = self.lock_checkout().await;
        // Another task may have prepared it while this one waited for the lock.
        let environments = self.environments();
        let environment = environments.open(environment.name).await;
        if environment.is_saved() {
            return Ok(SetupResult::Prepared(environment));
        }
        let worktree = checkout.open(commit).await?;
        if let Some(red) = self.set_up(checkout.place(commit)).await? {
            return Ok(SetupResult::Failed(red));
        }
        let mut paths = worktree.untracked_paths().await?;
        paths.retain(|path| path.rsplit('/').next() != Some(CARGO_BUILD_FOLDER));
        checkout.save_part(&environment.name, paths).await;
        Ok(SetupResult::Prepared(
            environments.open(environment.name).await,
        ))
    }

    /// The environment for `commit`, and the commit from which it is prepared. That is the base,
    /// unless the task has changed a dependency file.
    pub async fn find_environment<'c>(
        &self,
        base: &'c Base,
        commit: &'c str,
    ) -> StepResult<(PreparedEnvironment, &'c str)> {
        let environments = self.environments();
        let of_base = environments.dependencies_of(&base.commit).await?;
        if commit != base.commit {
            let own = environments.dependencies_of(commit).await?;
            if own != of_base {
                let branch = self.worker.task.branch();
                return Ok((environments.find(&own, &branch).await?, commit));
            }
        }
        let environment = environments.find(&of_base, &base.branch).await?;
        Ok((environment, &base.commit))
    }

    fn environments(&self) -> Environments<'_> {
        Environments {
            config: self.worker.config,
            sandbox: &self.worker.supervisor.services.sandbox,
            project: self.settings,
            repository: &self.repository,
        }
    }
}
