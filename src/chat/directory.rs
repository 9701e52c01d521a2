//! Who people are and what quoted messages said. The platform is asked once, and the answer is kept.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Chats, MessageId, Person, Place, Quote};
use crate::base::secret::redact;
use crate::base::text::head;
use crate::base::time::{DAY, HOUR, Timestamp};
use crate::config::{BotId, ChatId};
use crate::store::{Commit, Result};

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
}

impl Said {
    fn key(chat: &ChatId, message: &MessageId) -> String {
        let account = message.only_for.as_ref().map_or("", |account| &account.1);
        format!("said:{chat}:{account}:{}", message.id)
    }

    pub(super) fn record(commit: &mut Commit, chat: &ChatId, message: &MessageId, bot: Option<&BotId>, text: &str) {
        let said = Self { bot: bot.cloned(), text: head(text, LONGEST_QUOTE) };
        commit.put_until(&Self::key(chat, message), &said, Timestamp::now() + KEEP_SAID);
    }
}

impl Quote {
    /// Fit to be stored.
    pub fn cleaned(self) -> Self {
        Self { text: self.text.as_deref().map(clean), ..self }
    }
}

fn clean(text: &str) -> String {
    head(&redact(text), LONGEST_QUOTE)
}

impl Chats {
    /// The bot that wrote a quoted message, without asking the platform.
    pub async fn author_of(&self, place: &Place, quote: &Quote) -> Result<Option<BotId>> {
        let said: Option<Said> = self.store.get(&Said::key(&place.chat, &quote.message)).await?;
        Ok(said.and_then(|said| said.bot))
    }

    /// What a quoted message said, or `None` if that cannot be found out.
    pub async fn quoted(&self, place: &Place, quote: &Quote) -> Result<Option<Said>> {
        if let Some(said) = self.store.get(&Said::key(&place.chat, &quote.message)).await? {
            return Ok(Some(said));
        }
        if let Some(text) = &quote.text {
            return Ok(Some(Said { bot: None, text: text.clone() }));
        }
        let view = self.view();
        let Some(connection) = view.connection(&place.via) else { return Ok(None) };
        let Some(text) = ask(connection.channel.fetch(&quote.message)).await else { return Ok(None) };
        let said = Said { bot: None, text: clean(&text) };
        let mut commit = Commit::default();
        Said::record(&mut commit, &place.chat, &quote.message, None, &said.text);
        self.store.commit(commit).await?;
        Ok(Some(said))
    }

    /// A short name on one line. Where none can be had, the end of the person's id tells them apart.
    pub async fn name_of(&self, place: &Place, person: &Person) -> Result<String> {
        let name = match &person.name {
            Some(name) => Some(name.clone()),
            None => self.look_up(place, person).await?,
        };
        let name = name.unwrap_or_else(|| {
            let id = &person.id.1;
            format!("user-{}", id.chars().skip(id.chars().count().saturating_sub(4)).collect::<String>())
        });
        Ok(head(&name.split_whitespace().collect::<Vec<_>>().join(" "), LONGEST_NAME))
    }

    async fn look_up(&self, place: &Place, person: &Person) -> Result<Option<String>> {
        let (key, view) = (format!("name:{}", person.id), self.view());
        let kept: Option<Option<String>> = self.store.get(&key).await?;
        // A direct chat holds one person, whose name is not worth a call.
        let Some(connection) = view.connection(&place.via).filter(|_| kept.is_none() && !place.direct) else {
            return Ok(kept.flatten());
        };
        let name = ask(connection.channel.name_of(place.address(), &person.id)).await;
        let mut commit = Commit::default();
        commit.put_until(&key, &name, Timestamp::now() + if name.is_some() { KEEP_NAMES } else { HOUR });
        self.store.commit(commit).await?;
        Ok(name)
    }
}

/// A look-up that fails must not keep anyone from an answer.
async fn ask(lookup: super::channel::Sending<'_, Option<String>>) -> Option<String> {
    let answer = timeout(LOOKUP_TIMEOUT, lookup).await.ok()?;
    answer.inspect_err(|error| tracing::warn!(%error, "a look-up failed")).ok()?
}
