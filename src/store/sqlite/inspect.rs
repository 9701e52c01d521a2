//! Read-only checks of a SQLite file that a gateway may have open.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};

use rusqlite::{Connection, OpenFlags};

use super::damage::is_damage_error;
use super::{JoinOnDrop, Sqlite};
use crate::store::Store;

fn open_for_queries(file: &Path) -> rusqlite::Result<Connection> {
    // The file is opened for writing, or SQLite could not remove its `-wal` and `-shm` files.
    let reader =
        Connection::open_with_flags(file, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
    reader.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -512;")?;
    Ok(reader)
}

impl Store {
    /// Reads every page of the file, and returns the first fault among them.
    pub fn find_damage(file: &Path) -> anyhow::Result<Option<String>> {
        let report: rusqlite::Result<String> = open_for_queries(file)
            .and_then(|reader| reader.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)));
        match report {
            Ok(report) if report == "ok" => Ok(None),
            Ok(report) => Ok(report.lines().last().map(String::from)),
            Err(error) if is_damage_error(&error) => Ok(Some(error.to_string())),
            Err(error) => Err(error.into()),
        }
    }

    /// Checks the file's pages, and gives a store on which every commit fails.
    pub fn inspect_sqlite(file: &Path) -> anyhow::Result<Self> {
        anyhow::ensure!(file.metadata()?.len() > 0, "it has been emptied");
        if let Some(damage) = Self::find_damage(file)? {
            anyhow::bail!("it is damaged: {damage}");
        }
        let reader = open_for_queries(file)?;
        anyhow::ensure!(!reader.is_readonly("main")?, "this user cannot write to it");

        let backend = Sqlite {
            reader: Mutex::new(reader),
            cache: Default::default(),
            damage: Default::default(),
            requests: mpsc::channel().0,
            _writer: JoinOnDrop(None),
        };
        let (store, _job_runner) = Self::with_backend(Arc::new(backend), None, "");
        Ok(store)
    }
}
