//! The process that gives up its rights and then becomes the command.

use std::convert::Infallible;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

#[cfg(target_os = "linux")]
use super::linux::raise;
use super::plan::{self, Launch, Walls};

pub const SUBCOMMAND: &str = "__confine";

/// What a shell answers for a command that it cannot execute.
const CANNOT_RUN: u8 = 126;

pub fn main() -> ExitCode {
    let Err(error) = become_command();
    eprintln!("botfleet: the command was not run: {error:#}");
    ExitCode::from(CANNOT_RUN)
}

fn become_command() -> anyhow::Result<Infallible> {
    let (launch, walls): (Launch, Walls) = plan::decode(io::stdin())?;
    raise(&walls)?;
    Err(Command::from(&launch).stdin(Stdio::null()).exec().into())
}

#[cfg(not(target_os = "linux"))]
fn raise(walls: &Walls) -> anyhow::Result<()> {
    anyhow::ensure!(matches!(walls, Walls::Open { network: true }), "only Linux can enforce `network = false`");
    Ok(())
}

impl From<&Launch> for Command {
    fn from(launch: &Launch) -> Self {
        let mut command = Self::new(&launch.program);
        command.args(&launch.args).env_clear().envs(&launch.env).current_dir(&launch.cwd);
        command
    }
}
