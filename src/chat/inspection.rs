//! Checks an account's setup by asking its platform, for `doctor` and `setup`. Nothing here
//! receives events, so it takes none away from a running gateway.

use std::sync::Arc;

use super::cards::CardRenderer;
use super::{feishu, telegram};
use crate::base::http::HttpClients;
use crate::config::{self, Account, ChatId, Config, Platform};

/// One thing that was found out about an account.
#[derive(Debug, PartialEq)]
pub enum AccountFact {
    /// The credentials work. It holds the bot's name, which may still be empty.
    SignedIn(String),
    BadCredentials(String),
    Unreachable(String),
    /// The Feishu tenant blocks all of the app's calls.
    Barred(String),
    Published,
    Unpublished(String),
    /// The permissions that a Feishu app lacks.
    Scopes {
        lacks_needed: Vec<&'static str>,
        lacks_useful: Vec<&'static str>,
    },
    /// The account is in this group.
    Member(ChatId),
    /// The account is not in this group.
    Absent(ChatId),
    /// Telegram's privacy mode is off, so the bot sees all of a group's messages.
    PrivacyOff,
    /// Privacy mode is on, and does not matter, since the bot is an admin of every group asked
    /// about.
    AdminEverywhere,
    PrivacyOn,
    /// A webhook is set at Telegram, although the account is configured to poll.
    Webhook,
    /// A check could not be made, for this reason.
    Unknown(AccountCheck, String),
}

/// A check that can fail without ending the inspection.
#[derive(Debug, PartialEq)]
pub enum AccountCheck {
    Scopes,
    Membership(ChatId),
    Webhook,
}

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
    match account.id.0 {
        Platform::Web => Vec::new(),
        Platform::Feishu => feishu::inspect::facts(account, client, groups).await,
        Platform::Telegram => telegram::inspect::facts(account, client, groups).await,
    }
}

/// Checks that the home's own layouts and texts can be used.
pub fn check_cards(config: Arc<Config>) -> Result<(), config::Error> {
    CardRenderer::load(config)?;
    Ok(())
}
