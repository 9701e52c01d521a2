//! Bringing saved files back. The errors here are for a person.

use std::io;
use std::path::Path;

use cap_std::fs::Dir;

use super::history::{Checkpoint, Content};
use super::store::Store;
use super::{LIMITS, scan};
use crate::host::workspace::{Workspace, beneath};

pub struct Restored {
    pub from: Checkpoint,
    pub files: Vec<String>,
    /// The files that could not be brought back, each with the reason.
    pub failures: Vec<(String, String)>,
}

impl Workspace {
    /// Puts back a file, or the files of a folder, as at checkpoint `at`, or else at the last one
    /// that differs from now. Nothing is deleted, and nothing is overwritten that is not saved.
    pub fn restore(&self, path: &Path, at: Option<u64>) -> Result<Restored, String> {
        let root = self.open()?;
        let unsaved = |error: io::Error| {
            format!("nothing was restored, since the present state cannot be saved: {error}")
        };
        let store = Store::lock(&self.home, &self.name).map_err(unsaved)?;
        // Nothing is pruned yet: the oldest checkpoint may be the one that is wanted.
        let limits = super::Limits {
            checkpoints: usize::MAX,
            stored_bytes: u64::MAX,
            ..LIMITS
        };
        let history = scan::save(&store, &root, "before restore", &limits).map_err(unsaved)?;
        let records: Vec<_> = history.under(path).collect();
        let differing = |number: u64| {
            let then = records.iter().filter_map(move |(name, record)| {
                Some((*name, record.at(number)?, record.newest()))
            });
            then.filter(|(_, then, now)| Some(*then) != *now)
        };
        let shown = self.root.join(path).display().to_string();
        let mut newest_first = history.checkpoints.iter().rev();
        let from = match at {
            None => newest_first
                .find(|checkpoint| differing(checkpoint.number).next().is_some())
                .ok_or_else(|| format!("{shown} has no earlier version"))?,
            Some(number) => newest_first
                .find(|it| {
                    it.number == number
                        && records
                            .iter()
                            .any(|(_, record)| record.at(number).is_some())
                })
                .ok_or_else(|| {
                    format!("no checkpoint {number} holds {shown}; --list shows those that do")
                })?,
        };
        let mut restored = Restored {
            from: from.clone(),
            files: Vec::new(),
            failures: Vec::new(),
        };
        for (name, then, now) in differing(from.number) {
            match put_back(&store, &root, Path::new(name), then, now.is_some()) {
                Ok(()) => restored.files.push(name.clone()),
                Err(error) => restored.failures.push((name.clone(), error.to_string())),
            }
        }
        if let Err(error) = scan::save(
            &store,
            &root,
            &format!("restored from checkpoint {}", from.number),
            &limits,
        ) {
            tracing::warn!("no checkpoint could be taken after the restore: {error}");
        }
        Ok(restored)
    }
}

fn put_back(
    store: &Store,
    root: &Dir,
    path: &Path,
    content: &Content,
    is_saved: bool,
) -> io::Result<()> {
    let (parent, name) = beneath::split(path)?;
    let parent = beneath::make_folders(root, parent)?;
    if !is_saved && parent.symlink_metadata(name).is_ok() {
        return Err(io::Error::other(
            "what is there now is in no checkpoint; move it away first",
        ));
    }
    beneath::replace(
        &parent,
        name,
        &store.get(&content.hash)?,
        Some(content.mode),
    )
}
