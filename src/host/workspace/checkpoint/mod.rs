//! Saved states of a workspace, kept where its bot cannot reach them.

mod history;
mod restore;
mod scan;
mod store;
#[cfg(test)]
mod tests;

use std::path::Path;

pub use self::history::{Checkpoint, History};
use self::store::Store;
pub use self::store::remove_abandoned;
use super::Workspace;

struct Limits {
    checkpoints: usize,
    /// Of all versions together.
    stored_bytes: u64,
    files: usize,
    file_bytes: u64,
    /// Of the files of one checkpoint.
    checkpoint_bytes: u64,
}

const LIMITS: Limits = Limits {
    checkpoints: 200,
    stored_bytes: 500_000_000,
    files: 20_000,
    file_bytes: 20_000_000,
    checkpoint_bytes: 200_000_000,
};

impl Workspace {
    /// Saves what changed since the last checkpoint. If nothing did, none is added. Returns the
    /// newest one's number.
    pub fn checkpoint(&self, label: &str) -> Result<Option<u64>, String> {
        let root = self.open()?;
        let saved = Store::lock(&self.home, &self.name)
            .and_then(|store| scan::save(&store, &root, label, &LIMITS));
        saved
            .map(|history| history.checkpoints.last().map(|newest| newest.number))
            .map_err(|error| format!("The workspace could not be checkpointed: {error}."))
    }

    /// For a workspace whose work is safe elsewhere.
    pub fn drop_checkpoints(&self) -> std::io::Result<()> {
        crate::base::remove_folder(&store::folder_of(&self.home, &self.name))
    }
}

/// Every workspace of a home that has checkpoints, by name.
pub fn all(home: &Path) -> Vec<(Workspace, History)> {
    let histories = store::histories(home).filter(|history| !history.checkpoints.is_empty());
    let mut all: Vec<_> = histories
        .map(|it| (Workspace::new(home, &it.workspace, Vec::new()), it))
        .collect();
    all.sort_by(|a, b| a.0.name.cmp(&b.0.name));
    all
}
