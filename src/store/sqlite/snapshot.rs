//! Exports and replaces the whole content of a SQLite file.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, Row};
use tempfile::NamedTempFile;

use super::migrations;
use super::writes::execute;
use crate::base::random;
use crate::base::time::Timestamp;
use crate::store::SnapshotRecord;

type Convert = fn(&Row) -> rusqlite::Result<SnapshotRecord>;

/// For each table, the query that reads it and the function that converts its rows.
const TABLES: [(&str, Convert); 5] = [
    ("SELECT key, value, expires FROM documents", |row| {
        let (key, value, expires): (_, _, Option<i64>) = row.try_into()?;
        Ok(SnapshotRecord::Document {
            key,
            value,
            expires: expires.map(Timestamp),
        })
    }),
    (
        "SELECT log, number, value FROM entries ORDER BY log, number",
        |row| {
            let (log, number, value) = row.try_into()?;
            Ok(SnapshotRecord::Entry { log, number, value })
        },
    ),
    ("SELECT name, value FROM counters", |row| {
        Ok(SnapshotRecord::Counter {
            name: row.get(0)?,
            value: row.get(1)?,
        })
    }),
    (
        "SELECT queue, placement, due, payload FROM jobs ORDER BY queue, place",
        |row| {
            let (queue, placement, due, payload) = row.try_into()?;
            Ok(SnapshotRecord::Job {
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
            Ok(SnapshotRecord::Timer {
                name,
                queue,
                placement,
                due: Timestamp(due),
                payload,
            })
        },
    ),
];

fn open_read_only(file: &Path) -> Result<Connection> {
    ensure!(
        file.exists(),
        "{} does not exist, so no gateway has run here yet",
        file.display()
    );
    let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let has_current_schema = migrations()
        .pending_migrations(&connection)
        .is_ok_and(|pending| pending == 0);
    ensure!(
        has_current_schema,
        "{} is damaged, or another version of botfleet wrote it",
        file.display()
    );
    Ok(connection)
}

pub fn export(file: &Path, mut on_record: impl FnMut(SnapshotRecord) -> Result<()>) -> Result<()> {
    let mut connection = open_read_only(file)?;
    // In WAL mode a transaction sees the file at one instant, and holds up no writer.
    let transaction = connection.transaction()?;
    for (sql, convert) in TABLES {
        let mut statement = transaction.prepare(sql)?;
        for record in statement.query_map([], convert)? {
            on_record(record?)?;
        }
    }
    Ok(())
}

pub fn is_empty(file: &Path) -> Result<bool> {
    if !file.exists() {
        return Ok(true);
    }
    let connection = open_read_only(file)?;
    for (sql, _) in TABLES {
        if connection.prepare(sql)?.exists([])? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Fills a new file and moves it into place, which works even if the old one is damaged.
pub fn replace(file: &Path, records: impl Iterator<Item = Result<SnapshotRecord>>) -> Result<()> {
    let folder = file.parent().context("the database is in no folder")?;
    let new_file = NamedTempFile::new_in(folder)?.into_temp_path();
    let version = random::id();

    let mut connection = Connection::open(&new_file)?;
    migrations().to_latest(&mut connection)?;
    let transaction = connection.transaction()?;
    for (place, record) in (1_i64..).zip(records) {
        insert(&transaction, record?, &version, place)?;
    }
    transaction.commit()?;
    drop(connection);

    // SQLite would apply the old file's journal to the new one.
    for suffix in ["-wal", "-shm"] {
        let mut journal = file.as_os_str().to_owned();
        journal.push(suffix);
        if let Err(error) = fs::remove_file(journal)
            && error.kind() != ErrorKind::NotFound
        {
            return Err(error.into());
        }
    }
    new_file.persist(file)?;
    Ok(File::open(folder)?.sync_all()?)
}

/// A document gets `version`, and a job gets `place` as its position in its queue.
fn insert(
    connection: &Connection,
    record: SnapshotRecord,
    version: &str,
    place: i64,
) -> rusqlite::Result<()> {
    match record {
        SnapshotRecord::Document {
            key,
            value,
            expires,
        } => execute(
            connection,
            "INSERT INTO documents VALUES (?1, ?2, ?3, ?4)",
            (key, version, value, expires.map(|at| at.0)),
        ),
        SnapshotRecord::Entry { log, number, value } => execute(
            connection,
            "INSERT INTO entries VALUES (?1, ?2, ?3)",
            (log, number, value),
        ),
        SnapshotRecord::Counter { name, value } => execute(
            connection,
            "INSERT INTO counters VALUES (?1, ?2)",
            (name, value),
        ),
        SnapshotRecord::Job {
            queue,
            placement,
            due,
            payload,
        } => execute(
            connection,
            "INSERT INTO jobs VALUES (?1, ?2, ?3, ?4, ?5)",
            (queue, place, placement, due.0, payload),
        ),
        SnapshotRecord::Timer {
            name,
            queue,
            placement,
            due,
            payload,
        } => execute(
            connection,
            "INSERT INTO timers VALUES (?1, ?2, ?3, ?4, ?5)",
            (name, due.0, queue, placement, payload),
        ),
    }
}
