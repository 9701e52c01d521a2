//! The interface that a database must provide, which SQLite and Redis implement.
//!
//! The time is always passed in, so the conformance suite needs no clock.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::Serialize;

use super::{Commit, Job, Lease, Result};
use crate::base::time::Timestamp;

/// How long a lease stays valid after its gateway has stopped renewing it.
pub const LEASE_DURATION: Duration = Duration::from_secs(15);

/// What each method of a [`Backend`] returns.
pub type BackendFuture<'a, T> = BoxFuture<'a, Result<T>>;

/// A database. It sees keys and values only as strings; [`super::Store`] gives them their types.
pub trait Backend: Send + Sync {
    /// The document at `key`, unless it has expired by `now`.
    fn get<'a>(&'a self, key: &'a str, now: Timestamp) -> BackendFuture<'a, Option<Document>>;

    /// Up to `limit` documents whose keys start with `prefix` and sort after `after`, in key order.
    fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: &'a str,
        limit: usize,
        now: Timestamp,
    ) -> BackendFuture<'a, DocumentPage>;

    /// The entries of a log that are numbered above `after` and up to `last`.
    fn entries<'a>(
        &'a self,
        log: &'a str,
        after: u64,
        last: u64,
    ) -> BackendFuture<'a, Vec<(u64, String)>>;

    /// The value of a counter, which is 0 until something is added.
    fn counter<'a>(&'a self, name: &'a str) -> BackendFuture<'a, i64>;

    /// The payloads of the first `limit` jobs of a queue.
    fn queued<'a>(&'a self, queue: &'a str, limit: usize) -> BackendFuture<'a, Vec<String>>;

    /// Applies a commit, then claims jobs from the queues that it touched.
    fn commit(&self, commit: Commit, claim: Claim) -> BackendFuture<'_, ClaimedJobs>;

    /// Moves due timers to their queues, then claims jobs from every queue.
    fn claim(&self, claim: Claim) -> BackendFuture<'_, ClaimedJobs>;

    /// Ends every lease of a gateway.
    fn release<'a>(&'a self, gateway: &'a str) -> BackendFuture<'a, ()>;

    /// Describes any damage that has been found, and how to restore the store.
    fn damage(&self) -> Option<String> {
        None
    }

    /// Whether the database's file was deleted, emptied or replaced since it was opened.
    fn is_file_lost(&self) -> bool {
        false
    }
}

/// One page of a listing: keys with their encoded values.
pub type DocumentPage = Vec<(String, String)>;

/// An encoded value, with the version that its last write gave it.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub version: String,
    pub value: String,
}

/// A gateway's offer to run jobs. Each job that it gets is leased to it under `token`.
#[derive(Serialize)]
pub struct Claim {
    pub gateway: String,
    pub token: String,
    pub now: Timestamp,
    pub max_jobs: usize,
    /// The gateway is shutting down, and takes a job only if no other gateway can.
    pub is_leaving: bool,
}

impl Claim {
    /// The first job of `queue`, leased under this claim.
    pub fn job(&self, queue: String, payload: String) -> Job {
        Job {
            lease: Lease {
                queue,
                token: self.token.clone(),
            },
            payload,
        }
    }
}

/// What a [`Claim`] got.
#[derive(Debug, Default)]
pub struct ClaimedJobs {
    pub jobs: Vec<Job>,
    /// When the next job or timer that was seen but not claimed becomes due. The gateway claims
    /// again at that time, so it need not poll.
    pub next_due: Option<Timestamp>,
}

impl ClaimedJobs {
    /// No jobs, and a request to claim again at `due`.
    pub fn retry_at(due: Timestamp) -> Self {
        Self {
            jobs: Vec::new(),
            next_due: Some(due),
        }
    }
}

/// The earlier of two times, either of which may be absent.
pub fn earliest(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}
