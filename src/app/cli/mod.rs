//! The command line: parses the arguments and runs a subcommand. Each subcommand has its own
//! module, apart from the small ones in `control`.

mod backup;
mod completions;
mod control;
mod doctor;
mod import;
mod log;
mod profile;
mod restore;
mod run;
mod sandbox;
mod setup;
mod terminal;
mod workflow;

use std::path::{Path, PathBuf};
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
    Control(control::ControlCommand),
    /// Set up the model, a repository and Feishu or Telegram, and test them
    Setup(Box<setup::Options>),
    /// Check everything that the fleet needs, and say how to fix it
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
    // The gateway starts this same binary as a helper: to confine a command, or to relay MCP.
    if let Some(code) = crate::host::sandbox::run_hidden_subcommand() {
        return code;
    }
    if let Some(code) = crate::agent::mcp::tool_server::relay_main() {
        return code;
    }

    let Arguments {
        home,
        mut log,
        command,
    } = Arguments::parse();
    let command = command.unwrap_or(Command::Run);
    if matches!(command, Command::Setup(_) | Command::Doctor(_)) {
        log.quiet_by_default();
    }
    log.install();

    match resolve_home(home).and_then(|home| run_command(&home, command)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("botfleet: {}", redact(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn run_command(home: &Path, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Run => run::run(home),
        Command::Setup(options) => setup::run(home, &options),
        Command::Doctor(options) => doctor::run(home, &options),
        Command::Sandbox(options) => {
            let exit_code = sandbox::run(home, options)?;
            std::process::exit(exit_code)
        }
        Command::Demo(options) => run::block_on_multi_thread(demo::run(options)),
        Command::Control(command) => control::run(home, command),
        Command::Profile(options) => profile::run(home, options),
        Command::Workflow(options) => workflow::run(home, options),
        Command::Import(source) => import::run(home, source),
        Command::Restore(options) => restore::run(home, &options),
        Command::Backup(options) => backup::run(home, &options),
        Command::Completions(options) => completions::run(&options),
    }
}

/// Applies the default, and expands a leading `~`.
fn resolve_home(given: Option<PathBuf>) -> anyhow::Result<PathBuf> {
    let home = given.unwrap_or_else(|| "~/.botfleet".into());
    let Ok(relative) = home.strip_prefix("~") else {
        return Ok(home);
    };
    let user_home = std::env::home_dir().context("there is no home directory; pass --home")?;
    Ok(user_home.join(relative))
}
