//! A file's whole content, out and in.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, Row};
use tempfile::NamedTempFile;

use super::migrations;
use crate::base::random;
use crate::base::time::Timestamp;
use crate::store::Record;

type Convert = fn(&Row) -> rusqlite::Result<Record>;

const TABLES: [(&str, Convert); 5] = [
    ("SELECT key, value, expires FROM documents", |row| {
        let (key, value, expires): (_, _, Option<i64>) = row.try_into()?;
        Ok(Record::Document {
            key,
            value,
            expires: expires.map(Timestamp),
        })
    }),
    (
        "SELECT log, number, value FROM entries ORDER BY log, number",
        |row| {
            let (log, number, value) = row.try_into()?;
            Ok(Record::Entry { log, number, value })
        },
    ),
    ("SELECT name, value FROM counters", |row| {
        Ok(Record::Counter {
            name: row.get(0)?,
            value: row.get(1)?,
        })
    }),
    (
        "SELECT queue, placement, due, payload FROM jobs ORDER BY queue, place",
        |row| {
            let (queue, placement, due, payload) = row.try_into()?;
            Ok(Record::Job {
                queue,
                placement,
                due: Timestamp(due),
                payload,
            })
        },
    ),
    (
        "SELECT name, queue, placement, due, payload FROM timers",
        |row| {
            let (name, queue, placement, due, payload) = row.try_into()?;
            Ok(Record::Timer {
                name,
                queue,
                placement,
                due: Timestamp(due),
                payload,
            })
        },
    ),
];

fn open(file: &Path) -> Result<Connection> {
    ensure!(
        file.exists(),
        "{} does not exist, so no gateway has run here yet",
        file.display()
    );
    let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let is_ours = migrations()
        .pending_migrations(&connection)
        .is_ok_and(|pending| pending == 0);
    ensure!(
        is_ours,
        "{} is damaged, or another version of botfleet wrote it",
        file.display()
    );
    Ok(connection)
}

pub fn export(file: &Path, mut keep: impl FnMut(Record) -> Result<()>) -> Result<()> {
    let mut connection = open(file)?;
    // In WAL mode a transaction reads one instant, and holds up no writer.
    let instant = connection.transaction()?;
    for (sql, convert) in TABLES {
        instant
            .prepare(sql)?
            .query_map([], convert)?
            .try_for_each(|record| keep(record?))?;
    }
    Ok(())
}

pub fn is_empty(file: &Path) -> Result<bool> {
    if !file.exists() {
        return Ok(true);
    }
    let connection = open(file)?;
    TABLES.iter().try_fold(true, |empty, (sql, _)| {
        Ok(empty && !connection.prepare(sql)?.exists([])?)
    })
}

/// Fills a new file and moves it into place, which works even if the old one is damaged.
pub fn replace(file: &Path, records: impl Iterator<Item = Result<Record>>) -> Result<()> {
    let folder = file.parent().context("the database is in no folder")?;
    let (fresh, version) = (
        NamedTempFile::new_in(folder)?.into_temp_path(),
        random::id(),
    );
    let mut connection = Connection::open(&fresh)?;
    migrations().to_latest(&mut connection)?;
    let transaction = connection.transaction()?;
    for (place, record) in (1_i64..).zip(records) {
        let insert = |sql| transaction.prepare_cached(sql);
        match record? {
            Record::Document {
                key,
                value,
                expires,
            } => insert("INSERT INTO documents VALUES (?1, ?2, ?3, ?4)")?.execute((
                key,
                &version,
                value,
                expires.map(|at| at.0),
            )),
            Record::Entry { log, number, value } => {
                insert("INSERT INTO entries VALUES (?1, ?2, ?3)")?.execute((log, number, value))
            }
            Record::Counter { name, value } => {
                insert("INSERT INTO counters VALUES (?1, ?2)")?.execute((name, value))
            }
            Record::Job {
                queue,
                placement,
                due,
                payload,
            } => insert("INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5)")?
                .execute((queue, place, placement, due.0, payload)),
            Record::Timer {
                name,
                queue,
                placement,
                due,
                payload,
            } => insert("INSERT INTO timers VALUES (?1, ?2, ?3, ?4, ?5)")?
                .execute((name, due.0, queue, placement, payload)),
        }?;
    }
    transaction.commit()?;
    drop(connection);

    // SQLite would apply the old file's journal to the new one.
    for suffix in ["-wal", "-shm"] {
        let mut journal = file.as_os_str().to_owned();
        journal.push(suffix);
        fs::remove_file(journal).or_else(|error| {
            if error.kind() == ErrorKind::NotFound {
                Ok(())
            } else {
                Err(error)
            }
        })?;
    }
    fresh.persist(file)?;
    Ok(File::open(folder)?.sync_all()?)
}
