//! Exporting and replacing the whole content of a store, on either back end.

use std::path::PathBuf;

use anyhow::Result;

use super::redis::{Redis, RedisAddress};
use super::{SnapshotRecord, sqlite};

/// Where a store is. Its methods reach the store without acting as a gateway, so they claim and
/// release nothing.
pub enum StoreLocation {
    Sqlite(PathBuf),
    Redis(RedisAddress),
}

impl StoreLocation {
    /// Calls `on_record` with the store's content at one instant. A gateway may go on writing.
    pub async fn export(&self, on_record: impl FnMut(SnapshotRecord) -> Result<()>) -> Result<()> {
        match self {
            Self::Sqlite(file) => sqlite::snapshot::export(file, on_record),
            Self::Redis(address) => Redis::export(address, on_record).await,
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
    pub async fn replace(
        &self,
        records: impl Iterator<Item = Result<SnapshotRecord>>,
    ) -> Result<()> {
        match self {
            Self::Sqlite(file) => sqlite::snapshot::replace(file, records),
            Self::Redis(address) => Redis::replace(address, records.collect::<Result<_>>()?).await,
        }
    }
}
