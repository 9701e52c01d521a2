//! Runs one of a project's commands, or its `setup`, in the sandbox.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::RwLock;

use crate::base::lock;
use crate::base::text::truncate_end;
use crate::config::Network;
use crate::host::sandbox::{FinishedCommand, SandboxKind};
use crate::host::workspace::Workspace;
use crate::team::board::step::outcome::{StepError, StepResult};
use crate::team::board::step::project::OpenProject;
use crate::team::board::{copied_files, markdown, project_command, sandbox_hints};
use crate::team::workflow::{BlockReason, Check};

const MAX_SHOWN_COMMAND_CHARS: usize = 80;
/// A command that is expected to fail gets this long, and [`SLOWDOWN_ALLOWED`] times the time that
/// it took to pass.
const MIN_FAILURE_TIMEOUT: Duration = Duration::from_secs(60);
const SLOWDOWN_ALLOWED: u32 = 5;

/// Where commands run, and what is expected of them.
#[derive(Clone, Copy)]
pub struct RunPlace<'a> {
    pub folder: &'a Workspace,
    pub cache: &'a Path,
    /// The commit that their results are reported for.
    pub commit: &'a str,
    /// Set if the code is broken on purpose, or lacks the task's fix. It may then hang or exhaust
    /// the memory, which counts as its failure and troubles nobody.
    pub failure_timeout: Option<Duration>,
}

impl<'a> RunPlace<'a> {
    pub fn new(folder: &'a Workspace, cache: &'a Path, commit: &'a str) -> Self {
        Self {
            folder,
            cache,
            commit,
            failure_timeout: None,
        }
    }

    /// `usual` are runs of the same commands on sound code.
    pub fn expecting_failure<'c>(self, usual: impl IntoIterator<Item = &'c Check>) -> Self {
        let millis = usual.into_iter().map(|check| check.millis).sum();
        let timeout = MIN_FAILURE_TIMEOUT + Duration::from_millis(millis) * SLOWDOWN_ALLOWED;
        Self {
            failure_timeout: Some(timeout),
            ..self
        }
    }
}

pub fn cannot_verify(red: &Check) -> StepError {
    let detail = markdown::check_with_output(red);
    BlockReason::CannotVerify.because(detail).into()
}

/// Does file work away from the async threads. A failure blocks the task.
pub async fn on_disk<T: Send + 'static>(
    what: &str,
    work: impl FnOnce() -> std::io::Result<T> + Send + 'static,
) -> StepResult<T> {
    let joined = tokio::task::spawn_blocking(work).await;
    let result = joined.unwrap_or_else(|error| Err(error.into()));
    Ok(result.map_err(|error| BlockReason::CannotVerify.because(format!("{what}: {error}")))?)
}

impl OpenProject<'_> {
    pub(super) async fn sandbox_kind(&self) -> SandboxKind {
        let sandbox = &self.worker.supervisor.services.sandbox;
        sandbox.kind(self.worker.config.harness.sandbox).await
    }

    /// Checks run what bots wrote without asking anyone, so they never run outside a sandbox.
    pub(super) async fn require_sandbox(&self) -> StepResult<()> {
        if self.sandbox_kind().await == SandboxKind::None {
            return Err(BlockReason::NoSandbox.because("").into());
        }
        Ok(())
    }

    /// If the project's commands could meet others on a port, this is the machine's lock that keeps
    /// them apart. The gateway's own commands hold it alone, and those of bots share it.
    pub async fn port_lock(&self) -> StepResult<Option<Arc<RwLock<()>>>> {
        let is_private = match self.network().await? {
            Network::Off => true,
            Network::Open => false,
            Network::Listed(rules) => {
                self.sandbox_kind().await == SandboxKind::Bubblewrap
                    && rules.iter().all(|rule| rule.local_port().is_none())
            }
        };
        if is_private {
            return Ok(None);
        }
        Ok(Some(self.worker.locks.get("ports")))
    }

    /// Copies in the untracked files that the project lists, and runs `setup`. Returns the command
    /// that failed, if one did.
    pub async fn set_up(&self, place: RunPlace<'_>) -> StepResult<Option<Check>> {
        copied_files::copy_into(place.folder, self.settings, &self.repository, place.commit)
            .await
            .map_err(|problem| BlockReason::CannotVerify.because(format!("copy: {problem}")))?;
        for command in &self.settings.setup {
            let check = self.run(place, command).await?;
            if !check.is_green() {
                return Ok(Some(check));
            }
        }
        Ok(None)
    }

    pub(super) async fn run(&self, place: RunPlace<'_>, command: &str) -> StepResult<Check> {
        let finished = self.run_as(place, command, command).await?;
        Ok(Check::from_finished(command, place.commit, finished))
    }

    /// Whether all that runs there is known to be merged code.
    fn is_on_project_branch(&self, place: RunPlace<'_>) -> bool {
        let task = self.worker.task;
        let is_base = match &task.run.work.base {
            Some(base) => base.commit == place.commit && !base.is_side_branch,
            None => task.schedule.branch.is_none() && task.schedule.depends_on.is_empty(),
        };
        is_base && place.failure_timeout.is_none()
    }

    /// Runs `script`, which people know as `command`.
    pub(super) async fn run_as(
        &self,
        place: RunPlace<'_>,
        command: &str,
        script: &str,
    ) -> StepResult<FinishedCommand> {
        self.require_sandbox().await?;
        let _ports = match self.port_lock().await? {
            Some(port_lock) => Some(port_lock.write_owned().await),
            None => None,
        };
        let worker = self.worker;
        lock(&worker.context.progress).last_tool_call =
            Some(truncate_end(command, MAX_SHOWN_COMMAND_CHARS));

        let readable: [PathBuf; 1] = [self.mirror_git_folder()];
        let network = self.network().await?;
        let RunPlace { folder, cache, .. } = place;
        let settings = self.settings;
        let is_setup = settings.setup.iter().any(|setup| setup == command);
        let is_verify = settings.verify.iter().any(|verify| verify == command);
        // A reviewer's case begins where the reviewer's terminal does, at the top.
        let script = if is_setup || is_verify {
            settings.in_folder(script)
        } else {
            script.into()
        };
        let mut spec = project_command::spec(settings, &script, folder, &readable, cache, &network);
        // The usual time of `setup` is not known, so it keeps the project's limit.

        if let Some(timeout) = place.failure_timeout
            && !is_setup
        {
            spec.timeout = spec.timeout.min(timeout);
        }
        let sandbox = &worker.supervisor.services.sandbox;
        let mut finished = sandbox
            .run(worker.config.harness.sandbox, spec)
            .await
            .map_err(|error| BlockReason::CannotVerify.because(format!("{command}: {error}")))?;

        // A bot's code could otherwise find out which files the machine has.
        if self.is_on_project_branch(place) {
            let missed = sandbox_hints::missed_files(settings, folder.root(), &finished);
            finished.hidden_paths.extend(missed);
        } else {
            finished.hidden_paths.clear();
        }
        if place.failure_timeout.is_none() {
            self.stop_if_sandbox_interfered(command, &finished).await?;
        }
        Ok(finished)
    }
}
