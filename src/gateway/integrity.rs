//! Keeps a gateway from starting on a store that is damaged, or that has lost its content and looks like a new one.
//!
//! A gateway leaves a mark in its store, and notes in the home which store that was. The note without the mark means
//! that the store was emptied.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use serde::de::IgnoredAny;

use super::data::DATABASE;
use crate::base::random;
use crate::config::Config;
use crate::store::{Commit, HOW_TO_RESTORE, Location, Store};

/// In the home.
const NOTE: &str = "data/store";
/// In the store.
const MARK: &str = "in-use";
const WATCH_INTERVAL: Duration = Duration::from_secs(2);

/// Tells one store from another, and gives away no password.
fn name_of_store(config: &Config) -> String {
    match &config.store.redis {
        Some(address) => {
            format!("redis {}", random::fingerprint(&format!("{} {}", address.url.expose(), address.prefix)))
        }
        None => "sqlite".into(),
    }
}

fn was_used(config: &Config) -> bool {
    fs::read_to_string(config.home.join(NOTE)).is_ok_and(|noted| noted == name_of_store(config))
}

fn refusal(config: &Config, problem: &str) -> Error {
    let note = config.home.join(NOTE);
    let leftovers = match &config.store.redis {
        Some(_) => note.display().to_string(),
        None => format!("{} and {}*", note.display(), config.home.join("data").join(DATABASE).display()),
    };
    anyhow!(
        "{problem}. {HOW_TO_RESTORE}. To start anew, without the tasks, the people and any halt that it held, \
         remove {leftovers}"
    )
}

/// Makes the file of a new home, and refuses one that is empty or gone. SQLite would take either for a new database.
pub async fn prepare_file(config: &Config, file: &Path) -> Result<()> {
    match file.metadata() {
        Ok(about) if about.len() == 0 => Err(refusal(config, &format!("{} has been emptied", file.display()))),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            check_absence(config, file)?;
            // It appears whole or not at all, so not even a crash leaves an empty one.
            let made = Location::Sqlite(file.into()).replace(std::iter::empty()).await;
            made.with_context(|| format!("cannot create {}", file.display()))
        }
        // Opening it says what else is wrong.
        _ => Ok(()),
    }
}

/// For a file that is not there. Fails if it once was.
pub fn check_absence(config: &Config, file: &Path) -> Result<()> {
    if was_used(config) {
        return Err(refusal(config, &format!("{} is gone", file.display())));
    }
    Ok(())
}

/// Reads every page of the file, if there is one.
pub fn check_file(config: &Config) -> Result<()> {
    let file = config.home.join("data").join(DATABASE);
    if config.store.redis.is_some() || !file.metadata().is_ok_and(|about| about.len() > 0) {
        return Ok(());
    }
    match Store::find_damage(&file).with_context(|| format!("cannot open {}", file.display()))? {
        Some(damage) => Err(refusal(config, &format!("{} is damaged ({damage})", file.display()))),
        None => Ok(()),
    }
}

/// Fails if the store has lost what this home's gateway wrote to it.
pub async fn check_content(config: &Config, store: &Store) -> Result<()> {
    if !was_used(config) || has_mark(store).await? {
        return Ok(());
    }
    // A copy from before the mark was made may have been put in the file's place. Redis is different: gateways that
    // were running have written to it since it was emptied.
    if !store.is_shared() && !store.list::<IgnoredAny>("", "", 1).await?.is_empty() {
        return Ok(());
    }
    Err(emptied(config))
}

async fn has_mark(store: &Store) -> Result<bool> {
    Ok(store.get::<IgnoredAny>(MARK).await?.is_some())
}

fn emptied(config: &Config) -> Error {
    refusal(config, "the store has been emptied since this home last used it")
}

pub async fn mark_as_used(config: &Config, store: &Store) -> Result<()> {
    if !has_mark(store).await? {
        let mut commit = Commit::default();
        commit.put(MARK, &());
        store.commit(commit).await?;
    }
    if !was_used(config) {
        let note = config.home.join(NOTE);
        fs::write(&note, name_of_store(config)).with_context(|| format!("cannot write {}", note.display()))?;
    }
    Ok(())
}

/// After a restore, since a backup need not hold the mark.
pub fn accept_restored(home: &Path) -> Result<()> {
    let note = home.join(NOTE);
    match fs::remove_file(&note) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error).context(note.display().to_string()),
        _ => Ok(()),
    }
}

/// Returns if Redis loses its content under a running gateway, as when it restarts without persistence.
pub async fn watch(config: &Config, store: &Store) -> Error {
    if !store.is_shared() {
        return std::future::pending().await;
    }
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        if matches!(has_mark(store).await, Ok(false)) {
            return emptied(config);
        }
    }
}
