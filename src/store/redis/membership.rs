//! How gateways on one Redis know of each other: heartbeats, and the notices that they publish.

use futures_util::{Stream, StreamExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{REQUEST_TIMEOUT, Redis};
use crate::base::random;
use crate::base::time::Timestamp;
use crate::store::{Error, Lease, Result};

/// What a gateway stores about itself every few seconds.
#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    pub version: String,
    /// How many turns it runs at once.
    pub capacity: usize,
    /// How many jobs of any kind it runs at once.
    #[serde(rename = "most")]
    pub max_jobs: usize,
    pub is_leaving: bool,
    /// The gateway counts as down from this time on.
    pub until: Timestamp,
}

/// One gateway, as its last heartbeat describes it.
#[derive(Clone, Debug, Serialize)]
pub struct GatewayStatus {
    pub name: String,
    pub version: String,
    pub is_up: bool,
    /// How many leases it holds.
    pub jobs: usize,
    pub capacity: usize,
}

/// A message that the script publishes to gateways.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    /// A job that was leased to this gateway: its queue, its lease's token and its payload.
    Job(String, String, String),
    /// A signal: the gateway that sent it, and its topic.
    Signal(String, String),
    /// The echo of this gateway's own heartbeat.
    Pulse,
}

impl Redis {
    /// Registers this process as `gateway`, or returns false if a gateway of that name is running.
    /// If an earlier process of that name only seemed dead, the script refuses it from now on.
    pub async fn join(&self, gateway: &str) -> Result<bool> {
        let process = random::id();
        let request = json!({"gateway": gateway, "process": process, "now": Timestamp::now()});
        let has_joined: bool = self.run("join", request).await?;
        if !has_joined {
            return Ok(false);
        }
        Ok(self.identity.set((gateway.into(), process)).is_ok())
    }

    /// Extends leases, and returns those that are no longer held.
    pub async fn renew(&self, leases: &[Lease], now: Timestamp) -> Result<Vec<Lease>> {
        self.run_renewing("renew", json!({"leases": leases, "now": now}))
            .await
    }

    /// Stores a heartbeat, and then does what [`Self::renew`] does. With `notify_others`, the other
    /// gateways read the store again at once.
    pub async fn send_heartbeat(
        &self,
        gateway: &str,
        heartbeat: &Heartbeat,
        leases: &[Lease],
        notify_others: bool,
    ) -> Result<Vec<Lease>> {
        let request = json!({
            "gateway": gateway,
            "beat": json!(heartbeat).to_string(),
            "leases": leases,
            "now": Timestamp::now(),
            "notify_others": notify_others,
        });
        self.run_renewing("beat", request).await
    }

    /// Runs an operation that answers with the leases that are lost.
    async fn run_renewing(&self, operation: &str, argument: Value) -> Result<Vec<Lease>> {
        let lost: Vec<(String, String)> = self.run(operation, argument).await?;
        let leases = lost
            .into_iter()
            .map(|(queue, token)| Lease { queue, token });
        Ok(leases.collect())
    }

    pub async fn gateways(&self) -> Result<Vec<GatewayStatus>> {
        let mut rows: Vec<(String, String, usize)> = self.run("gateways", Value::Null).await?;
        rows.sort();

        let mut gateways = Vec::new();
        for (name, heartbeat, jobs) in rows {
            let Ok(heartbeat) = serde_json::from_str::<Heartbeat>(&heartbeat) else {
                continue;
            };
            gateways.push(GatewayStatus {
                name,
                version: heartbeat.version,
                is_up: heartbeat.until > Timestamp::now() && !heartbeat.is_leaving,
                jobs,
                capacity: heartbeat.capacity,
            });
        }
        Ok(gateways)
    }

    /// Subscribes to the notices for `gateway`. The stream ends when its connection does.
    pub async fn notices(
        &self,
        gateway: &str,
    ) -> Result<impl Stream<Item = Notice> + Send + use<>> {
        let channels = [
            format!("{}all", self.channel_prefix),
            format!("{}to:{gateway}", self.channel_prefix),
        ];
        let subscribe = async {
            let mut connection = self.client.get_async_pubsub().await?;
            connection.subscribe(&channels).await?;
            Ok::<_, redis::RedisError>(connection.into_on_message())
        };
        let messages = timeout(REQUEST_TIMEOUT, subscribe)
            .await
            .map_err(Error::unavailable)?
            .map_err(Error::unavailable)?;
        Ok(messages.filter_map(|message| {
            std::future::ready(serde_json::from_slice(message.get_payload_bytes()).ok())
        }))
    }
}
