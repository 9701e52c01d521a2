//! The notes that leads have told the bots to remember. In a prompt they follow the bot's
//! `MEMORY.md`, which this module never writes.

use serde::{Deserialize, Serialize};

use crate::config::{BotId, ChatId};
use crate::store::{Collection, Key, Result, Transaction};

/// The notes that apply in every chat.
const GLOBAL_NOTES: Key<Vec<Note>> = Key::fixed("memory");
/// The notes of one chat, by its id.
const CHAT_NOTES: Collection<Vec<Note>> = Collection::new("memory:");
const MAX_NOTES: usize = 100;
// RENAME LONGEST_NOTE MAX_NOTE_CHARS
pub const LONGEST_NOTE: usize = 500;

/// One thing to remember.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
// RENAME Note MemoryNote
pub struct Note {
    /// `None` for all bots.
    pub bot: Option<BotId>,
    pub text: String,
    /// Whether the note applies in every chat. It is always false in a list of stored notes, where
    /// the key tells instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub everywhere: bool,
}

impl Note {
    /// `None` if the text is empty or too long.
    pub fn new(bot: Option<BotId>, text: &str) -> Option<Self> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        if text.is_empty() || text.chars().count() > LONGEST_NOTE {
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
pub async fn read(transaction: &mut Transaction<'_>, chat: &ChatId) -> Result<Vec<Note>> {
    let mut notes = read_notes(transaction, &GLOBAL_NOTES).await?;
    for note in &mut notes {
        note.everywhere = true;
    }
    notes.extend(read_notes(transaction, &CHAT_NOTES.key(chat)).await?);
    Ok(notes)
}

/// `chat` is where the note was made. Returns false if the memory is full.
pub async fn add(transaction: &mut Transaction<'_>, chat: &ChatId, note: &Note) -> Result<bool> {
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
pub async fn remove(transaction: &mut Transaction<'_>, chat: &ChatId, note: &Note) -> Result<()> {
    let (key, stored) = stored_form(chat, note);
    let mut notes = read_notes(transaction, &key).await?;
    notes.retain(|other| *other != stored);
    transaction.put(&key, &notes);
    Ok(())
}

/// The document that a note belongs in, and its form there.
fn stored_form(chat: &ChatId, note: &Note) -> (Key<Vec<Note>>, Note) {
    let key = if note.everywhere {
        GLOBAL_NOTES
    } else {
        CHAT_NOTES.key(chat)
    };
    let stored = Note {
        everywhere: false,
        ..note.clone()
    };
    (key, stored)
}

async fn read_notes(transaction: &mut Transaction<'_>, key: &Key<Vec<Note>>) -> Result<Vec<Note>> {
    Ok(transaction.read(key).await?.unwrap_or_default())
}
