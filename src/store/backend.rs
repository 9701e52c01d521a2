//! What a database must provide. Time is always passed in, so the conformance suite needs no clock.

use std::fmt::Display;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Commit, Result, format};
use crate::base::time::Timestamp;

/// How long a lease outlives a gateway that has stopped renewing it.
pub const LEASE: Duration = Duration::from_secs(15);

pub type Reply<'a, T> = BoxFuture<'a, Result<T>>;

pub trait Backend: Send + Sync {
    fn get<'a>(&'a self, key: &'a str, now: Timestamp) -> Reply<'a, Option<Document>>;
    fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: &'a str,
        most: usize,
        now: Timestamp,
    ) -> Reply<'a, Page>;
    fn entries<'a>(&'a self, log: &'a str, after: u64, last: u64) -> Reply<'a, Vec<(u64, String)>>;
    fn counter<'a>(&'a self, name: &'a str) -> Reply<'a, i64>;
    fn queued<'a>(&'a self, queue: &'a str, most: usize) -> Reply<'a, Vec<String>>;
    /// Applies a commit, then claims from the queues that it touched.
    fn commit(&self, commit: Commit, claim: Claim) -> Reply<'_, Claimed>;
    /// Moves due timers to their queues, then claims from every queue.
    fn claim(&self, claim: Claim) -> Reply<'_, Claimed>;
    /// Ends every lease of a gateway.
    fn release<'a>(&'a self, gateway: &'a str) -> Reply<'a, ()>;
    /// What is known to be damaged, with the way to restore it.
    fn damage(&self) -> Option<String> {
        None
    }
    fn is_file_lost(&self) -> bool {
        false
    }
}

/// Keys with their values.
pub type Page = Vec<(String, String)>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a document changed while it was being decided on")]
    Conflict,
    #[error("the job's lease has ended")]
    LeaseLost,
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("the stored value `{key}` cannot be read: {reason}")]
    Unreadable { key: String, reason: String },
}

impl Error {
    pub(super) fn unavailable(cause: impl Display) -> Self {
        Self::Unavailable(cause.to_string())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub version: String,
    pub value: String,
}

/// The right to run the first job of a queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease {
    pub(super) queue: String,
    pub(super) token: String,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub lease: Lease,
    pub(super) payload: String,
}

impl Job {
    pub fn queue(&self) -> &str {
        &self.lease.queue
    }

    pub fn payload<T: DeserializeOwned>(&self) -> Result<T> {
        format::decode(self.queue(), &self.payload)
    }
}

/// A gateway's offer to run up to `most` jobs.
#[derive(Serialize)]
pub struct Claim {
    pub gateway: String,
    pub token: String,
    pub now: Timestamp,
    pub most: usize,
    /// It takes a job only if no other gateway can.
    pub is_leaving: bool,
}

impl Claim {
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

#[derive(Debug, Default)]
pub struct Claimed {
    pub jobs: Vec<Job>,
    /// When something that was seen and left can be claimed. This is why nothing polls.
    pub next_due: Option<Timestamp>,
}

pub fn earliest(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}
