//! A look into a file that a gateway may have open.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};

use rusqlite::{Connection, OpenFlags};

use super::{Joined, Sqlite};
use crate::store::Store;

impl Store {
    /// Checks the file's pages, and gives a store on which every commit fails.
    pub fn inspect_sqlite(file: &Path) -> anyhow::Result<Self> {
        // Opened read-only, SQLite could not take away the two files that it puts beside this one.
        let reader = Connection::open_with_flags(file, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        reader.execute_batch("PRAGMA query_only = ON")?;
        let verdict: String = reader.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
        anyhow::ensure!(verdict == "ok", "it is damaged: {verdict}");
        anyhow::ensure!(!reader.is_readonly("main")?, "this user cannot write to it");
        let backend = Sqlite {
            reader: Mutex::new(reader),
            recent: Default::default(),
            requests: mpsc::channel().0,
            _writer: Joined(None),
        };
        Ok(Self::over(Arc::new(backend), None, "").0)
    }
}
