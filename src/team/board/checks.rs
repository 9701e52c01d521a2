//! What the gateway runs for itself: in the sandbox, without credentials, on a clean checkout.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;
use tokio::task::spawn_blocking;

use super::prose;
use super::worker::{StepResult, Worker};
use crate::base::random;
use crate::base::time::{DAY, Timestamp};
use crate::config::{Network, Project, path_matcher};
use crate::host::git::{Mirror, Repository, Worktree};
use crate::host::sandbox::{self, CommandExit, CommandSpec, FinishedCommand};
use crate::host::workspace::Workspace;
use crate::store::Commit;
use crate::team::workflow::{
    Base, BlockReason, Case, Check, OldTests, Verification, first_red, flags,
};

pub(super) const LONGEST_OUTPUT: usize = 6000;
const LARGEST_COPY: u64 = 200 << 20;
const MAX_FILES_NAMED: usize = 20;

/// A task's project, opened.
pub(super) struct OpenProject<'a> {
    pub worker: &'a Worker<'a>,
    pub project: &'a Arc<Project>,
    pub repository: Repository,
}

/// One of a project's lasting checkouts, which is this worker's until it is dropped.
struct Bench {
    tree: Worktree,
    folder: Workspace,
    cache: PathBuf,
    _turn: OwnedMutexGuard<()>,
}

impl Check {
    pub(super) fn of(
        command: &str,
        commit: &str,
        FinishedCommand {
            exit,
            mut output,
            duration: took,
            refused_hosts: refused,
            ..
        }: FinishedCommand,
    ) -> Self {
        if let CommandExit::OverLimit(limit) = exit {
            output += &format!("\nIt was ended, because {limit}.");
        }
        if !refused.is_empty() {
            output += &format!(
                "\nThe sandbox refused connections to {}. `network` lists hosts.",
                refused.join(", ")
            );
        }
        let exit = match exit {
            CommandExit::Code(code) => Some(code),
            CommandExit::Signal(signal) => Some(128 + signal),
            CommandExit::TimedOut | CommandExit::TooMuchOutput | CommandExit::OverLimit(_) => None,
        };
        Self {
            command: command.into(),
            commit: commit.into(),
            exit,
            millis: took.as_millis() as u64,
            output,
        }
    }
}

impl Worker<'_> {
    pub(super) async fn site(&self) -> StepResult<OpenProject<'_>> {
        let name = self.task.project.as_deref().unwrap_or_default();
        let project = self
            .config
            .project(name)
            .ok_or_else(|| BlockReason::NoProject.because(name))?;
        Ok(OpenProject {
            worker: self,
            project,
            repository: Repository::open_project(self.config, project).await?,
        })
    }

    /// The base and the task's commit.
    pub(super) fn commits(&self) -> StepResult<(&Base, &str)> {
        let run = &self.task.run;
        let both = run.work.base.as_ref().zip(
            run.work
                .change
                .as_ref()
                .map(|change| change.commit.as_str()),
        );
        Ok(both.ok_or_else(|| BlockReason::Unproven.because(""))?)
    }

    /// Finds the base, and whether it can be checked at all, before any model is called.
    pub(super) async fn prepare(&self) -> StepResult<Base> {
        let site = self.site().await?;
        let (branch, commit) = site.base().await?;
        site.needs_a_sandbox().await?;
        if self.task.run.reverts.is_some() {
            return Ok(Base {
                branch,
                commit,
                red: None,
            });
        }
        let checks = site.verify_base(&commit).await?;
        match first_red(&checks) {
            Some(red) if site.could_not_run(red) => Err(BlockReason::CannotVerify
                .because(format!("{}\n{}", prose::outcome(red), red.output))
                .into()),
            red => Ok(Base {
                branch,
                commit,
                red: red.cloned(),
            }),
        }
    }

    pub(super) async fn verify_work(&self) -> StepResult<Verification> {
        let (site, (base, commit)) = (self.site().await?, self.commits()?);
        let (checks, mut old_tests) = (site.verify(commit).await?, None);
        let mut files = flags::changed_tests(
            &site.repository.changed_files(&base.commit, commit).await?,
            site.project,
        );
        if !files.is_empty() && !checks.is_empty() && first_red(&checks).is_none() {
            let bench = site.bench("verify", commit).await?;
            bench.tree.restore(&base.commit, &files).await?;
            let red = first_red(&site.check_on(&bench, commit).await?).cloned();
            let are_declared = self.task.run.plan.design.as_ref().is_some_and(|design| {
                files
                    .iter()
                    .map(String::as_str)
                    .all(path_matcher(&design.files))
            });
            files.truncate(MAX_FILES_NAMED);
            old_tests = Some(OldTests {
                files,
                are_declared,
                red,
            });
        }
        Ok(Verification {
            checks,
            old_tests,
            merge: self.merge_now(self.config, site.project).await?,
        })
    }

    /// A reviewer wrote these commands, so they get a checkout and a cache apart from those of
    /// `verify`.
    pub(super) async fn run_cases(&self, cases: &[Case]) -> StepResult<Vec<Check>> {
        if cases.is_empty() {
            return Ok(Vec::new());
        }
        let (site, (_, commit)) = (self.site().await?, self.commits()?);
        let bench = site.bench("cases", commit).await?;
        if let Some(red) = site.set_up(&bench.folder, &bench.cache, commit).await? {
            return Err(BlockReason::CannotVerify
                .because(format!("{}\n{}", prose::outcome(&red), red.output))
                .into());
        }
        let mut checks = Vec::new();
        for case in cases {
            let written = case.files.iter().try_for_each(|file| {
                bench
                    .folder
                    .put_file(file.path.as_ref(), file.content.as_bytes(), 0o755)
            });
            checks.push(match written {
                Ok(()) => {
                    site.run(&bench.folder, &bench.cache, &case.command, commit)
                        .await?
                }
                Err(output) => Check {
                    command: case.command.clone(),
                    commit: commit.into(),
                    exit: Some(126),
                    millis: 0,
                    output,
                },
            });
            case.files
                .iter()
                .for_each(|file| bench.folder.remove_file(file.path.as_ref()));
            bench.tree.reset(commit).await?;
        }
        Ok(checks)
    }
}

impl OpenProject<'_> {
    /// The branch that tasks merge into, and its newest commit.
    pub async fn base(&self) -> StepResult<(String, String)> {
        let branch = self.repository.base_branch(self.project).await?;
        let (_, commit) = self.repository.fetch_newest(&branch).await?;
        Ok((branch, commit))
    }

    /// A name for something that all of the project's tasks share.
    pub fn shared(&self, name: &str) -> String {
        let own: String = self
            .project
            .name
            .chars()
            .filter(|c| c.is_alphanumeric())
            .take(20)
            .collect();
        format!(
            "project/{own}-{:.6}/{name}",
            random::fingerprint(&self.project.path.to_string_lossy())
        )
    }

    pub fn cache(&self, name: &str) -> PathBuf {
        self.worker
            .config
            .home
            .join("data/cache")
            .join(self.shared(name))
    }

    /// What a command must be able to read for git to work in a checkout.
    pub fn history(&self) -> PathBuf {
        Mirror::new(&self.worker.config.home, self.project).git_folder()
    }

    /// Checks run what bots wrote, and nobody is asked first.
    async fn needs_a_sandbox(&self) -> StepResult<()> {
        let kind = self
            .worker
            .all
            .supervisor
            .services
            .sandbox
            .kind(self.worker.config.harness.sandbox)
            .await;
        if kind == sandbox::SandboxKind::None {
            Err(BlockReason::NoSandbox.because("").into())
        } else {
            Ok(())
        }
    }

    fn could_not_run(&self, check: &Check) -> bool {
        matches!(check.exit, None | Some(126 | 127))
            || !self.project.verify.contains(&check.command)
    }

    /// Runs `verify` up to its first failure. Only a green result is remembered, since a failure
    /// may be by chance.
    pub async fn verify(&self, commit: &str) -> StepResult<Vec<Check>> {
        self.verify_once(commit, |_| false).await
    }

    /// Many tasks share a base, so a failure is remembered too.
    async fn verify_base(&self, commit: &str) -> StepResult<Vec<Check>> {
        self.verify_once(commit, |red| !self.could_not_run(red))
            .await
    }

    async fn verify_once(
        &self,
        commit: &str,
        stays_red: impl Fn(&Check) -> bool,
    ) -> StepResult<Vec<Check>> {
        let Project {
            path,
            setup,
            verify,
            ..
        } = &**self.project;
        if verify.is_empty() {
            return Ok(Vec::new());
        }
        let store = self.worker.all.store();
        let network = self.network().await?;
        let key = format!(
            "checked:{commit}:{}",
            random::fingerprint(&format!("{path:?} {setup:?} {verify:?} {network:?}"))
        );
        let recall = async || {
            store
                .get::<Vec<Check>>(&key)
                .await
                .map(|known| known.filter(|known| first_red(known).is_none_or(&stays_red)))
        };
        if let Some(known) = recall().await? {
            return Ok(known);
        }
        let bench = self.bench("verify", commit).await?;
        // Another task may have checked the same base meanwhile.
        if let Some(known) = recall().await? {
            return Ok(known);
        }
        let checks = self.check_on(&bench, commit).await?;
        if first_red(&checks).is_none_or(&stays_red) {
            let mut commit = Commit::default();
            commit.put_until(&key, &checks, Timestamp::now() + 30 * DAY);
            store.commit(commit).await?;
        }
        Ok(checks)
    }

    async fn bench(&self, name: &str, commit: &str) -> StepResult<Bench> {
        let turn = self.worker.all.take_turns_at(&self.shared(name)).await;
        let folder = Workspace::new(&self.worker.config.home, &self.shared(name), Vec::new());
        Ok(Bench {
            tree: self.check_out(&folder, commit).await?,
            folder,
            cache: self.cache(name),
            _turn: turn,
        })
    }

    pub async fn check_out(&self, folder: &Workspace, commit: &str) -> StepResult<Worktree> {
        folder
            .ensure_exists()
            .map_err(|problem| BlockReason::Git.because(problem))?;
        let tree = self
            .repository
            .clean_worktree(folder.root(), commit, &self.project.keep)
            .await?;
        tree.attach_to_mirror().await?;
        Ok(tree)
    }

    async fn check_on(&self, bench: &Bench, commit: &str) -> StepResult<Vec<Check>> {
        let mut checks = Vec::from_iter(self.set_up(&bench.folder, &bench.cache, commit).await?);
        for command in &self.project.verify {
            if first_red(&checks).is_none() {
                checks.push(
                    self.run(&bench.folder, &bench.cache, command, commit)
                        .await?,
                );
            }
        }
        Ok(checks)
    }

    /// Copies the ignored files in, and runs `setup`. Returns the command that failed, if one did.
    pub async fn set_up(
        &self,
        folder: &Workspace,
        cache: &Path,
        commit: &str,
    ) -> StepResult<Option<Check>> {
        if !self.project.copy.is_empty() {
            let files = self
                .repository
                .untracked_files(&self.project.copy, commit)
                .await?;
            let (from, target) = (self.project.path.clone(), folder.clone());
            let copied = spawn_blocking(move || copy(&from, &files, &target))
                .await
                .unwrap_or_else(|error| Err(error.to_string()));
            copied
                .map_err(|problem| BlockReason::CannotVerify.because(format!("copy: {problem}")))?;
        }
        for command in &self.project.setup {
            let check = self.run(folder, cache, command, commit).await?;
            if !check.is_green() {
                return Ok(Some(check));
            }
        }
        Ok(None)
    }

    async fn run(
        &self,
        folder: &Workspace,
        cache: &Path,
        command: &str,
        commit: &str,
    ) -> StepResult<Check> {
        self.needs_a_sandbox().await?;
        crate::base::lock(&self.worker.context.progress).step =
            Some(crate::base::text::truncate_end(command, 80));
        let readable = [self.history()];
        let network = self.network().await?;
        let job = job(self.project, command, folder, &readable, cache, &network);
        let finished = self
            .worker
            .all
            .supervisor
            .services
            .sandbox
            .run(self.worker.config.harness.sandbox, job)
            .await;
        let finished = finished
            .map_err(|error| BlockReason::CannotVerify.because(format!("{command}: {error}")))?;
        self.hold_if_hindered(command, &finished).await?;
        Ok(Check::of(command, commit, finished))
    }
}

pub(super) fn job<'a>(
    project: &'a Project,
    command: &'a str,
    folder: &'a Workspace,
    readable: &'a [PathBuf],
    cache: &'a Path,
    network: &'a Network,
) -> CommandSpec<'a> {
    CommandSpec {
        command,
        workspace: folder.root(),
        readable,
        cache,
        network,
        credentials: &project.env,
        timeout: project.timeout,
        max_output_chars: LONGEST_OUTPUT,
    }
}

pub(super) fn copy(from: &Path, files: &[String], target: &Workspace) -> Result<(), String> {
    let mut room = LARGEST_COPY;
    for file in files {
        let Some(about) = from
            .join(file)
            .metadata()
            .ok()
            .filter(|about| about.is_file())
        else {
            continue;
        };
        room = room
            .checked_sub(about.len())
            .ok_or("the files are over 200 MiB; have `setup` fetch them")?;
        let bytes = std::fs::read(from.join(file)).map_err(|error| format!("{file}: {error}"))?;
        target.put_file(file.as_ref(), &bytes, about.permissions().mode())?;
    }
    Ok(())
}
