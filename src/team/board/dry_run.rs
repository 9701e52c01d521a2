//! Runs a project's checks for `botfleet doctor`, as a task would, in a temporary worktree.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use tokio_util::sync::CancellationToken;

use super::project_command;
use crate::base::{random, remove_folder};
use crate::config::{Config, Network, Project};
use crate::host::git::{FilterSandbox, Mirror, Repository};
use crate::host::sandbox::Sandbox;
use crate::host::workspace::Workspace;
use crate::team::workflow::{Check, first_red};

/// One run of a project's checks outside any task. It shares no folder with a running gateway.
pub struct DryRun<'a> {
    pub config: &'a Config,
    pub sandbox: &'a Sandbox,
    pub project: &'a Project,
    pub network: &'a Network,
    pub repository: &'a Repository,
    pub commit: &'a str,
}

impl DryRun<'_> {
    /// Runs `setup` and `verify` up to the first failure, and removes all that it has created.
    pub async fn run(&self, stop: &CancellationToken) -> Result<Vec<Check>> {
        let data = self.config.home.join("data");
        let worktrees = self.repository.git_folder().join("worktrees");
        let mut new_folders = vec![&data, &worktrees];
        new_folders.retain(|folder| !folder.exists());
        let scratch = data.join(format!("rehearsal-{}", random::id()));
        let folder = Workspace::new(&scratch, "rehearsal", Vec::new());

        let checks = self.check_in(&folder, &scratch, stop).await;

        let removed = self.repository.remove_worktree(folder.root()).await;
        remove_folder(&scratch).with_context(|| format!("cannot remove {}", scratch.display()))?;
        for folder in new_folders {
            // This fails, as it should, if a gateway has put something there meanwhile.
            let _ = fs::remove_dir(folder);
        }
        removed?;
        checks
    }

    async fn check_in(
        &self,
        folder: &Workspace,
        scratch: &Path,
        stop: &CancellationToken,
    ) -> Result<Vec<Check>> {
        let project = self.project;
        folder
            .ensure_exists()
            .map_err(|_| anyhow!("cannot make {}", folder.root().display()))?;
        let cache = scratch.join("cache");
        let mirror = Mirror::new(scratch, project);
        let readable = [mirror.git_folder()];
        self.check_out(folder, mirror).await?;

        let mut checks = Vec::new();
        for command in project.setup.iter().chain(&project.verify) {
            let spec =
                project_command::spec(project, command, folder, &readable, &cache, self.network);
            let running = self.sandbox.run(self.config.harness.sandbox, spec);
            let Some(result) = stop.run_until_cancelled(running).await else {
                bail!("interrupted")
            };
            let finished = result.with_context(|| command.clone())?;
            checks.push(Check::from_finished(command, self.commit, finished));
            if first_red(&checks).is_some() {
                break;
            }
        }
        Ok(checks)
    }

    /// Puts the commit and the untracked files that the project lists into `folder`.
    async fn check_out(&self, folder: &Workspace, mirror: Mirror) -> Result<()> {
        let project = self.project;
        let commit = self.commit;
        let filter_sandbox = FilterSandbox::new(self.config, mirror);
        let repository = self.repository.clone().with_filter_sandbox(filter_sandbox);
        repository.download(commit).await?;
        let worktree = repository
            .clean_worktree(folder.root(), commit, &[])
            .await?;
        worktree.attach_to_mirror().await?;

        if !project.copy.is_empty() {
            let files = repository.untracked_files(&project.copy, commit).await?;
            project_command::copy_files(&project.path, &files, folder)
                .map_err(|problem| anyhow!("copy: {problem}"))?;
        }
        Ok(())
    }
}
