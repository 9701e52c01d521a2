//! `botfleet task`.

use std::io::Write;
use std::path::Path;

use crate::board::api::Call;
use crate::config::Env;
use crate::gateway::control;

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    call: Option<Call>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

pub fn run(home: &Path, Options { call, json }: Options) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let answer = runtime.block_on(control::ask(
        home,
        &Env::of_process(),
        call.unwrap_or(Call::List { all: false, board: None }),
    ))?;
    // Bots wrote much of it, and a terminal obeys control characters.
    let text = if json {
        format!("{:#}", answer.json)
    } else {
        answer.text.replace(|c: char| c.is_control() && !"\n\t".contains(c), "?")
    };
    // A reader such as `head` may have had enough.
    let _ = writeln!(std::io::stdout(), "{}", text.trim_end());
    Ok(())
}
