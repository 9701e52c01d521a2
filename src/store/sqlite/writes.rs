//! The SQL that checks a commit's guards and applies its writes.

use std::ops::Deref;

use rusqlite::{Connection, Params};

use super::{read_document, to_sql_integer};
use crate::base::time::Timestamp;
use crate::store::Commit;
use crate::store::commit::Write;

/// A transaction that rolls back when it is dropped. Unlike rusqlite's, it does not parse `BEGIN`
/// and `COMMIT` anew each time.
pub struct SqlTransaction<'a>(&'a Connection);

impl<'a> SqlTransaction<'a> {
    pub fn begin(connection: &'a Connection) -> rusqlite::Result<Self> {
        execute(connection, "BEGIN IMMEDIATE", [])?;
        Ok(Self(connection))
    }

    pub fn commit(self) -> rusqlite::Result<()> {
        execute(self.0, "COMMIT", [])
    }
}

impl Deref for SqlTransaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.0
    }
}

impl Drop for SqlTransaction<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            let _ = self.0.execute_batch("ROLLBACK");
        }
    }
}

/// Whether every document that `commit` depends on still has the version that it expects.
pub fn guards_hold(
    connection: &Connection,
    commit: &Commit,
    now: Timestamp,
) -> rusqlite::Result<bool> {
    for guard in &commit.guards {
        let stored = read_document(connection, &guard.key)?;
        let document = stored.and_then(|stored| stored.unless_expired(now));
        if document.map(|document| document.version) != guard.version {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn execute(connection: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.execute(params)?;
    Ok(())
}

/// Deletes a bounded number of expired documents.
pub fn delete_expired(connection: &Connection, now: Timestamp) -> rusqlite::Result<()> {
    let sql = "DELETE FROM documents
               WHERE key IN (SELECT key FROM documents WHERE expires <= ?1 LIMIT 1024)";
    execute(connection, sql, [now.0])
}

pub fn apply_write(connection: &Connection, write: &Write) -> rusqlite::Result<()> {
    const FIRST_JOB: &str = "queue = ?1 AND place = (SELECT min(place) FROM jobs WHERE queue = ?1)";
    match write {
        Write::Put {
            key,
            version,
            value,
            expires,
        } => execute(
            connection,
            "REPLACE INTO documents VALUES (?1, ?2, ?3, ?4)",
            (key, version, value, expires.map(|at| at.0)),
        ),
        Write::Delete { key } => execute(connection, "DELETE FROM documents WHERE key = ?1", [key]),
        Write::Append { log, value } => execute(
            connection,
            "INSERT INTO entries
             VALUES (?1, 1 + coalesce((SELECT max(number) FROM entries WHERE log = ?1), 0), ?2)",
            (log, value),
        ),
        Write::TrimLog { log, before } => execute(
            connection,
            "DELETE FROM entries WHERE log = ?1
             AND number < min(?2, (SELECT max(number) FROM entries WHERE log = ?1))",
            (log, to_sql_integer(*before)),
        ),
        Write::DeleteLog { log } => {
            execute(connection, "DELETE FROM entries WHERE log = ?1", [log])
        }
        Write::ResetCounter { counter } => execute(
            connection,
            "DELETE FROM counters WHERE name = ?1",
            [counter],
        ),
        Write::AddToCounter { counter, amount } => execute(
            connection,
            "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2",
            (counter, amount),
        ),
        Write::Enqueue { job } => execute(
            connection,
            "INSERT INTO jobs
             VALUES (?1, 1 + coalesce((SELECT max(place) FROM jobs WHERE queue = ?1), 0),
                     ?2, 0, ?3)",
            (&job.queue, &job.placement, &job.payload),
        ),
        Write::SetTimer { name, due, job } => execute(
            connection,
            "REPLACE INTO timers VALUES (?1, ?2, ?3, ?4, ?5)",
            (name, due.0, &job.queue, &job.placement, &job.payload),
        ),
        Write::CancelTimer { name } => {
            execute(connection, "DELETE FROM timers WHERE name = ?1", [name])
        }
        Write::Finish { queue } => execute(
            connection,
            &format!("DELETE FROM jobs WHERE {FIRST_JOB}"),
            [queue],
        ),
        Write::UpdatePayload { queue, payload } => execute(
            connection,
            &format!("UPDATE jobs SET payload = ?2 WHERE {FIRST_JOB}"),
            (queue, payload),
        ),
        Write::Postpone { queue, until } => execute(
            connection,
            &format!("UPDATE jobs SET due = ?2 WHERE {FIRST_JOB}"),
            (queue, until.0),
        ),
    }
}
