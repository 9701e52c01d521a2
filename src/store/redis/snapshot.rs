//! All of botfleet's keys, out and in. Each is one run of the script, which nothing can come
//! between.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{Address, Redis};
use crate::base::random;
use crate::base::time::{MINUTE, Timestamp};
use crate::store::Record;

const TIMEOUT: Duration = MINUTE.saturating_mul(5);

type Row = (String, String, Option<i64>, String, String, String);

impl Redis {
    pub async fn export(
        address: &Address,
        mut keep: impl FnMut(Record) -> Result<()>,
    ) -> Result<()> {
        let rows: Vec<Row> = Self::connect_waiting(address, TIMEOUT)
            .await?
            .run("export", Value::Null)
            .await?;
        for (kind, name, given, value, placement, queue) in rows {
            let number = given.unwrap_or(0);
            keep(match kind.as_str() {
                "document" => Record::Document {
                    key: name,
                    value,
                    expires: given.map(Timestamp),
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
            })?;
        }
        Ok(())
    }

    pub async fn is_empty(address: &Address) -> Result<bool> {
        Ok(Self::connect_waiting(address, TIMEOUT)
            .await?
            .run("is_empty", Value::Null)
            .await?)
    }

    pub async fn replace(address: &Address, records: Vec<Record>) -> Result<()> {
        let redis = Self::connect_waiting(address, TIMEOUT).await?;
        let mut running: Vec<String> = redis.run("running", json!(Timestamp::now())).await?;
        running.sort();
        ensure!(
            running.is_empty(),
            "these gateways are running on this Redis: {}. End them first",
            running.join(", ")
        );
        let request = json!({"version": random::id(), "records": records});
        drop(records);
        Ok(redis.run("replace", request).await?)
    }
}
