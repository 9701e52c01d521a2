//! What arrives from a platform, in words that belong to none.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::time::Duration;

use futures_util::future::{BoxFuture, join, join_all};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::Written;
use crate::base::time::Timestamp;
use crate::config::{AccountId, ChatId, PersonId, Platform};
use crate::store;

/// How long a stop waits for an event in front of it.
const MAX_STOP_DELAY: Duration = Duration::from_secs(1);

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

    /// No lead can see a member's direct chat, so what needs one goes to a lead's own as well.
    pub fn for_a_lead(&self, leads: &[PersonId]) -> Option<Self> {
        let is_private = self.peer.as_ref().is_some_and(|peer| !leads.contains(peer));
        let lead = leads
            .iter()
            .find(|lead| lead.0 == self.chat.0)
            .filter(|_| is_private)?;
        Some(Self::with_person(lead, &self.via))
    }

    /// The direct chat between `person` and the account `via`.
    pub(super) fn with_person(person: &PersonId, via: &AccountId) -> Self {
        let chat = match person.0 {
            Platform::Feishu | Platform::Web => person.1.to_string(),
            Platform::Telegram => format!("{}@{}", person.1, via.1),
        };
        Self {
            direct: true,
            peer: Some(person.clone()),
            ..Self::new(ChatId::new(person.0, chat), via.clone())
        }
    }

    pub fn console() -> Self {
        Self::new(ChatId::console(), AccountId::console())
    }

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    pub id: String,
    /// The message that opened it.
    pub root: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MessageId {
    pub id: String,
    /// Set where each account numbers the chat's messages in its own way.
    pub only_for: Option<AccountId>,
}

impl MessageId {
    pub fn shared(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            only_for: None,
        }
    }
}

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

    /// Whoever has the gateway's console or its command line, which `by` names. They are a lead.
    pub fn operator(by: &str) -> Self {
        Self {
            name: Some(by.into()),
            ..Self::new(PersonId::new(Platform::Web, "lead"))
        }
    }
}

/// A piece of a message.
#[derive(Clone, Debug, PartialEq)]
pub enum Span {
    /// The person's own words. Only these can hold a command, a stop word or a typed name.
    Text(String),
    /// Code, a link or forwarded text: the bots read it, and it has no authority.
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
    /// Something that cannot be read, by its kind.
    Attachment(String),
}

/// An image or file in a message. It is fetched only when a bot's turn needs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub message: String,
    /// The platform's handle on it, good for the account that received the message.
    pub key: String,
    /// `None` for a picture that was sent as one.
    pub name: Option<String>,
    pub size: Option<u64>,
}

impl Span {
    pub fn files(spans: &[Self]) -> Vec<File> {
        spans
            .iter()
            .filter_map(|span| {
                if let Self::File(file) = span {
                    Some(file.clone())
                } else {
                    None
                }
            })
            .collect()
    }
}

/// As a model reads it.
impl fmt::Display for Span {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) | Self::Data(text) => formatter.write_str(text),
            Self::Account(_) => Ok(()),
            Self::Bot(name) | Self::Handle(name) => write!(formatter, "@{name}"),
            Self::Person(person) => write!(
                formatter,
                "@{}",
                person.name.as_deref().unwrap_or("someone")
            ),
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    pub message: MessageId,
    /// Who wrote it, if the platform says so at once.
    pub author: Option<Person>,
    pub text: Option<String>,
    pub files: Vec<File>,
    /// It opened the topic, and the person did not pick it out.
    pub is_root: bool,
}

/// A person's message, or their press of a button, which counts as typing its command.
#[derive(Clone, Debug, PartialEq)]
pub struct Incoming {
    /// The same for every copy and redelivery of it within its chat.
    pub key: String,
    /// `None` for a press.
    pub message: Option<MessageId>,
    pub place: Place,
    pub sender: Person,
    pub sent: Timestamp,
    pub spans: Vec<Span>,
    pub quote: Option<Quote>,
}

impl Incoming {
    pub fn is_from_the_console(&self) -> bool {
        self.place.chat.0 == Platform::Web
    }

    /// A platform dates only messages, so a press has the time of its arrival.
    pub fn written(&self) -> Written {
        if self.message.is_none() || self.is_from_the_console() {
            return Written::ByGateway(self.sent);
        }
        Written::ByPlatform(self.sent)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Message(Box<Incoming>),
    ChatMoved { from: ChatId, to: ChatId },
}

/// The event is dealt with, and whatever it changed is stored.
#[derive(Debug, Default)]
pub struct Receipt {
    /// A word for the person who pressed a button.
    pub toast: Option<String>,
}

/// Decides what an event means. An error asks the platform to deliver it again.
pub trait Inbox: Send + Sync {
    fn receive(&self, event: Event) -> BoxFuture<'_, store::Result<Receipt>>;

    /// For an event that waits behind one which is slow to be stored, or failed. Only a stop goes
    /// ahead, and gives `Some`.
    fn receive_if_a_stop(&self, _event: Event) -> BoxFuture<'_, Option<store::Result<Receipt>>> {
        Box::pin(std::future::ready(None))
    }
}

/// Hands over a batch in order within each chat and in parallel across chats, so that their commits
/// share a sync. Returns each tag with its receipt, or with `None` if the event must be delivered
/// again.
pub(super) async fn receive_all<Tag>(
    inbox: &dyn Inbox,
    events: Vec<(Tag, Event)>,
) -> Vec<(Tag, Option<Receipt>)> {
    let mut chats: HashMap<ChatId, Vec<(Tag, Event)>> = HashMap::new();
    for (tag, event) in events {
        let chat = match &event {
            Event::Message(incoming) => &incoming.place.chat,
            Event::ChatMoved { to, .. } => to,
        };
        chats.entry(chat.clone()).or_default().push((tag, event));
    }
    let in_order = chats
        .into_values()
        .map(|events| receive_in_order(inbox, events.into()));
    join_all(in_order).await.into_iter().flatten().collect()
}

/// Once an event is slow or has failed, the stops behind it go ahead. After a failure nothing else
/// does.
async fn receive_in_order<Tag>(
    inbox: &dyn Inbox,
    mut waiting: VecDeque<(Tag, Event)>,
) -> Vec<(Tag, Option<Receipt>)> {
    let mut receipts = Vec::new();
    while let Some((tag, event)) = waiting.pop_front() {
        let mut receiving = inbox.receive(event);
        let (outcome, stops) = match timeout(MAX_STOP_DELAY, &mut receiving).await {
            Ok(Ok(receipt)) => (Ok(receipt), Vec::new()),
            Ok(Err(error)) => (Err(error), receive_stops(inbox, &mut waiting).await),
            Err(_elapsed) => join(receiving, receive_stops(inbox, &mut waiting)).await,
        };
        let is_stored = outcome.is_ok() && stops.iter().all(|(_, receipt)| receipt.is_some());
        receipts.push((tag, receipt_of(outcome)));
        receipts.extend(stops);
        if !is_stored {
            receipts.extend(waiting.drain(..).map(|(tag, _)| (tag, None)));
        }
    }
    receipts
}

/// Takes the stops out of `waiting`, and hands them over all at once.
async fn receive_stops<Tag>(
    inbox: &dyn Inbox,
    waiting: &mut VecDeque<(Tag, Event)>,
) -> Vec<(Tag, Option<Receipt>)> {
    let offers: Vec<_> = waiting
        .iter()
        .map(|(_, event)| inbox.receive_if_a_stop(event.clone()))
        .collect();
    let outcomes = join_all(offers).await;
    let mut receipts = Vec::new();
    for ((tag, event), outcome) in std::mem::take(waiting).into_iter().zip(outcomes) {
        match outcome {
            Some(outcome) => receipts.push((tag, receipt_of(outcome))),
            None => waiting.push_back((tag, event)),
        }
    }
    receipts
}

fn receipt_of(outcome: store::Result<Receipt>) -> Option<Receipt> {
    outcome
        .inspect_err(|error| tracing::warn!(%error, "not stored"))
        .ok()
}
