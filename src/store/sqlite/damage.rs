//! Detects a damaged database, from SQLite's errors and from the file's metadata.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rusqlite::ErrorCode;

use crate::store::{Error, HOW_TO_RESTORE};

pub fn is_damage_error(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

/// Remembers the first damage that was found, since the next query may well miss the bad page.
#[derive(Default)]
pub struct DamageTracker {
    /// `None` for a database that is in memory, or only inspected.
    file: Option<PathBuf>,
    /// The inode that the file had when it was opened.
    inode: Option<u64>,
    description: OnceLock<String>,
}

impl DamageTracker {
    pub fn for_file(file: &Path) -> Self {
        Self {
            file: Some(file.into()),
            inode: file.metadata().ok().map(|metadata| metadata.ino()),
            description: OnceLock::new(),
        }
    }

    /// Turns SQLite's error into the store's, and remembers it if it shows damage.
    pub fn to_store_error(&self, error: &rusqlite::Error) -> Error {
        if is_damage_error(error) {
            return Error::Unavailable(self.record(&format!("it is damaged ({error})")));
        }
        Error::unavailable(error)
    }

    /// Describes the damage, if there is any.
    pub fn describe(&self) -> Option<String> {
        self.file_loss().or_else(|| self.description.get().cloned())
    }

    /// Describes the damage if the file was deleted, emptied or replaced. SQLite itself goes on
    /// with a deleted file, and all that it commits there is lost.
    pub fn file_loss(&self) -> Option<String> {
        let is_lost = match self.file.as_ref()?.metadata() {
            Ok(metadata) => metadata.len() == 0 || Some(metadata.ino()) != self.inode,
            Err(error) => error.kind() == ErrorKind::NotFound,
        };
        if !is_lost {
            return None;
        }
        Some(self.record("its file was deleted, emptied or replaced"))
    }

    /// Remembers and logs `problem` if it is the first. Returns the first one's description.
    fn record(&self, problem: &str) -> String {
        let description = self.description.get_or_init(|| {
            let damage = format!("{problem}. {HOW_TO_RESTORE}");
            tracing::error!("the store cannot be used: {damage}");
            damage
        });
        description.clone()
    }
}
