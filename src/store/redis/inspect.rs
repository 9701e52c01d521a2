//! Finds settings of a Redis server that could lose or expose data, for `botfleet doctor`.

use std::collections::HashMap;

use redis::cmd;

use super::Redis;
use crate::base::time::Timestamp;
use crate::store::{Result, Store};

/// Leases are timed by the gateways' clocks, with this much to spare.
const MAX_CLOCK_SKEW_MS: i64 = 1000;

/// Something about a Redis server that puts the fleet's data at risk.
#[derive(Debug, PartialEq)]
pub enum RedisRisk {
    /// It deletes keys when its memory is full. Holds its `maxmemory-policy`.
    Evicts(String),
    NoAppendOnlyFile,
    /// It does not sync each write. Holds its `appendfsync`, or `None` if it will not say.
    SyncsLate(Option<String>),
    NoPassword,
    ClockDiffers {
        seconds: i64,
    },
}

impl Store {
    /// Empty on SQLite.
    pub async fn redis_risks(&self) -> Result<Vec<RedisRisk>> {
        match &self.0.redis {
            Some(redis) => redis.risks().await,
            None => Ok(Vec::new()),
        }
    }
}

impl Redis {
    async fn risks(&self) -> Result<Vec<RedisRisk>> {
        let info: String = self.query(&cmd("INFO")).await?;
        let info: HashMap<_, _> = info
            .lines()
            .filter_map(|line| line.split_once(':'))
            .collect();
        let sync_policy = self.sync_policy().await;
        let skew_ms = self.clock_skew_ms().await?;
        let settings = self.client.get_connection_info().redis_settings();

        let mut risks = Vec::new();
        if let Some(&policy) = info.get("maxmemory_policy")
            && policy != "noeviction"
        {
            risks.push(RedisRisk::Evicts(policy.into()));
        }
        if info.get("aof_enabled") != Some(&"1") {
            risks.push(RedisRisk::NoAppendOnlyFile);
        } else if sync_policy.as_deref() != Some("always") {
            risks.push(RedisRisk::SyncsLate(sync_policy));
        }
        if settings.password().is_none() {
            risks.push(RedisRisk::NoPassword);
        }
        if skew_ms.abs() > MAX_CLOCK_SKEW_MS {
            risks.push(RedisRisk::ClockDiffers {
                seconds: skew_ms / 1000,
            });
        }
        Ok(risks)
    }

    /// `None` if the server will not say: hosted services often forbid `CONFIG`.
    async fn sync_policy(&self) -> Option<String> {
        let reply = self
            .query(cmd("CONFIG").arg("GET").arg("appendfsync"))
            .await;
        let (_name, policy): (String, String) = reply.ok()?;
        Some(policy)
    }

    /// How far the server's clock is ahead of ours, beyond what the round trip explains.
    async fn clock_skew_ms(&self) -> Result<i64> {
        let sent_at = Timestamp::now();
        let (seconds, micros): (i64, i64) = self.query(&cmd("TIME")).await?;
        let received_at = Timestamp::now().max(sent_at);
        let server_ms = seconds * 1000 + micros / 1000;
        Ok(server_ms - server_ms.clamp(sent_at.0, received_at.0))
    }
}
