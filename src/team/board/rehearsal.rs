//! A project's checks, run as a task would run them, in a worktree that is then removed.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use tokio_util::sync::CancellationToken;

use super::checks::{copy, job};
use crate::base::{random, remove_folder};
use crate::config::{Config, Network, Project};
use crate::host::git::{FilterSandbox, Mirror, Repository};
use crate::host::sandbox::Sandbox;
use crate::host::workspace::Workspace;
use crate::team::workflow::{Check, first_red};

pub struct Rehearsal<'a> {
    pub config: &'a Config,
    pub sandbox: &'a Sandbox,
    pub project: &'a Project,
    pub network: &'a Network,
    pub repository: &'a Repository,
    pub commit: &'a str,
}

impl Rehearsal<'_> {
    /// Runs `setup` and `verify` up to the first failure. It shares no folder with a running
    /// gateway.
    pub async fn run(&self, stop: &CancellationToken) -> Result<Vec<Check>> {
        let (data, worktrees) = (
            self.config.home.join("data"),
            self.repository.git_folder().join("worktrees"),
        );
        let made: Vec<_> = [&data, &worktrees]
            .into_iter()
            .filter(|folder| !folder.exists())
            .collect();
        let scratch = data.join(format!("rehearsal-{}", random::id()));
        let folder = Workspace::new(&scratch, "rehearsal", Vec::new());

        let checks = self.check_in(&folder, &scratch, stop).await;

        let removed = self.repository.remove_worktree(folder.root()).await;
        remove_folder(&scratch).with_context(|| format!("cannot remove {}", scratch.display()))?;
        // This fails, as it should, if a gateway has put something there meanwhile.
        made.into_iter()
            .for_each(|folder| drop(fs::remove_dir(folder)));
        removed?;
        checks
    }

    async fn check_in(
        &self,
        folder: &Workspace,
        scratch: &Path,
        stop: &CancellationToken,
    ) -> Result<Vec<Check>> {
        let Self {
            config,
            sandbox,
            project,
            network,
            repository,
            commit,
        } = *self;
        folder
            .ensure_exists()
            .map_err(|_| anyhow!("cannot make {}", folder.root().display()))?;
        let cache = &scratch.join("cache");
        let mirror = Mirror::new(scratch, project);
        let readable = [mirror.git_folder()];
        let repository = repository
            .clone()
            .with_filter_sandbox(FilterSandbox::new(config, mirror));
        repository.download(commit).await?;
        repository
            .clean_worktree(folder.root(), commit, &[])
            .await?
            .attach_to_mirror()
            .await?;
        if !project.copy.is_empty() {
            let files = repository.untracked_files(&project.copy, commit).await?;
            copy(&project.path, &files, folder).map_err(|problem| anyhow!("copy: {problem}"))?;
        }
        let mut checks = Vec::new();
        for command in project.setup.iter().chain(&project.verify) {
            if first_red(&checks).is_none() {
                let running = sandbox.run(
                    config.harness.sandbox,
                    job(project, command, folder, &readable, cache, network),
                );
                let Some(finished) = stop.run_until_cancelled(running).await else {
                    bail!("interrupted")
                };
                checks.push(Check::of(
                    command,
                    commit,
                    finished.with_context(|| command.clone())?,
                ));
            }
        }
        Ok(checks)
    }
}
