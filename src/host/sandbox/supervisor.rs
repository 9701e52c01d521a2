//! The process between the gateway and a command, which sees to it that no descendant is left.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, WaitStatus, kill_process, kill_process_group,
    wait, waitid,
};
use tokio::io::AsyncReadExt;
use tokio::signal::unix::{SignalKind, signal};

use super::limits::{Limit, Watch};
use super::plan::{self, Launch, Plan, Report, Role, Walls};
use super::{confine, process};
use crate::base::lock;

pub const SUBCOMMAND: &str = "__supervise";

/// A process that is stuck in the kernel, or that `sudo` started, cannot be killed.
const GIVE_UP: Duration = Duration::from_secs(30);
const BETWEEN_GENERATIONS: Duration = Duration::from_millis(10);

enum Ending {
    Exited(WaitStatus),
    OverLimit(Limit),
}

/// The child, for as long as its id is safe to kill.
type Running = Arc<Mutex<Option<Pid>>>;

pub fn main() -> ExitCode {
    let Ok(control) = io::stderr()
        .as_fd()
        .try_clone_to_owned()
        .map(UnixStream::from)
    else {
        return ExitCode::FAILURE;
    };
    let Ok(Plan { launch, role }) = plan::decode(&control) else {
        return ExitCode::FAILURE;
    };
    // Nobody may be listening any more, so errors in writing are of no interest.
    match role {
        Role::Command { scratch, walls } => {
            let start = || start_command(&launch, &walls);
            let report = match scratch
                .create()
                .and_then(|()| supervise(&control, &launch, start))
            {
                Ok(Ending::OverLimit(limit)) => Report::OverLimit(limit),
                Ok(Ending::Exited(status)) => match status.terminating_signal() {
                    Some(signal) => Report::Signal(signal),
                    None => Report::Code(status.exit_status().unwrap_or(1)),
                },
                Err(error) => Report::Failed(format!("cannot run the command: {error}")),
            };
            let _ = plan::encode(&report).and_then(|line| (&control).write_all(&line));
            scratch.remove();
        }
        Role::Session { scratch, walls } => {
            let outcome = scratch.create().and_then(|()| {
                serve(&control, &launch, |errors| {
                    start_session(&launch, &walls, errors)
                })
            });
            scratch.remove();
            match outcome {
                Ok(Ending::OverLimit(limit)) => {
                    let _ = writeln!(&control, "botfleet: it was ended, because {limit}");
                    return ExitCode::FAILURE;
                }
                Ok(Ending::Exited(status)) => {
                    let code = status
                        .exit_status()
                        .or(status.terminating_signal().map(|signal| 128 + signal));
                    return ExitCode::from(code.unwrap_or(1) as u8);
                }
                Err(error) => {
                    let _ = writeln!(&control, "cannot run {}: {error}", launch.program.display());
                    return ExitCode::FAILURE;
                }
            }
        }
        Role::Server => {
            let start = |(_, theirs): Errors| {
                Command::from(&launch)
                    .process_group(0)
                    .stderr(OwnedFd::from(theirs))
                    .spawn()
            };
            if let Err(error) = serve(&control, &launch, start) {
                let _ = writeln!(&control, "cannot run {}: {error}", launch.program.display());
            }
        }
    }
    ExitCode::SUCCESS
}

fn start_command(launch: &Launch, walls: &Walls) -> io::Result<Child> {
    let orders = plan::encode(&(launch, walls))?;
    let mut command = process::rerun(confine::SUBCOMMAND)?;
    // A group of its own, so that `kill 0` spares the supervisor.
    let mut child = command
        .process_group(0)
        .stdin(Stdio::piped())
        .stderr(io::stdout())
        .spawn()?;
    child
        .stdin
        .take()
        .expect("it is piped")
        .write_all(&orders)?;
    Ok(child)
}

/// Our end of a program's standard error, and its own.
type Errors = (UnixStream, UnixStream);

fn start_session(launch: &Launch, walls: &Walls, (mut ours, theirs): Errors) -> io::Result<Child> {
    let mut command = process::rerun(confine::SUBCOMMAND)?;
    let child = command
        .arg(confine::WITH_INPUT)
        .process_group(0)
        .stderr(OwnedFd::from(theirs))
        .spawn()?;
    ours.write_all(&plan::encode(&(launch, walls))?)?;
    Ok(child)
}

fn serve(
    control: &UnixStream,
    launch: &Launch,
    start: impl FnOnce(Errors) -> io::Result<Child>,
) -> io::Result<Ending> {
    // A socket in between keeps the control socket from the program.
    let errors = UnixStream::pair()?;
    let mut reader = errors.0.try_clone()?;
    let relay = thread::spawn(move || io::copy(&mut reader, &mut io::stderr()));
    let ending = supervise(control, launch, move || start(errors))?;
    // The last words of a dying server explain why, but nobody may be reading them.
    let deadline = Instant::now() + Duration::from_secs(1);
    while !relay.is_finished() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
    Ok(ending)
}

fn supervise(
    control: &UnixStream,
    launch: &Launch,
    start: impl FnOnce() -> io::Result<Child>,
) -> io::Result<Ending> {
    // No terminal to ask on, and no signal meant for the gateway's group.
    rustix::process::setsid()?;
    // Orphans come to us instead of to init, however they detached.
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let watch = launch.limits.as_ref().map(Watch::start);
    let running = Running::default();
    let child = {
        // Held while starting, so that an early stop waits for something to kill.
        let mut slot = lock(&running);
        kill_when_told(control.try_clone()?, running.clone())?;
        *slot.insert(Pid::from_child(&start()?))
    };
    let watching = watch.map(|watch| {
        thread::Builder::new().spawn({
            let running = running.clone();
            move || kill_over_limit(watch, &running)
        })
    });
    if let Some(Err(_)) = &watching {
        kill(&running);
    }
    let status = loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == child => break Ok(status),
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => break Err(error),
        }
    };
    *lock(&running) = None;
    let _ = kill_process_group(child, Signal::KILL);
    kill_orphans();

    let status = status?;
    let Some(watching) = watching.transpose()? else {
        return Ok(Ending::Exited(status));
    };
    watching.thread().unpark();
    let passed = match watching.join() {
        Ok(Ok(mut watch)) => watch.check_at_end(status.exit_status() != Some(0)),
        Ok(Err(limit)) => Some(limit),
        Err(_) => return Err(io::Error::other("its limits could not be watched")),
    };
    Ok(passed.map_or(Ending::Exited(status), Ending::OverLimit))
}

/// Gives the watch back if the child ends within its limits.
fn kill_over_limit(mut watch: Watch, running: &Running) -> Result<Watch, Limit> {
    loop {
        thread::park_timeout(watch.interval);
        if lock(running).is_none() {
            return Ok(watch);
        }
        if let Some(limit) = watch.check() {
            kill(running);
            return Err(limit);
        }
    }
}

fn kill(running: &Running) {
    if let Some(child) = *lock(running) {
        let _ = kill_process(child, Signal::KILL);
    }
}

/// Kills the child when the gateway hangs up, or when this process is asked to end.
fn kill_when_told(control: UnixStream, running: Running) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let _context = runtime.enter();
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    // Read on a thread, since making the socket non-blocking would do the same to standard error.
    let mut control = tokio::fs::File::from_std(std::os::fd::OwnedFd::from(control).into());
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

/// One generation at a time: the id of our own child cannot be reused before we have waited for it.
fn kill_orphans() {
    let (deadline, mut has_waited) = (Instant::now() + GIVE_UP, false);
    while Instant::now() < deadline {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            // They are usually dying already, and looking for them costs a walk through all
            // processes.
            Ok(None) if !std::mem::replace(&mut has_waited, true) => {
                thread::sleep(BETWEEN_GENERATIONS)
            }
            Ok(None) => {
                for child in children() {
                    // Its group as well, if it leads one, to outrun something that keeps forking.
                    let _ = kill_process_group(child, Signal::KILL);
                    let _ = kill_process(child, Signal::KILL);
                }
                thread::sleep(BETWEEN_GENERATIONS);
            }
            Err(_) => return,
        }
    }
}

/// Only a child can be waited for. Asking that is far cheaper than reading each process's parent
/// from its file.
fn children() -> impl Iterator<Item = Pid> {
    let only_look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let all = entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    all.filter(move |pid| waitid(WaitId::Pid(*pid), only_look).is_ok())
}
