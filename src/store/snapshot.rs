//! A whole store as records that mean the same to every back end. Leases and versions are not among
//! them.

use std::path::PathBuf;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::redis::{Address, Redis};
use super::{format, sqlite};
use crate::base::time::Timestamp;

/// The entries of a log, and the jobs of a queue, come in their order.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Record {
    Document {
        key: String,
        value: String,
        expires: Option<Timestamp>,
    },
    Entry {
        log: String,
        number: i64,
        value: String,
    },
    Counter {
        name: String,
        value: i64,
    },
    Job {
        queue: String,
        placement: String,
        due: Timestamp,
        payload: String,
    },
    Timer {
        name: String,
        queue: String,
        placement: String,
        due: Timestamp,
        payload: String,
    },
}

impl Record {
    pub fn document(key: &str, value: &impl Serialize) -> Self {
        Self::Document {
            key: key.into(),
            value: format::encode(value),
            expires: None,
        }
    }

    /// `None` unless it is the document `wanted`, and holds a `T`.
    pub fn value_of<T: DeserializeOwned>(&self, wanted: &str) -> Option<T> {
        match self {
            Self::Document { key, value, .. } if key == wanted => format::decode(key, value).ok(),
            _ => None,
        }
    }
}

/// Reaches a store without being a gateway, so it claims and releases nothing.
pub enum Location {
    Sqlite(PathBuf),
    Redis(Address),
}

impl Location {
    /// Gives `keep` the store as it was at one instant, while a gateway may go on writing.
    pub async fn export(&self, keep: impl FnMut(Record) -> Result<()>) -> Result<()> {
        match self {
            Self::Sqlite(file) => sqlite::snapshot::export(file, keep),
            Self::Redis(address) => Redis::export(address, keep).await,
        }
    }

    pub async fn is_empty(&self) -> Result<bool> {
        match self {
            Self::Sqlite(file) => sqlite::snapshot::is_empty(file),
            Self::Redis(address) => Redis::is_empty(address).await,
        }
    }

    /// Leaves only `records` in the store or, if one is an error, changes nothing. No gateway may
    /// be using it.
    pub async fn replace(&self, records: impl Iterator<Item = Result<Record>>) -> Result<()> {
        match self {
            Self::Sqlite(file) => sqlite::snapshot::replace(file, records),
            Self::Redis(address) => Redis::replace(address, records.collect::<Result<_>>()?).await,
        }
    }
}
