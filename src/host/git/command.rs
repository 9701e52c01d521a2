//! Builds and runs one `git` process, with a timeout and a limit on its output.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use super::{Error, Result};
use crate::base::backoff;
use crate::base::secret::redact;
use crate::base::text::truncate_middle;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const DEFAULT_MAX_OUTPUT_BYTES: usize = 64 << 20;
const MAX_STDERR_BYTES: usize = 1 << 20;
/// How much of git's standard error an error message quotes.
const MAX_ERROR_CHARS: usize = 800;
/// A git that an earlier gateway or a person started may still hold a lock.
const MAX_ATTEMPTS: u32 = 5;
/// These stop git from running programs, entering submodules, continuing in the background and
/// substituting one object for another.
const SETTINGS: [&str; 12] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "core.safecrlf=false",
    "submodule.recurse=false",
    "fetch.recurseSubmodules=false",
    "rerere.enabled=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "advice.mergeConflict=false",
    "core.useReplaceRefs=false",
    "i18n.commitEncoding=UTF-8",
];
/// Variables that would point git at another repository, or change what a command means. All others
/// are passed on, because a credential helper may need them.
const REMOVED_VARIABLES: [&str; 19] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_NAMESPACE",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
    "GIT_ATTR_SOURCE",
    "GIT_EXTERNAL_DIFF",
    "GIT_DIFF_OPTS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_DATE",
];

/// A builder for one run of `git`.
pub struct GitCommand {
    command: Command,
    folder: PathBuf,
    /// How many `GIT_CONFIG_KEY_n` variables the command's environment holds.
    setting_count: usize,
    input: Vec<u8>,
    timeout: Duration,
    max_output_bytes: usize,
}

/// The result of a `git` process that has exited, successfully or not.
pub struct GitOutput {
    pub exit_code: Option<i32>,
    pub stdout: Vec<u8>,
    /// Whether `stdout` reached the size limit.
    pub is_truncated: bool,
    stderr: String,
}

impl GitOutput {
    /// The standard output, if git succeeded and the output is complete.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        if self.is_truncated {
            return Err(Error::Failed(
                "git's answer is too large; are generated files ignored?".into(),
            ));
        }
        if self.exit_code != Some(0) {
            let message = truncate_middle(redact(&self.stderr).trim(), MAX_ERROR_CHARS);
            return Err(Error::Failed(message));
        }
        Ok(self.stdout)
    }

    /// Like [`Self::into_bytes`], as text without the trailing newlines.
    pub fn into_text(self) -> Result<String> {
        let bytes = self.into_bytes()?;
        let text = String::from_utf8_lossy(&bytes);
        Ok(text.trim_end_matches('\n').to_owned())
    }

    /// Whether git ran into another git: its lock, or a worktree that it was adding or removing.
    fn is_contention(&self) -> bool {
        let is_locked = self.stderr.contains(".lock': File exists");
        let is_worktree_changing =
            self.stderr.contains("failed to read") && self.stderr.contains("worktrees/");
        is_locked || is_worktree_changing
    }
}

impl GitCommand {
    /// A command that cannot reach any remote, not even for objects that a partial clone lacks.
    pub fn offline(folder: &Path) -> Self {
        Self::online(folder).envs([("GIT_ALLOW_PROTOCOL", "none"), ("GIT_NO_LAZY_FETCH", "1")])
    }

    /// A command that may reach remotes.
    pub fn online(folder: &Path) -> Self {
        let mut command = Command::new("git");
        command
            .arg("-C")
            .arg(folder)
            .args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
        command
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("LC_ALL", "C")
            .process_group(0);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for name in REMOVED_VARIABLES {
            command.env_remove(name);
        }

        let setting_count = std::env::var("GIT_CONFIG_COUNT")
            .ok()
            .and_then(|count| count.parse().ok())
            .unwrap_or(0);

        Self {
            command,
            folder: folder.into(),
            setting_count,
            input: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            max_output_bytes: DEFAULT_MAX_OUTPUT_BYTES,
        }
    }

    /// A new command with the same folder and environment, and no arguments.
    pub fn sibling(&self) -> Self {
        let variables = self
            .command
            .as_std()
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));
        Self {
            setting_count: self.setting_count,
            ..Self::offline(&self.folder).envs(variables)
        }
    }

    /// Overrides one of the user's git settings. Unlike `-c`, this takes any key, and may be called
    /// after [`Self::args`].
    pub fn setting(mut self, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        let index = self.setting_count;
        self.setting_count += 1;
        self.command
            .env(format!("GIT_CONFIG_KEY_{index}"), key)
            .env(format!("GIT_CONFIG_VALUE_{index}"), value)
            .env("GIT_CONFIG_COUNT", self.setting_count.to_string());
        self
    }

    /// The settings whose keys match, each with the value in force.
    pub async fn settings_matching(self, pattern: &str) -> Result<BTreeMap<String, String>> {
        let listing = self
            .args(["config", "-z", "--get-regexp", pattern])
            .query()
            .await?
            .unwrap_or_default();

        let mut settings = BTreeMap::new();
        for entry in listing.split_terminator('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            settings.insert(key.into(), value.into());
        }
        Ok(settings)
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn envs(
        mut self,
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Self {
        self.command.envs(variables);
        self
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self {
            input: input.into(),
            ..self
        }
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn max_output_bytes(self, max_output_bytes: usize) -> Self {
        Self {
            max_output_bytes,
            ..self
        }
    }

    /// Runs the command, and returns its output as text.
    pub async fn run(self) -> Result<String> {
        self.output().await?.into_text()
    }

    /// Runs the command, and returns its output as bytes.
    pub async fn run_for_bytes(self) -> Result<Vec<u8>> {
        self.output().await?.into_bytes()
    }

    /// Runs a command that says "no" with exit code 1, and returns `None` for that.
    pub async fn query(self) -> Result<Option<String>> {
        let output = self.output().await?;
        if output.exit_code == Some(1) {
            return Ok(None);
        }
        output.into_text().map(Some)
    }

    /// Runs the command in a task of its own. Dropping this future does not kill git, because that
    /// would leave a lock or half a checkout.
    pub async fn output(self) -> Result<GitOutput> {
        tokio::spawn(self.run_with_retries())
            .await
            .unwrap_or_else(|error| Err(Error::Failed(error.to_string())))
    }

    async fn run_with_retries(mut self) -> Result<GitOutput> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let output = self
                .run_once()
                .await
                .map_err(|error| Error::Failed(format!("cannot run git: {error}")))?;
            if attempts == MAX_ATTEMPTS || !output.is_contention() {
                return Ok(output);
            }
            tokio::time::sleep(backoff::after(attempts)).await;
        }
    }

    async fn run_once(&mut self) -> io::Result<GitOutput> {
        let mut child = self.command.spawn()?;
        let mut stdin = child.stdin.take().expect("it is piped");
        let stdout = child.stdout.take().expect("it is piped");
        let stderr = child.stderr.take().expect("it is piped");

        let write_input = async {
            // If git does not read all of its input, its standard error says why.
            let _ = stdin.write_all(&self.input).await;
            // Closing the pipe tells git that the input has ended.
            drop(stdin);
        };
        let communicate = async {
            tokio::join!(
                write_input,
                read_limited(stdout, self.max_output_bytes),
                read_limited(stderr, MAX_STDERR_BYTES),
                child.wait()
            )
        };
        let outcome = tokio::time::timeout(self.timeout, communicate).await;
        let Ok(((), stdout, stderr, status)) = outcome else {
            terminate(&child);
            return Err(io::ErrorKind::TimedOut.into());
        };

        let stdout = stdout?;
        let stderr = String::from_utf8_lossy(&stderr?).into_owned();
        Ok(GitOutput {
            exit_code: status?.code(),
            is_truncated: stdout.len() == self.max_output_bytes,
            stdout,
            stderr,
        })
    }
}

/// Sends SIGTERM to git's process group. Unlike SIGKILL, it lets git remove its locks.
fn terminate(child: &Child) {
    if let Some(group) = child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
        let _ = kill_process_group(group, Signal::TERM);
    }
}

async fn read_limited(pipe: impl AsyncRead + Unpin, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(max_bytes as u64).read_to_end(&mut bytes).await?;
    Ok(bytes)
}

/// The entries of a list that git wrote with `-z`.
pub fn nul_separated(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|byte| *byte == 0)
        .filter(|entry| !entry.is_empty())
}

/// Appends an entry to a list that git will read with `-z`.
pub fn push_nul_terminated(list: &mut Vec<u8>, entry: &[u8]) {
    list.extend_from_slice(entry);
    list.push(0);
}

pub fn bytes_to_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
