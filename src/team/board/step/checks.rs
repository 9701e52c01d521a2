//! The steps in which the gateway runs a project's checks or a reviewer's cases.
//!
//! It takes no bot's word that they pass. It runs them in the sandbox, on a clean checkout, and
//! without any bot's credentials.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use tokio::sync::OwnedMutexGuard;
use tokio::task::spawn_blocking;

use super::outcome::{StepError, StepResult};
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::base::text::truncate_end;
use crate::base::time::{DAY, Timestamp};
use crate::base::{lock, random};
use crate::config::{Network, Project, path_matcher};
use crate::host::git::Worktree;
use crate::host::sandbox::SandboxKind;
use crate::host::workspace::Workspace;
use crate::store::{Collection, Commit, Key};
use crate::team::board::markdown;
use crate::team::board::project_command::{self, EXIT_CANNOT_EXECUTE, EXIT_NOT_FOUND};
use crate::team::workflow::{
    Base, BlockReason, Case, Check, OldTests, Verification, first_red, flags,
};

/// The results of `verify`, so that one commit is not checked twice under the same settings.
const CACHED_CHECKS: Collection<Vec<Check>> = Collection::new("checked:");
const CACHE_LIFETIME: Duration = DAY.saturating_mul(30);

const MAX_TEST_FILES_NAMED: usize = 20;
const MAX_SHOWN_COMMAND_CHARS: usize = 80;

/// A checkout that is kept between tasks, so that builds are incremental. It is locked for this
/// worker until it is dropped.
struct SharedCheckout {
    worktree: Worktree,
    folder: Workspace,
    package_cache: PathBuf,
    _lock: OwnedMutexGuard<()>,
}

impl StepWorker<'_> {
    /// Chooses the task's base, and finds out whether it can be checked at all before any model is
    /// called.
    pub async fn prepare_base(&self) -> StepResult<Base> {
        let project = self.open_project().await?;
        let (branch, commit) = project.newest_base().await?;
        project.require_sandbox().await?;

        let mut red = None;
        if self.task.run.reverts.is_none() {
            let checks = project.verify_base(&commit).await?;
            red = first_red(&checks).cloned();
        }
        if let Some(red) = &red
            && project.is_environment_failure(red)
        {
            return Err(cannot_verify(red));
        }
        Ok(Base {
            branch,
            commit,
            red,
        })
    }

    /// Checks the task's commit. If it passes but changes existing tests, their old versions are
    /// run too, since weakening a test is the easiest way to pass it.
    pub async fn verify_work(&self) -> StepResult<Verification> {
        let project = self.open_project().await?;
        let (base, commit) = self.base_and_commit()?;
        let checks = project.verify(commit).await?;

        let repository = &project.repository;
        let changed_files = repository.changed_files(&base.commit, commit).await?;
        let changed_tests = flags::changed_tests(&changed_files, project.settings);
        let has_passed = !checks.is_empty() && first_red(&checks).is_none();
        let mut old_tests = None;
        if has_passed && !changed_tests.is_empty() {
            old_tests = Some(self.run_old_tests(&project, changed_tests).await?);
        }

        Ok(Verification {
            checks,
            old_tests,
            merge: self.merge_mode(self.config, project.settings).await?,
        })
    }

    /// Checks the task's commit with the base's versions of the test `files`.
    async fn run_old_tests(
        &self,
        project: &OpenProject<'_>,
        mut files: Vec<String>,
    ) -> StepResult<OldTests> {
        let (base, commit) = self.base_and_commit()?;
        let checkout = project.lock_checkout("verify", commit).await?;
        checkout.worktree.restore(&base.commit, &files).await?;
        let checks = project.run_checks(&checkout, commit).await?;

        let are_declared = self.task.run.plan.design.as_ref().is_some_and(|design| {
            let is_declared = path_matcher(&design.files);
            files.iter().all(|file| is_declared(file))
        });
        files.truncate(MAX_TEST_FILES_NAMED);
        Ok(OldTests {
            files,
            are_declared,
            red: first_red(&checks).cloned(),
        })
    }

    /// A reviewer wrote these commands, so they share neither a checkout nor a package cache with
    /// `verify`.
    pub async fn run_cases(&self, cases: &[Case]) -> StepResult<Vec<Check>> {
        if cases.is_empty() {
            return Ok(Vec::new());
        }
        let project = self.open_project().await?;
        let (_, commit) = self.base_and_commit()?;
        let checkout = project.lock_checkout("cases", commit).await?;
        let folder = &checkout.folder;
        let cache = &checkout.package_cache;
        if let Some(red) = project.set_up(folder, cache, commit).await? {
            return Err(cannot_verify(&red));
        }

        let mut checks = Vec::new();
        for case in cases {
            let check = match write_case_files(case, folder) {
                Ok(()) => project.run(folder, cache, &case.command, commit).await?,
                Err(problem) => Check::not_run(&case.command, commit, problem),
            };
            checks.push(check);

            for file in &case.files {
                folder.remove_file(file.path.as_ref());
            }
            checkout.worktree.reset(commit).await?;
        }
        Ok(checks)
    }
}

fn write_case_files(case: &Case, folder: &Workspace) -> Result<(), String> {
    for file in &case.files {
        folder.put_file(file.path.as_ref(), file.content.as_bytes(), 0o755)?;
    }
    Ok(())
}

fn cannot_verify(red: &Check) -> StepError {
    let detail = markdown::check_with_output(red);
    BlockReason::CannotVerify.because(detail).into()
}

impl OpenProject<'_> {
    /// Checks run what bots wrote without asking anyone, so they never run outside a sandbox.
    async fn require_sandbox(&self) -> StepResult<()> {
        let sandbox = &self.worker.supervisor.services.sandbox;
        if sandbox.kind(self.worker.config.harness.sandbox).await == SandboxKind::None {
            return Err(BlockReason::NoSandbox.because("").into());
        }
        Ok(())
    }

    /// Whether a failed check says nothing about the code, because it was killed, could not be
    /// started, or is a command of `setup`.
    fn is_environment_failure(&self, red: &Check) -> bool {
        matches!(red.exit, None | Some(EXIT_CANNOT_EXECUTE | EXIT_NOT_FOUND))
            || !self.settings.verify.contains(&red.command)
    }

    /// Runs `verify` up to its first failure. Only a green result is cached, since a test may fail
    /// by chance.
    pub async fn verify(&self, commit: &str) -> StepResult<Vec<Check>> {
        self.verify_cached(commit, |_| false).await
    }

    /// Many tasks share a base, so a failure of its code is cached too.
    async fn verify_base(&self, commit: &str) -> StepResult<Vec<Check>> {
        self.verify_cached(commit, |red| !self.is_environment_failure(red))
            .await
    }

    async fn verify_cached(
        &self,
        commit: &str,
        is_lasting_failure: impl Fn(&Check) -> bool,
    ) -> StepResult<Vec<Check>> {
        if self.settings.verify.is_empty() {
            return Ok(Vec::new());
        }
        let store = self.worker.store();
        let key = cache_key(self.settings, &self.network().await?, commit);
        let is_reusable = |checks: &Vec<Check>| first_red(checks).is_none_or(&is_lasting_failure);
        if let Some(cached) = store.get(&key).await?
            && is_reusable(&cached)
        {
            return Ok(cached);
        }

        let checkout = self.lock_checkout("verify", commit).await?;
        // Another task may have checked the same commit while this one waited for the lock.
        if let Some(cached) = store.get(&key).await?
            && is_reusable(&cached)
        {
            return Ok(cached);
        }

        let checks = self.run_checks(&checkout, commit).await?;
        if is_reusable(&checks) {
            let mut store_commit = Commit::default();
            store_commit.put_until(&key, &checks, Timestamp::now() + CACHE_LIFETIME);
            store.commit(store_commit).await?;
        }
        Ok(checks)
    }

    /// Waits for the shared checkout `name`, and puts it at `commit`.
    async fn lock_checkout(&self, name: &str, commit: &str) -> StepResult<SharedCheckout> {
        let guard = self.worker.locks.lock(&self.shared_path(name)).await;
        let folder = self.shared_folder(name);
        let worktree = self.check_out(&folder, commit).await?;
        Ok(SharedCheckout {
            worktree,
            folder,
            package_cache: self.package_cache(name),
            _lock: guard,
        })
    }

    /// Runs `setup` and `verify` up to the first failure. Of `setup`, only a failure is returned.
    async fn run_checks(&self, checkout: &SharedCheckout, commit: &str) -> StepResult<Vec<Check>> {
        let folder = &checkout.folder;
        let cache = &checkout.package_cache;
        if let Some(red) = self.set_up(folder, cache, commit).await? {
            return Ok(vec![red]);
        }

        let mut checks = Vec::new();
        for command in &self.settings.verify {
            checks.push(self.run(folder, cache, command, commit).await?);
            if first_red(&checks).is_some() {
                break;
            }
        }
        Ok(checks)
    }

    /// Copies in the untracked files that the project lists, and runs `setup`. Returns the command
    /// that failed, if one did.
    pub async fn set_up(
        &self,
        folder: &Workspace,
        cache: &Path,
        commit: &str,
    ) -> StepResult<Option<Check>> {
        if !self.settings.copy.is_empty() {
            self.copy_untracked_files(folder, commit).await?;
        }
        for command in &self.settings.setup {
            let check = self.run(folder, cache, command, commit).await?;
            if !check.is_green() {
                return Ok(Some(check));
            }
        }
        Ok(None)
    }

    async fn copy_untracked_files(&self, folder: &Workspace, commit: &str) -> StepResult<()> {
        let patterns = &self.settings.copy;
        let files = self.repository.untracked_files(patterns, commit).await?;
        let source = self.settings.path.clone();
        let target = folder.clone();

        let copying = spawn_blocking(move || project_command::copy_files(&source, &files, &target));
        let result = copying.await.unwrap_or_else(|error| Err(error.to_string()));
        result.map_err(|problem| BlockReason::CannotVerify.because(format!("copy: {problem}")))?;
        Ok(())
    }

    /// Runs one command in the sandbox.
    async fn run(
        &self,
        folder: &Workspace,
        cache: &Path,
        command: &str,
        commit: &str,
    ) -> StepResult<Check> {
        self.require_sandbox().await?;
        let worker = self.worker;
        lock(&worker.context.progress).last_tool_call =
            Some(truncate_end(command, MAX_SHOWN_COMMAND_CHARS));

        let readable = [self.mirror_git_folder()];
        let network = self.network().await?;
        let spec =
            project_command::spec(self.settings, command, folder, &readable, cache, &network);
        let sandbox = &worker.supervisor.services.sandbox;
        let finished = sandbox
            .run(worker.config.harness.sandbox, spec)
            .await
            .map_err(|error| BlockReason::CannotVerify.because(format!("{command}: {error}")))?;

        self.stop_if_sandbox_interfered(command, &finished).await?;
        Ok(Check::from_finished(command, commit, finished))
    }
}

/// The key holds a fingerprint of the settings under which the checks run.
fn cache_key(project: &Project, network: &Network, commit: &str) -> Key<Vec<Check>> {
    let network = match network {
        Network::Off => json!(false),
        Network::Open => json!(true),
        Network::Listed(rules) => rules
            .iter()
            .map(|rule| json!([rule.to_string(), rule.must_be_public]))
            .collect(),
    };
    let path = project.path.to_string_lossy();
    let settings = json!([path, project.setup, project.verify, network]);
    let fingerprint = random::fingerprint(&settings.to_string());
    CACHED_CHECKS.key(format_args!("{commit}:{fingerprint}"))
}
