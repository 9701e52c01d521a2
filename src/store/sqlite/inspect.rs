//! A look into a file that a gateway may have open.

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};

use rusqlite::{Connection, OpenFlags};

use super::damage::shows_damage;
use super::{Joined, Sqlite};
use crate::store::Store;

fn open(file: &Path) -> rusqlite::Result<Connection> {
    // Opened read-only, SQLite could not take away the two files that it puts beside this one.
    let reader =
        Connection::open_with_flags(file, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
    reader.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -512;")?;
    Ok(reader)
}

impl Store {
    /// Reads every page of the file, and returns the first fault among them.
    pub fn find_damage(file: &Path) -> anyhow::Result<Option<String>> {
        let check =
            || open(file)?.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0));
        match check() {
            Ok(verdict) if verdict == "ok" => Ok(None),
            Ok(verdict) => Ok(verdict.lines().last().map(String::from)),
            Err(error) if shows_damage(&error) => Ok(Some(error.to_string())),
            Err(error) => Err(error.into()),
        }
    }

    /// Checks the file's pages, and gives a store on which every commit fails.
    pub fn inspect_sqlite(file: &Path) -> anyhow::Result<Self> {
        anyhow::ensure!(file.metadata()?.len() > 0, "it has been emptied");
        if let Some(damage) = Self::find_damage(file)? {
            anyhow::bail!("it is damaged: {damage}");
        }
        let reader = open(file)?;
        anyhow::ensure!(!reader.is_readonly("main")?, "this user cannot write to it");
        let backend = Sqlite {
            reader: Mutex::new(reader),
            recent: Default::default(),
            damage: Default::default(),
            requests: mpsc::channel().0,
            _writer: Joined(None),
        };
        Ok(Self::over(Arc::new(backend), None, "").0)
    }
}
