//! Saves a home's store and its tasks' files to one backup file, and restores them from it.

mod file;
mod task_files;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::file::{Item, Reader, Writer};
use super::data_folder::DataFolder;
use super::integrity::{self, ContentSummary};
use super::location::store_location;
use crate::api::console::SESSION_PREFIX;
use crate::base::remove_folder;
use crate::config::Config;
use crate::store::{AFFINITY_PREFIX, SnapshotRecord, StoreLocation};

const TASKS_FOLDER: &str = "data/tasks";

/// Writes a backup to `file`. Returns how many of the store's records it saved.
pub async fn save(config: &Config, file: &Path) -> Result<usize> {
    let mut writer = Writer::create(file)?;
    let mut summary = ContentSummary::default();
    let mut count = 0;
    let save_record = |record: SnapshotRecord| {
        summary.add(&record);
        if is_left_out(&record) {
            return Ok(());
        }
        count += 1;
        writer.add(&Item::Store(record))
    };
    store_location(config)
        .export(save_record)
        .await
        .context("while copying the store")?;
    // The backup of an emptied store must not replace one that may be all that is left.
    summary.check(config)?;

    // The files are copied after the store, so that those which it names are there.
    task_files::save(&config.home.join(TASKS_FOLDER), Path::new(""), &mut writer)?;
    writer.finish()?;
    Ok(count)
}

/// Restoring a console session would undo a sign-out, and restoring an affinity would leave work
/// waiting for a gateway that is gone.
fn is_left_out(record: &SnapshotRecord) -> bool {
    let SnapshotRecord::Document { key, .. } = record else {
        return false;
    };
    key.starts_with(SESSION_PREFIX) || key.starts_with(AFFINITY_PREFIX)
}

/// Restores the backup in `file`. Unless `replace` is set, the home must hold no data. Returns how
/// many of the store's records it restored.
pub async fn restore(config: &Config, file: &Path, replace: bool) -> Result<usize> {
    let data_folder = DataFolder::try_lock(&config.home)?
        .context("a gateway is running on this home. End it first")?;
    let reader = Reader::open(file)?;
    let location = store_location(config);
    let tasks_folder = config.home.join(TASKS_FOLDER);
    if !replace {
        ensure_no_data(&location, &tasks_folder).await?;
    }

    // The files go to a staging folder, and the store takes all records or none. So nothing has
    // changed even if it is the backup's last line that is damaged.
    let staging = tempfile::Builder::new()
        .prefix("restoring-")
        .tempdir_in(&data_folder.path)?;
    let mut count = 0;
    let records = reader.filter_map(|item| {
        let record = stage_file_or_take_record(item, staging.path()).transpose()?;
        count += 1;
        Some(record)
    });
    location
        .replace(integrity::with_noted_mark(config, records))
        .await?;

    let moved =
        remove_folder(&tasks_folder).and_then(|()| fs::rename(staging.path(), &tasks_folder));
    moved.with_context(|| {
        format!(
            "the store is restored, but {} is not. Check its permissions, and repeat with \
             --replace",
            tasks_folder.display()
        )
    })?;
    Ok(count)
}

async fn ensure_no_data(location: &StoreLocation, tasks_folder: &Path) -> Result<()> {
    let is_store_empty = location
        .is_empty()
        .await
        .context("cannot see whether the store is empty (--replace does not look)")?;
    let has_files = fs::read_dir(tasks_folder).is_ok_and(|mut files| files.next().is_some());
    ensure!(
        is_store_empty && !has_files,
        "this home already holds data. Add --replace to discard it"
    );
    Ok(())
}

/// Returns the item if it is a record of the store. A chunk of a file is written below `staging`.
fn stage_file_or_take_record(item: Result<Item>, staging: &Path) -> Result<Option<SnapshotRecord>> {
    match item? {
        Item::Store(record) => Ok(Some(record)),
        Item::TaskFile { path, base64 } => {
            task_files::append_chunk(staging, &path, &base64)?;
            Ok(None)
        }
    }
}
