//! The subcommands that send one request to the fleet and print the response: `task`, `status`,
//! `usage`, `halt`, `resume` and `console`.

use std::path::Path;

use super::terminal;
use crate::api::console::control::Call;
use crate::app::gateway::control;
use crate::base::text::printable;
use crate::config::Env;
use crate::team::board::api;

#[derive(clap::Subcommand)]
pub enum ControlCommand {
    /// Print a new link to the console
    Console(OutputFormat),
    /// Show what is running, and each connection
    Status(OutputFormat),
    /// Show what was spent, by day, bot and model
    Usage {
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
        call: Option<api::Call>,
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
        ControlCommand::Console(format) => (Call::Link, format),
        ControlCommand::Status(format) => (Call::Status, format),
        ControlCommand::Usage { days, format } => (Call::Usage { days }, format),
        ControlCommand::Halt(format) => (Call::Halt, format),
        ControlCommand::Resume(format) => (Call::Resume, format),
        ControlCommand::Task { call, format } => {
            let call = call.unwrap_or(api::Call::List {
                all: false,
                board: None,
            });
            (Call::Task(call), format)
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
