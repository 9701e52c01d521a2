//! Checkpoints: saved states of a workspace's files, kept where its bot cannot reach them.

mod history;
mod restore;
mod scan;
mod store;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use self::history::{Checkpoint, History};
use self::store::CheckpointStore;
pub use self::store::remove_abandoned;
use super::Workspace;

/// How much is saved for one workspace.
struct Limits {
    max_checkpoints: usize,
    /// For all versions of all files together.
    max_stored_bytes: u64,
    max_files: usize,
    max_file_bytes: u64,
    /// For the files of one checkpoint.
    max_checkpoint_bytes: u64,
}

const LIMITS: Limits = Limits {
    max_checkpoints: 200,
    max_stored_bytes: 500_000_000,
    max_files: 20_000,
    max_file_bytes: 20_000_000,
    max_checkpoint_bytes: 200_000_000,
};

impl Workspace {
    /// Adds a checkpoint if anything has changed since the last one. Returns the newest one's
    /// number.
    pub fn checkpoint(&self, label: &str) -> Result<Option<u64>, String> {
        let root = self.open_root()?;
        let history = CheckpointStore::lock(&self.home, &self.name)
            .and_then(|store| scan::take_checkpoint(&store, &root, label, &LIMITS))
            .map_err(|error| format!("The workspace could not be checkpointed: {error}."))?;
        Ok(history.checkpoints.last().map(|newest| newest.number))
    }

    /// Deletes all checkpoints. Only for a workspace whose work is safe elsewhere.
    pub fn delete_checkpoints(&self) -> std::io::Result<()> {
        crate::base::remove_folder(&store::folder_of(&self.home, &self.name))
    }
}

/// Every workspace of a home that has checkpoints, sorted by name.
pub fn list_workspaces(home: &Path) -> Vec<(Workspace, History)> {
    let mut workspaces = Vec::new();
    for history in store::read_all_histories(home) {
        if !history.checkpoints.is_empty() {
            let workspace = Workspace::new(home, &history.workspace, Vec::new());
            workspaces.push((workspace, history));
        }
    }
    workspaces.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
    workspaces
}
