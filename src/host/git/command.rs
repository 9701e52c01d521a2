//! One run of `git`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use super::{Error, Result};
use crate::base::backoff;
use crate::base::secret::redact;
use crate::base::text::ends;

const TIMEOUT: Duration = Duration::from_secs(600);
const LARGEST_OUTPUT: usize = 64 << 20;
const LONGEST_COMPLAINT: usize = 800;
/// A git that an earlier gateway or a person started may still hold a lock.
const MAX_TRIES: u32 = 5;
/// Nothing may run a program, wander into a submodule, go on in the background, or take one object
/// for another.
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
/// These would point git elsewhere, or change what a command means. Others may be a credential
/// helper's, and stay.
const UNSET: &str = "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY \
                     GIT_NAMESPACE GIT_CONFIG GIT_CONFIG_PARAMETERS GIT_SHALLOW_FILE \
                     GIT_GRAFT_FILE GIT_ATTR_SOURCE GIT_EXTERNAL_DIFF GIT_DIFF_OPTS \
                     GIT_LITERAL_PATHSPECS GIT_GLOB_PATHSPECS GIT_NOGLOB_PATHSPECS \
                     GIT_ICASE_PATHSPECS GIT_AUTHOR_DATE GIT_COMMITTER_DATE";

pub struct Git {
    command: Command,
    folder: PathBuf,
    /// How many settings its environment holds.
    settings: usize,
    input: Vec<u8>,
    timeout: Duration,
    most: usize,
}

pub struct Output {
    pub code: Option<i32>,
    pub bytes: Vec<u8>,
    pub is_cut: bool,
    complaint: String,
}

impl Output {
    /// It found a lock, or a worktree that was just being added or removed.
    fn met_another_git(&self) -> bool {
        let says = |words| self.complaint.contains(words);
        says(".lock': File exists") || says("failed to read") && says("worktrees/")
    }
}

impl Git {
    /// It reaches no remote, not even for what a partial clone lacks.
    pub fn at(folder: &Path) -> Self {
        Self::online(folder).envs([("GIT_ALLOW_PROTOCOL", "none"), ("GIT_NO_LAZY_FETCH", "1")])
    }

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
        for name in UNSET.split_whitespace() {
            command.env_remove(name);
        }
        let settings = std::env::var("GIT_CONFIG_COUNT")
            .ok()
            .and_then(|count| count.parse().ok())
            .unwrap_or(0);
        Self {
            command,
            folder: folder.into(),
            settings,
            input: Vec::new(),
            timeout: TIMEOUT,
            most: LARGEST_OUTPUT,
        }
    }

    /// Another run, in the same folder and with the same environment.
    pub fn beside(&self) -> Self {
        let variables = self
            .command
            .as_std()
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)));
        Self {
            settings: self.settings,
            ..Self::at(&self.folder).envs(variables)
        }
    }

    /// Overrides the user's. Unlike `-c`, it takes any key, and may follow the arguments.
    pub fn setting(mut self, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command
            .env(format!("GIT_CONFIG_KEY_{}", self.settings), key);
        self.command
            .env(format!("GIT_CONFIG_VALUE_{}", self.settings), value);
        self.settings += 1;
        self.command
            .env("GIT_CONFIG_COUNT", self.settings.to_string());
        self
    }

    /// The settings whose keys match, each with the value in force.
    pub async fn settings_matching(self, pattern: &str) -> Result<BTreeMap<String, String>> {
        let listed = self
            .args(["config", "-z", "--get-regexp", pattern])
            .maybe()
            .await?
            .unwrap_or_default();
        let settings = listed
            .split_terminator('\0')
            .map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        Ok(settings
            .map(|(key, value)| (key.into(), value.into()))
            .collect())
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

    pub fn within(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn reading_at_most(self, most: usize) -> Self {
        Self { most, ..self }
    }

    pub async fn run(self) -> Result<String> {
        self.output().await?.text()
    }

    /// For a question, which git denies with the exit code 1.
    pub async fn maybe(self) -> Result<Option<String>> {
        let output = self.output().await?;
        if output.code == Some(1) {
            Ok(None)
        } else {
            output.text().map(Some)
        }
    }

    /// A stop does not kill it: that would leave a lock, or half a checkout.
    pub async fn output(mut self) -> Result<Output> {
        let persisting = async move {
            let mut tries = 0;
            loop {
                tries += 1;
                let output = self
                    .once()
                    .await
                    .map_err(|error| Error::Failed(format!("cannot run git: {error}")))?;
                if tries == MAX_TRIES || !output.met_another_git() {
                    return Ok(output);
                }
                tokio::time::sleep(backoff::after(tries)).await;
            }
        };
        tokio::spawn(persisting)
            .await
            .unwrap_or_else(|error| Err(Error::Failed(error.to_string())))
    }

    async fn once(&mut self) -> std::io::Result<Output> {
        let mut child = self.command.spawn()?;
        let (stdin, stdout, stderr) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feeding = async {
            // Git says why, if it did not want all of it.
            let _ = stdin.expect("it is piped").write_all(&self.input).await;
        };
        let all = async {
            tokio::join!(
                feeding,
                read(stdout, self.most),
                read(stderr, 1 << 20),
                child.wait()
            )
        };
        let Ok(((), bytes, complaint, status)) = tokio::time::timeout(self.timeout, all).await
        else {
            // Unlike SIGKILL, this lets git remove its locks.
            let group = child
                .id()
                .and_then(|id| rustix::process::Pid::from_raw(id.cast_signed()));
            group.map(|group| {
                rustix::process::kill_process_group(group, rustix::process::Signal::TERM)
            });
            return Err(std::io::ErrorKind::TimedOut.into());
        };
        let (bytes, complaint) = (bytes?, String::from_utf8_lossy(&complaint?).into_owned());
        Ok(Output {
            code: status?.code(),
            is_cut: bytes.len() == self.most,
            bytes,
            complaint,
        })
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>, most: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.expect("it is piped")
        .take(most as u64)
        .read_to_end(&mut bytes)
        .await
        .map(|_| bytes)
}

impl Output {
    pub fn whole(self) -> Result<Vec<u8>> {
        match self.code {
            _ if self.is_cut => Err(Error::Failed(
                "git's answer is too large; are generated files ignored?".into(),
            )),
            Some(0) => Ok(self.bytes),
            _ => Err(Error::Failed(ends(
                redact(&self.complaint).trim(),
                LONGEST_COMPLAINT,
            ))),
        }
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.whole()?)
            .trim_end_matches('\n')
            .to_owned())
    }
}
