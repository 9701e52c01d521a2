//! The Redis back end, which also works with Valkey. Everything that must be atomic is in one Lua
//! script, made of the `.lua` files in this folder. `data.lua` describes the keys.

mod inspect;
mod membership;
mod snapshot;

use std::sync::OnceLock;
use std::time::Duration;

use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{Client, Cmd, FromRedisValue, IntoConnectionInfo, Script, TlsCertificates, cmd};
use serde_json::json;

pub use self::inspect::RedisRisk;
pub use self::membership::{GatewayStatus, Heartbeat, Notice};
use super::backend::{
    Backend, BackendFuture, Claim, ClaimedJobs, Document, DocumentPage, LEASE_DURATION,
};
use super::{Commit, Error, Result};
use crate::base::secret::Secret;
use crate::base::time::Timestamp;

/// The version of the layout of the keys. A store with a higher one is refused.
const FORMAT_VERSION: u32 = 1;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const SCRIPT: &str = concat!(
    include_str!("data.lua"),
    include_str!("jobs.lua"),
    include_str!("operations.lua"),
    include_str!("snapshot.lua")
);

/// How to reach a fleet's data in Redis.
#[derive(Clone, Debug, PartialEq)]
pub struct RedisAddress {
    pub url: Secret,
    pub password: Option<Secret>,
    /// Root certificates in PEM, trusted in place of the system's.
    pub certificates: Option<String>,
    /// Starts the name of every key, so that several fleets can share a server.
    pub prefix: String,
}

/// A connection to the store, which reconnects when it breaks.
pub struct Redis {
    client: Client,
    connection: ConnectionManager,
    script: Script,
    key_prefix: String,
    /// Includes the database's number, because all databases of a server share their channels.
    channel_prefix: String,
    /// The gateway's name and a random id of this process, once it has joined.
    identity: OnceLock<(String, String)>,
}

impl Redis {
    pub async fn connect(address: &RedisAddress) -> anyhow::Result<Self> {
        Self::connect_with_timeout(address, REQUEST_TIMEOUT).await
    }

    async fn connect_with_timeout(
        address: &RedisAddress,
        response_timeout: Duration,
    ) -> anyhow::Result<Self> {
        let mut info = address.url.expose().into_connection_info()?;
        if let Some(password) = &address.password {
            let login = info
                .redis_settings()
                .clone()
                .set_password(password.expose());
            info = info.set_redis_settings(login);
        }
        let key_prefix = format!("{}:", address.prefix);
        let channel_prefix = format!("{}:{}:", address.prefix, info.redis_settings().db());

        let client = match &address.certificates {
            Some(pem) => {
                let certificates = TlsCertificates {
                    client_tls: None,
                    root_cert: Some(pem.clone().into_bytes()),
                };
                Client::build_with_tls(info, certificates)?
            }
            None => Client::open(info)?,
        };
        // Callers have their own schedules for trying again.
        let settings = ConnectionManagerConfig::new()
            .set_connection_timeout(Some(REQUEST_TIMEOUT))
            .set_response_timeout(Some(response_timeout))
            .set_number_of_retries(0);
        let connection = ConnectionManager::new_with_config(client.clone(), settings).await?;
        let redis = Self {
            client,
            connection,
            script: Script::new(SCRIPT),
            key_prefix,
            channel_prefix,
            identity: OnceLock::new(),
        };

        // Running any operation fails early on a newer store or a missing password.
        redis.gateways().await?;
        Ok(redis)
    }

    async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        command
            .query_async(&mut self.connection.clone())
            .await
            .map_err(Error::unavailable)
    }

    /// Runs one of the `operations` of the script.
    async fn run<T: FromRedisValue>(
        &self,
        operation: &str,
        argument: serde_json::Value,
    ) -> Result<T> {
        let mut call = self.script.arg(&self.key_prefix);
        call.arg(&self.channel_prefix)
            .arg(FORMAT_VERSION)
            .arg(LEASE_DURATION.as_secs() * 1000)
            .arg(operation)
            .arg(argument.to_string())
            .arg(self.identity.get());
        call.invoke_async(&mut self.connection.clone())
            .await
            .map_err(Error::unavailable)
    }

    /// Runs an operation that answers with claimed jobs.
    async fn run_claiming(
        &self,
        operation: &str,
        argument: serde_json::Value,
        claim: &Claim,
    ) -> Result<ClaimedJobs> {
        let (status, jobs, next_due): (String, Vec<(String, String)>, Option<i64>) =
            self.run(operation, argument).await?;
        match status.as_str() {
            "lease" => Err(Error::LeaseLost),
            "conflict" => Err(Error::Conflict),
            _ => Ok(ClaimedJobs {
                jobs: jobs
                    .into_iter()
                    .map(|(queue, payload)| claim.job(queue, payload))
                    .collect(),
                next_due: next_due.map(Timestamp),
            }),
        }
    }
}

impl Backend for Redis {
    fn get<'a>(&'a self, key: &'a str, now: Timestamp) -> BackendFuture<'a, Option<Document>> {
        Box::pin(async move {
            let mut command = cmd("HMGET");
            command.arg(format!("{}doc:{key}", self.key_prefix));
            command.arg(&["version", "value", "expires"]);
            let fields: (Option<String>, Option<String>, Option<i64>) =
                self.query(&command).await?;

            let (Some(version), Some(value), expires) = fields else {
                return Ok(None);
            };
            if expires.is_some_and(|expires| expires <= now.0) {
                return Ok(None);
            }
            Ok(Some(Document { version, value }))
        })
    }

    fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: &'a str,
        limit: usize,
        now: Timestamp,
    ) -> BackendFuture<'a, DocumentPage> {
        // The strings are compared here, because Lua compares them by the server's locale.
        let request = json!({
            "prefix": prefix,
            "from": prefix.max(after),
            "resume": after >= prefix,
            "limit": limit,
            "now": now,
        });
        Box::pin(self.run("list", request))
    }

    fn entries<'a>(
        &'a self,
        log: &'a str,
        after: u64,
        last: u64,
    ) -> BackendFuture<'a, Vec<(u64, String)>> {
        Box::pin(async move {
            let key = format!("{}log:{log}", self.key_prefix);
            let entries: Vec<redis::Value> = self
                .query(cmd("XRANGE").arg(key).arg(after + 1).arg(last))
                .await?;
            let entries: Option<_> = entries.into_iter().map(parse_log_entry).collect();
            entries.ok_or_else(|| Error::Unreadable {
                key: log.into(),
                reason: "another program wrote to it".into(),
            })
        })
    }

    fn counter<'a>(&'a self, name: &'a str) -> BackendFuture<'a, i64> {
        Box::pin(async move {
            let key = format!("{}count:{name}", self.key_prefix);
            let value: Option<i64> = self.query(cmd("GET").arg(key)).await?;
            Ok(value.unwrap_or(0))
        })
    }

    fn queued<'a>(&'a self, queue: &'a str, limit: usize) -> BackendFuture<'a, Vec<String>> {
        Box::pin(async move {
            let Some(last) = limit.checked_sub(1) else {
                return Ok(Vec::new());
            };
            let key = format!("{}queue:{queue}", self.key_prefix);
            let jobs: Vec<String> = self.query(cmd("LRANGE").arg(key).arg(0).arg(last)).await?;
            let payloads = jobs.iter().filter_map(|job| {
                let (_placement, payload) = job.split_once('\n')?;
                Some(payload.to_owned())
            });
            Ok(payloads.collect())
        })
    }

    fn commit(&self, commit: Commit, claim: Claim) -> BackendFuture<'_, ClaimedJobs> {
        Box::pin(async move {
            self.run_claiming("commit", json!({"commit": commit, "claim": claim}), &claim)
                .await
        })
    }

    fn claim(&self, claim: Claim) -> BackendFuture<'_, ClaimedJobs> {
        Box::pin(async move { self.run_claiming("claim", json!(claim), &claim).await })
    }

    fn release<'a>(&'a self, gateway: &'a str) -> BackendFuture<'a, ()> {
        Box::pin(self.run("release", json!(gateway)))
    }
}

/// The number and value of a stream entry, or `None` if the script did not write it.
fn parse_log_entry(entry: redis::Value) -> Option<(u64, String)> {
    let (id, (_field, value)): (String, (String, String)) = redis::from_redis_value(entry).ok()?;
    let number = id.strip_suffix("-0")?.parse().ok()?;
    Some((number, value))
}
