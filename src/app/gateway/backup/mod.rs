//! A home's store and its tasks' records, to one file and back.

mod file;
mod task_files;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::file::{Item, Reader, Writer};
use super::data::{DATABASE, Data};
use super::integrity;
use crate::api::console::SESSIONS;
use crate::base::remove_folder;
use crate::config::Config;
use crate::store::{AFFINITY_PREFIX, SnapshotRecord, StoreLocation};

const TASKS: &str = "data/tasks";

fn location(config: &Config) -> StoreLocation {
    match &config.store.redis {
        Some(address) => StoreLocation::Redis(address.clone()),
        None => StoreLocation::Sqlite(config.home.join("data").join(DATABASE)),
    }
}

/// Returns how many of the store's records it saved.
pub async fn save(config: &Config, file: &Path) -> Result<usize> {
    let (mut writer, mut count) = (Writer::create(file)?, 0);
    let mut content = integrity::Content::default();
    let keep = |record: SnapshotRecord| {
        content.add(&record);
        // Restoring would undo a sign-out, or leave work waiting for a gateway that is gone.
        if matches!(&record, SnapshotRecord::Document { key, .. } if [SESSIONS, AFFINITY_PREFIX].iter().any(|it| key.starts_with(it)))
        {
            return Ok(());
        }
        count += 1;
        writer.add(&Item::Store(record))
    };
    location(config)
        .export(keep)
        .await
        .context("while copying the store")?;
    // The file that this would replace may be all that is left of the fleet.
    content.check(config)?;
    // After the store, so that the files which it names are there.
    task_files::save(&config.home.join(TASKS), Path::new(""), &mut writer)?;
    writer.finish().map(|()| count)
}

/// Returns how many of the store's records it restored.
pub async fn restore(config: &Config, file: &Path, replace: bool) -> Result<usize> {
    let data =
        Data::try_lock(&config.home)?.context("a gateway is running on this home. End it first")?;
    let (items, store, tasks) = (
        Reader::open(file)?,
        location(config),
        config.home.join(TASKS),
    );
    if !replace {
        let is_empty = store
            .is_empty()
            .await
            .context("cannot see whether the store is empty (--replace does not look)")?;
        let has_files = fs::read_dir(&tasks).is_ok_and(|mut files| files.next().is_some());
        ensure!(
            is_empty && !has_files,
            "this home already holds data. Add --replace to discard it"
        );
    }
    // Files wait aside and the store takes all or nothing, so a fault on the last line has still
    // changed nothing.
    let (aside, mut count) = (
        tempfile::Builder::new()
            .prefix("restoring-")
            .tempdir_in(&data.folder)?,
        0,
    );
    let records = items.filter_map(|item| match item {
        Ok(Item::Store(record)) => Some(Ok(record)),
        Ok(Item::TaskFile { path, base64 }) => task_files::append(aside.path(), &path, &base64)
            .err()
            .map(Err),
        Err(error) => Some(Err(error)),
    });
    store
        .replace(integrity::with_own_mark(
            config,
            records.inspect(|_| count += 1),
        ))
        .await?;
    remove_folder(&tasks)
        .and_then(|()| fs::rename(aside.path(), &tasks))
        .with_context(|| {
            format!(
                "the store is restored, but {} is not. Check its permissions, and repeat with \
                 --replace",
                tasks.display()
            )
        })?;
    Ok(count)
}
