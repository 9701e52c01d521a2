//! `[[feishu]]` and `[[telegram]]`.

use serde::Deserialize;

use super::source::Source;
use super::{AccountId, BotId, Endpoint, Error, Platform, Profiles, Webhook, webhook};
use crate::base::secret::{self, Secret};

#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub id: AccountId,
    /// A Feishu app secret or a Telegram token.
    pub secret: Secret,
    pub endpoint: Endpoint,
    /// The bot that this account is. Without one, it speaks for all.
    pub profile: Option<BotId>,
    /// Without one, the account keeps a connection open.
    pub webhook: Option<Webhook>,
    /// Sends keep to the platform's published rates.
    pub is_paced: bool,
    /// Where it stands in `fleet.toml`, such as `feishu[0]`.
    pub table: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Feishu {
    app_id: String,
    app_secret: String,
    base_url: Option<String>,
    profile: Option<String>,
    proxy: Option<String>,
    pace: Option<bool>,
    webhook: Option<webhook::Feishu>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Telegram {
    token: String,
    base_url: Option<String>,
    profile: Option<String>,
    proxy: Option<String>,
    pace: Option<bool>,
    webhook: Option<webhook::Telegram>,
}

pub(super) fn check(
    source: &Source,
    profiles: &Profiles,
    feishu: Vec<Feishu>,
    telegram: Vec<Telegram>,
) -> Result<Vec<Account>, Error> {
    let mut accounts: Vec<Account> = Vec::new();
    let mut add = |table: String,
                   id: AccountId,
                   secret,
                   base_url: &str,
                   profile: Option<String>,
                   proxy: Option<String>,
                   pace: Option<bool>,
                   webhook| {
        if let Some(twin) = accounts.iter().find(|account| account.id == id) {
            let key = if id.0 == Platform::Feishu {
                "app_id"
            } else {
                "token"
            };
            let fix = "Give each bot an account of its own, or keep one entry without `profile`";
            return Err(source.error(
                format!("{table}.{key}"),
                format!("{id} is used twice, also by {}. {fix}", twin.table),
            ));
        }
        let profile = profile
            .map(|name| profiles.check_name(source, format!("{table}.profile"), &name))
            .transpose()?;
        let endpoint = Endpoint::check(source, &table, base_url, proxy.as_deref())?;
        accounts.push(Account {
            id,
            secret: Secret::new(secret),
            endpoint,
            profile,
            webhook,
            is_paced: pace.unwrap_or(true),
            table,
        });
        Ok(())
    };
    for (
        index,
        Feishu {
            app_id,
            app_secret,
            base_url,
            profile,
            proxy,
            pace,
            webhook,
        },
    ) in feishu.into_iter().enumerate()
    {
        let table = format!("feishu[{index}]");
        if !app_id.starts_with("cli_") || !is_plain(&app_id) {
            return Err(source.error(
                table + ".app_id",
                "not an app id; copy the one that starts with cli_",
            ));
        }
        let base_url = base_url.as_deref().unwrap_or("https://open.feishu.cn");
        let webhook = webhook.map(|keys| keys.check(source, &table)).transpose()?;
        add(
            table,
            AccountId::new(Platform::Feishu, app_id),
            app_secret,
            base_url,
            profile,
            proxy,
            pace,
            webhook,
        )?;
    }
    for (
        index,
        Telegram {
            token,
            base_url,
            profile,
            proxy,
            pace,
            webhook,
        },
    ) in telegram.into_iter().enumerate()
    {
        let table = format!("telegram[{index}]");
        let parts = token
            .split_once(':')
            .filter(|(id, key)| id.parse::<u64>().is_ok() && is_plain(key));
        let Some((id, key)) = parts else {
            return Err(source.error(
                table + ".token",
                "not a bot token; copy the `123456:ABC…` that BotFather gave",
            ));
        };
        secret::hide(key);
        let base_url = base_url.as_deref().unwrap_or("https://api.telegram.org");
        let webhook = webhook.map(|keys| keys.check(source, &table)).transpose()?;
        add(
            table,
            AccountId::new(Platform::Telegram, id),
            token,
            base_url,
            profile,
            proxy,
            pace,
            webhook,
        )?;
    }
    Ok(accounts)
}

fn is_plain(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}
