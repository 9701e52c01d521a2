//! `botfleet import`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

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
    let (source, env) = (super::resolve_home(Some(dir))?, Env::of_process());
    let mut plan = import::plan(&source, home, &env)?;
    let preview = plan.to_string();
    say(&preview);
    plan.check_model()?;
    if plan.is_empty() {
        say("There is nothing new to import.\n");
        return Ok(());
    }
    if !yes {
        if !agreed()? {
            say("Nothing was written. To import this, run it again with --yes.\n");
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
    say(
        "Imported. `botfleet profile list` shows the bots. Start botfleet, or send /reload if it \
         is running.\n",
    );
    Ok(())
}

fn agreed() -> io::Result<bool> {
    let mut answer = String::new();
    if io::stdin().is_terminal() {
        say("Import this? [y/N] ");
        io::stdin().read_line(&mut answer)?;
    }
    Ok(["y", "yes", "是"].contains(&answer.trim().to_lowercase().as_str()))
}

fn say(text: &str) {
    // A reader such as `head` may have had enough.
    let _ = io::stdout()
        .write_all(printable(&redact(text)).as_bytes())
        .and_then(|()| io::stdout().flush());
}
