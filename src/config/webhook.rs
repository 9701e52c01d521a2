//! An account's `webhook`, and `server.webhooks`. No form of them lets a request in without proof.

use std::net::SocketAddr;

use serde::Deserialize;

use super::endpoint::parse_url;
use super::source::Source;
use super::{Account, AccountId, Config, Error};
use crate::base::secret::Secret;

const ADDRESS: &str = "server.webhooks";
const SHORTEST_KEY: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub enum Webhook {
    Feishu {
        encrypt_key: Secret,
        verification_token: Secret,
    },
    /// The public address that the path is added to. The secret token is derived from the bot's
    /// token.
    Telegram { url: String },
}

impl Webhook {
    pub fn path(account: &AccountId) -> String {
        format!("/webhooks/{}", account.to_string().replacen(':', "/", 1))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Feishu {
    encrypt_key: String,
    verification_token: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Telegram {
    url: String,
}

impl Feishu {
    pub(super) fn check(self, source: &Source, table: &str) -> Result<Webhook, Error> {
        let check = |key: &str, value: String| {
            if value.chars().count() < SHORTEST_KEY {
                let fix = "Copy it from Encryption Strategy, under Events and Callbacks in the \
                           developer console";
                let problem = format!("missing, or shorter than {SHORTEST_KEY} characters. {fix}");
                return Err(source.error(format!("{table}.webhook.{key}"), problem));
            }
            Ok(Secret::new(value))
        };
        Ok(Webhook::Feishu {
            encrypt_key: check("encrypt_key", self.encrypt_key)?,
            verification_token: check("verification_token", self.verification_token)?,
        })
    }
}

impl Telegram {
    pub(super) fn check(self, source: &Source, table: &str) -> Result<Webhook, Error> {
        let url = parse_url(&self.url, &["https"])
            .filter(|url| url.query().is_none() && url.fragment().is_none());
        let fix =
            "write the public address of your reverse proxy, like \"https://bots.example.com\"";
        let url = url.ok_or_else(|| source.error(format!("{table}.webhook.url"), fix))?;
        Ok(Webhook::Telegram {
            url: url.as_str().trim_end_matches('/').into(),
        })
    }
}

pub(super) fn address(
    source: &Source,
    written: Option<&str>,
    console: SocketAddr,
    accounts: &[Account],
) -> Result<Option<SocketAddr>, Error> {
    let error = |problem: &str| {
        source.error(
            ADDRESS,
            format!("{problem}; write it like \"127.0.0.1:8751\""),
        )
    };
    let Some(written) = written else {
        let needing = accounts.iter().find(|account| account.webhook.is_some());
        return needing.map_or(Ok(None), |account| {
            Err(error(&format!(
                "missing, and {} has a webhook",
                account.table
            )))
        });
    };
    let address: SocketAddr = written
        .replace("localhost", "127.0.0.1")
        .parse()
        .map_err(|_| error("not an address"))?;
    if address.port() != 0 && address.port() == console.port() {
        return Err(error(
            "this is the port of `server.listen`, which must stay private",
        ));
    }
    Ok(Some(address))
}

impl Config {
    /// Refuses an edit that would leave an account deaf, in a gateway that was started with `self`.
    pub fn can_receive_for(&self, edited: &Self) -> Result<(), Error> {
        if self.webhooks.is_none()
            && edited
                .accounts
                .iter()
                .any(|account| account.webhook.is_some())
        {
            return Err(edited.error(
                ADDRESS,
                "the gateway was started without it. Restart the gateway",
            ));
        }
        Ok(())
    }
}
