//! What the gateway needs from one account on one platform.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::cards::Rendered;
use super::connection::Link;
use super::pacer::Limit;
use super::webhook::{Answer, Delivery};
use super::{File, MessageId, Place, Span};
use crate::config::{ChatId, PersonId};

/// For a file to go up or come down.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(120);

pub type Sending<'a, T> = BoxFuture<'a, Result<T, SendError>>;

pub trait Channel: Send + Sync {
    /// Connects, and receives events until the connection ends.
    fn listen<'a>(&'a self, link: &'a Link) -> BoxFuture<'a, Disconnect>;
    /// Checks a request to the account's webhook, and stores its event.
    fn accept<'a>(&'a self, _link: &'a Link, _delivery: Delivery<'a>) -> BoxFuture<'a, Answer> {
        Box::pin(std::future::ready(Answer::NoSuchWebhook))
    }
    /// The name by which other accounts see this one mentioned, once it is known.
    fn name(&self) -> Option<&str>;
    /// Finds out its name without connecting, if it can.
    fn learn_name(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::ready(()))
    }
    /// Whether sending twice under one key posts only once.
    fn is_idempotent(&self) -> bool;
    fn limits(&self, place: &Place) -> Vec<Limit>;
    fn send<'a>(&'a self, post: Post<'a>) -> Sending<'a, MessageId>;
    fn edit<'a>(
        &'a self,
        place: &'a Place,
        message: &'a MessageId,
        content: &'a Rendered,
    ) -> Sending<'a, ()>;
    fn delete<'a>(&'a self, place: &'a Place, message: &'a MessageId) -> Sending<'a, ()>;

    fn send_file<'a>(
        &'a self,
        place: &'a Place,
        key: &'a str,
        name: &'a str,
        bytes: Vec<u8>,
    ) -> Sending<'a, MessageId>;
    /// Stops reading once it has more than `most` bytes.
    fn download<'a>(&'a self, file: &'a File, most: usize) -> Sending<'a, Vec<u8>>;

    /// A message's content, on platforms whose events do not carry what they quote.
    fn fetch<'a>(&'a self, _message: &'a MessageId) -> Sending<'a, Option<Vec<Span>>> {
        Box::pin(std::future::ready(Ok(None)))
    }

    /// A member's name, on platforms whose events do not carry it.
    fn name_of<'a>(
        &'a self,
        _chat: &'a ChatId,
        _person: &'a PersonId,
    ) -> Sending<'a, Option<String>> {
        Box::pin(std::future::ready(Ok(None)))
    }
}

pub struct Post<'a> {
    pub place: &'a Place,
    pub reply_to: Option<&'a MessageId>,
    pub content: &'a Rendered,
    /// The same for every try of this content.
    pub key: &'a str,
}

/// Each variant says what to do next.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SendError {
    #[error("the platform asks to wait {0:?}")]
    RetryAfter(Duration),
    /// Nothing was posted, and a later try may work.
    #[error("{0}")]
    Unsent(String),
    /// It may or may not have been posted.
    #[error("outcome unknown: {0}")]
    Unknown(String),
    #[error("the chat is now {0}")]
    Moved(ChatId),
    /// The same request would fail again.
    #[error("{1}")]
    Refused(Refusal, String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    TooLong,
    Content,
    /// The message or topic that it answers is gone.
    Target,
    NotInChat,
    /// The account's credentials are no longer good.
    Account,
    Other,
}

impl SendError {
    pub fn from_network(error: &reqwest::Error) -> Self {
        let reason = crate::base::http::explain(error);
        if error.is_connect() {
            Self::Unsent(reason)
        } else {
            Self::Unknown(reason)
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Disconnect {
    Lost(String),
    /// Only the operator can mend it, at `key` of the account's table. `problem` ends with the fix.
    Refused {
        key: &'static str,
        problem: String,
    },
}
