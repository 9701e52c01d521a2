//! The store in one SQLite file: a reading connection here, and a [`writer`] on a thread of its
//! own.

mod damage;
#[cfg(test)]
pub mod fake;
mod inspect;
mod recent;
pub mod snapshot;
mod writer;

use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;

use anyhow::Context;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, Params};
use rusqlite_migration::{M, Migrations};
use tokio::sync::oneshot;

use self::damage::Damage;
use self::recent::Recent;
use self::writer::{Request, Writer};
use super::backend::{Backend, Claim, Claimed, Document, Page, Reply};
use super::{Commit, Error};
use crate::base::lock;
use crate::base::time::Timestamp;

pub struct Sqlite {
    /// Used on the caller's thread. In WAL mode a read never waits for a sync, and it takes less
    /// than a thread hop.
    reader: Mutex<Connection>,
    recent: Arc<Mutex<Recent>>,
    damage: Arc<Damage>,
    /// Each sender waits for its reply, so the callers bound this queue.
    requests: mpsc::Sender<Request>,
    /// Declared after `requests`, whose drop ends the thread.
    _writer: Joined,
}

/// A document as it is stored, which may have expired.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    document: Document,
    expires: Option<Timestamp>,
}

impl Row {
    fn unless_expired(self, now: Timestamp) -> Option<Document> {
        self.expires
            .is_none_or(|expires| expires > now)
            .then_some(self.document)
    }
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

impl Sqlite {
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let mut connection = Connection::open(file)?;
        migrations()
            .to_latest(&mut connection)
            .context("it is damaged, or a newer botfleet wrote it")?;
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA \
             cache_size = -1024;",
        )?;
        connection.set_prepared_statement_cache_capacity(32);
        let reader = Connection::open(file)?;
        reader.execute_batch("PRAGMA query_only = ON; PRAGMA cache_size = -512;")?;
        for connection in [&connection, &reader] {
            // Otherwise a statement is planned anew whenever its limit is bound.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        }
        let ((requests, received), recent) = (mpsc::channel(), Arc::default());
        let damage = Arc::new(Damage::of(file));
        let writer = Writer::new(connection, Arc::clone(&recent), Arc::clone(&damage));
        let thread = std::thread::Builder::new().name("sqlite".into());
        let writer = thread.spawn(move || writer.run(&received))?;
        Ok(Self {
            reader: Mutex::new(reader),
            recent,
            damage,
            requests,
            _writer: Joined(Some(writer)),
        })
    }

    fn read<'a, T: Send + 'a>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Reply<'a, T> {
        Box::pin(std::future::ready(
            query(&lock(&self.reader)).map_err(|error| self.damage.judge(&error)),
        ))
    }

    fn ask<T: Send + 'static>(
        &self,
        request: impl FnOnce(writer::Answer<T>) -> Request,
    ) -> Reply<'static, T> {
        let (answer, answered) = oneshot::channel();
        // A request that cannot be sent drops `answer`, which reports it below.
        let _ = self.requests.send(request(answer));
        Box::pin(async {
            answered
                .await
                .unwrap_or_else(|_| Err(Error::unavailable("the database thread has ended")))
        })
    }
}

fn migrations() -> Migrations<'static> {
    Migrations::new(vec![M::up(include_str!("schema.sql"))])
}

fn rows<T>(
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

fn row(connection: &Connection, key: &str) -> rusqlite::Result<Option<Row>> {
    let convert = |row: &rusqlite::Row| {
        let (version, value, expires): (_, _, Option<i64>) = row.try_into()?;
        Ok(Row {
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

/// SQLite's integers are signed.
fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl Backend for Sqlite {
    fn get<'a>(&'a self, key: &'a str, now: Timestamp) -> Reply<'a, Option<Document>> {
        self.read(|connection| {
            let row = lock(&self.recent).get_or_read(key, || row(connection, key))?;
            Ok(row.and_then(|row| row.unless_expired(now)))
        })
    }

    fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: &'a str,
        most: usize,
        now: Timestamp,
    ) -> Reply<'a, Page> {
        let sql = "SELECT key, value FROM documents WHERE key >= max(?1, ?2) AND key != ?2 AND \
                   key < ?3
                   AND (expires IS NULL OR expires > ?4) ORDER BY key LIMIT ?5";
        let params = (
            prefix,
            after,
            format!("{prefix}{}", char::MAX),
            now.0,
            signed(most),
        );
        self.read(|connection| {
            rows(connection, sql, params, |row| {
                Ok((row.get(0)?, row.get(1)?))
            })
        })
    }

    fn entries<'a>(&'a self, log: &'a str, after: u64, last: u64) -> Reply<'a, Vec<(u64, String)>> {
        let sql = "SELECT number, value FROM entries WHERE log = ?1 AND number > ?2 AND number <= \
                   ?3 ORDER BY number";
        let convert = |row: &rusqlite::Row| Ok((row.get::<_, i64>(0)?.unsigned_abs(), row.get(1)?));
        self.read(|connection| rows(connection, sql, (log, signed(after), signed(last)), convert))
    }

    fn counter<'a>(&'a self, name: &'a str) -> Reply<'a, i64> {
        let sql = "SELECT coalesce(sum(value), 0) FROM counters WHERE name = ?1";
        self.read(|connection| {
            connection
                .prepare_cached(sql)?
                .query_row([name], |row| row.get(0))
        })
    }

    fn queued<'a>(&'a self, queue: &'a str, most: usize) -> Reply<'a, Vec<String>> {
        let sql = "SELECT payload FROM jobs WHERE queue = ?1 ORDER BY place LIMIT ?2";
        self.read(|connection| rows(connection, sql, (queue, signed(most)), |row| row.get(0)))
    }

    fn commit(&self, commit: Commit, claim: Claim) -> Reply<'_, Claimed> {
        self.ask(|answer| Request::Commit(commit, claim, answer))
    }

    fn claim(&self, claim: Claim) -> Reply<'_, Claimed> {
        self.ask(|answer| Request::Claim(claim, answer))
    }

    fn release<'a>(&'a self, gateway: &'a str) -> Reply<'a, ()> {
        self.ask(|answer| Request::Release(gateway.into(), answer))
    }

    fn damage(&self) -> Option<String> {
        self.damage.found()
    }

    fn is_file_lost(&self) -> bool {
        self.damage.loss().is_some()
    }
}
