//! Remembers what a platform's events leave out: people's names, how to mention them, the ids of
//! their direct chats, and the content of quoted messages. The platform is asked once, and the
//! answer is stored.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::channel::SendFuture;
use super::{Chats, File, MessageId, Person, Place, Quote, Span};
use crate::base::secret::redact;
use crate::base::text::{truncate_end, truncate_middle};
use crate::base::time::{DAY, HOUR, Timestamp};
use crate::config::{AccountId, BotId, ChatId, PersonId, Platform, TaskId};
use crate::store::{Collection, Commit, Key, Result, Store, Transaction};

const MESSAGES: Collection<QuotableMessage> = Collection::new("said:");
const CONTACTS: Collection<Contact> = Collection::new("contact:");
const DIRECT_CHATS: Collection<ChatId> = Collection::new("direct:");
/// `None` records a look-up that found nothing, so that it is not repeated at once.
const NAMES: Collection<Option<String>> = Collection::new("name:");

const MESSAGE_TTL: Duration = DAY.saturating_mul(30);
const NAME_TTL: Duration = DAY.saturating_mul(7);
const MISSING_NAME_TTL: Duration = HOUR;
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
/// A whole message of Telegram's fits, with its links.
const MAX_QUOTE_CHARS: usize = 6000;
/// For a message that had to be fetched, such as an alert or a merged forward.
const MAX_FETCHED_CHARS: usize = 32_000;
/// How many speakers of a merged forward are looked up by name.
const MAX_SPEAKER_LOOKUPS: usize = 10;
const MAX_NAME_CHARS: usize = 48;
/// How much of a person's id stands in for a name that is unknown.
const ID_SUFFIX_CHARS: usize = 4;

/// The content of a message, stored in case somebody quotes it.
#[derive(Debug, Serialize, Deserialize)]
pub struct QuotableMessage {
    /// The bot that wrote it, if one did.
    pub bot: Option<BotId>,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<File>,
    /// The task that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskId>,
    /// For a task's card, the key of its text.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub card: String,
}

impl QuotableMessage {
    fn key(chat: &ChatId, message: &MessageId) -> Key<Self> {
        let account = message
            .only_for
            .as_ref()
            .map_or("", |account| account.raw());
        MESSAGES.key(format!("{chat}:{account}:{}", message.id))
    }

    pub(super) fn new(bot: Option<&BotId>, text: &str) -> Self {
        Self {
            bot: bot.cloned(),
            text: sanitize(text),
            files: Vec::new(),
            task: None,
            card: String::new(),
        }
    }

    /// What the store knows of a quoted message. The platform is not asked.
    pub async fn load(store: &Store, place: &Place, quote: &Quote) -> Result<Option<Self>> {
        store.get(&Self::key(&place.chat, &quote.message)).await
    }

    pub(super) fn record(&self, commit: &mut Commit, chat: &ChatId, message: &MessageId) {
        commit.put_until(
            &Self::key(chat, message),
            self,
            Timestamp::now() + MESSAGE_TTL,
        );
    }
}

/// How one account can mention a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    id: String,
    name: Option<String>,
}

impl Contact {
    fn key(account: &AccountId, person: &PersonId) -> Key<Self> {
        CONTACTS.key(format!("{account}:{person}"))
    }

    /// Stores how to mention the sender of a message. A Feishu card can mention only by open id,
    /// which appears nowhere but in that person's own messages.
    pub async fn record(
        transaction: &mut Transaction<'_>,
        account: &AccountId,
        person: &Person,
    ) -> Result<()> {
        let key = Self::key(account, &person.id);
        let contact = Self {
            id: person
                .local_id
                .as_ref()
                .unwrap_or(&person.id)
                .raw()
                .to_owned(),
            name: person.name.clone(),
        };
        if transaction.read(&key).await?.as_ref() != Some(&contact) {
            transaction.put(&key, &contact);
        }
        Ok(())
    }
}

impl Place {
    fn direct_chat_key(account: &AccountId, person: &PersonId) -> Key<ChatId> {
        DIRECT_CHATS.key(format!("{account}:{person}"))
    }

    /// Stores the id of a Feishu direct chat, which Feishu reveals only with a message from it.
    pub async fn record_direct_chat(
        &self,
        transaction: &mut Transaction<'_>,
        person: &Person,
    ) -> Result<()> {
        if !self.direct {
            return Ok(());
        }
        for id in [&person.id].into_iter().chain(&person.local_id) {
            let is_chat_id_derivable = match id.platform() {
                Platform::Feishu => false,
                Platform::Telegram | Platform::Console => true,
            };
            if is_chat_id_derivable {
                continue;
            }
            let key = Self::direct_chat_key(&self.via, id);
            if transaction.read(&key).await?.as_ref() != Some(&self.chat) {
                transaction.put(&key, &self.chat);
            }
        }
        Ok(())
    }

    /// The card of a task, if this is the thread under it.
    pub async fn task_card_above(&self, store: &Store) -> Result<Option<QuotableMessage>> {
        let Some(topic) = &self.topic else {
            return Ok(None);
        };
        let root = Quote::of(MessageId::shared(&topic.root));
        let card = QuotableMessage::load(store, self, &root).await?;
        Ok(card.filter(|card| card.task.is_some()))
    }

    /// Where a task that is asked for here reports. One task's thread is no place for another.
    pub async fn for_new_task(&self, store: &Store) -> Result<Self> {
        let mut place = self.clone();
        if self.task_card_above(store).await?.is_some() {
            place.topic = None;
        }
        Ok(place)
    }

    /// The direct chat between `person` and the account `via`. Once they have written there, it has
    /// the chat's real id, so that their stops and replies belong to the same conversation.
    pub async fn direct_with(store: &Store, person: &PersonId, via: &AccountId) -> Result<Self> {
        let mut place = Self::with_person(person, via);
        if let Some(chat) = store.get(&Self::direct_chat_key(via, person)).await? {
            place.chat = chat;
        }
        Ok(place)
    }
}

impl Quote {
    /// Redacts secrets from the text and shortens it, so that it can be stored.
    pub fn sanitized(self) -> Self {
        Self {
            text: self.text.as_deref().map(sanitize),
            highlight: self.highlight.as_deref().map(sanitize),
            ..self
        }
    }
}

fn sanitize(text: &str) -> String {
    truncate_end(&redact(text), MAX_QUOTE_CHARS)
}

impl Chats {
    /// The content of a quoted message from the store, the event or the platform, in that order.
    pub async fn resolve_quote(
        &self,
        place: &Place,
        quote: &Quote,
    ) -> Result<Option<QuotableMessage>> {
        if let Some(stored) = QuotableMessage::load(&self.store, place, quote).await? {
            return Ok(Some(stored));
        }
        if let Some(text) = &quote.text {
            return Ok(Some(QuotableMessage {
                files: quote.files.clone(),
                ..QuotableMessage::new(None, text)
            }));
        }

        let snapshot = self.snapshot();
        let Some(connection) = snapshot.connection(&place.via) else {
            return Ok(None);
        };
        let Some(mut spans) = try_lookup(connection.channel.fetch_message(&quote.message)).await
        else {
            return Ok(None);
        };
        self.name_speakers(place, &mut spans).await?;
        let text: String = spans.iter().map(ToString::to_string).collect();
        let fetched = QuotableMessage {
            text: truncate_middle(redact(&text).trim(), MAX_FETCHED_CHARS),
            files: Span::files(&spans),
            ..QuotableMessage::new(None, "")
        };

        let mut commit = Commit::default();
        fetched.record(&mut commit, &place.chat, &quote.message);
        self.store.commit(commit).await?;
        Ok(Some(fetched))
    }

    async fn name_speakers(&self, place: &Place, spans: &mut [Span]) -> Result<()> {
        let mut names: HashMap<PersonId, String> = HashMap::new();
        for span in spans {
            let Span::Person(person @ Person { name: None, .. }) = span else {
                continue;
            };
            let name = match names.get(&person.id) {
                Some(known) => known.clone(),
                None if names.len() < MAX_SPEAKER_LOOKUPS => {
                    self.display_name(place, person).await?
                }
                None => placeholder_name(&person.id),
            };
            names.insert(person.id.clone(), name.clone());
            person.name = Some(name);
        }
        Ok(())
    }

    /// A person's name, short and on one line. If it is unknown, the end of their id stands in.
    pub async fn display_name(&self, place: &Place, person: &Person) -> Result<String> {
        let name = match &person.name {
            Some(name) => Some(name.clone()),
            None => self.look_up_name(place, person).await?,
        };
        let name = name.unwrap_or_else(|| placeholder_name(&person.id));
        let words: Vec<_> = name.split_whitespace().collect();
        Ok(truncate_end(&words.join(" "), MAX_NAME_CHARS))
    }

    /// Those of `people` whom `account` can mention.
    pub(super) async fn contacts(
        &self,
        account: &AccountId,
        people: &[PersonId],
    ) -> Result<Vec<Contact>> {
        let can_mention_by_id = match account.platform() {
            Platform::Telegram => true,
            Platform::Feishu | Platform::Console => false,
        };
        let mut contacts = Vec::new();
        for person in people
            .iter()
            .filter(|person| person.platform() == account.platform())
        {
            if let Some(contact) = self.store.get(&Contact::key(account, person)).await? {
                contacts.push(contact);
            } else if can_mention_by_id {
                contacts.push(Contact {
                    id: person.raw().to_owned(),
                    name: None,
                });
            }
        }

        // The id goes into a layout's markup.
        let is_safe = |c: char| c.is_ascii_alphanumeric() || c == '_';
        contacts.retain(|contact| contact.id.chars().all(is_safe));
        Ok(contacts)
    }

    async fn look_up_name(&self, place: &Place, person: &Person) -> Result<Option<String>> {
        let key = NAMES.key(&person.id);
        let snapshot = self.snapshot();
        if let Some(cached) = self.store.get(&key).await? {
            return Ok(cached);
        }
        // A direct chat holds one person, whose name is not worth a call.
        if place.direct {
            return Ok(None);
        }
        let Some(connection) = snapshot.connection(&place.via) else {
            return Ok(None);
        };

        let channel = &connection.channel;
        let name = try_lookup(channel.fetch_member_name(place.address(), &person.id)).await;
        let ttl = if name.is_some() {
            NAME_TTL
        } else {
            MISSING_NAME_TTL
        };
        let mut commit = Commit::default();
        commit.put_until(&key, &name, Timestamp::now() + ttl);
        self.store.commit(commit).await?;
        Ok(name)
    }
}

fn placeholder_name(person: &PersonId) -> String {
    let id = person.raw();
    let skipped = id.chars().count().saturating_sub(ID_SUFFIX_CHARS);
    let suffix: String = id.chars().skip(skipped).collect();
    format!("user-{suffix}")
}

/// Treats a slow or failed look-up as one that found nothing, so that it holds up no answer.
async fn try_lookup<T>(lookup: SendFuture<'_, Option<T>>) -> Option<T> {
    match timeout(LOOKUP_TIMEOUT, lookup).await {
        Ok(Ok(found)) => found,
        Ok(Err(error)) => {
            tracing::warn!(%error, "a look-up failed");
            None
        }
        Err(_elapsed) => None,
    }
}
