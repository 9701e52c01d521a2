//! The `[[feishu]]` and `[[telegram]]` tables: the accounts through which the bots speak.

use serde::Deserialize;

use super::ids::is_id_char;
use super::source::Source;
use super::{AccountId, BotId, Endpoint, Error, Platform, Profiles, Webhook, webhook};
use crate::base::secret::{self, Secret};

const FEISHU_URL: &str = "https://open.feishu.cn";
const TELEGRAM_URL: &str = "https://api.telegram.org";

/// A Feishu app or a Telegram bot.
#[derive(Clone, Debug, PartialEq)]
pub struct Account {
    pub id: AccountId,
    /// A Feishu app secret or a Telegram token.
    pub secret: Secret,
    pub endpoint: Endpoint,
    /// The bot that this account belongs to. Without one, it speaks for all bots.
    pub profile: Option<BotId>,
    /// Without a webhook, the account keeps a connection to its platform open.
    pub webhook: Option<Webhook>,
    /// Whether sending keeps to the platform's published rate limits.
    pub is_paced: bool,
    /// Where it stands in `fleet.toml`, such as `feishu[0]`.
    pub table: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FeishuTable {
    app_id: String,
    app_secret: String,
    base_url: Option<String>,
    profile: Option<String>,
    proxy: Option<String>,
    pace: Option<bool>,
    webhook: Option<webhook::FeishuTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TelegramTable {
    token: String,
    base_url: Option<String>,
    profile: Option<String>,
    proxy: Option<String>,
    pace: Option<bool>,
    webhook: Option<webhook::TelegramTable>,
}

/// An account's table after the checks of its own platform, and before those that all share.
struct AccountTable {
    /// Such as `feishu[0]`.
    table: String,
    id: AccountId,
    secret: String,
    base_url: String,
    profile: Option<String>,
    proxy: Option<String>,
    pace: Option<bool>,
    webhook: Option<Webhook>,
}

pub(super) fn check(
    source: &Source,
    profiles: &Profiles,
    feishu: Vec<FeishuTable>,
    telegram: Vec<TelegramTable>,
) -> Result<Vec<Account>, Error> {
    let mut accounts = Vec::new();
    for (index, feishu_table) in feishu.into_iter().enumerate() {
        let account_table = feishu_table.into_account_table(source, index)?;
        let account = account_table.check(source, profiles, &accounts)?;
        accounts.push(account);
    }
    for (index, telegram_table) in telegram.into_iter().enumerate() {
        let account_table = telegram_table.into_account_table(source, index)?;
        let account = account_table.check(source, profiles, &accounts)?;
        accounts.push(account);
    }
    Ok(accounts)
}

impl FeishuTable {
    fn into_account_table(self, source: &Source, index: usize) -> Result<AccountTable, Error> {
        let table = format!("feishu[{index}]");
        if !self.app_id.starts_with("cli_") || !is_id(&self.app_id) {
            let problem = "not an app id; copy the one that starts with cli_";
            return Err(source.error(format!("{table}.app_id"), problem));
        }
        let webhook = self.webhook.map(|webhook| webhook.check(source, &table));
        Ok(AccountTable {
            id: AccountId::new(Platform::Feishu, self.app_id),
            secret: self.app_secret,
            base_url: self.base_url.unwrap_or_else(|| FEISHU_URL.into()),
            profile: self.profile,
            proxy: self.proxy,
            pace: self.pace,
            webhook: webhook.transpose()?,
            table,
        })
    }
}

impl TelegramTable {
    fn into_account_table(self, source: &Source, index: usize) -> Result<AccountTable, Error> {
        let table = format!("telegram[{index}]");
        let (bot_id, key) = self.token.split_once(':').unwrap_or_default();
        if bot_id.parse::<u64>().is_err() || !is_id(key) {
            let problem = "not a bot token; copy the `123456:ABC…` that BotFather gave";
            return Err(source.error(format!("{table}.token"), problem));
        }
        secret::hide(key);

        let webhook = self.webhook.map(|webhook| webhook.check(source, &table));
        Ok(AccountTable {
            id: AccountId::new(Platform::Telegram, bot_id),
            secret: self.token,
            base_url: self.base_url.unwrap_or_else(|| TELEGRAM_URL.into()),
            profile: self.profile,
            proxy: self.proxy,
            pace: self.pace,
            webhook: webhook.transpose()?,
            table,
        })
    }
}

impl AccountTable {
    fn check(
        self,
        source: &Source,
        profiles: &Profiles,
        earlier: &[Account],
    ) -> Result<Account, Error> {
        let table = self.table;
        let id = self.id;
        if let Some(duplicate) = earlier.iter().find(|account| account.id == id) {
            let key = match id.platform() {
                Platform::Feishu => "app_id",
                Platform::Telegram | Platform::Console => "token",
            };
            let fix = "Give each bot an account of its own, or keep one entry without `profile`";
            let problem = format!("{id} is used twice, also by {}. {fix}", duplicate.table);
            return Err(source.error(format!("{table}.{key}"), problem));
        }

        let profile = self
            .profile
            .map(|name| profiles.check_name(source, format!("{table}.profile"), &name))
            .transpose()?;
        let endpoint = Endpoint::check(source, &table, &self.base_url, self.proxy.as_deref())?;
        Ok(Account {
            id,
            secret: Secret::new(self.secret),
            endpoint,
            profile,
            webhook: self.webhook,
            is_paced: self.pace.unwrap_or(true),
            table,
        })
    }
}

fn is_id(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_id_char)
}
