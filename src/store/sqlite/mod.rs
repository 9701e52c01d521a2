//! The SQLite back end: one file, which is read on the caller's thread and written by a [`writer`]
//! on a thread of its own.

mod cache;
mod damage;
#[cfg(test)]
pub mod fake;
mod inspect;
pub mod snapshot;
mod writer;
mod writes;

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use anyhow::Context;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, Params};
use rusqlite_migration::{M, Migrations};
use tokio::sync::oneshot;

use self::cache::DocumentCache;
use self::damage::DamageTracker;
use self::writer::{PendingCommit, Writer, WriterRequest};
use super::backend::{Backend, BackendFuture, Claim, ClaimedJobs, Document, DocumentPage};
use super::{Commit, Error};
use crate::base::lock;
use crate::base::time::Timestamp;

const STATEMENT_CACHE_SIZE: usize = 32;

/// An open database file.
pub struct Sqlite {
    /// Used on the caller's thread. In WAL mode a read never waits for a sync, and it is quicker
    /// than a switch of threads.
    reader: Mutex<Connection>,
    cache: Arc<Mutex<DocumentCache>>,
    damage: Arc<DamageTracker>,
    /// Each sender waits for its reply, so the callers bound this queue.
    requests: mpsc::Sender<WriterRequest>,
    /// Declared after `requests`, whose drop ends the thread.
    _writer: JoinOnDrop,
}

/// A document as it is stored, which may have expired.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredDocument {
    document: Document,
    expires: Option<Timestamp>,
}

impl StoredDocument {
    fn is_expired(&self, now: Timestamp) -> bool {
        self.expires.is_some_and(|expires| expires <= now)
    }

    fn unless_expired(self, now: Timestamp) -> Option<Document> {
        if self.is_expired(now) {
            return None;
        }
        Some(self.document)
    }
}

/// Waits for a thread to end when it is dropped.
struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            // If the thread panicked, that has been reported already.
            let _ = thread.join();
        }
    }
}

impl Sqlite {
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let mut connection = Connection::open(file)?;
        migrations()
            .to_latest(&mut connection)
            .context("it is damaged, or a newer botfleet wrote it")?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; \
             PRAGMA cache_size = -1024;",
        )?;
        connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE_SIZE);

        let reader = Connection::open(file)?;
        reader.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -512;")?;
        for connection in [&connection, &reader] {
            // Otherwise a statement is planned anew whenever its limit is bound.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        }

        let (requests, received) = mpsc::channel();
        let cache = Arc::default();
        let damage = Arc::new(DamageTracker::for_file(file));
        let writer = Writer::new(connection, Arc::clone(&cache), Arc::clone(&damage));
        let thread = std::thread::Builder::new().name("sqlite".into());
        let writer = thread.spawn(move || writer.run(&received))?;
        Ok(Self {
            reader: Mutex::new(reader),
            cache,
            damage,
            requests,
            _writer: JoinOnDrop(Some(writer)),
        })
    }

    fn read<'a, T: Send + 'a>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> BackendFuture<'a, T> {
        let result = query(&lock(&self.reader)).map_err(|error| self.damage.to_store_error(&error));
        Box::pin(std::future::ready(result))
    }

    /// Sends a request to the writer at once, and returns a future of its reply.
    fn send_request<T: Send + 'static>(
        &self,
        request: impl FnOnce(writer::ReplySender<T>) -> WriterRequest,
    ) -> BackendFuture<'static, T> {
        let (sender, receiver) = oneshot::channel();
        // A request that cannot be sent drops `sender`, and the receiver reports that.
        let _ = self.requests.send(request(sender));
        Box::pin(async {
            receiver
                .await
                .unwrap_or_else(|_| Err(Error::unavailable("the database thread has ended")))
        })
    }
}

fn migrations() -> Migrations<'static> {
    Migrations::new(vec![M::up(include_str!("schema.sql"))])
}

fn query_rows<T>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    convert: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    connection
        .prepare_cached(sql)?
        .query_map(params, convert)?
        .collect()
}

fn read_document(connection: &Connection, key: &str) -> rusqlite::Result<Option<StoredDocument>> {
    let convert = |row: &rusqlite::Row| {
        let (version, value, expires): (_, _, Option<i64>) = row.try_into()?;
        Ok(StoredDocument {
            document: Document { version, value },
            expires: expires.map(Timestamp),
        })
    };
    let sql = "SELECT version, value, expires FROM documents WHERE key = ?1";
    connection
        .prepare_cached(sql)?
        .query_row([key], convert)
        .optional()
}

/// Saturates, because SQLite's integers are signed.
fn to_sql_integer(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl Backend for Sqlite {
    fn get<'a>(&'a self, key: &'a str, now: Timestamp) -> BackendFuture<'a, Option<Document>> {
        self.read(|connection| {
            let stored = lock(&self.cache).get_or_read(key, || read_document(connection, key))?;
            Ok(stored.and_then(|stored| stored.unless_expired(now)))
        })
    }

    fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: &'a str,
        limit: usize,
        now: Timestamp,
    ) -> BackendFuture<'a, DocumentPage> {
        let sql = "SELECT key, value FROM documents
                   WHERE key >= max(?1, ?2) AND key != ?2 AND key < ?3
                   AND (expires IS NULL OR expires > ?4)
                   ORDER BY key LIMIT ?5";
        let prefix_end = format!("{prefix}{}", char::MAX);
        let params = (prefix, after, prefix_end, now.0, to_sql_integer(limit));
        self.read(|connection| query_rows(connection, sql, params, |row| row.try_into()))
    }

    fn entries<'a>(
        &'a self,
        log: &'a str,
        after: u64,
        last: u64,
    ) -> BackendFuture<'a, Vec<(u64, String)>> {
        let sql = "SELECT number, value FROM entries
                   WHERE log = ?1 AND number > ?2 AND number <= ?3
                   ORDER BY number";
        let params = (log, to_sql_integer(after), to_sql_integer(last));
        let convert = |row: &rusqlite::Row| Ok((row.get::<_, i64>(0)?.unsigned_abs(), row.get(1)?));
        self.read(|connection| query_rows(connection, sql, params, convert))
    }

    fn counter<'a>(&'a self, name: &'a str) -> BackendFuture<'a, i64> {
        let sql = "SELECT coalesce(sum(value), 0) FROM counters WHERE name = ?1";
        self.read(|connection| {
            connection
                .prepare_cached(sql)?
                .query_row([name], |row| row.get(0))
        })
    }

    fn queued<'a>(&'a self, queue: &'a str, limit: usize) -> BackendFuture<'a, Vec<String>> {
        let sql = "SELECT payload FROM jobs WHERE queue = ?1 ORDER BY place LIMIT ?2";
        let params = (queue, to_sql_integer(limit));
        self.read(|connection| query_rows(connection, sql, params, |row| row.get(0)))
    }

    fn commit(&self, commit: Commit, claim: Claim) -> BackendFuture<'_, ClaimedJobs> {
        self.send_request(|reply| {
            WriterRequest::Commit(PendingCommit {
                commit,
                claim,
                reply,
            })
        })
    }

    fn claim(&self, claim: Claim) -> BackendFuture<'_, ClaimedJobs> {
        self.send_request(|reply| WriterRequest::Claim(claim, reply))
    }

    fn release<'a>(&'a self, gateway: &'a str) -> BackendFuture<'a, ()> {
        self.send_request(|reply| WriterRequest::Release(gateway.into(), reply))
    }

    fn damage(&self) -> Option<String> {
        self.damage.describe()
    }

    fn is_file_lost(&self) -> bool {
        self.damage.file_loss().is_some()
    }
}
