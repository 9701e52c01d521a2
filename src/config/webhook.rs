//! An account's `webhook` table. Every webhook has a secret, so no setting lets an unauthenticated
//! request in.

use serde::Deserialize;

use super::endpoint::parse_url;
use super::source::Source;
use super::{AccountId, Error};
use crate::base::secret::Secret;

const MIN_KEY_CHARS: usize = 16;

/// What an account needs in order to receive its events as HTTP requests.
#[derive(Clone, Debug, PartialEq)]
pub enum Webhook {
    Feishu {
        encrypt_key: Secret,
        verification_token: Secret,
    },
    /// `url` is the public address that the path is added to. The secret token is derived from the
    /// bot's token.
    Telegram { url: String },
}

impl Webhook {
    pub fn path(account: &AccountId) -> String {
        format!("/webhooks/{}", account.to_string().replacen(':', "/", 1))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FeishuTable {
    encrypt_key: String,
    verification_token: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TelegramTable {
    url: String,
}

impl FeishuTable {
    pub(super) fn check(self, source: &Source, table: &str) -> Result<Webhook, Error> {
        let check_key = |key: &str, value: String| {
            if value.chars().count() < MIN_KEY_CHARS {
                let fix = "Copy it from Encryption Strategy, under Events and Callbacks in the \
                           developer console";
                let problem = format!("missing, or shorter than {MIN_KEY_CHARS} characters. {fix}");
                return Err(source.error(format!("{table}.webhook.{key}"), problem));
            }
            Ok(Secret::new(value))
        };
        Ok(Webhook::Feishu {
            encrypt_key: check_key("encrypt_key", self.encrypt_key)?,
            verification_token: check_key("verification_token", self.verification_token)?,
        })
    }
}

impl TelegramTable {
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
