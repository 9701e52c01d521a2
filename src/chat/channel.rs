//! The interface between the gateway and a chat platform. Start here to add a platform.
//!
//! A [`Channel`] is one account on one platform. It only translates: ordering, retries, rate
//! limiting, reconnecting and deduplication are done for it.
//!
//! - **Receiving.** [`Channel::listen`] turns the platform's events into [`Event`]s and passes them
//!   to [`receive_all`]. It acknowledges an event to the platform only once it has a receipt, so
//!   that a crash loses nothing.
//! - **Sending.** The outbox renders a card and calls [`Channel::send`]. A channel makes one
//!   attempt, and picks the [`SendError`] that tells the outbox what to do next.
//!
//! When it turns a platform's event into an [`Incoming`], a channel must:
//!
//! - Drop messages that bots wrote, or the bots would answer each other.
//! - Give every copy of a message the same `key`, whichever account receives it and however often.
//! - Turn a mention of the receiving account into [`Span::Account`].
//! - Put code in [`Span::Data`] and others' words in [`Span::Forwarded`], so that they never count
//!   as a command.
//! - For a button press, set `message` to `None`, put the button's command in a [`Span::Text`], and
//!   give each press a `key` of its own.
//!
//! To add a platform:
//!
//! 1. Add a variant to `config::Platform` and to `Platform::ALL`. The compiler then points to each
//!    `match` that needs an arm, such as `new_channel`, the size limits and `doctor`'s checks.
//! 2. Implement [`Channel`] in a module of its own, and keep the platform's wire types inside it.
//!    `console.rs` is the shortest example, and `telegram/` the simplest real one.
//! 3. Put its layouts in the repository's `cards/<platform>/`, and its markup in `chat/markdown/`.
//!
//! The compiler cannot point to the rest:
//!
//! 4. The account's table: `config/account.rs`, `config/load.rs` and `config/webhook.rs`.
//! 5. Its secrets: hold each in a `Secret`, so that it is redacted, and list its key in
//!    `SECRET_KEYS` in `config/source.rs`. `Account` has a field for only one.
//! 6. The starter file (`deploy/fleet.toml` and `config/starter.rs`), and the importer
//!    (`app/import/accounts.rs`) if Hermes has the platform.
//! 7. Texts that name the platforms: the hints in config errors and in `app/cli/setup/`,
//!    `cards/texts/`, `console/words.js` and the manual in `docs/`. Search for "telegram".
//! 8. Tests: a fake of the platform in `tests/gateway/support/`, and a new home in
//!    `tests/fixtures/`.
//!
//! [`Event`]: super::Event
//! [`Incoming`]: super::Incoming
//! [`receive_all`]: super::inbox::receive_all

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::cards::RenderedMessage;
use super::channel_context::ChannelContext;
use super::pacer::RateLimit;
use super::webhook::{WebhookRequest, WebhookResponse};
use super::{File, MessageId, Place, Span};
use crate::config::{ChatId, PersonId};

/// The time limit for uploading or downloading a file.
pub const TRANSFER_TIMEOUT: Duration = Duration::from_secs(120);

/// One call to the platform. It is boxed so that [`Channel`] can be a trait object.
pub type SendFuture<'a, T> = BoxFuture<'a, Result<T, SendError>>;

/// One account on one platform. Methods with a default are for features that not all platforms
/// have.
pub trait Channel: Send + Sync {
    /// Connects, calls [`ChannelContext::report_connected`], and receives events until the
    /// connection ends. The caller then waits and calls it again.
    fn listen<'a>(&'a self, context: &'a ChannelContext) -> BoxFuture<'a, Disconnect>;

    /// Authenticates a request to the account's webhook, and passes its event to the inbox.
    fn handle_webhook<'a>(
        &'a self,
        _context: &'a ChannelContext,
        _request: WebhookRequest<'a>,
    ) -> BoxFuture<'a, WebhookResponse> {
        Box::pin(std::future::ready(WebhookResponse::NoSuchWebhook))
    }

    /// The name under which other accounts see this one mentioned, once it is known.
    fn mention_name(&self) -> Option<&str>;

    /// Asks the platform for [`Self::mention_name`] without listening. It is called while another
    /// gateway holds the account's connection.
    fn load_mention_name(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::ready(()))
    }

    /// Whether sending twice with one idempotency key posts only once. If not, the outbox repeats
    /// a send whose outcome is unknown at most once.
    fn is_idempotent(&self) -> bool;

    /// The platform's rate limits that a call to `place` counts against. The caller keeps to them.
    fn rate_limits(&self, place: &Place) -> Vec<RateLimit>;

    /// Makes one attempt to post a message.
    fn send<'a>(&'a self, message: OutgoingMessage<'a>) -> SendFuture<'a, MessageId>;

    /// Replaces the content of a message that this account sent.
    fn edit<'a>(
        &'a self,
        place: &'a Place,
        message: &'a MessageId,
        content: &'a RenderedMessage,
    ) -> SendFuture<'a, ()>;

    /// Removes a message that this account sent.
    fn delete<'a>(&'a self, place: &'a Place, message: &'a MessageId) -> SendFuture<'a, ()>;

    /// Makes one attempt to post a file called `name`.
    fn send_file<'a>(
        &'a self,
        place: &'a Place,
        idempotency_key: &'a str,
        name: &'a str,
        bytes: Vec<u8>,
    ) -> SendFuture<'a, MessageId>;

    /// Fetches a file that this account received. It stops reading once it has more than
    /// `max_bytes`, so the caller can tell from the length that the file is too large.
    fn download<'a>(&'a self, file: &'a File, max_bytes: usize) -> SendFuture<'a, Vec<u8>>;

    /// Fetches a message's content, on platforms whose events do not carry what they quote.
    fn fetch_message<'a>(&'a self, _message: &'a MessageId) -> SendFuture<'a, Option<Vec<Span>>> {
        Box::pin(std::future::ready(Ok(None)))
    }

    /// Reads a linked document as Markdown, on platforms that have documents.
    fn fetch_document<'a>(
        &'a self,
        _file: &'a File,
    ) -> BoxFuture<'a, Result<String, DocumentError>> {
        let error = DocumentError::Other("this platform has no documents".into());
        Box::pin(std::future::ready(Err(error)))
    }

    /// Fetches a member's name, on platforms whose events do not carry it.
    fn fetch_member_name<'a>(
        &'a self,
        _chat: &'a ChatId,
        _person: &'a PersonId,
    ) -> SendFuture<'a, Option<String>> {
        Box::pin(std::future::ready(Ok(None)))
    }
}

/// What [`Channel::send`] is to post, and where.
pub struct OutgoingMessage<'a> {
    pub place: &'a Place,
    pub reply_to: Option<&'a MessageId>,
    /// It goes into a thread under `reply_to`, if the platform has such threads.
    pub in_thread: bool,
    pub content: &'a RenderedMessage,
    /// The same for every attempt at this content.
    pub idempotency_key: &'a str,
}

/// Why a call to the platform failed. The variant decides what the outbox does next.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SendError {
    /// A rate limit was hit. The outbox waits this long and retries.
    #[error("the platform asks to wait {0:?}")]
    RetryAfter(Duration),
    /// Nothing was posted, and a later attempt may work. The outbox backs off and retries.
    #[error("{0}")]
    Unsent(String),
    /// It may or may not have been posted, as after a timeout. Choose this when in doubt.
    #[error("outcome unknown: {0}")]
    Unknown(String),
    /// The platform has given the chat a new id. The outbox sends there.
    #[error("the chat is now {0}")]
    Moved(ChatId),
    /// The same request would fail again. The outbox changes it, or gives up.
    #[error("{1}")]
    Refused(RefusalKind, String),
}

/// Why a linked document cannot be read. The words are for a bot.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DocumentError {
    #[error("the app has not been let into it. Its owner clicks … → More → Add Document App")]
    NoAccess,
    #[error("the app lacks the scope {0}")]
    NoScope(&'static str),
    #[error("{0}")]
    Other(String),
}

/// What the platform objects to, which tells the outbox what to change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RefusalKind {
    /// The outbox tries shorter parts.
    TooLong,
    /// The markup or the words are not accepted. The outbox tries plain text.
    Content,
    /// The tenant's audit found an e-mail address or a phone number. The outbox masks those.
    ContactDetails,
    /// The chat takes no message of this type. The outbox tries plain text, and then no reply.
    MessageType,
    /// The message or topic that it answers is gone. The outbox sends without it.
    Target,
    /// The account is no member of the chat. The outbox tries the one that heard the message.
    NotInChat,
    /// The account's credentials are not valid.
    Account,
    Other,
}

impl SendError {
    /// Only a request that could not connect is known not to have arrived.
    pub fn from_network(error: &reqwest::Error) -> Self {
        let reason = crate::base::http::describe_error(error);
        if error.is_connect() {
            Self::Unsent(reason)
        } else {
            Self::Unknown(reason)
        }
    }
}

/// Why [`Channel::listen`] ended.
#[derive(Debug, PartialEq)]
pub enum Disconnect {
    /// Connecting again may work.
    Lost(String),
    /// The platform rejects the account's settings, which only the operator can fix.
    Refused {
        /// The setting at fault, in the account's table of the configuration.
        key: &'static str,
        /// What is wrong, followed by how to fix it.
        problem: String,
    },
}
