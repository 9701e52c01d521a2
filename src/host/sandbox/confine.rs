//! The hidden subcommand that applies a [`Confinement`] to itself and then executes the command.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

#[cfg(target_os = "linux")]
use super::linux::apply;
use super::plan::{self, Confinement, LaunchSpec};

pub const SUBCOMMAND: &str = "__confine";

/// With this argument, the spec arrives on standard error's socket, and the program keeps standard
/// input.
pub const WITH_INPUT: &str = "with-input";
/// With this argument, the spec is in [`SPEC_VARIABLE`], and the program keeps its tmux pane as
/// standard input.
pub const IN_A_PANE: &str = "in-a-pane";
pub const SPEC_VARIABLE: &str = "BOTFLEET_ORDERS";

/// A shell's exit code for a command that it cannot execute.
const CANNOT_EXECUTE: u8 = 126;

/// Prints why this process could not execute the command.
pub fn report_exec_failure(attempt: anyhow::Result<Infallible>) -> ExitCode {
    let Err(error) = attempt;
    eprintln!("botfleet: the command was not run: {error:#}");
    ExitCode::from(CANNOT_EXECUTE)
}

/// Only returns if it fails.
pub fn confine_and_exec() -> anyhow::Result<Infallible> {
    let mode = std::env::args().nth(2);
    let (launch, confinement) = read_spec(mode.as_deref())?;
    let input = match mode.as_deref() {
        Some(WITH_INPUT | IN_A_PANE) => Stdio::inherit(),
        _ => Stdio::null(),
    };

    #[cfg(target_os = "linux")]
    if let Some(limits) = &launch.limits {
        limits.apply_kernel_limits();
    }
    apply(&confinement)?;
    Err(Command::from(&launch).stdin(input).exec().into())
}

/// Reads what to run and how to confine it. By default that arrives on standard input.
fn read_spec(mode: Option<&str>) -> anyhow::Result<(LaunchSpec, Confinement)> {
    let spec = match mode {
        Some(WITH_INPUT) => {
            let socket = io::stderr().as_fd().try_clone_to_owned()?;
            plan::decode(File::from(socket))?
        }
        Some(IN_A_PANE) => plan::decode(std::env::var(SPEC_VARIABLE)?.as_bytes())?,
        _ => plan::decode(io::stdin())?,
    };
    Ok(spec)
}

#[cfg(not(target_os = "linux"))]
fn apply(confinement: &Confinement) -> anyhow::Result<()> {
    anyhow::ensure!(
        matches!(confinement, Confinement::Open { network: true }),
        "only Linux can enforce `network = false`"
    );
    Ok(())
}

impl From<&LaunchSpec> for Command {
    fn from(launch: &LaunchSpec) -> Self {
        let mut command = Self::new(&launch.program);
        command
            .args(&launch.args)
            .env_clear()
            .envs(&launch.env)
            .current_dir(&launch.cwd);
        command
    }
}
