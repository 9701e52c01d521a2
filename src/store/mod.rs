//! Durable state in SQLite or Redis: documents, logs, counters and jobs, changed only by a
//! [`Commit`].
//!
//! Nothing here knows what the state means, and nothing outside knows SQL or Redis.

mod backend;
mod cluster;
mod commit;
#[cfg(test)]
mod conformance;
mod format;
mod health;
mod key;
mod redis;
mod signals;
mod snapshot;
mod sqlite;
mod transaction;
mod urgent;
mod worker;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use serde::de::DeserializeOwned;
use tokio::sync::{broadcast, mpsc, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::backend::{Backend, Claim, Claimed};
pub use self::backend::{Error, Job, Lease};
pub use self::cluster::SEATS;
pub use self::commit::{Commit, Placement};
pub use self::health::{HOW_TO_RESTORE, unless_unreadable};
use self::key::{AnyKey, KeyOf};
pub use self::key::{Collection, Key};
use self::redis::Redis;
pub use self::redis::{Address, Gateway, Weakness};
pub use self::signals::Signals;
pub use self::snapshot::{Location, Record};
#[cfg(test)]
pub use self::sqlite::fake;
pub use self::transaction::{Transaction, patiently, settle};
pub use self::worker::Worker;
use crate::base::time::Timestamp;
use crate::base::{backoff, random};

/// The most jobs that one gateway runs at once. Others wait in the store.
const MAX_RUNNING_JOBS: usize = 4096;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A cheap handle on the store, as one named gateway sees it.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    backend: Arc<dyn Backend>,
    /// The same, if other gateways may share it.
    redis: Option<Arc<Redis>>,
    gateway: String,
    /// 0 until it has joined, so that a mere command takes no job from the others.
    capacity: AtomicUsize,
    is_leaving: AtomicBool,
    superseded: CancellationToken,
    /// Until when the others are sure to count it as up.
    sure_until: watch::Sender<Instant>,
    running: AtomicUsize,
    /// Bounded by `MAX_RUNNING_JOBS`, since only claimed jobs enter it.
    claimed: mpsc::UnboundedSender<Claimed>,
    signals: broadcast::Sender<Arc<str>>,
    commits: watch::Sender<u64>,
    last_commit_failed: AtomicBool,
    urgent: watch::Sender<urgent::Pending>,
}

impl Store {
    /// The caller makes sure that no other gateway has the file open.
    pub fn sqlite(file: &Path, gateway: &str) -> anyhow::Result<(Self, Worker)> {
        Ok(Self::over(
            Arc::new(sqlite::Sqlite::open(file)?),
            None,
            gateway,
        ))
    }

    /// It runs no job before [`Self::join`].
    pub async fn redis(address: &Address, gateway: &str) -> anyhow::Result<(Self, Worker)> {
        let redis = Arc::new(Redis::connect(address).await?);
        Ok(Self::over(redis.clone(), Some(redis), gateway))
    }

    fn over(backend: Arc<dyn Backend>, redis: Option<Arc<Redis>>, gateway: &str) -> (Self, Worker) {
        let (claimed, jobs) = mpsc::unbounded_channel();
        let signals = broadcast::Sender::new(64);
        let store = Self(Arc::new(Shared {
            backend,
            redis,
            gateway: gateway.into(),
            capacity: 0.into(),
            is_leaving: false.into(),
            superseded: CancellationToken::new(),
            sure_until: watch::Sender::new(Instant::now()),
            running: 0.into(),
            claimed,
            signals,
            commits: watch::Sender::new(0),
            last_commit_failed: false.into(),
            urgent: watch::Sender::default(),
        }));
        (store.clone(), Worker::new(store, jobs))
    }

    pub fn begin(&self) -> Transaction<'_> {
        Transaction::new(self)
    }

    /// Reads a document that no commit will depend on. See [`Transaction::read`] for one that does.
    pub async fn get<T: DeserializeOwned>(
        &self,
        key: &(impl KeyOf<T> + ?Sized),
    ) -> Result<Option<T>> {
        let key = key.name();
        let document = self.0.backend.get(key, Timestamp::now()).await?;
        document
            .map(|document| format::decode(key, &document.value))
            .transpose()
    }

    /// Up to `most` documents whose keys start with `prefix` and sort after `after`, in key order.
    pub async fn list<T: DeserializeOwned>(
        &self,
        prefix: &(impl KeyOf<T> + ?Sized),
        after: &str,
        most: usize,
    ) -> Result<Vec<(String, T)>> {
        let prefix = prefix.name();
        let page = self
            .0
            .backend
            .list(prefix, after, most, Timestamp::now())
            .await?;
        page.into_iter()
            .map(|(key, value)| format::decode(&key, &value).map(|value| (key, value)))
            .collect()
    }

    /// Every document whose key starts with `prefix`, read a page at a time.
    pub fn each<'a, T: DeserializeOwned + Send + 'a>(
        &'a self,
        prefix: &'a (impl KeyOf<T> + ?Sized),
    ) -> BoxStream<'a, Result<(String, T)>> {
        const PAGE: usize = 500;
        let pages = stream::try_unfold(Some(String::new()), move |after| async move {
            let Some(after) = after else {
                return Ok::<_, Error>(None);
            };
            if !after.is_empty() {
                // SQLite's reads never wait, so a long scan would keep the thread from everything
                // else.
                tokio::task::yield_now().await;
            }
            let page = self.list::<T>(prefix, &after, PAGE).await?;
            let next = page.get(PAGE - 1).map(|(key, _)| key.clone());
            Ok(Some((stream::iter(page).map(Ok), next)))
        });
        pages.try_flatten().boxed()
    }

    /// The entries of a log that are numbered above `after` and up to `last`. The first entry is
    /// number 1.
    pub async fn entries<T: DeserializeOwned>(
        &self,
        log: &(impl KeyOf<T> + ?Sized),
        after: u64,
        last: u64,
    ) -> Result<Vec<(u64, T)>> {
        let log = log.name();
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

    /// The first `most` jobs of a queue, the running one included.
    pub async fn queued<T: DeserializeOwned>(&self, queue: &str, most: usize) -> Result<Vec<T>> {
        self.0
            .backend
            .queued(queue, most)
            .await?
            .iter()
            .map(|payload| format::decode(queue, payload))
            .collect()
    }

    /// Applies all of `commit` durably or none of it, and starts the jobs that it made runnable.
    pub async fn commit(&self, commit: Commit) -> Result<()> {
        if commit.is_empty() {
            return Ok(());
        }
        let store = self.clone();
        // On a task of its own: if the caller is cancelled, the claimed jobs must still reach the
        // worker.
        let applied = tokio::spawn(async move {
            let signals = commit.signals.clone();
            let outcome = store.0.backend.commit(commit, store.claim()).await;
            if matches!(outcome, Ok(_) | Err(Error::Unavailable(_))) {
                store
                    .0
                    .last_commit_failed
                    .store(outcome.is_err(), Ordering::Relaxed);
                signals.iter().for_each(|topic| store.raise(topic));
                store.0.commits.send_modify(|count| *count += 1);
            }
            store.hand_over(outcome)
        });
        applied
            .await
            .unwrap_or_else(|error| Err(Error::unavailable(error)))
    }

    /// Counts this gateway's commits, for whoever shows the state and wants to know when to look
    /// again.
    pub fn commits(&self) -> watch::Receiver<u64> {
        self.0.commits.subscribe()
    }

    fn claim(&self) -> Claim {
        let works = !self.is_shared() || self.0.capacity.load(Ordering::Relaxed) > 0;
        Claim {
            gateway: self.0.gateway.clone(),
            token: random::id(),
            now: Timestamp::now(),
            most: if works {
                MAX_RUNNING_JOBS.saturating_sub(self.0.running.load(Ordering::Relaxed))
            } else {
                0
            },
            is_leaving: self.0.is_leaving.load(Ordering::Relaxed),
        }
    }

    fn hand_over(&self, outcome: Result<Claimed>) -> Result<()> {
        let (claimed, result) = match outcome {
            Ok(claimed) => (claimed, Ok(())),
            // Only the reply may have been lost, so look for jobs that nobody knows about.
            Err(error @ Error::Unavailable(_)) => (
                Claimed {
                    jobs: Vec::new(),
                    next_due: Some(Timestamp::now() + backoff::after(2)),
                },
                Err(error),
            ),
            Err(error) => return Err(error),
        };
        if !claimed.jobs.is_empty() || claimed.next_due.is_some() {
            self.0
                .running
                .fetch_add(claimed.jobs.len(), Ordering::Relaxed);
            // Without a worker the gateway is ending, and the leases end with it.
            let _ = self.0.claimed.send(claimed);
        }
        result
    }
}
