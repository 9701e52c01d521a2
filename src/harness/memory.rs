//! What leads have told the bots to remember. It comes after each bot's `MEMORY.md`, which nothing here writes.

use serde::{Deserialize, Serialize};

use crate::config::BotId;
use crate::store::{Commit, Result, Transaction};

const KEY: &str = "memory";
const MOST_NOTES: usize = 100;
pub const LONGEST_NOTE: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// `None` for all bots.
    pub bot: Option<BotId>,
    pub text: String,
}

impl Note {
    /// `None` if the text is empty or too long.
    pub fn new(bot: Option<BotId>, text: &str) -> Option<Self> {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        (1..=LONGEST_NOTE).contains(&text.chars().count()).then_some(Self { bot, text })
    }
}

pub async fn read(transaction: &mut Transaction<'_>) -> Result<Vec<Note>> {
    Ok(transaction.read(KEY).await?.unwrap_or_default())
}

pub fn write(commit: &mut Commit, notes: &[Note]) {
    commit.put(KEY, &notes);
}

/// Returns false if the memory is full.
pub async fn add(transaction: &mut Transaction<'_>, note: &Note) -> Result<bool> {
    let mut notes = read(transaction).await?;
    if !notes.contains(note) {
        if notes.len() >= MOST_NOTES {
            return Ok(false);
        }
        notes.push(note.clone());
        write(transaction, &notes);
    }
    Ok(true)
}
