//! The command line. One file for each subcommand.

mod import;
mod log;
mod profile;
mod restore;
mod run;
mod sandbox;
mod task;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};

use crate::base::secret::redact;

#[derive(Parser)]
#[command(version, about)]
struct Arguments {
    /// The folder that holds fleet.toml [default: ~/.botfleet]
    #[arg(long, env = "BOTFLEET_HOME", global = true, value_name = "DIR")]
    home: Option<PathBuf>,
    #[command(flatten)]
    log: log::Options,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway (the default)
    Run,
    /// List, start and steer tasks
    Task(task::Options),
    /// Create, list, show and remove bots
    Profile(profile::Options),
    /// Bring bots over from another gateway
    #[command(subcommand)]
    Import(import::Source),
    /// Run a command as a bot would, with the current folder as its workspace
    Sandbox(sandbox::Options),
    /// Bring back a file that a bot deleted or changed
    Restore(restore::Options),
}

/// Runs `botfleet` with the process's arguments.
pub fn main() -> ExitCode {
    if let Some(code) = crate::sandbox::confine_main() {
        return code;
    }
    let Arguments { home, log, command } = Arguments::parse();
    log.install();
    let outcome = resolve_home(home).and_then(|home| match command {
        None | Some(Command::Run) => run::run(&home),
        Some(Command::Sandbox(options)) => sandbox::run(&home, options).map(|code| std::process::exit(code)),
        Some(Command::Profile(options)) => profile::run(&home, options),
        Some(Command::Import(source)) => import::run(&home, source),
        Some(Command::Task(options)) => task::run(&home, options),
        Some(Command::Restore(options)) => restore::run(&home, &options),
    });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("botfleet: {}", redact(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn resolve_home(given: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let home = given.unwrap_or_else(|| "~/.botfleet".into());
    match home.strip_prefix("~") {
        Ok(rest) => Ok(std::env::home_dir().context("there is no home directory; pass --home")?.join(rest)),
        Err(_) => Ok(home),
    }
}
