//! Incoming messages, their senders and their places, in types that are the same for all platforms.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{EpochSnapshot, WrittenAt};
use crate::base::random;
use crate::base::secret::redact;
use crate::base::text::truncate_middle;
use crate::base::time::Timestamp;
use crate::config::{AccountId, ChatId, PersonId, Platform};

const MAX_FORWARDED_CHARS: usize = 32_000;

/// Where a message was said, and so where its answers go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The id under which the chat's state is kept. It stays the same if the platform renumbers the
    /// chat.
    pub chat: ChatId,
    /// The platform's id for the chat, if that is no longer `chat`.
    pub moved_to: Option<ChatId>,
    pub topic: Option<Topic>,
    /// An account that is known to be in the chat.
    pub via: AccountId,
    /// Whether this is a direct chat with one person, and not a group.
    pub direct: bool,
    /// The person on the other side of a direct chat.
    pub peer: Option<PersonId>,
}

impl Place {
    pub fn new(chat: ChatId, via: AccountId) -> Self {
        Self {
            chat,
            moved_to: None,
            topic: None,
            via,
            direct: false,
            peer: None,
        }
    }

    /// A lead's direct chat, if this is the direct chat of someone who is no lead. No lead can see
    /// such a chat, so whatever needs a lead's attention is sent there as well.
    pub fn escalation_place(&self, leads: &[PersonId]) -> Option<Self> {
        let peer = self.peer.as_ref()?;
        if leads.contains(peer) {
            return None;
        }
        let lead = leads
            .iter()
            .find(|lead| lead.platform() == self.chat.platform())?;
        Some(Self::with_person(lead, &self.via))
    }

    /// The direct chat between `person` and the account `via`.
    pub(super) fn with_person(person: &PersonId, via: &AccountId) -> Self {
        let chat = match person.platform() {
            Platform::Feishu | Platform::Console => person.raw().to_owned(),
            Platform::Telegram => format!("{}@{}", person.raw(), via.raw()),
        };
        Self {
            direct: true,
            peer: Some(person.clone()),
            ..Self::new(ChatId::new(person.platform(), chat), via.clone())
        }
    }

    pub fn console() -> Self {
        Self::new(ChatId::console(), AccountId::console())
    }

    /// The platform's current id for the chat, to which messages are sent.
    pub fn address(&self) -> &ChatId {
        self.moved_to.as_ref().unwrap_or(&self.chat)
    }

    /// Names the chat, or the topic within it.
    pub fn conversation(&self) -> String {
        match &self.topic {
            Some(topic) => format!("{}/{}", self.chat, topic.id),
            None => self.chat.to_string(),
        }
    }
}

/// A thread within a group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub id: String,
    /// The message that opened it.
    pub root: String,
}

/// The platform's id for a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageId {
    pub id: String,
    /// The only account for which `id` is valid, in a chat where each numbers messages differently.
    pub only_for: Option<AccountId>,
}

impl MessageId {
    /// An id that is the same for every account.
    pub fn shared(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            only_for: None,
        }
    }
}

/// A human user of a platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub id: PersonId,
    /// Their Feishu open id in the receiving app.
    #[serde(skip)]
    pub local_id: Option<PersonId>,
    /// Their Telegram username, in lower case.
    #[serde(skip)]
    pub handle: Option<String>,
    pub name: Option<String>,
}

impl Person {
    pub fn new(id: PersonId) -> Self {
        Self {
            id,
            local_id: None,
            handle: None,
            name: None,
        }
    }

    /// The person at the gateway's console or command line, who counts as a lead.
    pub fn operator(name: &str) -> Self {
        Self {
            name: Some(name.into()),
            ..Self::new(PersonId::new(Platform::Console, "lead"))
        }
    }
}

/// A piece of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Span {
    /// The person's own words. Only these can hold a command, a stop word or a typed name.
    Text(String),
    /// Code or a link. The bots read it, but it never counts as a command.
    Data(String),
    /// Like `Data`, but written by somebody else.
    Forwarded(String),
    /// A native mention of one of the fleet's accounts.
    Account(AccountId),
    /// A native mention of a bot by its display name. It may be one of ours.
    Bot(String),
    /// A Telegram `@username`, without the `@`. It may be a person, an account or a bot's typed
    /// name.
    Handle(String),
    Person(Person),
    Everyone,
    Sticker,
    File(File),
    /// An attachment that cannot be read, such as a video. The string says what kind it is.
    Attachment(String),
}

/// Something that a message holds or links. It is fetched only when a bot's turn needs it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct File {
    /// The id of the message that holds it.
    pub message: String,
    /// The platform's id for the file, valid for the account that received the message.
    pub key: String,
    /// `None` for an image that was sent as a photo, and not as a file.
    pub name: Option<String>,
    pub size: Option<u64>,
    #[serde(default)]
    pub kind: FileKind,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    /// An image or a file.
    #[default]
    Upload,
    Voice {
        /// The platform's own, if it made one.
        transcript: Option<String>,
    },
    /// Several messages that were forwarded as one.
    Forward,
    /// What was forwarded, where the platform gives its words at once.
    ForwardedText(String),
    /// A link to a document on the platform. The file's name is the link.
    Document,
}

impl File {
    pub fn is_voice(&self) -> bool {
        matches!(self.kind, FileKind::Voice { .. })
    }
}

impl Span {
    /// Stands in a message's text for what was forwarded.
    pub const FORWARD_MARK: &str = "[forwarded messages]";

    pub fn is_voice(&self) -> bool {
        matches!(self, Self::File(file) if file.is_voice())
    }

    /// The files, after one that holds all forwarded words. That keeps those apart from the
    /// sender's own, which alone give orders.
    pub fn attachments(spans: &[Self]) -> Vec<File> {
        let mut forwarded = Vec::new();
        for span in spans {
            if let Self::Forwarded(text) = span {
                forwarded.push(redact(text));
            }
        }
        let mut files = Self::files(spans);
        if !forwarded.is_empty() {
            let text = truncate_middle(&forwarded.join("\n"), MAX_FORWARDED_CHARS);
            let kind = FileKind::ForwardedText(text);
            files.insert(
                0,
                File {
                    kind,
                    ..File::default()
                },
            );
        }
        files
    }

    pub fn files(spans: &[Self]) -> Vec<File> {
        let mut files = Vec::new();
        for span in spans {
            if let Self::File(file) = span {
                files.push(file.clone());
            }
        }
        files
    }
}

/// The text that a model sees for a span.
impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) | Self::Data(text) | Self::Forwarded(text) => {
                formatter.write_str(text)
            }
            Self::Account(_) => Ok(()),
            Self::Bot(name) | Self::Handle(name) => write!(formatter, "@{name}"),
            Self::Person(person) => {
                let name = person.name.as_deref().unwrap_or("someone");
                write!(formatter, "@{name}")
            }
            Self::Everyone => formatter.write_str("@everyone"),
            Self::Sticker => formatter.write_str("[sticker]"),
            Self::File(file) => match (&file.kind, &file.name) {
                (FileKind::Upload, Some(name)) => write!(formatter, "[file {name}]"),
                (FileKind::Upload, None) => formatter.write_str("[image]"),
                (FileKind::Voice { .. }, _) => formatter.write_str("[voice message]"),
                (FileKind::Forward | FileKind::ForwardedText(_), _) => {
                    formatter.write_str(Self::FORWARD_MARK)
                }
                // Its link is in the text.
                (FileKind::Document, _) => Ok(()),
            },
            Self::Attachment(kind) => {
                write!(formatter, "[attached, but not readable here: {kind}]")
            }
        }
    }
}

/// The message that an incoming message replies to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    pub message: MessageId,
    /// Who wrote it, if the event says so.
    pub author: Option<Person>,
    pub text: Option<String>,
    pub files: Vec<File>,
    /// It is quoted only because it opened the topic, and not by the person's choice.
    pub is_root: bool,
    /// The part of it that the person selected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub highlight: Option<String>,
}

impl Quote {
    /// A quote of which only the message's id is known.
    pub fn of(message: MessageId) -> Self {
        Self {
            message,
            author: None,
            text: None,
            files: Vec::new(),
            is_root: false,
            highlight: None,
        }
    }
}

/// A platform's sign that a message is only a part of what was sent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sequel {
    Album,
    /// The text is so long that a client may have split it at a line's end.
    NextLine,
    /// The text has the greatest length that there is, so it may go on within a word.
    SameLine,
}

/// A person's message, or their press of a button, which counts as typing its command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incoming {
    /// The same for every copy and redelivery of it within its chat.
    pub key: String,
    /// `None` for a button press.
    pub message: Option<MessageId>,
    pub place: Place,
    pub sender: Person,
    pub sent: Timestamp,
    pub spans: Vec<Span>,
    pub quote: Option<Quote>,
    pub sequel: Option<Sequel>,
    /// Set if this is a new version of the message with the same `key`.
    pub edited: Option<Timestamp>,
    /// Set once it has waited for its other parts: the epochs under which the first one arrived.
    pub held_under: Option<EpochSnapshot>,
}

impl Incoming {
    /// One that was sent just now, and quotes nothing.
    pub fn new(
        key: String,
        message: Option<MessageId>,
        place: Place,
        sender: Person,
        spans: Vec<Span>,
    ) -> Self {
        Self {
            key,
            message,
            place,
            sender,
            sent: Timestamp::now(),
            spans,
            quote: None,
            sequel: None,
            edited: None,
            held_under: None,
        }
    }

    /// Names the trigger of the turns that answer the message with this `key`.
    pub fn trigger_id(key: &str) -> String {
        random::fingerprint(key)
    }

    /// The `key` of an edit in a chat where each account numbers messages differently.
    pub fn local_key(account: &AccountId, message: &str) -> String {
        format!("{}#{message}", account.raw())
    }

    pub fn is_button_press(&self) -> bool {
        self.message.is_none()
    }

    pub fn is_from_console(&self) -> bool {
        self.place.chat.platform() == Platform::Console
    }

    /// A platform dates only messages, so a button press has the time of its arrival.
    pub fn written_at(&self) -> WrittenAt {
        if self.is_button_press() || self.is_from_console() {
            return WrittenAt::ByGateway(self.sent);
        }
        WrittenAt::ByPlatform(self.sent)
    }
}

/// Something that happened on a platform.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Message(Box<Incoming>),
    /// A message whose sender hides behind the group or a channel. Its `sender` is a stand-in.
    Anonymous(Box<Incoming>),
    /// The message with this key was taken back.
    Recalled {
        chat: ChatId,
        key: String,
    },
    /// The platform has given a chat a new id, as when a Telegram group becomes a supergroup.
    ChatMoved {
        from: ChatId,
        to: ChatId,
    },
}
