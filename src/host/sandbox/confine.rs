//! The process that gives up its rights and then becomes the command.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

#[cfg(target_os = "linux")]
use super::linux::raise;
use super::plan::{self, Launch, Walls};

pub const SUBCOMMAND: &str = "__confine";

/// Its argument says where the orders are, if input is not the place: on standard error's socket,
/// or in a variable.
pub const WITH_INPUT: &str = "with-input";
pub const IN_A_PANE: &str = "in-a-pane";
pub const ORDERS: &str = "BOTFLEET_ORDERS";

/// What a shell answers for a command that it cannot execute.
const CANNOT_RUN: u8 = 126;

/// Reports why this process did not become the command.
pub fn not_run(attempt: anyhow::Result<Infallible>) -> ExitCode {
    let Err(error) = attempt;
    eprintln!("botfleet: the command was not run: {error:#}");
    ExitCode::from(CANNOT_RUN)
}

pub fn become_command() -> anyhow::Result<Infallible> {
    let ((launch, walls), input): ((Launch, Walls), _) = match std::env::args().nth(2).as_deref() {
        Some(WITH_INPUT) => (
            plan::decode(File::from(io::stderr().as_fd().try_clone_to_owned()?))?,
            Stdio::inherit(),
        ),
        Some(IN_A_PANE) => (
            plan::decode(std::env::var(ORDERS)?.as_bytes())?,
            Stdio::inherit(),
        ),
        _ => (plan::decode(io::stdin())?, Stdio::null()),
    };
    #[cfg(target_os = "linux")]
    if let Some(limits) = &launch.limits {
        limits.apply_backstops();
    }
    raise(&walls)?;
    Err(Command::from(&launch).stdin(input).exec().into())
}

#[cfg(not(target_os = "linux"))]
fn raise(walls: &Walls) -> anyhow::Result<()> {
    anyhow::ensure!(
        matches!(walls, Walls::Open { network: true }),
        "only Linux can enforce `network = false`"
    );
    Ok(())
}

impl From<&Launch> for Command {
    fn from(launch: &Launch) -> Self {
        let mut command = Self::new(&launch.program);
        command
            .args(&launch.args)
            .env_clear()
            .envs(&launch.env)
            .current_dir(&launch.cwd);
        command
    }
}
