//! Checks an account's setup by asking its platform, for `doctor` and `setup`. Nothing here
//! receives events, so it takes none away from a running gateway.

use std::sync::Arc;

pub use super::account_fact::{AccountCheck, AccountFact};
use super::cards::CardRenderer;
use super::{feishu, telegram};
use crate::base::http::HttpClients;
use crate::config::{self, Account, ChatId, Config, Platform};

/// The first fact is about the credentials. `groups` are those that the account should be in.
pub async fn inspect(
    clients: &HttpClients,
    account: &Account,
    groups: &[ChatId],
) -> Vec<AccountFact> {
    let client = match clients.get(&account.endpoint.proxy) {
        Ok(client) => client,
        Err(error) => return vec![AccountFact::Unreachable(error.to_string())],
    };
    match account.id.platform() {
        Platform::Console => Vec::new(),
        Platform::Feishu => feishu::inspect::facts(account, client, groups).await,
        Platform::Telegram => telegram::inspect::facts(account, client, groups).await,
    }
}

/// Checks that the home's own layouts and texts can be used.
pub fn check_cards(config: Arc<Config>) -> Result<(), config::Error> {
    CardRenderer::load(config)?;
    Ok(())
}
