//! The notes that leads have told the bots to remember. In a prompt they follow the bot's
//! `MEMORY.md`, which this module never writes.

use serde::{Deserialize, Serialize};

use crate::config::{BotId, ChatId};
use crate::store::{Collection, Key, Result, Transaction};

/// The notes that apply in every chat.
const GLOBAL_NOTES: Key<Vec<MemoryNote>> = Key::fixed("memory");
/// The notes of one chat, by its id.
const CHAT_NOTES: Collection<Vec<MemoryNote>> = Collection::new("memory:");
const MAX_NOTES: usize = 100;
pub const MAX_NOTE_CHARS: usize = 500;

/// One thing to remember.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryNote {
    /// `None` for all bots.
    pub bot: Option<BotId>,
    pub text: String,
    /// Whether the note applies in every chat. It is always false in a list of stored notes, where
    /// the key tells instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub everywhere: bool,
}

impl MemoryNote {
    /// `None` if the text is empty or too long.
    pub fn new(bot: Option<BotId>, text: &str) -> Option<Self> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if text.is_empty() || text.chars().count() > MAX_NOTE_CHARS {
            return None;
        }
        Some(Self {
            bot,
            text,
            everywhere: false,
        })
    }
}

/// The notes that apply in `chat`: the global ones, and then its own.
pub async fn read(transaction: &mut Transaction<'_>, chat: &ChatId) -> Result<Vec<MemoryNote>> {
    let mut notes = read_notes(transaction, &GLOBAL_NOTES).await?;
    for note in &mut notes {
        note.everywhere = true;
    }
    notes.extend(read_notes(transaction, &CHAT_NOTES.key(chat)).await?);
    Ok(notes)
}

/// `chat` is where the note was made. Returns false if the memory is full.
pub async fn add(
    transaction: &mut Transaction<'_>,
    chat: &ChatId,
    note: &MemoryNote,
) -> Result<bool> {
    let (key, stored) = stored_form(chat, note);
    let mut notes = read_notes(transaction, &key).await?;
    if notes.contains(&stored) {
        return Ok(true);
    }
    if notes.len() >= MAX_NOTES {
        return Ok(false);
    }

    notes.push(stored);
    transaction.put(&key, &notes);
    Ok(true)
}

/// `note` comes from [`read`].
pub async fn remove(
    transaction: &mut Transaction<'_>,
    chat: &ChatId,
    note: &MemoryNote,
) -> Result<()> {
    let (key, stored) = stored_form(chat, note);
    let mut notes = read_notes(transaction, &key).await?;
    notes.retain(|other| *other != stored);
    transaction.put(&key, &notes);
    Ok(())
}

/// The document that a note belongs in, and its form there.
fn stored_form(chat: &ChatId, note: &MemoryNote) -> (Key<Vec<MemoryNote>>, MemoryNote) {
    let key = if note.everywhere {
        GLOBAL_NOTES
    } else {
        CHAT_NOTES.key(chat)
    };
    let stored = MemoryNote {
        everywhere: false,
        ..note.clone()
    };
    (key, stored)
}

async fn read_notes(
    transaction: &mut Transaction<'_>,
    key: &Key<Vec<MemoryNote>>,
) -> Result<Vec<MemoryNote>> {
    Ok(transaction.read(key).await?.unwrap_or_default())
}
