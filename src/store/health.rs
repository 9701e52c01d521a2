//! Checks of whether the store works, and a way to go on past a value that cannot be read.

use std::sync::atomic::Ordering;

use super::{Commit, Error, Key, Result, Store};
use crate::base::time::{MINUTE, Timestamp};

/// What to do about a store that is damaged or has lost its content.
pub const HOW_TO_RESTORE: &str =
    "With the gateway ended, run `botfleet restore --backup <file> --replace`";

/// A short-lived document, written only to see whether commits work again.
const PROBE: Key<()> = Key::fixed("probe");

impl Store {
    /// Whether SQLite's file was deleted, emptied or replaced since it was opened. No commit
    /// succeeds then.
    pub fn is_file_lost(&self) -> bool {
        self.0.backend.is_file_lost()
    }

    /// Fails if damage has been found, or if commits fail. The check writes to the store only if
    /// the last commit failed.
    pub async fn check(&self) -> Result<()> {
        if let Some(damage) = self.0.backend.damage() {
            return Err(Error::Unavailable(damage));
        }
        if !self.0.last_commit_failed.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut probe = Commit::default();
        probe.put_until(&PROBE, &(), Timestamp::now() + MINUTE);
        self.commit(probe).await
    }
}

/// Logs a value that cannot be decoded and gives `None` in its place, for callers that must go on
/// without it.
pub fn skip_unreadable<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error @ Error::Unreadable { .. }) => {
            tracing::error!(%error, "going on without a stored value");
            Ok(None)
        }
        Err(error) => Err(error),
    }
}
