//! The subcommands that send one request to the fleet and print the response: `task`, `status`,
//! `usage`, `halt`, `resume` and `console`.

use std::path::Path;

use super::terminal;
use crate::api::console::control::ControlRequest;
use crate::app::gateway::control;
use crate::base::text::printable;
use crate::config::Env;
use crate::team::board::task_command;

#[derive(clap::Subcommand)]
pub enum ControlCommand {
    /// Print a new link to the console
    Console(OutputFormat),
    /// Show what is running, and each connection
    Status(OutputFormat),
    /// Show what was spent, by day, bot and model
    Usage {
        /// How many days to show, up to today
        #[arg(long, default_value_t = 7)]
        days: u32,
        #[command(flatten)]
        format: OutputFormat,
    },
    /// Stop everything, and let nothing start
    Halt(OutputFormat),
    /// End a halt
    Resume(OutputFormat),
    /// List, start and steer tasks
    Task {
        #[command(subcommand)]
        call: Option<task_command::TaskCommand>,
        #[command(flatten)]
        format: OutputFormat,
    },
}

#[derive(clap::Args)]
pub struct OutputFormat {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

pub fn run(home: &Path, command: ControlCommand) -> anyhow::Result<()> {
    let (request, format) = match command {
        ControlCommand::Console(format) => (ControlRequest::Link, format),
        ControlCommand::Status(format) => (ControlRequest::Status, format),
        ControlCommand::Usage { days, format } => (ControlRequest::Usage { days }, format),
        ControlCommand::Halt(format) => (ControlRequest::Halt, format),
        ControlCommand::Resume(format) => (ControlRequest::Resume, format),
        ControlCommand::Task { call, format } => {
            let call = call.unwrap_or(task_command::TaskCommand::List {
                all: false,
                board: None,
            });
            (ControlRequest::Task(call), format)
        }
    };

    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let response = runtime.block_on(control::send(home, &Env::from_process(), request))?;

    let text = if format.json {
        format!("{:#}", response.json)
    } else {
        // Bots wrote much of this text, and a terminal would obey its control characters.
        printable(&response.text)
    };
    terminal::write(&format!("{}\n", text.trim_end()));
    Ok(())
}
