//! A job that this gateway has claimed, and its lease.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Result, format};

/// The right to run the first job of a queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lease {
    pub(super) queue: String,
    pub(super) token: String,
}

/// A claimed job. It stays first in its queue until a commit finishes it.
#[derive(Clone, Debug)]
pub struct Job {
    pub lease: Lease,
    pub(super) payload: String,
}

impl Lease {
    pub fn queue(&self) -> &str {
        &self.queue
    }
}

impl Job {
    pub fn queue(&self) -> &str {
        &self.lease.queue
    }

    pub fn payload<T: DeserializeOwned>(&self) -> Result<T> {
        format::decode(self.queue(), &self.payload)
    }
}
