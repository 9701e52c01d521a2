//! `[store]`.

use serde::Deserialize;

use super::source::Source;
use super::{Error, endpoint, files};
use crate::base::secret::Secret;
use crate::store::Address;

const REDIS_PORT: u16 = 6379;

#[derive(Debug)]
pub struct Storage {
    /// With none, it is SQLite.
    pub redis: Option<Address>,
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

/// For what becomes part of a key or a channel.
pub(super) fn plain_name(
    source: &Source,
    key: &str,
    name: Option<String>,
) -> Result<Option<String>, Error> {
    let is_plain = |name: &String| {
        (1..=64).contains(&name.len())
            && name
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "_-.".contains(it))
    };
    match name {
        Some(name) if !is_plain(&name) => {
            Err(source.error(key, "write 1 to 64 letters, digits, `_`, `-` or `.`"))
        }
        name => Ok(name),
    }
}

impl Storage {
    /// The port of a Redis that has no password.
    pub(super) fn unprotected_port(&self) -> Option<u16> {
        let redis = self.redis.as_ref()?;
        let url = reqwest::Url::parse(redis.url.expose()).ok()?;
        let password = redis
            .password
            .as_ref()
            .map(Secret::expose)
            .or(url.password());
        password
            .unwrap_or_default()
            .is_empty()
            .then(|| url.port().unwrap_or(REDIS_PORT))
    }

    pub(super) fn check(source: &Source, table: Table) -> Result<Self, Error> {
        let Table {
            url,
            password,
            ca_file,
            prefix,
            keep_entries,
            keep_days,
        } = table;
        let (keep_entries, keep_days) = (keep_entries.unwrap_or(5000), keep_days.unwrap_or(400));
        if keep_entries < 1000 {
            return Err(source.error("store.keep_entries", "write 1000 or more"));
        }
        if !(30..=36_500).contains(&keep_days) {
            return Err(source.error("store.keep_days", "write a number from 30 to 36500"));
        }
        let Some(url) = url else {
            return match password.or(ca_file).or(prefix) {
                Some(_) => Err(source.error(
                    "store.url",
                    "missing; `password`, `ca_file` and `prefix` are for Redis",
                )),
                None => Ok(Self {
                    redis: None,
                    keep_entries,
                    keep_days,
                }),
            };
        };
        let Some(parsed) = endpoint::parse_url(&url, &["redis", "rediss"]) else {
            return Err(source.error(
                "store.url",
                "write it like \"redis://host:6379\", or remove it to use SQLite",
            ));
        };
        let read = |file: String| match files::read(&source.path(&file))? {
            _ if parsed.scheme() != "rediss" => {
                Err(source.error("store.ca_file", "it needs a URL that begins with rediss://"))
            }
            Some(text) if text.contains("BEGIN CERTIFICATE") => Ok(text),
            _ => Err(source.error(
                "store.ca_file",
                format!("{file} is missing, or holds no certificate in PEM"),
            )),
        };
        let address = Address {
            certificates: ca_file.map(read).transpose()?,
            url: Secret::new(url),
            password: password.map(Secret::new),
            prefix: plain_name(source, "store.prefix", prefix)?.unwrap_or("botfleet".into()),
        };
        Ok(Self {
            redis: Some(address),
            keep_entries,
            keep_days,
        })
    }
}
