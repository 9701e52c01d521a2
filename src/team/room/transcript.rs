//! What was said in a conversation, shared by all its bots. Each bot reads on from a cursor of its
//! own, which is kept in its history.
//!
//! A transcript is a log of entries and, under the same name, a document that says where it ends.

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::agent::History;
use crate::base::time::Timestamp;
use crate::chat::access::Role;
use crate::chat::{File, Person, Quote};
use crate::config::{AccountId, BotId};

use crate::store::{Collection, Commit, Result, Store, Transaction, retry_on_conflict};

const KEY_PREFIX: &str = "transcript:";
/// By conversation.
const LOGS: Collection<TranscriptEntry> = Collection::new(KEY_PREFIX);
/// By conversation.
const ENDS: Collection<TranscriptEnd> = Collection::new(KEY_PREFIX);

/// A log is trimmed each time that it has grown by this many entries.
const ENTRIES_BETWEEN_TRIMS: u64 = 128;
/// A turn reads no further back than this many entries.
const MAX_WITHDRAWN: usize = 200;

/// One thing that was said in a conversation.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TranscriptEntry {
    Person {
        person: Person,
        role: Role,
        text: String,
        files: Vec<File>,
        quote: Option<Box<Quote>>,
        /// The account that can look up the person, the files and the quote.
        via: AccountId,
    },
    Bot {
        bot: BotId,
        text: String,
        /// The other bot, for a hand-off or for the answer to one.
        to: Option<BotId>,
        /// Whether it was said outside the bot's turns in this conversation, as in its Bot Chat.
        /// The bot's history here then lacks it, so the bot reads it as the others do.
        elsewhere: bool,
    },
    /// From the gateway.
    Note(String),
}

#[derive(Serialize, Deserialize)]
struct TranscriptEnd {
    length: u64,
    #[serde(rename = "at")]
    last_written: Timestamp,
    /// The numbers of the entries that were taken back. A log's entries cannot be changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    withdrawn: Vec<u64>,
}

/// A conversation's transcript, opened for adding to it.
pub struct Transcript {
    conversation: String,
    length: u64,
    withdrawn: Vec<u64>,
}

impl Transcript {
    pub async fn open(transaction: &mut Transaction<'_>, conversation: &str) -> Result<Self> {
        let end = transaction.read(&ENDS.key(conversation)).await?;
        Ok(Self {
            conversation: conversation.into(),
            length: end.as_ref().map_or(0, |end| end.length),
            withdrawn: end.map(|end| end.withdrawn).unwrap_or_default(),
        })
    }

    /// The number of the last entry.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Adds an entry, and from time to time removes all but the last `keep_entries`.
    pub fn append(&mut self, commit: &mut Commit, entry: &TranscriptEntry, keep_entries: u64) {
        self.length += 1;
        let log = LOGS.key(&self.conversation);
        commit.append(&log, entry);
        self.save_end(commit);
        if self.length.is_multiple_of(ENTRIES_BETWEEN_TRIMS) {
            commit.trim_log(&log, self.length.saturating_sub(keep_entries) + 1);
        }
    }

    /// Keeps an entry from ever being read again.
    pub fn withdraw(&mut self, commit: &mut Commit, number: u64) {
        self.withdrawn.push(number);
        let excess = self.withdrawn.len().saturating_sub(MAX_WITHDRAWN);
        self.withdrawn.drain(..excess);
        self.save_end(commit);
    }

    fn save_end(&self, commit: &mut Commit) {
        let end = TranscriptEnd {
            length: self.length,
            last_written: Timestamp::now(),
            withdrawn: self.withdrawn.clone(),
        };
        commit.put(&ENDS.key(&self.conversation), &end);
    }
}

/// Every conversation that has a transcript.
pub async fn conversations(store: &Store) -> Result<Vec<String>> {
    let ends = ENDS;
    let keys = store.each(&ends).map_ok(|(key, _)| key);
    keys.map_ok(|key| key[KEY_PREFIX.len()..].to_owned())
        .try_collect()
        .await
}

/// The name of the document that exists as long as a conversation has a transcript.
pub fn key(conversation: &str) -> String {
    ENDS.key(conversation).as_str().to_owned()
}

/// The entries that are numbered above `after` and up to `last`, each with its number.
pub async fn read(
    store: &Store,
    conversation: &str,
    after: u64,
    last: u64,
) -> Result<Vec<(u64, TranscriptEntry)>> {
    let mut entries = store.entries(&LOGS.key(conversation), after, last).await?;
    if let Some(end) = store.get(&ENDS.key(conversation)).await? {
        entries.retain(|(number, _)| !end.withdrawn.contains(number));
    }
    Ok(entries)
}

/// Up to `count` of a conversation's last entries, the oldest first.
pub async fn latest(store: &Store, conversation: &str, count: u64) -> Result<Vec<TranscriptEntry>> {
    let end = store.get(&ENDS.key(conversation)).await?;
    let last = end.map_or(0, |end| end.length);
    let entries = read(store, conversation, last.saturating_sub(count), last).await?;
    Ok(entries.into_iter().map(|(_, entry)| entry).collect())
}

/// Removes the conversations in which nothing was said since `cutoff`, with the histories that
/// point into them.
pub async fn forget_idle(store: &Store, cutoff: Timestamp) -> Result<()> {
    let collection = ENDS;
    let mut ends = store.each(&collection);
    while let Some((key, end)) = ends.try_next().await? {
        if end.last_written < cutoff {
            let conversation = key.strip_prefix(KEY_PREFIX).unwrap_or(&key);
            retry_on_conflict(|| forget_if_idle(store, conversation, cutoff)).await?;
        }
    }
    Ok(())
}

async fn forget_if_idle(store: &Store, conversation: &str, cutoff: Timestamp) -> Result<()> {
    let mut transaction = store.begin();
    let end_key = ENDS.key(conversation);
    let end = transaction.read(&end_key).await?;
    if end.is_some_and(|end| end.last_written < cutoff) {
        transaction.delete(&end_key);
        transaction.delete_log(&LOGS.key(conversation));
        History::delete_for_conversation(&mut transaction, conversation).await?;
    }
    transaction.commit().await
}
