//! The `[store]` table: whether the fleet's data is in SQLite or in Redis, and how long it is kept.

use reqwest::Url;
use serde::Deserialize;

use super::source::Source;
use super::{Error, endpoint};
use crate::base::secret::Secret;
use crate::store::RedisAddress;

const REDIS_PORT: u16 = 6379;
const DEFAULT_PREFIX: &str = "botfleet";
const MAX_NAME_CHARS: usize = 64;
const DEFAULT_KEEP_ENTRIES: u64 = 5000;
const MIN_KEEP_ENTRIES: u64 = 1000;
const DEFAULT_KEEP_DAYS: u32 = 400;
const MIN_KEEP_DAYS: u32 = 30;
const MAX_KEEP_DAYS: u32 = 36_500;

/// Where the store is, and how much it keeps.
#[derive(Debug)]
pub struct StoreSettings {
    /// If this is not set, the store is SQLite.
    pub redis: Option<RedisAddress>,
    /// How many entries each transcript and history keeps.
    pub keep_entries: u64,
    /// How long idle conversations and the ledger are kept.
    pub keep_days: u32,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    url: Option<String>,
    password: Option<String>,
    ca_file: Option<String>,
    prefix: Option<String>,
    keep_entries: Option<u64>,
    keep_days: Option<u32>,
}

/// Checks an optional name that becomes part of a Redis key or channel.
pub(super) fn check_name(source: &Source, key: &str, name: Option<&str>) -> Result<(), Error> {
    let Some(name) = name else { return Ok(()) };
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    if !(1..=MAX_NAME_CHARS).contains(&name.len()) || !name.chars().all(is_allowed) {
        let fix = format!("write 1 to {MAX_NAME_CHARS} letters, digits, `_`, `-` or `.`");
        return Err(source.error(key, fix));
    }
    Ok(())
}

impl StoreSettings {
    /// The port of a Redis that has no password.
    pub(super) fn unprotected_port(&self) -> Option<u16> {
        let redis = self.redis.as_ref()?;
        let url = Url::parse(redis.url.expose()).ok()?;
        let password = match &redis.password {
            Some(password) => password.expose(),
            None => url.password().unwrap_or_default(),
        };
        password
            .is_empty()
            .then(|| url.port().unwrap_or(REDIS_PORT))
    }

    pub(super) fn check(source: &Source, table: Table) -> Result<Self, Error> {
        let keep_entries = table.keep_entries.unwrap_or(DEFAULT_KEEP_ENTRIES);
        if keep_entries < MIN_KEEP_ENTRIES {
            let fix = format!("write {MIN_KEEP_ENTRIES} or more");
            return Err(source.error("store.keep_entries", fix));
        }
        let keep_days = table.keep_days.unwrap_or(DEFAULT_KEEP_DAYS);
        source.check_range("store.keep_days", keep_days, MIN_KEEP_DAYS..=MAX_KEEP_DAYS)?;

        Ok(Self {
            redis: check_redis(source, table)?,
            keep_entries,
            keep_days,
        })
    }
}

fn check_redis(source: &Source, table: Table) -> Result<Option<RedisAddress>, Error> {
    let Some(url) = table.url else {
        if table.password.is_some() || table.ca_file.is_some() || table.prefix.is_some() {
            let problem = "missing; `password`, `ca_file` and `prefix` are for Redis";
            return Err(source.error("store.url", problem));
        }
        return Ok(None);
    };
    let Some(parsed) = endpoint::parse_url(&url, &["redis", "rediss"]) else {
        let fix = "write it like \"redis://host:6379\", or remove it to use SQLite";
        return Err(source.error("store.url", fix));
    };

    let certificates = match table.ca_file {
        Some(file) => Some(read_certificates(source, &file, &parsed)?),
        None => None,
    };
    let address = RedisAddress {
        certificates,
        url: Secret::new(url),
        password: table.password.map(Secret::new),
        prefix: table.prefix.unwrap_or_else(|| DEFAULT_PREFIX.into()),
    };
    check_name(source, "store.prefix", Some(&address.prefix))?;
    Ok(Some(address))
}

fn read_certificates(source: &Source, file: &str, url: &Url) -> Result<String, Error> {
    if url.scheme() != "rediss" {
        return Err(source.error("store.ca_file", "it needs a URL that begins with rediss://"));
    }
    source.read_certificates("store.ca_file", file)
}
