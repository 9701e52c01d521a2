//! The store in Redis or Valkey. `data.lua` describes the keys, and the script holds everything
//! that must be atomic.

mod inspect;
mod membership;
mod snapshot;

use std::sync::OnceLock;
use std::time::Duration;

use redis::aio::{ConnectionManager, ConnectionManagerConfig};
use redis::{Client, Cmd, FromRedisValue, IntoConnectionInfo, Script, TlsCertificates, cmd};
use serde_json::json;

pub use self::inspect::Weakness;
pub use self::membership::{Beat, Gateway, Notice};
use super::backend::{Backend, Claim, Claimed, Document, LEASE, Page, Reply};
use super::{Commit, Error, Result};
use crate::base::secret::Secret;
use crate::base::time::Timestamp;

/// Of the keys and what they hold. A store with a higher one is refused.
const FORMAT: u32 = 1;
const TIMEOUT: Duration = Duration::from_secs(2);
const SCRIPT: &str = concat!(
    include_str!("data.lua"),
    include_str!("jobs.lua"),
    include_str!("operations.lua"),
    include_str!("snapshot.lua")
);

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    pub url: Secret,
    pub password: Option<Secret>,
    /// In PEM, trusted in place of the system's.
    pub certificates: Option<String>,
    pub prefix: String,
}

pub struct Redis {
    client: Client,
    connection: ConnectionManager,
    script: Script,
    prefix: String,
    /// Channels know nothing of databases, so this names the database too.
    channels: String,
    /// Its gateway and its process, once it has joined.
    member: OnceLock<(String, String)>,
}

impl Redis {
    pub async fn connect(address: &Address) -> anyhow::Result<Self> {
        Self::connect_waiting(address, TIMEOUT).await
    }

    async fn connect_waiting(address: &Address, for_an_answer: Duration) -> anyhow::Result<Self> {
        let mut info = address.url.expose().into_connection_info()?;
        if let Some(password) = &address.password {
            let login = info
                .redis_settings()
                .clone()
                .set_password(password.expose());
            info = info.set_redis_settings(login);
        }
        let (prefix, channels) = (
            format!("{}:", address.prefix),
            format!("{}:{}:", address.prefix, info.redis_settings().db()),
        );
        let client = match address.certificates.clone().map(String::into_bytes) {
            root_cert @ Some(_) => Client::build_with_tls(
                info,
                TlsCertificates {
                    client_tls: None,
                    root_cert,
                },
            )?,
            None => Client::open(info)?,
        };
        // Callers have their own schedules for trying again.
        let settings = ConnectionManagerConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(for_an_answer))
            .set_number_of_retries(0);
        let connection = ConnectionManager::new_with_config(client.clone(), settings).await?;
        let redis = Self {
            client,
            connection,
            script: Script::new(SCRIPT),
            prefix,
            channels,
            member: OnceLock::new(),
        };
        // Any run of the script refuses a newer store, and shows a missing password.
        redis.gateways().await?;
        Ok(redis)
    }

    async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        command
            .query_async(&mut self.connection.clone())
            .await
            .map_err(Error::unavailable)
    }

    async fn run<T: FromRedisValue>(
        &self,
        operation: &str,
        argument: serde_json::Value,
    ) -> Result<T> {
        let mut call = self.script.arg(&self.prefix);
        call.arg(&self.channels)
            .arg(FORMAT)
            .arg(LEASE.as_secs() * 1000)
            .arg(operation)
            .arg(argument.to_string())
            .arg(self.member.get());
        call.invoke_async(&mut self.connection.clone())
            .await
            .map_err(Error::unavailable)
    }

    async fn run_claiming(
        &self,
        operation: &str,
        argument: serde_json::Value,
        claim: &Claim,
    ) -> Result<Claimed> {
        let (verdict, jobs, next_due): (String, Page, Option<i64>) =
            self.run(operation, argument).await?;
        match verdict.as_str() {
            "lease" => Err(Error::LeaseLost),
            "conflict" => Err(Error::Conflict),
            _ => Ok(Claimed {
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
    fn get<'a>(&'a self, key: &'a str, now: Timestamp) -> Reply<'a, Option<Document>> {
        Box::pin(async move {
            let fields = ["version", "value", "expires"];
            let (version, value, expires): (Option<String>, Option<String>, Option<i64>) = self
                .query(
                    cmd("HMGET")
                        .arg(format!("{}doc:{key}", self.prefix))
                        .arg(&fields),
                )
                .await?;
            let live = version
                .zip(value)
                .filter(|_| expires.is_none_or(|expires| expires > now.0));
            Ok(live.map(|(version, value)| Document { version, value }))
        })
    }

    fn list<'a>(
        &'a self,
        prefix: &'a str,
        after: &'a str,
        most: usize,
        now: Timestamp,
    ) -> Reply<'a, Page> {
        // Compared here, because Lua compares strings by the server's locale.
        let (from, resume) = (prefix.max(after), after >= prefix);
        Box::pin(self.run(
            "list",
            json!({"prefix": prefix, "from": from, "resume": resume, "most": most, "now": now}),
        ))
    }

    fn entries<'a>(&'a self, log: &'a str, after: u64, last: u64) -> Reply<'a, Vec<(u64, String)>> {
        Box::pin(async move {
            let entries: Vec<redis::Value> = self
                .query(
                    cmd("XRANGE")
                        .arg(format!("{}log:{log}", self.prefix))
                        .arg(after + 1)
                        .arg(last),
                )
                .await?;
            let numbered = entries.into_iter().map(|entry| {
                let (id, (_, value)): (String, (String, String)) =
                    redis::from_redis_value(entry).ok()?;
                Some((id.strip_suffix("-0")?.parse().ok()?, value))
            });
            let foreign = || Error::Unreadable {
                key: log.into(),
                reason: "another program wrote to it".into(),
            };
            numbered.collect::<Option<_>>().ok_or_else(foreign)
        })
    }

    fn counter<'a>(&'a self, name: &'a str) -> Reply<'a, i64> {
        Box::pin(async move {
            let value: Option<i64> = self
                .query(cmd("GET").arg(format!("{}count:{name}", self.prefix)))
                .await?;
            Ok(value.unwrap_or(0))
        })
    }

    fn queued<'a>(&'a self, queue: &'a str, most: usize) -> Reply<'a, Vec<String>> {
        Box::pin(async move {
            let Some(last) = most.checked_sub(1) else {
                return Ok(Vec::new());
            };
            let jobs: Vec<String> = self
                .query(
                    cmd("LRANGE")
                        .arg(format!("{}queue:{queue}", self.prefix))
                        .arg(0)
                        .arg(last),
                )
                .await?;
            Ok(jobs
                .iter()
                .filter_map(|job| Some(job.split_once('\n')?.1.to_owned()))
                .collect())
        })
    }

    fn commit(&self, commit: Commit, claim: Claim) -> Reply<'_, Claimed> {
        Box::pin(async move {
            self.run_claiming("commit", json!({"commit": commit, "claim": claim}), &claim)
                .await
        })
    }

    fn claim(&self, claim: Claim) -> Reply<'_, Claimed> {
        Box::pin(async move { self.run_claiming("claim", json!(claim), &claim).await })
    }

    fn release<'a>(&'a self, gateway: &'a str) -> Reply<'a, ()> {
        Box::pin(self.run("release", json!(gateway)))
    }
}
