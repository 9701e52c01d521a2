//! Exports and replaces all of a fleet's keys. Each is one run of the script, so no commit can come
//! in between.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{Address, Redis};
use crate::base::random;
use crate::base::time::{MINUTE, Timestamp};
use crate::store::Record;

const SNAPSHOT_TIMEOUT: Duration = MINUTE.saturating_mul(5);

/// A record as the script exports it. [`to_record`] names the fields.
type ExportRow = (String, String, Option<i64>, String, String, String);

fn to_record(row: ExportRow) -> Result<Record> {
    let (kind, name, number, value, placement, queue) = row;
    let expires = number.map(Timestamp);
    let number = number.unwrap_or(0);
    Ok(match kind.as_str() {
        "document" => Record::Document {
            key: name,
            value,
            expires,
        },
        "entry" => Record::Entry {
            log: name,
            number,
            value,
        },
        "counter" => Record::Counter {
            name,
            value: number,
        },
        "job" => Record::Job {
            queue: name,
            placement,
            due: Timestamp(number),
            payload: value,
        },
        "timer" => Record::Timer {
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
        address: &Address,
        mut on_record: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let redis = Self::connect_with_timeout(address, SNAPSHOT_TIMEOUT).await?;
        let rows: Vec<ExportRow> = redis.run("export", Value::Null).await?;
        for row in rows {
            on_record(to_record(row)?)?;
        }
        Ok(())
    }

    pub async fn is_empty(address: &Address) -> Result<bool> {
        let redis = Self::connect_with_timeout(address, SNAPSHOT_TIMEOUT).await?;
        Ok(redis.run("is_empty", Value::Null).await?)
    }

    pub async fn replace(address: &Address, records: Vec<Record>) -> Result<()> {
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
