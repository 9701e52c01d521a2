//! An agent's process, and the error to report when it ends.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use regex::Regex;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::CodingAgentError;
use crate::base::lock;
use crate::base::secret::redact;
use crate::base::text::append_keeping_tail;
use crate::host::sandbox::SpawnedProcess;

const MAX_STDERR_BYTES: usize = 8192;
const MAX_QUOTED_LINES: usize = 8;
/// How long a failing agent gets to exit, and then to close its standard error.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

/// Matches the ways in which the usual agents say that they need a login.
pub static SIGNED_OUT: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = concat!(
        r"(?i)not (logged|signed) in",
        r"|please (log|sign) ?in",
        r"|(log|sign) ?in (with|to continue|required|method)",
        r"|run .{0,20}login",
        r"|authentication (required|failed)",
        r"|(invalid|incorrect) api key",
        r"|(login|token|session) (has )?expired",
        r"|请先?登录|未登录",
    );
    Regex::new(phrases).expect("it is a constant")
});

/// An agent that has just been started, with its pipes.
pub struct SpawnedAgent {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub process: AgentProcess,
}

/// A running agent. Dropping this kills the agent and all its descendants.
pub struct AgentProcess {
    supervisor: Child,
    stderr_tail: Arc<Mutex<Vec<u8>>>,
    stderr_reader: AbortOnDropHandle<()>,
    _guard: Box<dyn Send + Sync>,
}

impl From<SpawnedProcess> for SpawnedAgent {
    fn from(spawned: SpawnedProcess) -> Self {
        let stderr_tail = Arc::<Mutex<Vec<u8>>>::default();
        let stderr_reader = tokio::spawn(read_stderr(spawned.stderr, stderr_tail.clone()));
        Self {
            stdin: spawned.stdin,
            stdout: spawned.stdout,
            process: AgentProcess {
                supervisor: spawned.reaper,
                stderr_tail,
                stderr_reader: AbortOnDropHandle::new(stderr_reader),
                _guard: Box::new(spawned.guard),
            },
        }
    }
}

async fn read_stderr(mut stderr: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut buffer = vec![0; MAX_STDERR_BYTES];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        append_keeping_tail(&mut lock(&tail), &buffer[..count], MAX_STDERR_BYTES);
    }
}

impl AgentProcess {
    /// Waits for the agent to exit. Returns its exit code, or -1 if it has none.
    pub async fn wait(&mut self) -> i32 {
        match self.supervisor.wait().await {
            Ok(status) => status.code().unwrap_or(-1),
            Err(_) => -1,
        }
    }

    /// Explains why the agent has ended, from `stdout` and the end of its standard error.
    pub async fn into_error(mut self, stdout: &str) -> CodingAgentError {
        let exit_code = timeout(EXIT_TIMEOUT, self.wait()).await.ok();
        // If the pipe stays open, what has arrived so far has to do.
        let _ = timeout(EXIT_TIMEOUT, &mut self.stderr_reader).await;
        let stderr = String::from_utf8_lossy(&lock(&self.stderr_tail)).into_owned();
        exit_error(exit_code, &format!("{stdout}\n{stderr}"))
    }
}

pub fn exit_error(exit_code: Option<i32>, output: &str) -> CodingAgentError {
    let output = last_lines(output);
    if SIGNED_OUT.is_match(&output) {
        return CodingAgentError::SignedOut(output);
    }
    match exit_code {
        Some(code) => {
            CodingAgentError::Failed(format!("it ended with exit code {code}.\n{output}"))
        }
        None => CodingAgentError::Failed(format!("it stopped answering.\n{output}")),
    }
}

/// The last few lines that are not blank, with secrets masked.
pub fn last_lines(text: &str) -> String {
    let text = redact(text);
    let lines: Vec<_> = text
        .lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
        .collect();
    lines[lines.len().saturating_sub(MAX_QUOTED_LINES)..].join("\n")
}
