//! What the gateway runs for itself: in the sandbox, without credentials, on a clean checkout.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::OwnedMutexGuard;
use tokio::task::spawn_blocking;

use super::prose;
use super::worker::{Stepped, Worker};
use crate::base::random;
use crate::base::time::{DAY, Timestamp};
use crate::config::{Network, Project, matcher};
use crate::host::git::{Mirror, Repository, Tree};
use crate::host::sandbox::{self, Exit, Finished, Job};
use crate::host::workspace::Workspace;
use crate::store::Commit;
use crate::team::workflow::{Base, Case, Check, OldTests, Verification, Why, first_red, flags};

pub(super) const LONGEST_OUTPUT: usize = 6000;
const LARGEST_COPY: u64 = 200 << 20;
const MAX_FILES_NAMED: usize = 20;

/// A task's project, opened.
pub(super) struct Site<'a> {
    pub worker: &'a Worker<'a>,
    pub project: &'a Arc<Project>,
    pub repository: Repository,
}

/// One of a project's lasting checkouts, which is this worker's until it is dropped.
struct Bench {
    tree: Tree,
    folder: Workspace,
    cache: PathBuf,
    _turn: OwnedMutexGuard<()>,
}

impl Check {
    pub(super) fn of(
        command: &str,
        commit: &str,
        Finished {
            exit,
            mut output,
            took,
            refused,
            ..
        }: Finished,
    ) -> Self {
        if let Exit::OverLimit(limit) = exit {
            output += &format!("\nIt was ended, because {limit}.");
        }
        if !refused.is_empty() {
            output += &format!(
                "\nThe sandbox refused connections to {}. `network` lists hosts.",
                refused.join(", ")
            );
        }
        let exit = match exit {
            Exit::Code(code) => Some(code),
            Exit::Signal(signal) => Some(128 + signal),
            Exit::TimedOut | Exit::TooMuchOutput | Exit::OverLimit(_) => None,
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
    pub(super) async fn site(&self) -> Stepped<Site<'_>> {
        let name = self.task.project.as_deref().unwrap_or_default();
        let project = self
            .config
            .project(name)
            .ok_or_else(|| Why::NoProject.because(name))?;
        Ok(Site {
            worker: self,
            project,
            repository: Repository::of(self.config, project).await?,
        })
    }

    /// The base and the task's commit.
    pub(super) fn commits(&self) -> Stepped<(&Base, &str)> {
        let run = &self.task.run;
        let both = run.work.base.as_ref().zip(
            run.work
                .change
                .as_ref()
                .map(|change| change.commit.as_str()),
        );
        Ok(both.ok_or_else(|| Why::Unproven.because(""))?)
    }

    /// Finds the base, and whether it can be checked at all, before any model is called.
    pub(super) async fn prepare(&self) -> Stepped<Base> {
        let site = self.site().await?;
        let (branch, commit) = site.base().await?;
        site.needs_a_sandbox().await?;
        if self.task.run.undoes.is_some() {
            return Ok(Base {
                branch,
                commit,
                red: None,
            });
        }
        let checks = site.verify_base(&commit).await?;
        match first_red(&checks) {
            Some(red) if site.could_not_run(red) => Err(Why::CannotVerify
                .because(format!("{}\n{}", prose::outcome(red), red.output))
                .into()),
            red => Ok(Base {
                branch,
                commit,
                red: red.cloned(),
            }),
        }
    }

    pub(super) async fn verify_work(&self) -> Stepped<Verification> {
        let (site, (base, commit)) = (self.site().await?, self.commits()?);
        let (checks, mut old_tests) = (site.verify(commit).await?, None);
        let mut files = flags::changed_tests(
            &site.repository.files(&base.commit, commit).await?,
            site.project,
        );
        if !files.is_empty() && !checks.is_empty() && first_red(&checks).is_none() {
            let bench = site.bench("verify", commit).await?;
            bench.tree.restore(&base.commit, &files).await?;
            let red = first_red(&site.check_on(&bench, commit).await?).cloned();
            let are_declared =
                self.task.run.plan.design.as_ref().is_some_and(|design| {
                    files.iter().map(String::as_str).all(matcher(&design.files))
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
    pub(super) async fn run_cases(&self, cases: &[Case]) -> Stepped<Vec<Check>> {
        if cases.is_empty() {
            return Ok(Vec::new());
        }
        let (site, (_, commit)) = (self.site().await?, self.commits()?);
        let bench = site.bench("cases", commit).await?;
        if let Some(red) = site.set_up(&bench.folder, &bench.cache, commit).await? {
            return Err(Why::CannotVerify
                .because(format!("{}\n{}", prose::outcome(&red), red.output))
                .into());
        }
        let mut checks = Vec::new();
        for case in cases {
            let written = case.files.iter().try_for_each(|file| {
                bench
                    .folder
                    .put(file.path.as_ref(), file.content.as_bytes(), 0o755)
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
                .for_each(|file| bench.folder.discard(file.path.as_ref()));
            bench.tree.reset(commit).await?;
        }
        Ok(checks)
    }
}

impl Site<'_> {
    /// The branch that tasks merge into, and its newest commit.
    pub async fn base(&self) -> Stepped<(String, String)> {
        let branch = self.repository.base_branch(self.project).await?;
        let (_, commit) = self.repository.newest(&branch).await?;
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
    async fn needs_a_sandbox(&self) -> Stepped<()> {
        let kind = self
            .worker
            .all
            .supervisor
            .services
            .sandbox
            .kind(self.worker.config.harness.sandbox)
            .await;
        if kind == sandbox::Kind::None {
            Err(Why::NoSandbox.because("").into())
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
    pub async fn verify(&self, commit: &str) -> Stepped<Vec<Check>> {
        self.verify_once(commit, |_| false).await
    }

    /// Many tasks share a base, so a failure is remembered too.
    async fn verify_base(&self, commit: &str) -> Stepped<Vec<Check>> {
        self.verify_once(commit, |red| !self.could_not_run(red))
            .await
    }

    async fn verify_once(
        &self,
        commit: &str,
        stays_red: impl Fn(&Check) -> bool,
    ) -> Stepped<Vec<Check>> {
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

    async fn bench(&self, name: &str, commit: &str) -> Stepped<Bench> {
        let turn = self.worker.all.take_turns_at(&self.shared(name)).await;
        let folder = Workspace::new(&self.worker.config.home, &self.shared(name), Vec::new());
        Ok(Bench {
            tree: self.check_out(&folder, commit).await?,
            folder,
            cache: self.cache(name),
            _turn: turn,
        })
    }

    pub async fn check_out(&self, folder: &Workspace, commit: &str) -> Stepped<Tree> {
        folder
            .ensure()
            .map_err(|problem| Why::Git.because(problem))?;
        let tree = self
            .repository
            .clean_tree(folder.root(), commit, &self.project.keep)
            .await?;
        tree.show().await?;
        Ok(tree)
    }

    async fn check_on(&self, bench: &Bench, commit: &str) -> Stepped<Vec<Check>> {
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
    ) -> Stepped<Option<Check>> {
        if !self.project.copy.is_empty() {
            let files = self
                .repository
                .untracked(&self.project.copy, commit)
                .await?;
            let (from, target) = (self.project.path.clone(), folder.clone());
            let copied = spawn_blocking(move || copy(&from, &files, &target))
                .await
                .unwrap_or_else(|error| Err(error.to_string()));
            copied.map_err(|problem| Why::CannotVerify.because(format!("copy: {problem}")))?;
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
    ) -> Stepped<Check> {
        self.needs_a_sandbox().await?;
        crate::base::lock(&self.worker.context.progress).step =
            Some(crate::base::text::head(command, 80));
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
        let finished =
            finished.map_err(|error| Why::CannotVerify.because(format!("{command}: {error}")))?;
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
) -> Job<'a> {
    Job {
        command,
        workspace: folder.root(),
        readable,
        cache,
        network,
        credentials: &project.env,
        timeout: project.timeout,
        most_characters: LONGEST_OUTPUT,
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
        target.put(file.as_ref(), &bytes, about.permissions().mode())?;
    }
    Ok(())
}
