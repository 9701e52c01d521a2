//! What a platform says about an account. Nothing here receives events, so a running gateway loses
//! none.

use std::sync::Arc;

use super::cards::{Cards, Form, People};
use super::channel::{Post, SendError};
use super::{Card, Chats, Place, feishu, telegram};
use crate::base::http::Clients;
use crate::base::random;
use crate::config::{self, Account, ChatId, Config, Platform};

#[derive(Debug, PartialEq)]
pub enum Fact {
    /// With the bot's name, if it has one yet.
    SignedIn(String),
    BadCredentials(String),
    Unreachable(String),
    /// The tenant lets the app make no call.
    Barred(String),
    Published,
    Unpublished(String),
    Scopes {
        lacks_needed: Vec<&'static str>,
        lacks_useful: Vec<&'static str>,
    },
    Member(ChatId),
    Absent(ChatId),
    PrivacyOff,
    /// Privacy mode is on, and does not matter, since the bot is an admin of every group asked
    /// about.
    AdminEverywhere,
    PrivacyOn,
    Webhook,
    Unknown(Topic, String),
}

#[derive(Debug, PartialEq)]
pub enum Topic {
    Scopes,
    Membership(ChatId),
    Webhook,
}

/// The first fact is about the credentials. `groups` are those that the account should be in.
pub async fn inspect(clients: &Clients, account: &Account, groups: &[ChatId]) -> Vec<Fact> {
    match (clients.get(&account.endpoint.proxy), account.id.0) {
        (Err(error), _) => vec![Fact::Unreachable(error.to_string())],
        (Ok(_), Platform::Web) => Vec::new(),
        (Ok(client), Platform::Feishu) => feishu::inspect::facts(account, client, groups).await,
        (Ok(client), Platform::Telegram) => telegram::inspect::facts(account, client, groups).await,
    }
}

/// Whether the home's own layouts and texts can be used.
pub fn check_cards(config: Arc<Config>) -> Result<(), config::Error> {
    Cards::load(config).map(drop)
}

impl Chats {
    /// One try, by `place.via` and past the outbox, so that the caller learns how it went.
    pub async fn try_to_send(&self, place: &Place, card: &Card) -> Result<(), SendError> {
        let view = self.view();
        let connection = view
            .connection(&place.via)
            .ok_or_else(|| SendError::Unsent("no such account".into()))?;
        let (content, _) = view
            .cards
            .first_part(card, place, &People::default(), Form::default());
        connection
            .channel
            .send(Post {
                place,
                reply_to: None,
                content: &content,
                key: &random::id(),
            })
            .await
            .map(drop)
    }
}
