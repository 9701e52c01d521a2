//! What leads have told the bots to remember. It comes after each bot's `MEMORY.md`, which nothing
//! here writes.

use serde::{Deserialize, Serialize};

use crate::config::{BotId, ChatId};
use crate::store::{Result, Transaction};

/// The notes for everywhere. Those of one chat are under this with the chat's id.
const KEY: &str = "memory";
const MAX_NOTES: usize = 100;
pub const LONGEST_NOTE: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// `None` for all bots.
    pub bot: Option<BotId>,
    pub text: String,
    /// It is to hold beyond the chat in which it was made. Once it is stored, its document says so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub everywhere: bool,
}

impl Note {
    /// `None` if the text is empty or too long.
    pub fn new(bot: Option<BotId>, text: &str) -> Option<Self> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        (1..=LONGEST_NOTE)
            .contains(&text.chars().count())
            .then_some(Self {
                bot,
                text,
                everywhere: false,
            })
    }
}

/// The notes that hold in `chat`: those for everywhere, and then its own.
pub async fn read(transaction: &mut Transaction<'_>, chat: &ChatId) -> Result<Vec<Note>> {
    let mut notes = list(transaction, KEY).await?;
    for note in &mut notes {
        note.everywhere = true;
    }
    notes.extend(list(transaction, &key_of(chat)).await?);
    Ok(notes)
}

/// `chat` is where the note was made. Returns false if the memory is full.
pub async fn add(transaction: &mut Transaction<'_>, chat: &ChatId, note: &Note) -> Result<bool> {
    let (key, stored) = place(chat, note);
    let mut notes = list(transaction, &key).await?;
    if !notes.contains(&stored) {
        if notes.len() >= MAX_NOTES {
            return Ok(false);
        }
        notes.push(stored);
        transaction.put(&key, &notes);
    }
    Ok(true)
}

/// `note` comes from [`read`].
pub async fn remove(transaction: &mut Transaction<'_>, chat: &ChatId, note: &Note) -> Result<()> {
    let (key, stored) = place(chat, note);
    let mut notes = list(transaction, &key).await?;
    notes.retain(|other| *other != stored);
    transaction.put(&key, &notes);
    Ok(())
}

/// The document that a note belongs in, and its form there.
fn place(chat: &ChatId, note: &Note) -> (String, Note) {
    let key = if note.everywhere {
        KEY.into()
    } else {
        key_of(chat)
    };
    (
        key,
        Note {
            everywhere: false,
            ..note.clone()
        },
    )
}

fn key_of(chat: &ChatId) -> String {
    format!("{KEY}:{chat}")
}

async fn list(transaction: &mut Transaction<'_>, key: &str) -> Result<Vec<Note>> {
    Ok(transaction.read(key).await?.unwrap_or_default())
}
