//! `botfleet import` shows what it would take over from a Hermes Agent home, asks for
//! confirmation, and then writes it.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::terminal;
use crate::api::tools;
use crate::app::import;
use crate::base::secret::redact;
use crate::base::text::printable;
use crate::config::Env;

#[derive(clap::Subcommand)]
pub enum Source {
    /// Preview, then import the bots of Hermes Agent. Its files are only read
    Hermes {
        /// Hermes's home
        #[arg(env = "HERMES_HOME", default_value = "~/.hermes")]
        dir: PathBuf,
        /// Import without asking
        #[arg(long, short)]
        yes: bool,
    },
}

pub fn run(home: &Path, Source::Hermes { dir, yes }: Source) -> Result<()> {
    let source = super::resolve_home(Some(dir))?;
    let env = Env::from_process();

    let mut plan = import::plan(&source, home, &env)?;
    let preview = plan.to_string();
    print_redacted(&preview);
    plan.check_model()?;
    if plan.is_empty() {
        print_redacted("There is nothing new to import.\n");
        return Ok(());
    }

    if !yes {
        if !ask_for_confirmation()? {
            print_redacted("Nothing was written. To import this, run it again with --yes.\n");
            return Ok(());
        }
        // An edit made while the question waited must not be lost.
        plan = import::plan(&source, home, &env)?;
        ensure!(
            plan.to_string() == preview,
            "the files changed after the preview, so nothing was written; run it again"
        );
    }

    plan.apply(&tools::NAMES)?;
    print_redacted(
        "Imported. `botfleet profile list` shows the bots. Start botfleet, or send /reload if it \
         is running.\n",
    );
    Ok(())
}

/// Without a terminal, the answer is no.
fn ask_for_confirmation() -> io::Result<bool> {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        print_redacted("Import this? [y/N] ");
        io::stdin().read_line(&mut answer)?;
    }
    Ok(["y", "yes", "是"].contains(&answer.trim().to_lowercase().as_str()))
}

fn print_redacted(text: &str) {
    terminal::write(&printable(&redact(text)));
}
