//! The hidden subcommand that sits between the gateway and a program. It enforces the program's
//! limits, and kills every descendant once the program or the gateway has ended.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, WaitStatus, kill_process, kill_process_group,
    wait, waitid,
};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

use super::binary::own_subcommand;
use super::confine;
use super::folders::readable_entries;
use super::limits::{ExceededLimit, LimitMonitor};
use super::plan::{self, Confinement, ExitReport, LaunchSpec, ProcessRole, ReaperPlan};
use super::scratch::Scratch;
use crate::base::lock;

pub const SUBCOMMAND: &str = "__supervise";

/// A process that is stuck in the kernel, or that `sudo` started, cannot be killed.
const KILL_ORPHANS_TIMEOUT: Duration = Duration::from_secs(30);
const KILL_ORPHANS_INTERVAL: Duration = Duration::from_millis(10);
/// How long the last error output may take to relay. It may explain why a server died, but the
/// gateway may have stopped reading.
const STDERR_DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// A shell reports death by signal `n` as this plus `n`.
const SIGNAL_EXIT_CODE_BASE: i32 = 128;

enum Termination {
    Exited(WaitStatus),
    OverLimit(ExceededLimit),
}

/// The child's id, for as long as it is safe to kill by that id.
type RunningChild = Arc<Mutex<Option<Pid>>>;

/// A thread that runs [`monitor_limits`].
type MonitorThread = JoinHandle<Result<LimitMonitor, ExceededLimit>>;

/// The two ends of a program's standard error.
struct StderrSockets {
    ours: UnixStream,
    theirs: UnixStream,
}

/// Standard error is the control socket to the gateway. The gateway may be gone at any time, so
/// errors in writing to it are ignored.
pub fn main() -> ExitCode {
    let Ok(stderr) = io::stderr().as_fd().try_clone_to_owned() else {
        return ExitCode::FAILURE;
    };
    let control = UnixStream::from(stderr);
    let Ok(ReaperPlan { launch, role }) = plan::decode(&control) else {
        return ExitCode::FAILURE;
    };

    match role {
        ProcessRole::Command {
            scratch,
            confinement,
        } => {
            run_command(&control, &launch, &scratch, &confinement);
            ExitCode::SUCCESS
        }
        ProcessRole::Session {
            scratch,
            confinement,
        } => run_session(&control, &launch, &scratch, &confinement),
        ProcessRole::Server => {
            run_server(&control, &launch);
            ExitCode::SUCCESS
        }
    }
}

fn run_command(
    mut control: &UnixStream,
    launch: &LaunchSpec,
    scratch: &Scratch,
    confinement: &Confinement,
) {
    let start = || start_command(launch, confinement);
    let termination = scratch
        .create()
        .and_then(|()| run_and_reap(control, launch, start));
    let report = match termination {
        Ok(Termination::OverLimit(limit)) => ExitReport::OverLimit(limit),
        Ok(Termination::Exited(status)) => match status.terminating_signal() {
            Some(signal) => ExitReport::Signal(signal),
            None => ExitReport::Code(status.exit_status().unwrap_or(1)),
        },
        Err(error) => ExitReport::Failed(format!("cannot run the command: {error}")),
    };
    let _ = plan::encode(&report).and_then(|line| control.write_all(&line));
    scratch.remove();
}

fn run_session(
    mut control: &UnixStream,
    launch: &LaunchSpec,
    scratch: &Scratch,
    confinement: &Confinement,
) -> ExitCode {
    let start = |stderr| start_session(launch, confinement, stderr);
    let termination = scratch
        .create()
        .and_then(|()| run_relaying_stderr(control, launch, start));
    scratch.remove();

    match termination {
        Ok(Termination::OverLimit(limit)) => {
            let _ = writeln!(control, "botfleet: it was ended, because {limit}");
            ExitCode::FAILURE
        }
        Ok(Termination::Exited(status)) => {
            let signal_code = status
                .terminating_signal()
                .map(|signal| SIGNAL_EXIT_CODE_BASE + signal);
            let code = status.exit_status().or(signal_code).unwrap_or(1);
            ExitCode::from(code as u8)
        }
        Err(error) => {
            let _ = writeln!(control, "cannot run {}: {error}", launch.program.display());
            ExitCode::FAILURE
        }
    }
}

fn run_server(mut control: &UnixStream, launch: &LaunchSpec) {
    let start = |stderr: StderrSockets| {
        Command::from(launch)
            .process_group(0)
            .stderr(OwnedFd::from(stderr.theirs))
            .spawn()
    };
    if let Err(error) = run_relaying_stderr(control, launch, start) {
        let _ = writeln!(control, "cannot run {}: {error}", launch.program.display());
    }
}

fn start_command(launch: &LaunchSpec, confinement: &Confinement) -> io::Result<Child> {
    let spec = plan::encode(&(launch, confinement))?;
    let mut command = own_subcommand(confine::SUBCOMMAND)?;
    // It gets a process group of its own, so that `kill 0` spares the reaper.
    let mut child = command
        .process_group(0)
        .stdin(Stdio::piped())
        .stderr(io::stdout())
        .spawn()?;
    let mut stdin = child.stdin.take().expect("it is piped");
    stdin.write_all(&spec)?;
    Ok(child)
}

fn start_session(
    launch: &LaunchSpec,
    confinement: &Confinement,
    mut stderr: StderrSockets,
) -> io::Result<Child> {
    let mut command = own_subcommand(confine::SUBCOMMAND)?;
    let child = command
        .arg(confine::WITH_INPUT)
        .process_group(0)
        .stderr(OwnedFd::from(stderr.theirs))
        .spawn()?;
    let spec = plan::encode(&(launch, confinement))?;
    stderr.ours.write_all(&spec)?;
    Ok(child)
}

/// Like [`run_and_reap`], and copies the program's standard error to the gateway. The program gets
/// a socket of its own for that, since it must not hold the control socket.
fn run_relaying_stderr(
    control: &UnixStream,
    launch: &LaunchSpec,
    start: impl FnOnce(StderrSockets) -> io::Result<Child>,
) -> io::Result<Termination> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut reader = ours.try_clone()?;
    let relay = thread::spawn(move || io::copy(&mut reader, &mut io::stderr()));
    let termination = run_and_reap(control, launch, move || {
        start(StderrSockets { ours, theirs })
    })?;

    let deadline = Instant::now() + STDERR_DRAIN_TIMEOUT;
    while !relay.is_finished() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
    Ok(termination)
}

/// Starts the program, waits for its end, and kills whatever it leaves behind.
fn run_and_reap(
    control: &UnixStream,
    launch: &LaunchSpec,
    start: impl FnOnce() -> io::Result<Child>,
) -> io::Result<Termination> {
    // A new session has no terminal to prompt on, and gets no signal meant for the gateway's group.
    rustix::process::setsid()?;
    // Orphans become our children instead of init's, however they detached.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let monitor = launch.limits.as_ref().map(LimitMonitor::start);
    let running = RunningChild::default();
    let child = {
        // The lock is held while starting, so that an early stop waits for something to kill.
        let mut slot = lock(&running);
        kill_on_shutdown(control.try_clone()?, running.clone())?;
        let child = Pid::from_child(&start()?);
        *slot = Some(child);
        child
    };
    let monitor_thread = monitor.map(|monitor| spawn_monitor(monitor, running.clone()));
    if let Some(Err(_)) = &monitor_thread {
        // A program must not run on without its limits.
        kill(&running);
    }

    let status = wait_for(child);
    *lock(&running) = None;
    // This fails if the group is empty already.
    let _ = kill_process_group(child, Signal::KILL);
    kill_orphans();

    let status = status?;
    if let Some(monitor_thread) = monitor_thread.transpose()?
        && let Some(limit) = join_monitor(monitor_thread, status)?
    {
        return Ok(Termination::OverLimit(limit));
    }
    Ok(Termination::Exited(status))
}

/// Also reaps the orphans that exit meanwhile.
fn wait_for(child: Pid) -> Result<WaitStatus, Errno> {
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == child => return Ok(status),
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error),
        }
    }
}

fn spawn_monitor(monitor: LimitMonitor, running: RunningChild) -> io::Result<MonitorThread> {
    thread::Builder::new().spawn(move || monitor_limits(monitor, &running))
}

/// Kills the child if it exceeds a limit. Gives the monitor back if the child ends first.
fn monitor_limits(
    mut monitor: LimitMonitor,
    running: &RunningChild,
) -> Result<LimitMonitor, ExceededLimit> {
    loop {
        thread::park_timeout(monitor.interval);
        if lock(running).is_none() {
            return Ok(monitor);
        }
        if let Some(limit) = monitor.check() {
            kill(running);
            return Err(limit);
        }
    }
}

/// Returns the limit that the child exceeded, if any. The child must have ended, with `status`.
fn join_monitor(
    monitor_thread: MonitorThread,
    status: WaitStatus,
) -> io::Result<Option<ExceededLimit>> {
    monitor_thread.thread().unpark();
    match monitor_thread.join() {
        Ok(Ok(mut monitor)) => {
            let has_failed = status.exit_status() != Some(0);
            Ok(monitor.check_at_end(has_failed))
        }
        Ok(Err(limit)) => Ok(Some(limit)),
        Err(_) => Err(io::Error::other("its limits could not be watched")),
    }
}

fn kill(running: &RunningChild) {
    if let Some(child) = *lock(running) {
        let _ = kill_process(child, Signal::KILL);
    }
}

/// Starts a thread that kills the child when the gateway hangs up, or when this process is asked to
/// end.
fn kill_on_shutdown(control: UnixStream, running: RunningChild) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let _context = runtime.enter();
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // As a file, the socket is read on a blocking thread. Making it non-blocking would do the same
    // to standard error.
    let mut control = tokio::fs::File::from_std(OwnedFd::from(control).into());

    thread::Builder::new().spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = control.read_u8() => {}
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
        });
        kill(&running);
    })?;
    Ok(())
}

/// Kills only our own children, whose ids cannot be reused before we have waited for them. Their
/// children then become ours, and are killed in the next round.
fn kill_orphans() {
    let deadline = Instant::now() + KILL_ORPHANS_TIMEOUT;
    let mut is_first_round = true;
    while Instant::now() < deadline {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => {
                // At first they are usually dying already, and finding them costs a walk through
                // all processes.
                if !is_first_round {
                    kill_children();
                }
                is_first_round = false;
                thread::sleep(KILL_ORPHANS_INTERVAL);
            }
            // No child is left.
            Err(_) => return,
        }
    }
}

fn kill_children() {
    for child in children() {
        // If it leads a group, that is killed too, to outrun something that keeps forking.
        let _ = kill_process_group(child, Signal::KILL);
        let _ = kill_process(child, Signal::KILL);
    }
}

/// Only a child can be waited for. Trying that on every process is far cheaper than reading each
/// one's parent from its file.
fn children() -> impl Iterator<Item = Pid> {
    let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    readable_entries(Path::new("/proc"))
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(move |pid| waitid(WaitId::Pid(*pid), without_reaping).is_ok())
}
