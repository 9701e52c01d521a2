//! Takes a checkpoint: scans a workspace's files, and saves those that have changed.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use cap_std::fs::{Dir, Metadata, MetadataExt};

use super::Limits;
use super::history::{Content, FileHistory, History, ScannedFile};
use super::store::CheckpointStore;
use crate::base::time::Timestamp;
use crate::host::workspace::is_generated;
use crate::host::workspace::nofollow::{self, WalkAction};

const MAX_VISITED_ENTRIES: usize = 100_000;
/// File times are coarse, so a younger file could change again and keep its `stat` signature.
const MIN_SIGNATURE_AGE_SECONDS: i64 = 2;

/// Returns the history, with a new checkpoint if anything has changed.
pub fn take_checkpoint(
    store: &CheckpointStore,
    root: &Dir,
    label: &str,
    limits: &Limits,
) -> io::Result<History> {
    let mut history = store.read_history()?;
    let signature_cutoff = Timestamp::now().0 / 1000 - MIN_SIGNATURE_AGE_SECONDS;
    let mut files = list_files(root, limits);
    let file_count = files.len();
    // New files go last, so that a flood of them cannot push out those that are already saved.
    files.sort_by_cached_key(|(path, _)| {
        let file = history.files.get(path);
        file.and_then(FileHistory::newest_content).is_none()
    });

    let mut scanned = BTreeMap::new();
    let mut remaining_bytes = limits.max_checkpoint_bytes;
    for (path, metadata) in files {
        if scanned.len() == limits.max_files || metadata.len() > remaining_bytes {
            continue;
        }
        let stat_signature = stat_signature(&metadata, signature_cutoff);
        let content = match unchanged_content(&history, &path, stat_signature.as_deref()) {
            Some(content) => Some(content.clone()),
            None => save_file(store, root, &path, &metadata, limits)?,
        };
        if let Some(content) = content {
            remaining_bytes = remaining_bytes.saturating_sub(content.size);
            let file = ScannedFile {
                content,
                stat_signature,
            };
            scanned.insert(path, file);
        }
    }

    let left_out = file_count - scanned.len();
    let has_changed = history.record(scanned, label);
    if !has_changed {
        return Ok(history);
    }
    if left_out > 0 {
        tracing::warn!(
            "the checkpoint of {} leaves out {left_out} files",
            history.workspace
        );
    }

    let was_pruned = history.prune(limits);
    store.write_history(&history)?;
    if was_pruned {
        store.remove_unused_objects(&history)?;
    }
    Ok(history)
}

/// The file's newest saved content, if its `stat` signature shows that it has not changed since.
fn unchanged_content<'a>(
    history: &'a History,
    path: &str,
    stat_signature: Option<&str>,
) -> Option<&'a Content> {
    let file = history.files.get(path)?;
    if stat_signature.is_none() || file.stat_signature.as_deref() != stat_signature {
        return None;
    }
    file.newest_content()
}

/// Copies a file into the store. Returns `None` if it cannot be read.
fn save_file(
    store: &CheckpointStore,
    root: &Dir,
    path: &str,
    metadata: &Metadata,
    limits: &Limits,
) -> io::Result<Option<Content>> {
    let bytes = nofollow::open_file_at(root, Path::new(path), &[])
        .and_then(|file| nofollow::read_limited(&file, limits.max_file_bytes));
    let Ok(bytes) = bytes else {
        return Ok(None);
    };
    Ok(Some(Content {
        hash: store.write_object(&bytes)?,
        size: bytes.len() as u64,
        mode: metadata.mode() & 0o777,
    }))
}

fn list_files(root: &Dir, limits: &Limits) -> Vec<(String, Metadata)> {
    let mut files = Vec::new();
    let mut visited = 0;
    nofollow::walk(root, Path::new(""), &mut |entry| {
        visited += 1;
        if entry.metadata.is_file()
            && entry.metadata.len() <= limits.max_file_bytes
            && let Some(path) = entry.path.to_str()
        {
            files.push((path.to_owned(), entry.metadata.clone()));
        }

        if visited == MAX_VISITED_ENTRIES {
            WalkAction::Stop
        } else if entry.metadata.is_dir() && !is_generated(entry.name) {
            WalkAction::Descend
        } else {
            WalkAction::Continue
        }
    });
    files
}

/// A text that changes whenever the file does, or `None` unless the file last changed before
/// `cutoff`. It holds the change time because, unlike the modification time, no program can set
/// that back.
fn stat_signature(metadata: &Metadata, cutoff: i64) -> Option<String> {
    if metadata.ctime() >= cutoff {
        return None;
    }
    Some(format!(
        "{}:{}:{}.{}",
        metadata.ino(),
        metadata.len(),
        metadata.ctime(),
        metadata.ctime_nsec()
    ))
}
