//! Starts a reaper from the gateway, and collects its output and its report.
//!
//! Safe Rust hands a child only three descriptors, so the control socket takes the place of
//! standard error. The reaper kills everything when that socket closes, which the kernel does even
//! after `kill -9`.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio_util::task::AbortOnDropHandle;

use super::binary::own_subcommand;
use super::output::OutputCollector;
use super::plan::{self, ExitReport, ReaperPlan};
use super::{CommandExit, reaper};

/// How long a reaper gets to clean up. It goes on by itself afterwards.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for the output's end, which never comes if an unconfined command killed its
/// reaper.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
const BUFFER_BYTES: usize = 32 * 1024;

/// A program that runs under a reaper. Take the pipes out, and keep `guard` for as long as the
/// program should run.
pub struct SpawnedProcess {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
    pub guard: KillGuard,
    /// For a coding agent or a filter, waiting for the reaper gives the program's exit code.
    pub reaper: Child,
}

/// Dropping it kills the program and every descendant.
pub struct KillGuard {
    control: UnixStream,
    pub(super) proxy: Option<AbortOnDropHandle<()>>,
}

impl Drop for KillGuard {
    fn drop(&mut self) {
        // Closing is not enough while `stderr` holds the same socket.
        let _ = self.control.shutdown(Shutdown::Write);
    }
}

impl SpawnedProcess {
    pub(super) fn start(plan: &ReaperPlan) -> io::Result<Self> {
        let (mut child, mut control) = spawn_reaper(Stdio::piped())?;
        let stdout = child.stdout.take().expect("it is piped");
        control.write_all(&plan::encode(plan)?)?;
        let stderr = ChildStderr::from_std(OwnedFd::from(control.try_clone()?).into())?;
        Ok(Self {
            stdin: child.stdin.take().expect("it is piped"),
            stdout,
            stderr,
            guard: KillGuard {
                control,
                proxy: None,
            },
            reaper: child,
        })
    }
}

/// Returns the reaper, whose output is piped, and our end of its control socket.
fn spawn_reaper(stdin: Stdio) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = tokio::process::Command::from(own_subcommand(reaper::SUBCOMMAND)?);
    let child = command
        .stdin(stdin)
        .stdout(Stdio::piped())
        .stderr(OwnedFd::from(theirs))
        .spawn()?;
    Ok((child, ours))
}

/// Runs a command until it ends, times out or fills `output`.
pub async fn run(
    plan: &ReaperPlan,
    timeout: Duration,
    output: &mut OutputCollector,
) -> io::Result<CommandExit> {
    let (mut child, control) = spawn_reaper(Stdio::null())?;
    let mut stdout = child.stdout.take().expect("it is piped");
    control.set_nonblocking(true)?;
    let mut control = tokio::net::UnixStream::from_std(control)?;
    control.write_all(&plan::encode(plan)?).await?;

    // The reaper holds the pipe open, so the output does not end just because a running command
    // closes it.
    let mut forced_exit = tokio::select! {
        is_full = read_output(&mut stdout, output) => {
            is_full?.then_some(CommandExit::TooMuchOutput)
        }
        _ = child.wait() => None,
        () = tokio::time::sleep(timeout) => Some(CommandExit::TimedOut),
    };

    // This tells the reaper to kill what is left. It fails if the reaper has already exited.
    let _ = control.shutdown().await;
    let _ = tokio::time::timeout(CLEANUP_TIMEOUT, child.wait()).await;
    let is_full = tokio::time::timeout(DRAIN_TIMEOUT, read_output(&mut stdout, output)).await;
    if matches!(is_full, Ok(Ok(true))) {
        forced_exit.get_or_insert(CommandExit::TooMuchOutput);
    }

    match forced_exit {
        Some(exit) => Ok(exit),
        None => read_report(&mut control).await,
    }
}

async fn read_report(control: &mut tokio::net::UnixStream) -> io::Result<CommandExit> {
    let mut report = Vec::new();
    // Whatever has arrived is decoded, even if reading then fails.
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, control.read_to_end(&mut report)).await;
    match plan::decode(report.as_slice()) {
        Ok(ExitReport::Code(code)) => Ok(CommandExit::Code(code)),
        Ok(ExitReport::Signal(signal)) => Ok(CommandExit::Signal(signal)),
        Ok(ExitReport::OverLimit(limit)) => Ok(CommandExit::OverLimit(limit)),
        Ok(ExitReport::Failed(why)) => Err(io::Error::other(why)),
        Err(_) => Err(io::Error::other(
            "the command's supervisor was killed, so its outcome is unknown",
        )),
    }
}

/// Reads to the end, or until `output` is full. Returns whether it is full.
async fn read_output(from: &mut ChildStdout, output: &mut OutputCollector) -> io::Result<bool> {
    let mut buffer = vec![0; BUFFER_BYTES];
    while !output.is_full() {
        match from.read(&mut buffer).await? {
            0 => return Ok(false),
            count => output.push(&buffer[..count]),
        }
    }
    Ok(true)
}
