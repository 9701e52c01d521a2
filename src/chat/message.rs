//! Incoming messages, their senders and their places, in types that are the same for all platforms.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::WrittenAt;
use crate::base::time::Timestamp;
use crate::config::{AccountId, ChatId, PersonId, Platform};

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
#[derive(Clone, Debug, PartialEq)]
pub enum Span {
    /// The person's own words. Only these can hold a command, a stop word or a typed name.
    Text(String),
    /// Code, a link or forwarded text. The bots read it, but it never counts as a command.
    Data(String),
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

/// An image or file in a message. It is fetched only when a bot's turn needs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    /// The id of the message that holds it.
    pub message: String,
    /// The platform's id for the file, valid for the account that received the message.
    pub key: String,
    /// `None` for an image that was sent as a photo, and not as a file.
    pub name: Option<String>,
    pub size: Option<u64>,
}

impl Span {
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
            Self::Text(text) | Self::Data(text) => formatter.write_str(text),
            Self::Account(_) => Ok(()),
            Self::Bot(name) | Self::Handle(name) => write!(formatter, "@{name}"),
            Self::Person(person) => {
                let name = person.name.as_deref().unwrap_or("someone");
                write!(formatter, "@{name}")
            }
            Self::Everyone => formatter.write_str("@everyone"),
            Self::Sticker => formatter.write_str("[sticker]"),
            Self::File(File {
                name: Some(name), ..
            }) => write!(formatter, "[file {name}]"),
            Self::File(_) => formatter.write_str("[image]"),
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
}

/// A person's message, or their press of a button, which counts as typing its command.
#[derive(Clone, Debug, PartialEq)]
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
}

impl Incoming {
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
    /// The platform has given a chat a new id, as when a Telegram group becomes a supergroup.
    ChatMoved {
        from: ChatId,
        to: ChatId,
    },
}
