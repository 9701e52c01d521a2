//! Exports and replaces all of a fleet's keys. Each is one run of the script, so no commit can come
//! in between.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{Redis, RedisAddress};
use crate::base::random;
use crate::base::time::{MINUTE, Timestamp};
use crate::store::SnapshotRecord;

const SNAPSHOT_TIMEOUT: Duration = MINUTE.saturating_mul(5);

/// A record as the script exports it. [`to_record`] names the fields.
type ExportRow = (String, String, Option<i64>, String, String, String);

fn to_record(row: ExportRow) -> Result<SnapshotRecord> {
    let (kind, name, number, value, placement, queue) = row;
    let expires = number.map(Timestamp);
    let number = number.unwrap_or(0);
    Ok(match kind.as_str() {
        "document" => SnapshotRecord::Document {
            key: name,
            value,
            expires,
        },
        "entry" => SnapshotRecord::Entry {
            log: name,
            number,
            value,
        },
        "counter" => SnapshotRecord::Counter {
            name,
            value: number,
        },
        "job" => SnapshotRecord::Job {
            queue: name,
            placement,
            due: Timestamp(number),
            payload: value,
        },
        "timer" => SnapshotRecord::Timer {
            name,
            queue,
            placement,
            due: Timestamp(number),
            payload: value,
        },
        _ => bail!("the script gave a row of the unknown kind `{kind}`"),
    })
}

impl Redis {
    pub async fn export(
        address: &RedisAddress,
        mut on_record: impl FnMut(SnapshotRecord) -> Result<()>,
    ) -> Result<()> {
        let redis = Self::connect_with_timeout(address, SNAPSHOT_TIMEOUT).await?;
        let rows: Vec<ExportRow> = redis.run("export", Value::Null).await?;
        for row in rows {
            on_record(to_record(row)?)?;
        }
        Ok(())
    }

    pub async fn is_empty(address: &RedisAddress) -> Result<bool> {
        let redis = Self::connect_with_timeout(address, SNAPSHOT_TIMEOUT).await?;
        Ok(redis.run("is_empty", Value::Null).await?)
    }

    pub async fn replace(address: &RedisAddress, records: Vec<SnapshotRecord>) -> Result<()> {
        let redis = Self::connect_with_timeout(address, SNAPSHOT_TIMEOUT).await?;
        let mut running: Vec<String> = redis.run("running", json!(Timestamp::now())).await?;
        running.sort();
        ensure!(
            running.is_empty(),
            "these gateways are running on this Redis: {}. End them first",
            running.join(", ")
        );

        let request = json!({"version": random::id(), "records": records});
        // They are the whole store, and the request holds a copy.
        drop(records);
        Ok(redis.run("replace", request).await?)
    }
}
