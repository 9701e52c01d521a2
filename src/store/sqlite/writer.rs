//! The only writer of the file. Commits that arrive together share one transaction, and so one
//! sync to disk. The writer also holds the leases, which end with the process.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension};
use tokio::sync::oneshot;

use super::cache::DocumentCache;
use super::damage::DamageTracker;
use super::writes::{SqlTransaction, apply_write, delete_expired, execute, guards_hold};
use super::{StoredDocument, query_rows};
use crate::base::time::Timestamp;
use crate::base::{backoff, lock};
use crate::store::backend::{Claim, ClaimedJobs, Document, earliest};
use crate::store::commit::{NewJob, Write};
use crate::store::{Commit, Error, Lease, Result};

const MAX_BATCH_SIZE: usize = 256;
/// A sweep deletes expired documents.
const COMMITS_BETWEEN_SWEEPS: usize = 128;
/// SQLite checkpoints a long write-ahead log inside some commit, which would delay a bot's answer.
/// So the writer does it earlier, while it is idle. A log that is overwritten also syncs faster
/// than one that grows.
const SYNCS_BETWEEN_CHECKPOINTS: usize = 32;
const IDLE_BEFORE_CHECKPOINT: Duration = Duration::from_millis(20);

/// Carries the result of a request back to its caller.
pub type ReplySender<T> = oneshot::Sender<Result<T>>;

/// A call of the `Backend` method of the same name.
pub enum WriterRequest {
    Commit(PendingCommit),
    Claim(Claim, ReplySender<ClaimedJobs>),
    Release(String, ReplySender<()>),
}

/// A commit whose caller is waiting for it.
pub struct PendingCommit {
    pub commit: Commit,
    pub claim: Claim,
    pub reply: ReplySender<ClaimedJobs>,
}

/// Serves [`WriterRequest`]s on the writing connection.
pub struct Writer {
    connection: Connection,
    /// By queue. Changed only after a transaction has succeeded, so a rollback cannot leave it
    /// wrong.
    leases: HashMap<String, LeaseHolder>,
    cache: Arc<Mutex<DocumentCache>>,
    damage: Arc<DamageTracker>,
    commits_since_sweep: usize,
    syncs_since_checkpoint: usize,
}

struct LeaseHolder {
    gateway: String,
    token: String,
}

/// What must change in memory once the transaction of a batch has succeeded.
#[derive(Default)]
struct BatchEffects<'a> {
    /// The queues whose leases have ended.
    released_queues: HashSet<&'a str>,
    /// `None` for a document that was deleted.
    documents: HashMap<String, Option<StoredDocument>>,
    swept_at: Option<Timestamp>,
}

impl<'a> BatchEffects<'a> {
    fn record(&mut self, write: &'a Write) {
        match write {
            Write::Finish { queue } | Write::Postpone { queue, .. } => {
                self.released_queues.insert(queue);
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
                let stored = StoredDocument {
                    document,
                    expires: *expires,
                };
                self.documents.insert(key.clone(), Some(stored));
            }
            Write::Delete { key } => {
                self.documents.insert(key.clone(), None);
            }
            _ => {}
        }
    }
}

impl Writer {
    pub fn new(
        connection: Connection,
        cache: Arc<Mutex<DocumentCache>>,
        damage: Arc<DamageTracker>,
    ) -> Self {
        Self {
            connection,
            leases: HashMap::new(),
            cache,
            damage,
            commits_since_sweep: 0,
            syncs_since_checkpoint: 0,
        }
    }

    /// Returns once the sender of `requests` is dropped.
    pub fn run(mut self, requests: &mpsc::Receiver<WriterRequest>) {
        while let Some(first) = self.wait_for_request(requests) {
            self.serve(first, requests);
        }
    }

    /// Meanwhile makes a checkpoint, if one is due.
    fn wait_for_request(
        &mut self,
        requests: &mpsc::Receiver<WriterRequest>,
    ) -> Option<WriterRequest> {
        if self.syncs_since_checkpoint >= SYNCS_BETWEEN_CHECKPOINTS {
            if let Ok(request) = requests.recv_timeout(IDLE_BEFORE_CHECKPOINT) {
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

    /// Serves `first`, together with the requests that are waiting behind it.
    pub fn serve(&mut self, first: WriterRequest, requests: &mpsc::Receiver<WriterRequest>) {
        let mut batch = Vec::new();
        let waiting = std::iter::once(first).chain(requests.try_iter());
        // A reply cannot be sent if its caller was cancelled, which is no error.
        for request in waiting.take(MAX_BATCH_SIZE) {
            match request {
                WriterRequest::Commit(pending) => batch.push(pending),
                WriterRequest::Claim(claim, reply) => {
                    let claimed = self.claim_all(&claim);
                    let _ = reply.send(claimed.map_err(|error| self.damage.to_store_error(&error)));
                }
                WriterRequest::Release(gateway, reply) => {
                    self.leases.retain(|_, holder| holder.gateway != gateway);
                    let _ = reply.send(Ok(()));
                }
            }
        }
        if !batch.is_empty() {
            self.commit_batch(batch);
        }
    }

    fn commit_batch(&mut self, batch: Vec<PendingCommit>) {
        if let Some(loss) = self.damage.file_loss() {
            for pending in batch {
                let _ = pending.reply.send(Err(Error::unavailable(&loss)));
            }
            return;
        }

        match self.apply_batch(&batch) {
            Ok(results) => {
                for (pending, result) in batch.into_iter().zip(results) {
                    let claimed =
                        result.map(|()| self.claim_touched(&pending.commit, &pending.claim));
                    let _ = pending.reply.send(claimed);
                }
            }
            Err(error) => {
                for pending in batch {
                    let _ = pending.reply.send(Err(self.damage.to_store_error(&error)));
                }
            }
        }
    }

    /// Applies the commits in one transaction. Returns for each whether it was applied or refused.
    fn apply_batch(&mut self, batch: &[PendingCommit]) -> rusqlite::Result<Vec<Result<()>>> {
        let transaction = SqlTransaction::begin(&self.connection)?;
        let mut effects = BatchEffects::default();
        let mut results = Vec::new();
        for PendingCommit { commit, claim, .. } in batch {
            if !commit
                .leases
                .iter()
                .all(|lease| self.is_held(lease, &effects))
            {
                results.push(Err(Error::LeaseLost));
            } else if !guards_hold(&transaction, commit, claim.now)? {
                results.push(Err(Error::Conflict));
            } else {
                for write in &commit.writes {
                    apply_write(&transaction, write)?;
                    effects.record(write);
                }
                results.push(Ok(()));
            }

            self.commits_since_sweep = (self.commits_since_sweep + 1) % COMMITS_BETWEEN_SWEEPS;
            if self.commits_since_sweep == 0 {
                delete_expired(&transaction, claim.now)?;
                effects.swept_at = effects.swept_at.max(Some(claim.now));
            }
        }

        lock(&self.cache).begin_change(effects.documents.keys());
        if let Err(error) = transaction.commit() {
            lock(&self.cache).end_change(HashMap::new());
            return Err(error);
        }
        lock(&self.cache).end_change(effects.documents);

        if let Some(now) = effects.swept_at {
            lock(&self.cache).forget_expired(now);
        }
        self.syncs_since_checkpoint += 1;
        for queue in effects.released_queues {
            self.leases.remove(queue);
        }
        Ok(results)
    }

    /// Whether `lease` is still held after the earlier commits of the batch.
    fn is_held(&self, lease: &Lease, effects: &BatchEffects) -> bool {
        if effects.released_queues.contains(lease.queue.as_str()) {
            return false;
        }
        self.leases
            .get(&lease.queue)
            .is_some_and(|holder| holder.token == lease.token)
    }

    /// Claims from the queues that `commit` changed.
    fn claim_touched(&mut self, commit: &Commit, claim: &Claim) -> ClaimedJobs {
        let mut claimed = ClaimedJobs::default();
        for write in &commit.writes {
            match write {
                Write::Enqueue { job } => self.claim_first(&job.queue, claim, &mut claimed),
                Write::Finish { queue } | Write::Postpone { queue, .. } => {
                    self.claim_first(queue, claim, &mut claimed);
                }
                Write::SetTimer { due, .. } => {
                    claimed.next_due = earliest(claimed.next_due, Some(*due));
                }
                _ => {}
            }
        }
        claimed
    }

    fn claim_all(&mut self, claim: &Claim) -> rusqlite::Result<ClaimedJobs> {
        let transaction = SqlTransaction::begin(&self.connection)?;
        enqueue_due_timers(&transaction, claim.now)?;
        let next_due: Option<i64> =
            transaction.query_row("SELECT min(due) FROM timers", [], |row| row.get(0))?;
        let sql = "SELECT DISTINCT queue FROM jobs";
        let queues: Vec<String> = query_rows(&transaction, sql, [], |row| row.get(0))?;
        transaction.commit()?;

        let mut claimed = ClaimedJobs {
            jobs: Vec::new(),
            next_due: next_due.map(Timestamp),
        };
        for queue in &queues {
            self.claim_first(queue, claim, &mut claimed);
        }
        Ok(claimed)
    }

    /// Adds the first job of `queue` to `claimed`, or notes there when to try again. Placements are
    /// ignored, because there is only one gateway.
    fn claim_first(&mut self, queue: &str, claim: &Claim, claimed: &mut ClaimedJobs) {
        if self.leases.contains_key(queue) {
            return;
        }
        let (due, payload) = match first_job(&self.connection, queue) {
            Ok(Some(job)) => job,
            Ok(None) => return,
            // The commit stands whatever happens here, so the job is looked for again later.
            Err(_) => {
                claimed.next_due = earliest(claimed.next_due, Some(claim.now + backoff::after(2)));
                return;
            }
        };
        if due > claim.now || claimed.jobs.len() >= claim.max_jobs {
            claimed.next_due = earliest(claimed.next_due, Some(due));
            return;
        }

        let holder = LeaseHolder {
            gateway: claim.gateway.clone(),
            token: claim.token.clone(),
        };
        self.leases.insert(queue.into(), holder);
        claimed.jobs.push(claim.job(queue.into(), payload));
    }
}

/// When the first job of `queue` is due, and its payload.
fn first_job(
    connection: &Connection,
    queue: &str,
) -> rusqlite::Result<Option<(Timestamp, String)>> {
    let sql = "SELECT due, payload FROM jobs WHERE queue = ?1 ORDER BY place LIMIT 1";
    connection
        .prepare_cached(sql)?
        .query_row([queue], |row| Ok((Timestamp(row.get(0)?), row.get(1)?)))
        .optional()
}

fn enqueue_due_timers(connection: &Connection, now: Timestamp) -> rusqlite::Result<()> {
    let sql = "SELECT queue, placement, payload FROM timers WHERE due <= ?1 ORDER BY due, name";
    let jobs = query_rows(connection, sql, [now.0], |row| {
        Ok(NewJob {
            queue: row.get(0)?,
            placement: row.get(1)?,
            payload: row.get(2)?,
        })
    })?;
    for job in jobs {
        apply_write(connection, &Write::Enqueue { job })?;
    }
    execute(connection, "DELETE FROM timers WHERE due <= ?1", [now.0])
}
