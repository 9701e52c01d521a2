//! Remembers what has been done about a message, so that nothing is done twice.
//!
//! A message can arrive several times: a platform redelivers it, and each of the fleet's accounts
//! in the chat gets a copy. The copies differ, because an account recognises only some mentions, so
//! a later copy may still wake a bot that an earlier one did not.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::time::{DAY, Timestamp};
use crate::chat::{EpochSnapshot, Incoming};
use crate::config::BotId;
use crate::store::{Collection, Commit, Key, Result, Transaction, skip_unreadable};

const SEEN_MESSAGES: Collection<SeenMessage> = Collection::new("seen:");
/// Longer than any platform redelivers.
const RETENTION: Duration = DAY.saturating_mul(2);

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
}

impl SeenMessage {
    pub async fn read(transaction: &mut Transaction<'_>, incoming: &Incoming) -> Result<Self> {
        Ok(transaction.read(&key(incoming)).await?.unwrap_or_default())
    }

    pub fn save(&self, commit: &mut Commit, incoming: &Incoming) {
        commit.put_until(&key(incoming), self, Timestamp::now() + RETENTION);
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

fn key(incoming: &Incoming) -> Key<SeenMessage> {
    SEEN_MESSAGES.key(format!("{}:{}", incoming.place.chat, incoming.key))
}
