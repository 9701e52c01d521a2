//! Durable state in SQLite or Redis: documents, logs, counters and jobs, changed only by a
//! [`Commit`].
//!
//! Nothing here knows what the state means, and nothing outside knows SQL or Redis.

mod backend;
mod cluster;
mod commit;
#[cfg(test)]
mod conformance;
mod error;
mod format;
mod health;
mod job;
mod key;
mod record;
mod redis;
mod runner;
mod signals;
mod snapshot;
mod sqlite;
mod transaction;
mod urgent;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use tokio::sync::{broadcast, mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::backend::{Backend, Claim, ClaimedJobs};
pub use self::cluster::AFFINITY_PREFIX;
pub use self::commit::{Commit, Placement};
pub use self::error::{Error, Result};
pub use self::health::{HOW_TO_RESTORE, skip_unreadable};
pub use self::job::{Job, Lease};
pub use self::key::{Collection, Key};
pub use self::record::SnapshotRecord;
use self::redis::Redis;
pub use self::redis::{GatewayStatus, RedisAddress, RedisRisk};
pub use self::runner::JobRunner;
pub use self::signals::Signals;
pub use self::snapshot::StoreLocation;
#[cfg(test)]
pub use self::sqlite::fake;
pub use self::transaction::{Transaction, retry_on_conflict, retry_while_unavailable};
use crate::base::time::Timestamp;
use crate::base::{backoff, random};

/// The most jobs that one gateway runs at once. Others wait in the store.
const MAX_RUNNING_JOBS: usize = 4096;
/// How many documents [`Store::each`] reads at a time.
const SCAN_PAGE_SIZE: usize = 500;
/// A subscriber that falls further behind than this takes every topic as signalled.
const SIGNAL_BUFFER_SIZE: usize = 64;

/// A handle on the store, as one named gateway sees it. It is cheap to clone.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    backend: Arc<dyn Backend>,
    /// The back end again, if it is Redis, for what only several gateways need.
    redis: Option<Arc<Redis>>,
    /// This gateway's name.
    gateway: String,
    process_id: String,
    /// How many turns this gateway offers to run. It is 0 until the gateway has joined, so that a
    /// command-line process takes no job from the gateways.
    capacity: AtomicUsize,
    is_leaving: AtomicBool,
    /// Cancelled once another process has joined under this gateway's name.
    superseded: CancellationToken,
    /// Until when the other gateways are sure to count this one as up.
    alive_until: watch::Sender<Instant>,
    running_jobs: AtomicUsize,
    /// The way to the job runner. `MAX_RUNNING_JOBS` bounds it, since only claimed jobs enter it.
    claimed_jobs: mpsc::UnboundedSender<ClaimedJobs>,
    signals: broadcast::Sender<Arc<str>>,
    commit_count: watch::Sender<u64>,
    last_commit_failed: AtomicBool,
    urgent_changes: Arc<urgent::PendingChanges>,
}

impl Store {
    /// Opens or creates a SQLite store. The caller makes sure that no other gateway has it open.
    pub fn sqlite(file: &Path, gateway: &str) -> anyhow::Result<(Self, JobRunner)> {
        let backend = Arc::new(sqlite::Sqlite::open(file)?);
        Ok(Self::with_backend(backend, None, gateway))
    }

    /// Connects to a Redis store. The gateway runs no job until it has called [`Self::join`].
    pub async fn redis(address: &RedisAddress, gateway: &str) -> anyhow::Result<(Self, JobRunner)> {
        let redis = Arc::new(Redis::connect(address).await?);
        Ok(Self::with_backend(redis.clone(), Some(redis), gateway))
    }

    fn with_backend(
        backend: Arc<dyn Backend>,
        redis: Option<Arc<Redis>>,
        gateway: &str,
    ) -> (Self, JobRunner) {
        let (job_sender, job_receiver) = mpsc::unbounded_channel();
        let store = Self(Arc::new(Inner {
            backend,
            redis,
            gateway: gateway.into(),
            process_id: random::id(),
            capacity: 0.into(),
            is_leaving: false.into(),
            superseded: CancellationToken::new(),
            alive_until: watch::Sender::new(Instant::now()),
            running_jobs: 0.into(),
            claimed_jobs: job_sender,
            signals: broadcast::Sender::new(SIGNAL_BUFFER_SIZE),
            commit_count: watch::Sender::new(0),
            last_commit_failed: false.into(),
            urgent_changes: Arc::default(),
        }));
        (store.clone(), JobRunner::new(store, job_receiver))
    }

    /// Tells this process from all others that have used the store, also under the same name.
    pub fn process_id(&self) -> &str {
        &self.0.process_id
    }

    /// Starts a transaction. Nothing is locked or sent until it commits.
    pub fn begin(&self) -> Transaction<'_> {
        Transaction::new(self)
    }

    /// Reads a document that no commit will depend on. See [`Transaction::read`] for one that does.
    pub async fn get<T: DeserializeOwned>(&self, key: &Key<T>) -> Result<Option<T>> {
        let key = key.as_str();
        let document = self.0.backend.get(key, Timestamp::now()).await?;
        document
            .map(|document| format::decode(key, &document.value))
            .transpose()
    }

    /// Up to `limit` documents whose keys start with `prefix` and sort after `after`, in key order.
    pub async fn list<T: DeserializeOwned>(
        &self,
        collection: &Collection<T>,
        after: &str,
        limit: usize,
    ) -> Result<Vec<(String, T)>> {
        let prefix = collection.prefix();
        let page = self
            .0
            .backend
            .list(prefix, after, limit, Timestamp::now())
            .await?;
        page.into_iter()
            .map(|(key, value)| format::decode(&key, &value).map(|value| (key, value)))
            .collect()
    }

    /// Every document whose key starts with `prefix`, read a page at a time.
    pub fn each<'a, T: DeserializeOwned + Send + 'a>(
        &'a self,
        collection: &'a Collection<T>,
    ) -> BoxStream<'a, Result<(String, T)>> {
        // The state is the key after which the next page starts, or `None` after the last page.
        let pages = stream::try_unfold(Some(String::new()), move |after| async move {
            let Some(after) = after else {
                return Ok::<_, Error>(None);
            };
            if !after.is_empty() {
                // SQLite's reads never yield, so a long scan would starve the thread's other tasks.
                tokio::task::yield_now().await;
            }
            let page = self.list::<T>(collection, &after, SCAN_PAGE_SIZE).await?;
            let next_after = page.get(SCAN_PAGE_SIZE - 1).map(|(key, _)| key.clone());
            Ok(Some((stream::iter(page).map(Ok), next_after)))
        });
        pages.try_flatten().boxed()
    }

    /// The entries of a log that are numbered above `after` and up to `last`. The first entry is
    /// number 1.
    pub async fn entries<T: DeserializeOwned>(
        &self,
        log: &Key<T>,
        after: u64,
        last: u64,
    ) -> Result<Vec<(u64, T)>> {
        let log = log.as_str();
        if after >= last {
            return Ok(Vec::new());
        }
        let entries = self.0.backend.entries(log, after, last).await?;
        entries
            .into_iter()
            .map(|(number, value)| Ok((number, format::decode(log, &value)?)))
            .collect()
    }

    pub async fn counter(&self, name: &str) -> Result<i64> {
        self.0.backend.counter(name).await
    }

    /// The payloads of the first `limit` jobs of a queue, the running one included.
    pub async fn queued<T: DeserializeOwned>(&self, queue: &str, limit: usize) -> Result<Vec<T>> {
        let payloads = self.0.backend.queued(queue, limit).await?;
        payloads
            .iter()
            .map(|payload| format::decode(queue, payload))
            .collect()
    }

    /// Applies all of `commit` durably or none of it, and starts the jobs that it made runnable.
    pub async fn commit(&self, commit: Commit) -> Result<()> {
        if commit.is_empty() {
            return Ok(());
        }
        // The commit gets a task of its own: if the caller is cancelled, the claimed jobs must
        // still reach the job runner.
        let task = tokio::spawn(self.clone().apply(commit));
        task.await
            .unwrap_or_else(|error| Err(Error::unavailable(error)))
    }

    async fn apply(self, commit: Commit) -> Result<()> {
        let signals = commit.signals.clone();
        let outcome = self.0.backend.commit(commit, self.new_claim()).await;

        // After `Unavailable`, it may be only the reply that was lost.
        let may_be_applied = matches!(outcome, Ok(_) | Err(Error::Unavailable(_)));
        if may_be_applied {
            self.0
                .last_commit_failed
                .store(outcome.is_err(), Ordering::Relaxed);
            for topic in &signals {
                self.signal_locally(topic);
            }
            self.0.commit_count.send_modify(|count| *count += 1);
        }
        self.dispatch_claimed(outcome)
    }

    /// Fails with [`Error::LeaseLost`] if the job has ended or been taken over. A job asks this
    /// before an effect outside the store, which no commit would refuse.
    pub async fn check_lease(&self, lease: &Lease) -> Result<()> {
        let mut commit = Commit::default();
        commit.require_lease(lease);
        // It writes nothing, so it claims no job and says nothing about the disk's health.
        self.0.backend.commit(commit, self.new_claim()).await?;
        Ok(())
    }

    /// The number of this gateway's commits, so that a view of the state knows when to refresh.
    pub fn watch_commits(&self) -> watch::Receiver<u64> {
        self.0.commit_count.subscribe()
    }

    /// An offer to run as many more jobs as this gateway has room for.
    fn new_claim(&self) -> Claim {
        let runs_jobs = !self.is_shared() || self.0.capacity.load(Ordering::Relaxed) > 0;
        let max_jobs = if runs_jobs {
            MAX_RUNNING_JOBS.saturating_sub(self.0.running_jobs.load(Ordering::Relaxed))
        } else {
            0
        };
        Claim {
            gateway: self.0.gateway.clone(),
            token: random::id(),
            now: Timestamp::now(),
            max_jobs,
            is_leaving: self.0.is_leaving.load(Ordering::Relaxed),
        }
    }

    /// Passes the outcome of a claim on to the job runner, and returns its error if it has one.
    fn dispatch_claimed(&self, outcome: Result<ClaimedJobs>) -> Result<()> {
        match outcome {
            Ok(claimed) => {
                self.send_to_runner(claimed);
                Ok(())
            }
            // Only the reply may have been lost, so look for jobs that nobody knows about.
            Err(error @ Error::Unavailable(_)) => {
                self.send_to_runner(ClaimedJobs::retry_at(Timestamp::now() + backoff::after(2)));
                Err(error)
            }
            Err(error) => Err(error),
        }
    }

    fn send_to_runner(&self, claimed: ClaimedJobs) {
        if claimed.jobs.is_empty() && claimed.next_due.is_none() {
            return;
        }
        self.0
            .running_jobs
            .fetch_add(claimed.jobs.len(), Ordering::Relaxed);
        // If the runner has gone, the gateway is shutting down, and the leases end with it.
        let _ = self.0.claimed_jobs.send(claimed);
    }
}
