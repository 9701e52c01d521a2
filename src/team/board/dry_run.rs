//! Runs a project's checks as a task would, in a temporary worktree, for `botfleet doctor` and for
//! setting the project up.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{copied_files, project_command, sandbox_hints};
use crate::base::{random, remove_folder};
use crate::config::{Config, Network, Project};
use crate::host::git::{FilterSandbox, Mirror, Repository};
use crate::host::sandbox::Sandbox;
use crate::host::workspace::Workspace;
use crate::team::workflow::{Check, first_red};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(15);

/// One run of a project's checks outside any task. It shares no folder with a running gateway.
pub struct DryRun<'a> {
    pub config: &'a Config,
    pub sandbox: &'a Sandbox,
    pub project: &'a Project,
    pub network: &'a Network,
    pub repository: &'a Repository,
    pub commit: &'a str,
    /// Is given a line about each command: when it starts, while it runs, and when it has passed.
    pub on_progress: &'a (dyn Fn(&str) + Sync),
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
            let script = project.in_folder(command);
            let spec =
                project_command::spec(project, &script, folder, &readable, &cache, self.network);
            let running = self.sandbox.run(self.config.harness.sandbox, spec);
            let result = tokio::select! {
                result = running => result,
                () = self.report_progress(command) => unreachable!("it never ends"),
                () = stop.cancelled() => bail!("interrupted"),
            };
            let mut finished = result.with_context(|| command.clone())?;
            let missed = sandbox_hints::missed_files(project, folder.root(), &finished);
            finished.hidden_paths.extend(missed);
            let seconds = finished.duration.as_secs_f32();
            checks.push(Check::from_finished(command, self.commit, finished));
            if first_red(&checks).is_some() {
                break;
            }
            (self.on_progress)(&format!("✓ {seconds:.1} s"));
        }
        Ok(checks)
    }

    async fn report_progress(&self, command: &str) {
        let started = Instant::now();
        (self.on_progress)(&format!("$ {command}"));
        loop {
            sleep(PROGRESS_INTERVAL).await;
            (self.on_progress)(&format!("… {} s", started.elapsed().as_secs()));
        }
    }

    /// Puts the commit and the untracked files that the project lists into `folder`.
    async fn check_out(&self, folder: &Workspace, mirror: Mirror) -> Result<()> {
        let project = self.project;
        let commit = self.commit;
        let filter_sandbox = FilterSandbox::new(self.config, mirror);
        let repository = self.repository.clone().with_filter_sandbox(filter_sandbox);
        repository.download(commit).await?;
        repository.check_for_obstacles(commit).await?;
        for problem in repository.fetch_submodules(commit, true).await? {
            (self.on_progress)(&format!("submodule {problem}"));
        }
        let worktree = repository
            .clean_worktree(folder.root(), commit, &[])
            .await?;
        worktree.attach_to_mirror().await?;

        copied_files::copy_into(folder, project, &repository, commit)
            .await
            .map_err(|problem| anyhow!("copy: {problem}"))
    }
}
