//! Messages over a child's pipes. Unlike the SDK's transport, it says why a server failed.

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

use super::Spawned;
use super::link::{Link, MAX_MESSAGE_BYTES, TOO_LARGE};
use crate::base::secret::redact;
use crate::base::{lock, text};

/// Many servers print a banner or a log line, so some lines in a row that are not messages are
/// passed over.
const MAX_STRAY_LINES: usize = 1000;
const MAX_UNSENT: usize = 256;
const KEPT_STDERR_BYTES: usize = 8192;
const QUOTED_CHARACTERS: usize = 300;
/// Keeps a server that floods its standard error from taking a core of ours.
const STDERR_PAUSE: Duration = Duration::from_millis(5);
/// For a dying server's last words to arrive.
const LAST_WORDS_WAIT: Duration = Duration::from_millis(100);

pub struct Pipes {
    stdin: Arc<tokio::sync::Mutex<ChildStdin>>,
    stdout: BufReader<ChildStdout>,
    /// Kept here because `receive` may be cancelled in mid-line.
    line: Vec<u8>,
    stray_lines: usize,
    stderr: Arc<Mutex<Vec<u8>>>,
    link: Arc<Link>,
}

/// The transport, and a value that keeps the process alive.
pub fn open(spawned: Spawned, link: Arc<Link>) -> (Pipes, impl Send) {
    let stderr = Arc::<Mutex<_>>::default();
    let drain = AbortOnDropHandle::new(tokio::spawn(drain_stderr(spawned.stderr, stderr.clone())));
    let (stdin, stdout) = (
        Arc::new(spawned.stdin.into()),
        BufReader::new(spawned.stdout),
    );
    (
        Pipes {
            stdin,
            stdout,
            line: Vec::new(),
            stray_lines: 0,
            stderr,
            link,
        },
        (spawned.keep, drain),
    )
}

async fn drain_stderr(mut stderr: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = vec![0; 8 * KEPT_STDERR_BYTES];
    while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
        text::keep_tail(&mut lock(&tail), &chunk[..count], KEPT_STDERR_BYTES);
        sleep(STDERR_PAUSE).await;
    }
}

async fn explain_exit(stderr: &Mutex<Vec<u8>>) -> String {
    sleep(LAST_WORDS_WAIT).await;
    let tail = redact(String::from_utf8_lossy(&lock(stderr)).trim()).into_owned();
    match tail.char_indices().rev().take(QUOTED_CHARACTERS).last() {
        Some((start, _)) => format!("it exited, saying: {}", &tail[start..]),
        None => "it exited".into(),
    }
}

impl Pipes {
    async fn next(&mut self) -> Result<ServerJsonRpcMessage, String> {
        loop {
            // Each message that waits to be written holds the pipe.
            if Arc::strong_count(&self.stdin) > MAX_UNSENT {
                return Err("it does not read its input".into());
            }
            let room = MAX_MESSAGE_BYTES.saturating_sub(self.line.len()) as u64;
            let read = (&mut self.stdout)
                .take(room)
                .read_until(b'\n', &mut self.line)
                .await;
            if read.is_err() || !self.line.ends_with(b"\n") {
                let is_full = self.line.len() >= MAX_MESSAGE_BYTES;
                return Err(if is_full {
                    TOO_LARGE.into()
                } else {
                    explain_exit(&self.stderr).await
                });
            }
            let line = std::mem::take(&mut self.line);
            if let Ok(message) = serde_json::from_slice(&line) {
                self.stray_lines = 0;
                return Ok(message);
            }
            self.stray_lines += 1;
            if self.stray_lines > MAX_STRAY_LINES {
                let sample = text::head(
                    &redact(String::from_utf8_lossy(&line).trim()),
                    QUOTED_CHARACTERS,
                );
                return Err(format!("its output is not MCP: {sample}"));
            }
        }
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (stdin, stderr, link) = (self.stdin.clone(), self.stderr.clone(), self.link.clone());
        async move {
            let mut line = serde_json::to_vec(&message)?;
            line.push(b'\n');
            let written = stdin.lock().await.write_all(&line).await;
            if written.is_err() {
                link.fail(&explain_exit(&stderr).await);
            }
            written
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.next()
            .await
            .map_err(|problem| self.link.fail(&problem))
            .ok()
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}
