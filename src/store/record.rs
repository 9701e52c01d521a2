//! The content of a store as records that mean the same to every back end, for backups. Leases and
//! document versions are not among them.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Key, format};
use crate::base::time::Timestamp;

/// One item of a snapshot. The entries of a log, and the jobs of a queue, come in their order.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum SnapshotRecord {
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

impl SnapshotRecord {
    pub fn document<T: Serialize>(key: &Key<T>, value: &T) -> Self {
        Self::Document {
            key: key.as_str().into(),
            value: format::encode(value),
            expires: None,
        }
    }

    /// The value, if this record is the document `wanted` and can be decoded.
    pub fn value_of<T: DeserializeOwned>(&self, wanted: &Key<T>) -> Option<T> {
        let wanted = wanted.as_str();
        match self {
            Self::Document { key, value, .. } if key == wanted => format::decode(key, value).ok(),
            _ => None,
        }
    }
}
