//! The command line. One file for each subcommand.

mod ask;
mod backup;
mod completions;
mod doctor;
mod import;
mod log;
mod profile;
mod restore;
mod run;
mod sandbox;
mod screen;
mod setup;
mod workflow;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};

use crate::app::demo;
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
    /// Watch the team do a task, with a scripted model and no key
    Demo(demo::Options),
    #[command(flatten)]
    Ask(ask::Question),
    /// Set up the model, a repository and Feishu or Telegram, and test them
    Setup(Box<setup::Options>),
    /// Check everything that the fleet needs, and say how to mend it
    Doctor(doctor::Options),
    /// Create, list, show and remove bots
    Profile(profile::Options),
    /// List, draw and check workflows
    Workflow(workflow::Options),
    /// Bring bots over from another gateway
    #[command(subcommand)]
    Import(import::Source),
    /// Run a command as a bot would, with the current folder as its workspace
    Sandbox(sandbox::Options),
    /// Bring back a file that a bot deleted or changed, or a whole backup
    Restore(restore::Options),
    /// Save the store and the tasks' records to one file, also while the gateway runs
    Backup(backup::Options),
    /// Print a completion script for a shell
    Completions(completions::Options),
}

/// Runs `botfleet` with the process's arguments.
pub fn main() -> ExitCode {
    if let Some(code) =
        crate::host::sandbox::confine_main().or_else(crate::agent::mcp::offer::relay_main)
    {
        return code;
    }
    let Arguments { home, log, command } = Arguments::parse();
    log.beside_prose(matches!(
        command,
        Some(Command::Setup(_) | Command::Doctor(_))
    ))
    .install();
    let outcome = resolve_home(home).and_then(|home| match command {
        None | Some(Command::Run) => run::run(&home),
        Some(Command::Setup(options)) => setup::run(&home, &options),
        Some(Command::Doctor(options)) => doctor::run(&home, &options),
        Some(Command::Sandbox(options)) => {
            sandbox::run(&home, options).map(|code| std::process::exit(code))
        }
        Some(Command::Demo(options)) => run::on_a_runtime(demo::run(options)),
        Some(Command::Ask(question)) => ask::run(&home, question),
        Some(Command::Profile(options)) => profile::run(&home, options),
        Some(Command::Workflow(options)) => workflow::run(&home, options),
        Some(Command::Import(source)) => import::run(&home, source),
        Some(Command::Restore(options)) => restore::run(&home, &options),
        Some(Command::Backup(options)) => backup::run(&home, &options),
        Some(Command::Completions(options)) => completions::run(&options),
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
        Ok(rest) => Ok(std::env::home_dir()
            .context("there is no home directory; pass --home")?
            .join(rest)),
        Err(_) => Ok(home),
    }
}
