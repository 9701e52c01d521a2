//! Which content each path had at each checkpoint. Only changes are recorded.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::Limits;
use crate::base::secret::redact;
use crate::base::text::head;
use crate::base::time::Timestamp;

const LONGEST_LABEL: usize = 100;

#[derive(Default, Deserialize, Serialize)]
pub struct History {
    pub workspace: String,
    /// Oldest first.
    pub checkpoints: Vec<Checkpoint>,
    pub(super) files: BTreeMap<String, Record>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Checkpoint {
    pub number: u64,
    pub time: Timestamp,
    pub label: String,
    /// How many files were added, changed or deleted.
    pub changes: usize,
}

#[derive(Default, Deserialize, Serialize)]
pub(super) struct Record {
    /// Each content, with the checkpoint that first saw it. `None` is a file that was gone, or not
    /// saved.
    versions: Vec<(u64, Option<Content>)>,
    /// What `stat` said of the newest version. While it says the same, the file need not be read.
    pub stamp: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(super) struct Content {
    pub hash: String,
    pub size: u64,
    pub mode: u32,
}

/// The files of a workspace as they are now, each with its stamp.
pub(super) type Present = BTreeMap<String, (Content, Option<String>)>;

impl Record {
    pub fn at(&self, checkpoint: u64) -> Option<&Content> {
        self.versions
            .iter()
            .rfind(|(since, _)| *since <= checkpoint)?
            .1
            .as_ref()
    }

    pub fn newest(&self) -> Option<&Content> {
        self.at(u64::MAX)
    }
}

impl History {
    /// Whether any version of the file or folder is saved.
    pub fn has(&self, path: &Path) -> bool {
        self.under(path).next().is_some()
    }

    /// The checkpoints at which a file or folder changed, each with its size then, or `None` if it
    /// was gone.
    pub fn versions(&self, path: &Path) -> Vec<(&Checkpoint, Option<u64>)> {
        let records: Vec<_> = self.under(path).map(|(_, record)| record).collect();
        let mut before = vec![None; records.len()];
        let mut versions = Vec::new();
        for checkpoint in &self.checkpoints {
            let then: Vec<_> = records
                .iter()
                .map(|record| record.at(checkpoint.number))
                .collect();
            if then != before {
                versions.push((
                    checkpoint,
                    then.iter()
                        .flatten()
                        .map(|content| content.size)
                        .reduce(|a, b| a + b),
                ));
            }
            before = then;
        }
        versions
    }

    pub(super) fn under(&self, path: &Path) -> impl Iterator<Item = (&String, &Record)> {
        self.files
            .iter()
            .filter(move |(name, _)| Path::new(name).starts_with(path))
    }

    /// Adds a checkpoint if `present` differs from the last. Returns whether there is anything to
    /// write.
    pub(super) fn record(&mut self, mut present: Present, label: &str) -> bool {
        let number = self.checkpoints.last().map_or(1, |last| last.number + 1);
        for path in present.keys() {
            self.files.entry(path.clone()).or_default();
        }
        let (mut changes, mut restamped) = (0, false);
        for (path, record) in &mut self.files {
            let (content, stamp) = present
                .remove(path)
                .map_or((None, None), |(content, stamp)| (Some(content), stamp));
            if record.newest() != content.as_ref() {
                record.versions.push((number, content));
                changes += 1;
            }
            restamped |= record.stamp != stamp;
            record.stamp = stamp;
        }
        if changes > 0 {
            let label = head(&redact(label).replace(char::is_control, " "), LONGEST_LABEL);
            self.checkpoints.push(Checkpoint {
                number,
                time: Timestamp::now(),
                label,
                changes,
            });
        }
        changes > 0 || restamped
    }

    /// Forgets the oldest checkpoints until the rest fit. The last two stay, so that the last step
    /// can be undone.
    pub(super) fn prune(&mut self, limits: &Limits) -> bool {
        let before = self.checkpoints.len();
        while self.checkpoints.len() > 2
            && (self.checkpoints.len() > limits.checkpoints
                || self.contents().values().sum::<u64>() > limits.stored_bytes)
        {
            self.checkpoints.remove(0);
            let oldest = self.checkpoints[0].number;
            self.files.retain(|_, record| {
                let in_force = record
                    .versions
                    .iter()
                    .rposition(|(since, _)| *since <= oldest);
                record.versions.drain(..in_force.unwrap_or(0));
                record.versions.iter().any(|(_, content)| content.is_some())
            });
        }
        self.checkpoints.len() < before
    }

    /// The size of each content that is still needed, by its hash.
    pub(super) fn contents(&self) -> BTreeMap<&str, u64> {
        let versions = self.files.values().flat_map(|record| &record.versions);
        versions
            .filter_map(|(_, content)| content.as_ref())
            .map(|content| (&*content.hash, content.size))
            .collect()
    }
}
