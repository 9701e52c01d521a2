//! Records which content each path had at each checkpoint. Only changes are stored.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Limits;
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::base::time::Timestamp;

const MAX_LABEL_CHARS: usize = 100;
/// Pruning always leaves this many, so that the last step can be undone.
const MIN_CHECKPOINTS: usize = 2;

/// A workspace's checkpoints, and the versions of its files.
#[derive(Default, Deserialize, Serialize)]
pub struct History {
    pub workspace: String,
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    pub(super) files: BTreeMap<String, FileHistory>,
}

/// One saved state of a workspace.
#[derive(Clone, Deserialize, Serialize)]
pub struct Checkpoint {
    pub number: u64,
    pub time: Timestamp,
    pub label: String,
    /// How many files were added, changed or deleted.
    pub changes: usize,
}

/// The versions of one file.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct FileHistory {
    /// Each content, with the number of the checkpoint that first saw it. `None` means that the
    /// file was gone, or was not saved.
    versions: Vec<(u64, Option<Content>)>,
    /// What `stat` said of the newest version. While it says the same, the file need not be read.
    #[serde(rename = "stamp")]
    pub stat_signature: Option<String>,
}

/// One version of a file. The store holds its bytes under `hash`.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(super) struct Content {
    pub hash: String,
    pub size: u64,
    pub mode: u32,
}

/// A file as it is now.
pub(super) struct ScannedFile {
    pub content: Content,
    pub stat_signature: Option<String>,
}

impl FileHistory {
    pub fn content_at(&self, checkpoint: u64) -> Option<&Content> {
        let (_, content) = self
            .versions
            .iter()
            .rfind(|(since, _)| *since <= checkpoint)?;
        content.as_ref()
    }

    pub fn newest_content(&self) -> Option<&Content> {
        self.content_at(u64::MAX)
    }

    /// Forgets the versions that had been replaced by the time of `checkpoint`.
    fn forget_before(&mut self, checkpoint: u64) {
        let in_force = self
            .versions
            .iter()
            .rposition(|(since, _)| *since <= checkpoint);
        self.versions.drain(..in_force.unwrap_or(0));
    }

    fn contents(&self) -> impl Iterator<Item = &Content> {
        self.versions
            .iter()
            .filter_map(|(_, content)| content.as_ref())
    }
}

impl History {
    /// Whether any version of the file or folder is saved.
    pub fn contains(&self, path: &Path) -> bool {
        self.files_under(path).next().is_some()
    }

    /// The checkpoints at which a file or folder changed, each with its size then, or `None` if it
    /// was gone.
    pub fn versions(&self, path: &Path) -> Vec<(&Checkpoint, Option<u64>)> {
        let files: Vec<_> = self.files_under(path).map(|(_, file)| file).collect();
        let mut previous = vec![None; files.len()];
        let mut versions = Vec::new();
        for checkpoint in &self.checkpoints {
            let contents: Vec<_> = files
                .iter()
                .map(|file| file.content_at(checkpoint.number))
                .collect();
            if contents != previous {
                let sizes = contents.iter().flatten().map(|content| content.size);
                versions.push((checkpoint, sizes.reduce(|a, b| a + b)));
            }
            previous = contents;
        }
        versions
    }

    pub(super) fn files_under(&self, path: &Path) -> impl Iterator<Item = (&String, &FileHistory)> {
        self.files
            .iter()
            .filter(move |(name, _)| Path::new(name).starts_with(path))
    }

    /// Adds a checkpoint if the `scanned` files differ from the last one. Returns whether the
    /// history has changed in any way, and so must be written.
    pub(super) fn record(
        &mut self,
        mut scanned: BTreeMap<String, ScannedFile>,
        label: &str,
    ) -> bool {
        let number = self.checkpoints.last().map_or(1, |last| last.number + 1);
        for path in scanned.keys() {
            self.files.entry(path.clone()).or_default();
        }

        let mut changes = 0;
        let mut has_new_signatures = false;
        for (path, file) in &mut self.files {
            let (content, stat_signature) = match scanned.remove(path) {
                Some(scanned) => (Some(scanned.content), scanned.stat_signature),
                None => (None, None),
            };
            if file.newest_content() != content.as_ref() {
                file.versions.push((number, content));
                changes += 1;
            }
            if file.stat_signature != stat_signature {
                file.stat_signature = stat_signature;
                has_new_signatures = true;
            }
        }

        if changes > 0 {
            let label = redact(label).replace(char::is_control, " ");
            self.checkpoints.push(Checkpoint {
                number,
                time: Timestamp::now(),
                label: truncate_end(&label, MAX_LABEL_CHARS),
                changes,
            });
        }
        changes > 0 || has_new_signatures
    }

    /// Forgets the oldest checkpoints until the rest fit the limits. Returns whether it forgot any.
    pub(super) fn prune(&mut self, limits: &Limits) -> bool {
        let old_count = self.checkpoints.len();
        while self.checkpoints.len() > MIN_CHECKPOINTS && self.is_over(limits) {
            self.checkpoints.remove(0);
            let oldest = self.checkpoints[0].number;
            for file in self.files.values_mut() {
                file.forget_before(oldest);
            }
            self.files
                .retain(|_, file| file.contents().next().is_some());
        }
        self.checkpoints.len() < old_count
    }

    fn is_over(&self, limits: &Limits) -> bool {
        self.checkpoints.len() > limits.max_checkpoints
            || self.sizes_by_hash().values().sum::<u64>() > limits.max_stored_bytes
    }

    /// The size of each content that is still needed.
    pub(super) fn sizes_by_hash(&self) -> BTreeMap<&str, u64> {
        self.files
            .values()
            .flat_map(FileHistory::contents)
            .map(|content| (content.hash.as_str(), content.size))
            .collect()
    }
}
