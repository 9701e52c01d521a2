//! The only writer of the file. Commits that arrive together share one transaction, and so one
//! sync.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params};
use tokio::sync::oneshot;

use super::damage::Damage;
use super::recent::Recent;
use super::{Row, row, rows, signed};
use crate::base::lock;
use crate::base::time::Timestamp;
use crate::store::backend::{Claim, Claimed, Document, earliest};
use crate::store::commit::{NewJob, Write};
use crate::store::{Commit, Error, Result};

const MAX_IN_ONE_SYNC: usize = 256;
const COMMITS_BETWEEN_SWEEPS: usize = 128;
/// SQLite checkpoints a long log inside some commit. Doing it earlier, in a lull, keeps that out of
/// an answer's way, and a log that is overwritten syncs faster than one that grows.
const SYNCS_BETWEEN_CHECKPOINTS: usize = 32;
const LULL: Duration = Duration::from_millis(20);

pub type Answer<T> = oneshot::Sender<Result<T>>;

pub enum Request {
    Commit(Commit, Claim, Answer<Claimed>),
    Claim(Claim, Answer<Claimed>),
    Release(String, Answer<()>),
}

pub struct Writer {
    connection: Connection,
    /// By queue. Changed only after a transaction has succeeded, so a rollback cannot leave it
    /// wrong.
    leases: HashMap<String, Holder>,
    recent: Arc<Mutex<Recent>>,
    damage: Arc<Damage>,
    commits_since_sweep: usize,
    syncs_since_checkpoint: usize,
}

struct Holder {
    gateway: String,
    token: String,
}

impl Writer {
    pub fn new(connection: Connection, recent: Arc<Mutex<Recent>>, damage: Arc<Damage>) -> Self {
        Self {
            connection,
            leases: HashMap::new(),
            recent,
            damage,
            commits_since_sweep: 0,
            syncs_since_checkpoint: 0,
        }
    }

    pub fn run(mut self, requests: &mpsc::Receiver<Request>) {
        while let Some(first) = self.next(requests) {
            self.serve(first, requests);
        }
    }

    fn next(&mut self, requests: &mpsc::Receiver<Request>) -> Option<Request> {
        if self.syncs_since_checkpoint >= SYNCS_BETWEEN_CHECKPOINTS {
            if let Ok(request) = requests.recv_timeout(LULL) {
                return Some(request);
            }
            self.syncs_since_checkpoint = 0;
            // If it fails, the log only stays longer.
            let _ = self
                .connection
                .execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        }
        requests.recv().ok()
    }

    /// With whatever else is waiting.
    pub fn serve(&mut self, first: Request, requests: &mpsc::Receiver<Request>) {
        let mut batch = Vec::new();
        for request in std::iter::once(first)
            .chain(requests.try_iter())
            .take(MAX_IN_ONE_SYNC)
        {
            match request {
                Request::Commit(commit, claim, answer) => batch.push((commit, claim, answer)),
                Request::Claim(claim, answer) => {
                    let _ = answer.send(
                        self.claim_all(&claim)
                            .map_err(|error| self.damage.judge(&error)),
                    );
                }
                Request::Release(gateway, answer) => {
                    self.leases.retain(|_, holder| holder.gateway != gateway);
                    let _ = answer.send(Ok(()));
                }
            }
        }
        if !batch.is_empty() {
            self.commit_all(batch);
        }
    }

    fn commit_all(&mut self, batch: Vec<(Commit, Claim, Answer<Claimed>)>) {
        if let Some(loss) = self.damage.loss() {
            for (_, _, answer) in batch {
                let _ = answer.send(Err(Error::unavailable(&loss)));
            }
            return;
        }
        let verdicts = self.apply_all(&batch).unwrap_or_else(|error| {
            std::iter::repeat_with(|| Err(self.damage.judge(&error)))
                .take(batch.len())
                .collect()
        });
        for ((commit, claim, answer), verdict) in batch.into_iter().zip(verdicts) {
            let _ = answer.send(verdict.map(|()| self.claim_touched(&commit, &claim)));
        }
    }

    fn apply_all(
        &mut self,
        batch: &[(Commit, Claim, Answer<Claimed>)],
    ) -> rusqlite::Result<Vec<Result<()>>> {
        let transaction = Transaction::begin(&self.connection)?;
        let (mut ended, mut written) = (HashSet::new(), HashMap::new());
        let (mut verdicts, mut swept) = (Vec::new(), None);
        for (commit, claim, _) in batch {
            let held = commit.leases.iter().all(|lease| {
                !ended.contains(&lease.queue)
                    && self
                        .leases
                        .get(&lease.queue)
                        .is_some_and(|holder| holder.token == lease.token)
            });
            let verdict = if held {
                check_guards(&transaction, commit, claim.now)?
            } else {
                Err(Error::LeaseLost)
            };
            for write in commit.writes.iter().filter(|_| verdict.is_ok()) {
                apply(&transaction, write)?;
                match write {
                    Write::Finish { queue } | Write::Postpone { queue, .. } => {
                        drop(ended.insert(queue))
                    }
                    Write::Put {
                        key,
                        version,
                        value,
                        expires,
                    } => {
                        let document = Document {
                            version: version.clone(),
                            value: value.clone(),
                        };
                        written.insert(
                            key.clone(),
                            Some(Row {
                                document,
                                expires: *expires,
                            }),
                        );
                    }
                    Write::Delete { key } => drop(written.insert(key.clone(), None)),
                    _ => {}
                }
            }
            verdicts.push(verdict);
            self.commits_since_sweep = (self.commits_since_sweep + 1) % COMMITS_BETWEEN_SWEEPS;
            if self.commits_since_sweep == 0 {
                let sweep = "DELETE FROM documents WHERE key IN (SELECT key FROM documents WHERE \
                             expires <= ?1 LIMIT 1024)";
                execute(&transaction, sweep, [claim.now.0])?;
                swept = swept.max(Some(claim.now));
            }
        }
        lock(&self.recent).begin_change(written.keys());
        let committed = transaction.commit();
        lock(&self.recent).end_change(if committed.is_ok() {
            written
        } else {
            HashMap::new()
        });
        committed?;
        swept
            .into_iter()
            .for_each(|now| lock(&self.recent).forget_expired(now));
        self.syncs_since_checkpoint += 1;
        for queue in ended {
            self.leases.remove(queue);
        }
        Ok(verdicts)
    }

    fn claim_touched(&mut self, commit: &Commit, claim: &Claim) -> Claimed {
        let mut claimed = Claimed::default();
        for write in &commit.writes {
            match write {
                Write::Enqueue {
                    job: NewJob { queue, .. },
                }
                | Write::Finish { queue }
                | Write::Postpone { queue, .. } => {
                    self.claim_first(queue, claim, &mut claimed);
                }
                Write::SetTimer { due, .. } => {
                    claimed.next_due = earliest(claimed.next_due, Some(*due))
                }
                _ => {}
            }
        }
        claimed
    }

    fn claim_all(&mut self, claim: &Claim) -> rusqlite::Result<Claimed> {
        let transaction = Transaction::begin(&self.connection)?;
        let due = "SELECT queue, placement, payload FROM timers WHERE due <= ?1 ORDER BY due, name";
        let convert = |row: &rusqlite::Row| {
            Ok(NewJob {
                queue: row.get(0)?,
                placement: row.get(1)?,
                payload: row.get(2)?,
            })
        };
        for job in rows(&transaction, due, [claim.now.0], convert)? {
            apply(&transaction, &Write::Enqueue { job })?;
        }
        execute(
            &transaction,
            "DELETE FROM timers WHERE due <= ?1",
            [claim.now.0],
        )?;
        let next_due: Option<i64> =
            transaction.query_row("SELECT min(due) FROM timers", [], |row| row.get(0))?;
        let queues: Vec<String> =
            rows(&transaction, "SELECT DISTINCT queue FROM jobs", [], |row| {
                row.get(0)
            })?;
        transaction.commit()?;

        let mut claimed = Claimed {
            jobs: Vec::new(),
            next_due: next_due.map(Timestamp),
        };
        queues
            .iter()
            .for_each(|queue| self.claim_first(queue, claim, &mut claimed));
        Ok(claimed)
    }

    fn claim_first(&mut self, queue: &str, claim: &Claim, claimed: &mut Claimed) {
        if self.leases.contains_key(queue) {
            return;
        }
        // The only gateway has every seat, so placements mean nothing here.
        let sql = "SELECT due, payload FROM jobs WHERE queue = ?1 ORDER BY place LIMIT 1";
        let first = self
            .connection
            .prepare_cached(sql)
            .and_then(|mut statement| {
                statement
                    .query_row([queue], |row| <(i64, String)>::try_from(row))
                    .optional()
            });
        let due = match first {
            Ok(None) => return,
            Ok(Some((due, payload))) if due <= claim.now.0 && claimed.jobs.len() < claim.most => {
                self.leases.insert(
                    queue.into(),
                    Holder {
                        gateway: claim.gateway.clone(),
                        token: claim.token.clone(),
                    },
                );
                claimed.jobs.push(claim.job(queue.into(), payload));
                return;
            }
            Ok(Some((due, _))) => Timestamp(due),
            // The commit stands whatever happens here, so the job is looked for again later.
            Err(_) => claim.now + crate::base::backoff::after(2),
        };
        claimed.next_due = earliest(claimed.next_due, Some(due));
    }
}

/// Like rusqlite's, which parses its statements each time.
struct Transaction<'a>(&'a Connection);

impl<'a> Transaction<'a> {
    fn begin(connection: &'a Connection) -> rusqlite::Result<Self> {
        execute(connection, "BEGIN IMMEDIATE", []).map(|()| Self(connection))
    }

    fn commit(self) -> rusqlite::Result<()> {
        execute(self.0, "COMMIT", [])
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.0
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !self.0.is_autocommit() {
            let _ = self.0.execute_batch("ROLLBACK");
        }
    }
}

fn check_guards(
    connection: &Connection,
    commit: &Commit,
    now: Timestamp,
) -> rusqlite::Result<Result<()>> {
    for guard in &commit.guards {
        let document = row(connection, &guard.key)?.and_then(|row| row.unless_expired(now));
        if document.map(|document| document.version) != guard.version {
            return Ok(Err(Error::Conflict));
        }
    }
    Ok(Ok(()))
}

fn execute(connection: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.execute(params).map(drop)
}

fn apply(db: &Connection, write: &Write) -> rusqlite::Result<()> {
    const FIRST_JOB: &str = "queue = ?1 AND place = (SELECT min(place) FROM jobs WHERE queue = ?1)";
    match write {
        Write::Put {
            key,
            version,
            value,
            expires,
        } => execute(
            db,
            "REPLACE INTO documents VALUES (?1, ?2, ?3, ?4)",
            (key, version, value, expires.map(|at| at.0)),
        ),
        Write::Delete { key } => execute(db, "DELETE FROM documents WHERE key = ?1", [key]),
        Write::Append { log, value } => execute(
            db,
            "INSERT INTO entries VALUES (?1, 1 + coalesce((SELECT max(number) FROM entries WHERE \
             log = ?1), 0), ?2)",
            (log, value),
        ),
        Write::Trim { log, before } => execute(
            db,
            "DELETE FROM entries WHERE log = ?1 AND number < min(?2, (SELECT max(number) FROM \
             entries WHERE log = ?1))",
            (log, signed(*before)),
        ),
        Write::Erase { log } => execute(db, "DELETE FROM entries WHERE log = ?1", [log]),
        Write::Reset { counter } => execute(db, "DELETE FROM counters WHERE name = ?1", [counter]),
        Write::Add { counter, amount } => execute(
            db,
            "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2",
            (counter, amount),
        ),
        Write::Enqueue { job } => execute(
            db,
            "INSERT INTO jobs VALUES (?1, 1 + coalesce((SELECT max(place) FROM jobs WHERE queue = \
             ?1), 0), ?2, 0, ?3)",
            (&job.queue, &job.placement, &job.payload),
        ),
        Write::SetTimer { name, due, job } => execute(
            db,
            "REPLACE INTO timers VALUES (?1, ?2, ?3, ?4, ?5)",
            (name, due.0, &job.queue, &job.placement, &job.payload),
        ),
        Write::CancelTimer { name } => execute(db, "DELETE FROM timers WHERE name = ?1", [name]),
        Write::Finish { queue } => {
            execute(db, &format!("DELETE FROM jobs WHERE {FIRST_JOB}"), [queue])
        }
        Write::Amend { queue, payload } => execute(
            db,
            &format!("UPDATE jobs SET payload = ?2 WHERE {FIRST_JOB}"),
            (queue, payload),
        ),
        Write::Postpone { queue, until } => execute(
            db,
            &format!("UPDATE jobs SET due = ?2 WHERE {FIRST_JOB}"),
            (queue, until.0),
        ),
    }
}
