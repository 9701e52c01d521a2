//! Carries MCP messages over a child process's pipes. Unlike the SDK's own transport, this one
//! reports why a server failed.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::SpawnedServer;
use super::connection::{ConnectionSignals, MAX_MESSAGE_BYTES, MESSAGE_TOO_LARGE};
use crate::base::secret::redact;
use crate::base::{lock, text};

/// Many servers print a banner or a log line, so this many lines in a row may be something other
/// than a message.
const MAX_STRAY_LINES: usize = 1000;
const MAX_UNSENT_MESSAGES: usize = 256;
const MAX_STDERR_BYTES: usize = 8192;
const STDERR_BUFFER_BYTES: usize = 64 << 10;
const MAX_QUOTED_CHARS: usize = 300;
/// Keeps a server that floods its standard error from taking a core of ours.
const STDERR_READ_INTERVAL: Duration = Duration::from_millis(5);
/// The time for an exiting server's last output to arrive.
const EXIT_OUTPUT_DELAY: Duration = Duration::from_millis(100);

/// The pipes of one server's process.
pub struct StdioTransport {
    stdin: Arc<tokio::sync::Mutex<ChildStdin>>,
    stdout: BufReader<ChildStdout>,
    /// Kept here because `receive` may be cancelled in the middle of a line.
    partial_line: Vec<u8>,
    stray_lines: usize,
    stderr_tail: Arc<Mutex<Vec<u8>>>,
    signals: Arc<ConnectionSignals>,
}

/// Returns the transport, and a guard that keeps the process alive.
pub fn open(
    spawned: SpawnedServer,
    signals: Arc<ConnectionSignals>,
) -> (StdioTransport, impl Send) {
    let stderr_tail = Arc::<Mutex<_>>::default();
    let stderr_reader = tokio::spawn(read_stderr(spawned.stderr, stderr_tail.clone()));
    let guard = (spawned.process_guard, AbortOnDropHandle::new(stderr_reader));
    let transport = StdioTransport {
        stdin: Arc::new(spawned.stdin.into()),
        stdout: BufReader::new(spawned.stdout),
        partial_line: Vec::new(),
        stray_lines: 0,
        stderr_tail,
        signals,
    };
    (transport, guard)
}

async fn read_stderr(mut stderr: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut buffer = vec![0; STDERR_BUFFER_BYTES];
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        text::append_keeping_tail(&mut lock(&tail), &buffer[..count], MAX_STDERR_BYTES);
        sleep(STDERR_READ_INTERVAL).await;
    }
}

async fn describe_exit(stderr_tail: &Mutex<Vec<u8>>) -> String {
    sleep(EXIT_OUTPUT_DELAY).await;
    let stderr = String::from_utf8_lossy(&lock(stderr_tail)).into_owned();
    let stderr = redact(stderr.trim());
    if stderr.is_empty() {
        return "it exited".into();
    }

    let skipped = stderr.chars().count().saturating_sub(MAX_QUOTED_CHARS);
    let quoted: String = stderr.chars().skip(skipped).collect();
    format!("it exited, saying: {quoted}")
}

impl StdioTransport {
    async fn read_message(&mut self) -> Result<ServerJsonRpcMessage, String> {
        loop {
            // Each message that waits to be written holds a reference to the pipe.
            if Arc::strong_count(&self.stdin) > MAX_UNSENT_MESSAGES {
                return Err("it does not read its input".into());
            }

            let line = self.read_line().await?;
            if let Ok(message) = serde_json::from_slice(&line) {
                self.stray_lines = 0;
                return Ok(message);
            }

            self.stray_lines += 1;
            if self.stray_lines > MAX_STRAY_LINES {
                let line = String::from_utf8_lossy(&line);
                let quoted = text::truncate_end(&redact(line.trim()), MAX_QUOTED_CHARS);
                return Err(format!("its output is not MCP: {quoted}"));
            }
        }
    }

    async fn read_line(&mut self) -> Result<Vec<u8>, String> {
        let remaining_bytes = MAX_MESSAGE_BYTES.saturating_sub(self.partial_line.len());
        let result = (&mut self.stdout)
            .take(remaining_bytes as u64)
            .read_until(b'\n', &mut self.partial_line)
            .await;

        if result.is_ok() && self.partial_line.ends_with(b"\n") {
            Ok(std::mem::take(&mut self.partial_line))
        } else if self.partial_line.len() >= MAX_MESSAGE_BYTES {
            Err(MESSAGE_TOO_LARGE.into())
        } else {
            Err(describe_exit(&self.stderr_tail).await)
        }
    }
}

impl Transport<RoleClient> for StdioTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let stdin = self.stdin.clone();
        let stderr_tail = self.stderr_tail.clone();
        let signals = self.signals.clone();
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            let written = stdin.lock().await.write_all(&line).await;
            if written.is_err() {
                signals.fail(&describe_exit(&stderr_tail).await);
            }
            written
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        match self.read_message().await {
            Ok(message) => Some(message),
            Err(problem) => {
                self.signals.fail(&problem);
                None
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
