//! Who people are and what quoted messages said. The platform is asked once, and the answer is
//! kept.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Chats, File, MessageId, Person, Place, Quote, Span};
use crate::base::secret::redact;
use crate::base::text::head;
use crate::base::time::{DAY, HOUR, Timestamp};
use crate::config::{AccountId, BotId, ChatId, PersonId, Platform};
use crate::store::{Commit, Result, Store, Transaction};

const KEEP_SAID: Duration = DAY.saturating_mul(30);
const KEEP_NAMES: Duration = DAY.saturating_mul(7);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_QUOTE: usize = 4000;
const LONGEST_NAME: usize = 48;

/// A message that can be quoted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Said {
    pub bot: Option<BotId>,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<File>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<u64>,
}

impl Said {
    fn key(chat: &ChatId, message: &MessageId) -> String {
        let account = message.only_for.as_ref().map_or("", |account| &account.1);
        format!("said:{chat}:{account}:{}", message.id)
    }

    pub(super) fn by(bot: Option<&BotId>, text: &str) -> Self {
        Self {
            bot: bot.cloned(),
            text: clean(text),
            files: Vec::new(),
            task: None,
        }
    }

    pub(super) fn record(&self, commit: &mut Commit, chat: &ChatId, message: &MessageId) {
        commit.put_until(
            &Self::key(chat, message),
            self,
            Timestamp::now() + KEEP_SAID,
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
    fn key(account: &AccountId, person: &PersonId) -> String {
        format!("contact:{account}:{person}")
    }

    /// A Feishu card can mention only by open id, which shows nowhere but in that person's own
    /// messages.
    pub async fn learn(
        transaction: &mut Transaction<'_>,
        account: &AccountId,
        person: &Person,
    ) -> Result<()> {
        let key = Self::key(account, &person.id);
        let contact = Self {
            id: person.local_id.as_ref().unwrap_or(&person.id).1.to_string(),
            name: person.name.clone(),
        };
        if transaction.read(&key).await?.as_ref() != Some(&contact) {
            transaction.put(&key, &contact);
        }
        Ok(())
    }
}

impl Place {
    fn direct_key(account: &AccountId, person: &PersonId) -> String {
        format!("direct:{account}:{person}")
    }

    /// Feishu tells a direct chat's own id only with a message from it.
    pub async fn learn(&self, transaction: &mut Transaction<'_>, person: &Person) -> Result<()> {
        for id in [&person.id]
            .into_iter()
            .chain(&person.local_id)
            .filter(|id| self.direct && id.0 == Platform::Feishu)
        {
            let key = Self::direct_key(&self.via, id);
            if transaction.read(&key).await?.as_ref() != Some(&self.chat) {
                transaction.put(&key, &self.chat);
            }
        }
        Ok(())
    }

    /// Once `person` has written to `via`, this is that very conversation, which their stop and
    /// their reply reach.
    pub async fn direct_with(store: &Store, person: &PersonId, via: &AccountId) -> Result<Self> {
        let place = Self::with_person(person, via);
        Ok(Self {
            chat: store
                .get(&Self::direct_key(via, person))
                .await?
                .unwrap_or(place.chat),
            ..place
        })
    }
}

impl Quote {
    /// Fit to be stored.
    pub fn cleaned(self) -> Self {
        Self {
            text: self.text.as_deref().map(clean),
            ..self
        }
    }
}

fn clean(text: &str) -> String {
    head(&redact(text), LONGEST_QUOTE)
}

impl Chats {
    /// What is known of a quoted message without asking the platform.
    pub async fn recall(&self, place: &Place, quote: &Quote) -> Result<Option<Said>> {
        self.store
            .get(&Said::key(&place.chat, &quote.message))
            .await
    }

    /// What a quoted message said, or `None` if that cannot be found out.
    pub async fn quoted(&self, place: &Place, quote: &Quote) -> Result<Option<Said>> {
        if let Some(said) = self.recall(place, quote).await? {
            return Ok(Some(said));
        }
        if let Some(text) = &quote.text {
            return Ok(Some(Said {
                files: quote.files.clone(),
                ..Said::by(None, text)
            }));
        }
        let view = self.view();
        let Some(connection) = view.connection(&place.via) else {
            return Ok(None);
        };
        let Some(spans) = ask(connection.channel.fetch(&quote.message)).await else {
            return Ok(None);
        };
        let text: String = spans.iter().map(ToString::to_string).collect();
        let (said, mut commit) = (
            Said {
                files: Span::files(&spans),
                ..Said::by(None, &text)
            },
            Commit::default(),
        );
        said.record(&mut commit, &place.chat, &quote.message);
        self.store.commit(commit).await?;
        Ok(Some(said))
    }

    /// A short name on one line. Where none can be had, the end of the person's id tells them
    /// apart.
    pub async fn name_of(&self, place: &Place, person: &Person) -> Result<String> {
        let name = match &person.name {
            Some(name) => Some(name.clone()),
            None => self.look_up(place, person).await?,
        };
        let name = name.unwrap_or_else(|| {
            let id = &person.id.1;
            format!(
                "user-{}",
                id.chars()
                    .skip(id.chars().count().saturating_sub(4))
                    .collect::<String>()
            )
        });
        Ok(head(
            &name.split_whitespace().collect::<Vec<_>>().join(" "),
            LONGEST_NAME,
        ))
    }

    /// Those of `people` whom `account` can mention.
    pub(super) async fn contacts(
        &self,
        account: &AccountId,
        people: &[PersonId],
    ) -> Result<Vec<Contact>> {
        let mut contacts = Vec::new();
        for person in people.iter().filter(|person| person.0 == account.0) {
            let by_id = (person.0 == Platform::Telegram).then(|| Contact {
                id: person.1.to_string(),
                name: None,
            });
            contacts.extend(
                self.store
                    .get(&Contact::key(account, person))
                    .await?
                    .or(by_id),
            );
        }
        contacts.retain(|contact| {
            contact
                .id
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '_')
        });
        Ok(contacts)
    }

    async fn look_up(&self, place: &Place, person: &Person) -> Result<Option<String>> {
        let (key, view) = (format!("name:{}", person.id), self.view());
        let kept: Option<Option<String>> = self.store.get(&key).await?;
        // A direct chat holds one person, whose name is not worth a call.
        let Some(connection) = view
            .connection(&place.via)
            .filter(|_| kept.is_none() && !place.direct)
        else {
            return Ok(kept.flatten());
        };
        let name = ask(connection.channel.name_of(place.address(), &person.id)).await;
        let mut commit = Commit::default();
        commit.put_until(
            &key,
            &name,
            Timestamp::now() + if name.is_some() { KEEP_NAMES } else { HOUR },
        );
        self.store.commit(commit).await?;
        Ok(name)
    }
}

/// A look-up that fails must not keep anyone from an answer.
async fn ask<T>(lookup: super::channel::Sending<'_, Option<T>>) -> Option<T> {
    let answer = timeout(LOOKUP_TIMEOUT, lookup).await.ok()?;
    answer
        .inspect_err(|error| tracing::warn!(%error, "a look-up failed"))
        .ok()?
}
