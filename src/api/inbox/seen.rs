//! Remembers what has been done about a message, so that nothing is done twice.
//!
//! A message can arrive several times: a platform redelivers it, and each of the fleet's accounts
//! in the chat gets a copy. The copies differ, because an account recognises only some mentions, so
//! a later copy may still wake a bot that an earlier one did not.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::time::{DAY, Timestamp};
use crate::chat::{EpochSnapshot, Incoming, Place, Text};
use crate::config::{BotId, ChatId};
use crate::store::{Collection, Commit, Key, Result, Transaction, skip_unreadable};

const SEEN_MESSAGES: Collection<SeenMessage> = Collection::new("seen:");
/// Longer than any platform redelivers.
const RETENTION: Duration = DAY.saturating_mul(2);
/// How many edits of one message are followed.
const MAX_SUCCESSORS: usize = 50;

/// What the earlier copies of a message have done.
#[derive(Default, Serialize, Deserialize)]
pub struct SeenMessage {
    /// The epochs under which it was added to the transcript, if it was.
    pub recorded: Option<EpochSnapshot>,
    #[serde(rename = "woke")]
    pub woken_bots: Vec<BotId>,
    /// The sender was told that they may not use its command.
    #[serde(rename = "refused")]
    pub was_refused: bool,
    /// No later copy can add anything.
    #[serde(rename = "settled")]
    pub is_finished: bool,
    /// It ran a command or woke a bot.
    #[serde(default)]
    pub was_acted_on: bool,
    /// The conversation in whose transcript it is, and its number there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<(Place, u64)>,
    /// A fingerprint of its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wording: Option<String>,
    /// How many messages it was put together from, if it has waited for further parts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<usize>,
    /// The key of the message that stands for it now: its edit, or the whole that it is a part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub successor: Option<String>,
    /// Why the console's command did nothing. The page asks again if it has missed the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<Text>,
}

impl SeenMessage {
    pub async fn read(transaction: &mut Transaction<'_>, incoming: &Incoming) -> Result<Self> {
        Self::read_under(transaction, &incoming.place.chat, &incoming.key).await
    }

    pub async fn read_under(
        transaction: &mut Transaction<'_>,
        chat: &ChatId,
        key: &str,
    ) -> Result<Self> {
        let seen = transaction.read(&store_key(chat, key)).await?;
        Ok(seen.unwrap_or_default())
    }

    /// The message that now stands for the one with `key`, and its own key.
    pub async fn read_latest(
        transaction: &mut Transaction<'_>,
        chat: &ChatId,
        key: &str,
    ) -> Result<(String, Self)> {
        let mut key = key.to_owned();
        let mut seen = Self::read_under(transaction, chat, &key).await?;
        for _ in 0..MAX_SUCCESSORS {
            let Some(successor) = seen.successor.take() else {
                break;
            };
            seen = Self::read_under(transaction, chat, &successor).await?;
            key = successor;
        }
        Ok((key, seen))
    }

    /// One that is done with, because the message with the key `successor` stands for it.
    pub fn replaced_by(successor: &str) -> Self {
        Self {
            is_finished: true,
            successor: Some(successor.into()),
            ..Self::default()
        }
    }

    pub fn save(&self, commit: &mut Commit, incoming: &Incoming) {
        let chat = &incoming.place.chat;
        self.save_under(commit, chat, &incoming.key);
        // In such a group a message's key comes from its text, which an edit changes.
        if let Some(message) = &incoming.message
            && let Some(account) = &message.only_for
            && !incoming.place.direct
        {
            let local_key = Incoming::local_key(account, &message.id);
            Self::replaced_by(&incoming.key).save_under(commit, chat, &local_key);
        }
    }

    pub fn save_under(&self, commit: &mut Commit, chat: &ChatId, key: &str) {
        commit.put_until(&store_key(chat, key), self, Timestamp::now() + RETENTION);
    }
}

/// Makes every further copy of the message a duplicate. Returns false if this copy is one.
pub async fn finish_if_new(transaction: &mut Transaction<'_>, incoming: &Incoming) -> Result<bool> {
    let earlier = skip_unreadable(SeenMessage::read(transaction, incoming).await)?;
    let finished = SeenMessage {
        is_finished: true,
        ..SeenMessage::default()
    };
    finished.save(transaction, incoming);
    Ok(!earlier.unwrap_or_default().is_finished)
}

fn store_key(chat: &ChatId, key: &str) -> Key<SeenMessage> {
    SEEN_MESSAGES.key(format!("{chat}:{key}"))
}
