//! Notices that the file is damaged, from SQLite's errors and from the file itself.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rusqlite::ErrorCode;

use crate::store::{Error, HOW_TO_RESTORE};

pub fn shows_damage(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
    )
}

/// Damage stays known once it was met, since the next query may well miss the bad page.
#[derive(Default)]
pub struct Damage {
    /// `None` for a database that is in memory, or only looked into.
    file: Option<PathBuf>,
    inode: Option<u64>,
    found: OnceLock<String>,
}

impl Damage {
    pub fn of(file: &Path) -> Self {
        Self {
            file: Some(file.into()),
            inode: file.metadata().ok().map(|about| about.ino()),
            found: OnceLock::new(),
        }
    }

    /// Turns SQLite's error into the store's, and remembers it if it shows damage.
    pub fn judge(&self, error: &rusqlite::Error) -> Error {
        if shows_damage(error) {
            return Error::Unavailable(self.note(&format!("it is damaged ({error})")));
        }
        Error::unavailable(error)
    }

    pub fn found(&self) -> Option<String> {
        self.loss().or_else(|| self.found.get().cloned())
    }

    /// SQLite goes on with a file that was deleted, and all that it commits there is lost.
    pub fn loss(&self) -> Option<String> {
        let is_lost = match self.file.as_ref()?.metadata() {
            Ok(about) => about.len() == 0 || Some(about.ino()) != self.inode,
            Err(error) => error.kind() == ErrorKind::NotFound,
        };
        is_lost.then(|| self.note("its file was deleted, emptied or replaced"))
    }

    fn note(&self, problem: &str) -> String {
        let describe = || {
            let damage = format!("{problem}. {HOW_TO_RESTORE}");
            tracing::error!("the store cannot be used: {damage}");
            damage
        };
        self.found.get_or_init(describe).clone()
    }
}
