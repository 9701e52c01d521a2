//! What about a Redis could cost data.

use std::collections::HashMap;

use redis::cmd;

use super::Redis;
use crate::base::time::Timestamp;
use crate::store::{Result, Store};

/// Leases are timed by the gateways' clocks, with this much to spare.
const MAX_SKEW_MS: i64 = 1000;

#[derive(Debug, PartialEq)]
pub enum Weakness {
    Evicts(String),
    NoAppendOnlyFile,
    /// With its `appendfsync`, or `None` if it will not say.
    SyncsLate(Option<String>),
    NoPassword,
    ClockDiffers {
        seconds: i64,
    },
}

impl Store {
    pub async fn weaknesses(&self) -> Result<Vec<Weakness>> {
        match &self.0.redis {
            Some(redis) => redis.weaknesses().await,
            None => Ok(Vec::new()),
        }
    }
}

impl Redis {
    async fn weaknesses(&self) -> Result<Vec<Weakness>> {
        let info: String = self.query(&cmd("INFO")).await?;
        let told: HashMap<_, _> = info
            .lines()
            .filter_map(|line| line.split_once(':'))
            .collect();
        // Hosted services often forbid CONFIG.
        let sync = self
            .query::<(String, String)>(cmd("CONFIG").arg("GET").arg("appendfsync"))
            .await
            .ok()
            .map(|it| it.1);
        let before = Timestamp::now();
        let (seconds, micros): (i64, i64) = self.query(&cmd("TIME")).await?;
        let theirs = seconds * 1000 + micros / 1000;
        let skew = theirs - theirs.clamp(before.0, Timestamp::now().0.max(before.0));

        let (policy, persists) = (
            told.get("maxmemory_policy"),
            told.get("aof_enabled") == Some(&"1"),
        );
        let found = [
            policy
                .filter(|policy| **policy != "noeviction")
                .map(|policy| Weakness::Evicts(policy.to_string())),
            (!persists).then_some(Weakness::NoAppendOnlyFile),
            (persists && sync.as_deref() != Some("always")).then_some(Weakness::SyncsLate(sync)),
            self.client
                .get_connection_info()
                .redis_settings()
                .password()
                .is_none()
                .then_some(Weakness::NoPassword),
            (skew.abs() > MAX_SKEW_MS).then_some(Weakness::ClockDiffers {
                seconds: skew / 1000,
            }),
        ];
        Ok(found.into_iter().flatten().collect())
    }
}
