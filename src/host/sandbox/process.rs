//! The gateway's end of a supervisor.
//!
//! Safe Rust hands a child only three descriptors, so the control socket takes the place of
//! standard error. The supervisor kills everything when that socket ends, which the kernel sees to
//! even after `kill -9`.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio_util::task::AbortOnDropHandle;

use super::output::Output;
use super::plan::{self, Plan, Report};
use super::{Exit, supervisor};

/// How long a supervisor gets to clean up. It goes on by itself afterwards.
const CLEAN_UP: Duration = Duration::from_secs(5);
/// How long to wait for the output's end, which never comes if an unconfined command killed its
/// supervisor.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

/// A running program. Take the pipes out, and keep `guard` for as long as it should run.
pub struct Supervised {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
    pub guard: Guard,
    /// Waiting for it gives the exit code of a session.
    pub supervisor: Child,
}

/// Dropping it kills the program and every descendant.
pub struct Guard {
    control: UnixStream,
    pub(super) proxy: Option<AbortOnDropHandle<()>>,
}

impl Drop for Guard {
    fn drop(&mut self) {
        // Closing is not enough while `stderr` holds the same socket.
        let _ = self.control.shutdown(Shutdown::Write);
    }
}

impl Supervised {
    pub(super) fn start(plan: &Plan) -> io::Result<Self> {
        let (mut child, stdout, mut control) = spawn(Stdio::piped())?;
        control.write_all(&plan::encode(plan)?)?;
        let stderr = ChildStderr::from_std(OwnedFd::from(control.try_clone()?).into())?;
        Ok(Self {
            stdin: child.stdin.take().expect("it is piped"),
            stdout,
            stderr,
            guard: Guard {
                control,
                proxy: None,
            },
            supervisor: child,
        })
    }
}

/// This very binary, even if an upgrade has replaced its file.
pub fn rerun(subcommand: &str) -> io::Result<std::process::Command> {
    let binary = if cfg!(target_os = "linux") {
        "/proc/self/exe".into()
    } else {
        std::env::current_exe()?
    };
    let mut command = std::process::Command::new(binary);
    command
        .arg0("botfleet")
        .arg(subcommand)
        .env_clear()
        .current_dir("/");
    Ok(command)
}

fn spawn(stdin: Stdio) -> io::Result<(Child, ChildStdout, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = tokio::process::Command::from(rerun(supervisor::SUBCOMMAND)?);
    let mut child = command
        .stdin(stdin)
        .stdout(Stdio::piped())
        .stderr(OwnedFd::from(theirs))
        .spawn()?;
    let stdout = child.stdout.take().expect("it is piped");
    Ok((child, stdout, ours))
}

pub async fn run(plan: &Plan, timeout: Duration, output: &mut Output) -> io::Result<Exit> {
    let (mut child, mut stdout, control) = spawn(Stdio::null())?;
    control.set_nonblocking(true)?;
    let mut control = tokio::net::UnixStream::from_std(control)?;
    control.write_all(&plan::encode(plan)?).await?;

    let mut stopped = tokio::select! {
        full = copy(&mut stdout, output) => full?.then_some(Exit::TooMuchOutput),
        _ = child.wait() => None,
        () = tokio::time::sleep(timeout) => Some(Exit::TimedOut),
    };
    // The supervisor holds the pipe open, so its end never means that a running command merely
    // closed it.
    let _ = control.shutdown().await;
    let _ = tokio::time::timeout(CLEAN_UP, child.wait()).await;
    if let Ok(Ok(true)) = tokio::time::timeout(LAST_OUTPUT, copy(&mut stdout, output)).await {
        stopped.get_or_insert(Exit::TooMuchOutput);
    }
    if let Some(exit) = stopped {
        return Ok(exit);
    }
    let mut report = Vec::new();
    let _ = tokio::time::timeout(LAST_OUTPUT, control.read_to_end(&mut report)).await;
    match plan::decode(report.as_slice()) {
        Ok(Report::Code(code)) => Ok(Exit::Code(code)),
        Ok(Report::Signal(signal)) => Ok(Exit::Signal(signal)),
        Ok(Report::OverLimit(limit)) => Ok(Exit::OverLimit(limit)),
        Ok(Report::Failed(why)) => Err(io::Error::other(why)),
        Err(_) => Err(io::Error::other(
            "the command's supervisor was killed, so its outcome is unknown",
        )),
    }
}

/// Reads to the end, or until the output is full, which gives `true`.
async fn copy(from: &mut ChildStdout, output: &mut Output) -> io::Result<bool> {
    let mut buffer = vec![0; 32 * 1024];
    while !output.is_full() {
        match from.read(&mut buffer).await? {
            0 => return Ok(false),
            count => output.push(&buffer[..count]),
        }
    }
    Ok(true)
}
