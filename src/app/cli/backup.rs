//! `botfleet backup` saves the store and the tasks' files to one file, and
//! `botfleet restore --backup` brings them back.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::api::tools;
use crate::app::gateway::{backup, integrity};
use crate::config::{Config, Env};

#[derive(clap::Args)]
pub struct Options {
    /// Where to write it. An earlier backup of this name is replaced
    file: PathBuf,
}

pub fn run(home: &Path, Options { file }: &Options) -> Result<()> {
    let saved = with_config(home, async |config| backup::save(config, file).await);
    let count = saved.with_context(|| format!("cannot back up to {}", file.display()))?;
    println!(
        "Saved {count} records and the tasks' files to {}. It holds no configuration.",
        file.display()
    );
    Ok(())
}

pub fn restore(home: &Path, file: &Path, replace: bool) -> Result<()> {
    let restored = with_config(home, async |config| {
        backup::restore(config, file, replace).await
    });
    let count = restored.with_context(|| format!("cannot restore {}", file.display()))?;
    integrity::accept_restored(home)?;
    println!(
        "Restored {count} records and the tasks' files. Work that was under way goes on at the \
         next start."
    );
    Ok(())
}

/// Loads the configuration, and runs `action` with it to completion.
fn with_config<T>(home: &Path, action: impl AsyncFnOnce(&Config) -> Result<T>) -> Result<T> {
    let config = Config::load(home, &Env::from_process(), &tools::NAMES)?;
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(action(&config))
}
