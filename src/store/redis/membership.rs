//! What gateways on one Redis know of each other: heartbeats, and what they publish.

use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{Redis, TIMEOUT};
use crate::base::random;
use crate::base::time::Timestamp;
use crate::store::backend::Page;
use crate::store::{Error, Lease, Result};

#[derive(Serialize, Deserialize)]
pub struct Beat {
    pub version: String,
    /// The turns that it runs at once, and the jobs of any kind that it takes.
    pub capacity: usize,
    pub most: usize,
    pub is_leaving: bool,
    pub until: Timestamp,
}

#[derive(Clone, Debug, Serialize)]
pub struct Gateway {
    pub name: String,
    pub version: String,
    pub is_up: bool,
    pub jobs: usize,
    pub capacity: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// Its queue, its lease's token and its payload.
    Job(String, String, String),
    /// Who sent it, and its topic.
    Signal(String, String),
    Pulse,
}

impl Redis {
    /// Returns false if a gateway of this name is running. One that only seemed dead is refused
    /// from now on.
    pub async fn join(&self, gateway: &str) -> Result<bool> {
        let process = random::id();
        let has_joined: bool = self
            .run(
                "join",
                json!({"gateway": gateway, "process": process, "now": Timestamp::now()}),
            )
            .await?;
        Ok(has_joined && self.member.set((gateway.into(), process)).is_ok())
    }

    /// Extends leases, and returns those that are no longer held.
    pub async fn renew(&self, leases: &[Lease], now: Timestamp) -> Result<Vec<Lease>> {
        self.lost("renew", json!({"leases": leases, "now": now}))
            .await
    }

    /// Also renews. If it `is_news`, the others are told to look.
    pub async fn beat(
        &self,
        gateway: &str,
        beat: &Beat,
        leases: &[Lease],
        is_news: bool,
    ) -> Result<Vec<Lease>> {
        let (beat, now) = (json!(beat).to_string(), Timestamp::now());
        self.lost("beat", json!({"gateway": gateway, "beat": beat, "leases": leases, "now": now, "is_news": is_news}))
            .await
    }

    async fn lost(&self, operation: &str, argument: Value) -> Result<Vec<Lease>> {
        let lost: Page = self.run(operation, argument).await?;
        Ok(lost
            .into_iter()
            .map(|(queue, token)| Lease { queue, token })
            .collect())
    }

    pub async fn gateways(&self) -> Result<Vec<Gateway>> {
        let mut rows: Vec<(String, String, usize)> = self.run("gateways", Value::Null).await?;
        rows.sort();
        let read = |(name, beat, jobs): (String, String, usize)| {
            let Beat {
                version,
                capacity,
                is_leaving,
                until,
                ..
            } = serde_json::from_str(&beat).ok()?;
            Some(Gateway {
                name,
                version,
                is_up: until > Timestamp::now() && !is_leaving,
                jobs,
                capacity,
            })
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    /// Ends when its connection does.
    pub async fn notices(
        &self,
        gateway: &str,
    ) -> Result<impl Stream<Item = Notice> + Send + use<>> {
        let subscribing = async {
            let mut connection = self.client.get_async_pubsub().await?;
            connection
                .subscribe(&[
                    format!("{}all", self.channels),
                    format!("{}to:{gateway}", self.channels),
                ])
                .await?;
            Ok::<_, redis::RedisError>(connection.into_on_message())
        };
        let messages = timeout(TIMEOUT, subscribing)
            .await
            .map_err(Error::unavailable)?
            .map_err(Error::unavailable)?;
        Ok(messages.filter_map(|message| {
            std::future::ready(serde_json::from_slice(message.get_payload_bytes()).ok())
        }))
    }
}
