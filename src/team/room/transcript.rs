//! What was said in a conversation, shared by all its bots. Each reads on from a cursor of its own.

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::agent::History;
use crate::base::time::Timestamp;
use crate::chat::access::Role;
use crate::chat::{File, Person, Quote};
use crate::config::{AccountId, BotId};
use crate::jobs::attachments::Attached;
use crate::store::{Commit, Result, Store, Transaction, retry_on_conflict};

const TRANSCRIPTS: &str = "transcript:";
const TRIM_EVERY: u64 = 128;
const SURROUNDING: u64 = 10;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TranscriptEntry {
    /// `via` can look up the person and the quote.
    Person {
        person: Person,
        role: Role,
        text: String,
        files: Vec<File>,
        quote: Option<Box<Quote>>,
        via: AccountId,
    },
    /// `elsewhere` if it was said from the bot's Bot Chat, so that its history here does not hold
    /// it.
    Bot {
        bot: BotId,
        text: String,
        to: Option<BotId>,
        elsewhere: bool,
    },
    /// From the gateway.
    Note(String),
}

/// The end of a transcript, for adding to it.
pub struct Transcript {
    key: String,
    length: u64,
}

#[derive(Serialize, Deserialize)]
struct End {
    length: u64,
    at: Timestamp,
}

pub fn key(conversation: &str) -> String {
    format!("{TRANSCRIPTS}{conversation}")
}

impl Transcript {
    pub async fn open(transaction: &mut Transaction<'_>, conversation: &str) -> Result<Self> {
        let key = key(conversation);
        Ok(Self {
            length: transaction
                .read(&key)
                .await?
                .map_or(0, |end: End| end.length),
            key,
        })
    }

    pub fn length(&self) -> u64 {
        self.length
    }

    /// `keep` is how many entries the store retains.
    pub fn append(&mut self, commit: &mut Commit, entry: &TranscriptEntry, keep: u64) {
        self.length += 1;
        commit.append(&self.key, entry);
        commit.put(
            &self.key,
            &End {
                length: self.length,
                at: Timestamp::now(),
            },
        );
        if self.length.is_multiple_of(TRIM_EVERY) {
            commit.trim_log(&self.key, self.length.saturating_sub(keep) + 1);
        }
    }
}

pub async fn read(
    store: &Store,
    conversation: &str,
    after: u64,
    last: u64,
) -> Result<Vec<(u64, TranscriptEntry)>> {
    store.entries(&key(conversation), after, last).await
}

/// What came with a conversation's latest messages, the newest first.
pub async fn surroundings(store: &Store, conversation: &str) -> Result<Vec<Attached>> {
    let last = store
        .get(&key(conversation))
        .await?
        .map_or(0, |end: End| end.length);
    let mut attached = Vec::new();
    for (_, entry) in read(store, conversation, last.saturating_sub(SURROUNDING), last)
        .await?
        .into_iter()
        .rev()
    {
        if let TranscriptEntry::Person {
            files, quote, via, ..
        } = entry
        {
            attached.extend((!files.is_empty() || quote.is_some()).then(|| Attached {
                via,
                files,
                quote: quote.map(|it| *it),
            }));
        }
    }
    Ok(attached)
}

/// Removes the conversations in which nothing was said since `cutoff`, with the histories that
/// point into them.
pub async fn forget_idle(store: &Store, cutoff: Timestamp) -> Result<()> {
    let mut all = store.each::<End>(TRANSCRIPTS);
    while let Some((key, end)) = all.try_next().await? {
        let attempt = || async {
            let mut transaction = store.begin();
            if transaction
                .read::<End>(&key)
                .await?
                .is_some_and(|end| end.at < cutoff)
            {
                transaction.delete(&key);
                transaction.delete_log(&key);
                History::erase_all(&mut transaction, key.trim_start_matches(TRANSCRIPTS)).await?;
            }
            transaction.commit().await
        };
        if end.at < cutoff {
            retry_on_conflict(attempt).await?;
        }
    }
    Ok(())
}
