//! Taking a checkpoint.

use std::io;
use std::path::Path;

use cap_std::fs::{Dir, Metadata, MetadataExt};

use super::Limits;
use super::history::{Content, History, Present, Record};
use super::store::Store;
use crate::base::time::Timestamp;
use crate::host::workspace::beneath::{self, Entry, Step};
use crate::host::workspace::is_generated;

const MAX_ENTRIES: usize = 100_000;
/// File times are coarse, so a file this fresh could change again without its stamp changing.
const SETTLING_SECONDS: i64 = 2;

pub fn save(store: &Store, root: &Dir, label: &str, limits: &Limits) -> io::Result<History> {
    let mut history = store.history()?;
    let settled = Timestamp::now().0 / 1000 - SETTLING_SECONDS;
    let mut files = list(root, limits);
    // A flood of new files must not push out those that are already looked after.
    files
        .sort_by_cached_key(|(path, _)| history.files.get(path).and_then(Record::newest).is_none());
    let (mut present, mut room, listed) = (Present::new(), limits.checkpoint_bytes, files.len());
    for (path, metadata) in files {
        if present.len() == limits.files || metadata.len() > room {
            continue;
        }
        let stamp = (metadata.ctime() < settled).then(|| stamp(&metadata));
        let unchanged = history
            .files
            .get(&path)
            .filter(|record| stamp.is_some() && record.stamp == stamp);
        let content = match unchanged.and_then(Record::newest) {
            Some(content) => content.clone(),
            None => {
                let file = beneath::file_at(root, Path::new(&path), &[]);
                let Ok(bytes) = file.and_then(|file| beneath::contents(&file, limits.file_bytes))
                else {
                    continue;
                };
                Content {
                    hash: store.put(&bytes)?,
                    size: bytes.len() as u64,
                    mode: metadata.mode() & 0o777,
                }
            }
        };
        room = room.saturating_sub(content.size);
        present.insert(path, (content, stamp));
    }
    let left_out = listed - present.len();
    if history.record(present, label) {
        if left_out > 0 {
            tracing::warn!(
                "the checkpoint of {} leaves out {left_out} files",
                history.workspace
            );
        }
        let pruned = history.prune(limits);
        store.write_history(&history)?;
        if pruned {
            store.collect(&history)?;
        }
    }
    Ok(history)
}

fn list(root: &Dir, limits: &Limits) -> Vec<(String, Metadata)> {
    let (mut files, mut entries) = (Vec::new(), 0);
    beneath::walk(
        root,
        Path::new(""),
        &mut |Entry {
                  name,
                  path,
                  metadata,
                  ..
              }| {
            entries += 1;
            if metadata.is_file() && metadata.len() <= limits.file_bytes {
                files.extend(
                    path.to_str()
                        .map(|path| (path.to_owned(), metadata.clone())),
                );
            }
            if entries == MAX_ENTRIES {
                Step::Stop
            } else if metadata.is_dir() && !is_generated(name) {
                Step::Enter
            } else {
                Step::Next
            }
        },
    );
    files
}

/// The change time is in it because, unlike the modification time, no program can set it back.
fn stamp(metadata: &Metadata) -> String {
    format!(
        "{}:{}:{}.{}",
        metadata.ino(),
        metadata.len(),
        metadata.ctime(),
        metadata.ctime_nsec()
    )
}
