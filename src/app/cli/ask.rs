//! The subcommands that ask the fleet one thing: `task`, `status`, `usage`, `halt`, `resume` and
//! `console`.

use std::io::Write;
use std::path::Path;

use crate::api::console::control::Call;
use crate::app::gateway::control;
use crate::base::text::printable;
use crate::config::Env;
use crate::team::board::api;

#[derive(clap::Subcommand)]
pub enum Question {
    /// Print a new link to the console
    Console(Format),
    /// Show what is running, and each connection
    Status(Format),
    /// Show what was spent, by day, bot and model
    Usage {
        #[arg(long, default_value_t = 7)]
        days: u32,
        #[command(flatten)]
        format: Format,
    },
    /// Stop everything, and let nothing start
    Halt(Format),
    /// End a halt
    Resume(Format),
    /// List, start and steer tasks
    Task {
        #[command(subcommand)]
        call: Option<api::Call>,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

pub fn run(home: &Path, question: Question) -> anyhow::Result<()> {
    let (call, Format { json }) = match question {
        Question::Console(format) => (Call::Link, format),
        Question::Status(format) => (Call::Status, format),
        Question::Usage { days, format } => (Call::Usage { days }, format),
        Question::Halt(format) => (Call::Halt, format),
        Question::Resume(format) => (Call::Resume, format),
        Question::Task { call, format } => (
            Call::Task(call.unwrap_or(api::Call::List {
                all: false,
                board: None,
            })),
            format,
        ),
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let answer = runtime.block_on(control::ask(home, &Env::of_process(), call))?;
    // Bots wrote much of it, and a terminal obeys control characters.
    let text = if json {
        format!("{:#}", answer.json)
    } else {
        printable(&answer.text)
    };
    // A reader such as `head` may have had enough.
    let _ = writeln!(std::io::stdout(), "{}", text.trim_end());
    Ok(())
}
