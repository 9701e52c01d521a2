//! Keeps a gateway from starting on a store that is damaged, or that has lost its content and looks
//! like a new one.
//!
//! The first gateway on a store leaves a random mark in it. Each notes in its home which store it
//! ran on, and that store's mark. If the mark is gone or is another, the store was emptied.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use serde::de::IgnoredAny;

use super::data::DATABASE;
use crate::base::random;
use crate::config::Config;
use crate::store::{HOW_TO_RESTORE, SnapshotRecord, Store, StoreLocation, retry_on_conflict};

/// In the home.
const NOTE: &str = "data/store";
/// In the store.
const MARK: &str = "in-use";
const WATCH_INTERVAL: Duration = Duration::from_secs(2);

/// Tells one store from another, and gives away no password.
fn name_of_store(config: &Config) -> String {
    match &config.store.redis {
        Some(address) => {
            format!(
                "redis {}",
                random::fingerprint(&format!("{} {}", address.url.expose(), address.prefix))
            )
        }
        None => "sqlite".into(),
    }
}

/// `None` if this home has not used the store.
fn noted_mark(config: &Config) -> Option<String> {
    let note = fs::read_to_string(config.home.join(NOTE)).ok()?;
    let (name, mark) = note.split_once('\n')?;
    (name == name_of_store(config)).then(|| mark.trim().into())
}

fn refusal(config: &Config, problem: &str) -> Error {
    let note = config.home.join(NOTE);
    let leftovers = match &config.store.redis {
        Some(_) => note.display().to_string(),
        None => format!(
            "{} and {}*",
            note.display(),
            config.home.join("data").join(DATABASE).display()
        ),
    };
    anyhow!(
        "{problem}. {HOW_TO_RESTORE}. To start anew, without the tasks, the people and any halt \
         that it held, remove {leftovers}"
    )
}

/// Makes the file of a new home, and refuses one that is empty or gone. SQLite would take either
/// for a new database.
pub async fn prepare_file(config: &Config, file: &Path) -> Result<()> {
    match file.metadata() {
        Ok(about) if about.len() == 0 => Err(refusal(
            config,
            &format!("{} has been emptied", file.display()),
        )),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            check_absence(config, file)?;
            // It appears whole or not at all, so not even a crash leaves an empty one.
            let made = StoreLocation::Sqlite(file.into())
                .replace(std::iter::empty())
                .await;
            made.with_context(|| format!("cannot create {}", file.display()))
        }
        // Opening it says what else is wrong.
        _ => Ok(()),
    }
}

/// For a file that is not there. Fails if it once was.
pub fn check_absence(config: &Config, file: &Path) -> Result<()> {
    if noted_mark(config).is_some() {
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
        Some(damage) => Err(refusal(
            config,
            &format!("{} is damaged ({damage})", file.display()),
        )),
        None => Ok(()),
    }
}

/// What tells a store that is whole from one that was emptied.
#[derive(Default)]
pub struct Content {
    mark: Option<String>,
    has_documents: bool,
}

impl Content {
    /// Takes in one record of an export.
    pub fn add(&mut self, record: &SnapshotRecord) {
        self.has_documents |= matches!(record, SnapshotRecord::Document { .. });
        if let Some(mark) = record.value_of(MARK) {
            self.mark = Some(mark);
        }
    }

    /// Fails if the store has lost what this home's gateway wrote to it.
    pub fn check(&self, config: &Config) -> Result<()> {
        let noted = noted_mark(config);
        if noted.is_none() || noted == self.mark {
            return Ok(());
        }
        // A copy without this mark may have been put in the file's place. Redis is different: other
        // gateways may have written to it since it was emptied.
        if config.store.redis.is_none() && self.has_documents {
            return Ok(());
        }
        Err(emptied(config))
    }
}

/// [`Content::check`] for a store that is open.
pub async fn check_content(config: &Config, store: &Store) -> Result<()> {
    let mark = stored_mark(store).await?;
    let has_documents = mark.is_some() || !store.list::<IgnoredAny>("", "", 1).await?.is_empty();
    Content {
        mark,
        has_documents,
    }
    .check(config)
}

async fn stored_mark(store: &Store) -> Result<Option<String>> {
    Ok(store.get::<Option<String>>(MARK).await?.flatten())
}

fn emptied(config: &Config) -> Error {
    refusal(
        config,
        "the store has been emptied since this home last used it",
    )
}

/// Returns the store's mark.
pub async fn mark_as_used(config: &Config, store: &Store) -> Result<String> {
    // Several gateways may start on a new store at once, and must agree.
    let read_or_make = || async {
        let mut transaction = store.begin();
        if let Some(mark) = transaction.read::<Option<String>>(MARK).await?.flatten() {
            return Ok(mark);
        }
        let mark = random::id();
        transaction.put(MARK, &mark);
        transaction.commit().await.map(|()| mark)
    };
    let mark = retry_on_conflict(read_or_make).await?;
    if noted_mark(config).as_ref() != Some(&mark) {
        let note = config.home.join(NOTE);
        let text = format!("{}\n{mark}\n", name_of_store(config));
        fs::write(&note, text).with_context(|| format!("cannot write {}", note.display()))?;
    }
    Ok(mark)
}

/// Gives a backup's `records` the mark that this home knows, so that the fleet's other homes accept
/// them too.
pub fn with_own_mark<I: Iterator<Item = Result<SnapshotRecord>>>(
    config: &Config,
    records: I,
) -> impl Iterator<Item = Result<SnapshotRecord>> + use<I> {
    let own = noted_mark(config).map(|mark| SnapshotRecord::document(MARK, &mark));
    let has_own = own.is_some();
    let is_replaced = move |record: &Result<SnapshotRecord>| {
        has_own && matches!(record, Ok(SnapshotRecord::Document { key, .. }) if key == MARK)
    };
    records
        .filter(move |record| !is_replaced(record))
        .chain(own.map(Ok))
}

/// After a restore, since a backup need not hold the mark.
pub fn accept_restored(home: &Path) -> Result<()> {
    let note = home.join(NOTE);
    match fs::remove_file(&note) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).context(note.display().to_string())
        }
        _ => Ok(()),
    }
}

/// Returns if the store loses its content under a running gateway: its file is deleted, or Redis
/// restarts without persistence.
pub async fn watch(config: &Config, store: &Store, mark: &str) -> Error {
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        if store.is_file_lost() {
            return refusal(config, "the store's file was deleted, emptied or replaced");
        }
        if store.is_shared()
            && stored_mark(store)
                .await
                .is_ok_and(|stored| stored.as_deref() != Some(mark))
        {
            return emptied(config);
        }
    }
}
