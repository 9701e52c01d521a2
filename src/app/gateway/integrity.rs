//! Keeps a gateway from running on a store that is damaged, or that has lost its content and so
//! looks like a new one.
//!
//! The first gateway on a store leaves a random mark in it. Each gateway writes a note in its home
//! that says which store it ran on, and that store's mark. If the store's mark is later missing or
//! different, the store has been emptied.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use serde::de::IgnoredAny;

use super::location::database_file;
use crate::base::random;
use crate::config::Config;
use crate::store::{
    Collection, HOW_TO_RESTORE, Key, SnapshotRecord, Store, StoreLocation, retry_on_conflict,
};

/// The note in the home. Its two lines are the store's name and its mark.
const NOTE_FILE: &str = "data/store";
const MARK: Key<String> = Key::fixed("in-use");
const ALL_DOCUMENTS: Collection<IgnoredAny> = Collection::new("");
const WATCH_INTERVAL: Duration = Duration::from_secs(2);

/// Creates the database file of a new home, and refuses one that is empty or has disappeared.
/// SQLite would take either for a new database.
pub async fn prepare_file(config: &Config, file: &Path) -> Result<()> {
    match file.metadata() {
        Ok(metadata) if metadata.len() == 0 => {
            let problem = format!("{} has been emptied", file.display());
            Err(unusable_store_error(config, &problem))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            check_missing_file(config, file)?;
            // The file appears whole or not at all, so not even a crash leaves an empty one.
            StoreLocation::Sqlite(file.into())
                .replace(std::iter::empty())
                .await
                .with_context(|| format!("cannot create {}", file.display()))
        }
        // Any other problem is reported when the file is opened.
        _ => Ok(()),
    }
}

/// Fails if the database file, which is missing, has existed before.
pub fn check_missing_file(config: &Config, file: &Path) -> Result<()> {
    if noted_mark(config).is_some() {
        let problem = format!("{} is gone", file.display());
        return Err(unusable_store_error(config, &problem));
    }
    Ok(())
}

/// Reads every page of the database file, if there is one, and fails if any is damaged.
pub fn check_file(config: &Config) -> Result<()> {
    if config.store.redis.is_some() {
        return Ok(());
    }
    let file = database_file(&config.home);
    let has_pages = file.metadata().is_ok_and(|metadata| metadata.len() > 0);
    if !has_pages {
        return Ok(());
    }

    let damage =
        Store::find_damage(&file).with_context(|| format!("cannot open {}", file.display()))?;
    if let Some(damage) = damage {
        let problem = format!("{} is damaged ({damage})", file.display());
        return Err(unusable_store_error(config, &problem));
    }
    Ok(())
}

/// The facts about a store's content that show whether it has been emptied.
#[derive(Default)]
pub struct ContentSummary {
    mark: Option<String>,
    has_documents: bool,
}

impl ContentSummary {
    /// Takes one record of an export into account.
    pub fn add(&mut self, record: &SnapshotRecord) {
        self.has_documents |= matches!(record, SnapshotRecord::Document { .. });
        if let Some(mark) = record.value_of(&MARK) {
            self.mark = Some(mark);
        }
    }

    /// Fails if the store has lost what this home's gateway wrote to it.
    pub fn check(&self, config: &Config) -> Result<()> {
        let noted = noted_mark(config);
        if noted.is_none() || noted == self.mark {
            return Ok(());
        }
        // A file with documents and without this mark is a copy that someone put in its place. In
        // Redis documents prove nothing: other gateways may have written them since it was emptied.
        if config.store.redis.is_none() && self.has_documents {
            return Ok(());
        }
        Err(emptied_store_error(config))
    }
}

/// [`ContentSummary::check`] for a store that is open.
pub async fn check_content(config: &Config, store: &Store) -> Result<()> {
    let mark = store.get(&MARK).await?;
    let has_documents = mark.is_some() || !store.list(&ALL_DOCUMENTS, "", 1).await?.is_empty();
    let summary = ContentSummary {
        mark,
        has_documents,
    };
    summary.check(config)
}

/// Gives the store a mark if it has none, and notes the mark in the home. Returns the mark.
pub async fn mark_as_used(config: &Config, store: &Store) -> Result<String> {
    // Several gateways may start on a new store at once, and must agree.
    let mark = retry_on_conflict(|| async {
        let mut transaction = store.begin();
        if let Some(mark) = transaction.read(&MARK).await? {
            return Ok(mark);
        }
        let mark = random::id();
        transaction.put(&MARK, &mark);
        transaction.commit().await?;
        Ok(mark)
    })
    .await?;

    if noted_mark(config).as_ref() != Some(&mark) {
        let note_file = config.home.join(NOTE_FILE);
        let note = format!("{}\n{mark}\n", store_name(config));
        fs::write(&note_file, note)
            .with_context(|| format!("cannot write {}", note_file.display()))?;
    }
    Ok(mark)
}

/// Replaces the mark among a backup's `records` with the one in this home's note, if it has a note.
/// The fleet's other homes have noted the same mark, and so will accept the restored store.
pub fn with_noted_mark<I: Iterator<Item = Result<SnapshotRecord>>>(
    config: &Config,
    records: I,
) -> impl Iterator<Item = Result<SnapshotRecord>> + use<I> {
    let new_mark = noted_mark(config).map(|mark| SnapshotRecord::document(&MARK, &mark));
    let keeps_old_mark = new_mark.is_none();
    records
        .filter(move |record| keeps_old_mark || !record.as_ref().is_ok_and(is_mark))
        .chain(new_mark.map(Ok))
}

fn is_mark(record: &SnapshotRecord) -> bool {
    matches!(record, SnapshotRecord::Document { key, .. } if key == MARK.as_str())
}

/// Removes the home's note after a restore, since the backup may not have held the mark.
pub fn accept_restored(home: &Path) -> Result<()> {
    let note_file = home.join(NOTE_FILE);
    if let Err(error) = fs::remove_file(&note_file)
        && error.kind() != ErrorKind::NotFound
    {
        return Err(error).context(note_file.display().to_string());
    }
    Ok(())
}

/// Returns only if the store loses its content while the gateway runs: its file is deleted, or
/// Redis restarts without persistence.
pub async fn watch(config: &Config, store: &Store, mark: &str) -> Error {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        if store.is_file_lost() {
            let problem = "the store's file was deleted, emptied or replaced";
            return unusable_store_error(config, problem);
        }
        if store.is_shared()
            && let Ok(stored_mark) = store.get(&MARK).await
            && stored_mark.as_deref() != Some(mark)
        {
            return emptied_store_error(config);
        }
    }
}

/// A name that tells one store from another, and gives away no password.
fn store_name(config: &Config) -> String {
    let Some(address) = &config.store.redis else {
        return "sqlite".into();
    };
    let identity = format!("{} {}", address.url.expose(), address.prefix);
    format!("redis {}", random::fingerprint(&identity))
}

/// The mark in the home's note, or `None` if this home has not used the configured store.
fn noted_mark(config: &Config) -> Option<String> {
    let note = fs::read_to_string(config.home.join(NOTE_FILE)).ok()?;
    let (name, mark) = note.split_once('\n')?;
    if name != store_name(config) {
        return None;
    }
    Some(mark.trim().into())
}

fn emptied_store_error(config: &Config) -> Error {
    let problem = "the store has been emptied since this home last used it";
    unusable_store_error(config, problem)
}

/// Adds the two ways out to `problem`: to restore a backup, or to start anew.
fn unusable_store_error(config: &Config, problem: &str) -> Error {
    let note_file = config.home.join(NOTE_FILE);
    let leftovers = if config.store.redis.is_some() {
        note_file.display().to_string()
    } else {
        let database = database_file(&config.home);
        format!("{} and {}*", note_file.display(), database.display())
    };
    anyhow!(
        "{problem}. {HOW_TO_RESTORE}. To start anew, without the tasks, the people and any halt \
         that it held, remove {leftovers}"
    )
}
