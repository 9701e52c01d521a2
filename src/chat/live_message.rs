//! The record of a message whose content is to be replaced. The live card writes it, and the outbox
//! reads it.

use serde::{Deserialize, Serialize};

use super::{Card, Layout, MessageId, Text};
use crate::config::{AccountId, BotId};

/// A message that is, or may be, in the chat, and that later content is to replace. A turn's final
/// answer replaces its live card in this way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LiveMessage {
    pub(super) account: AccountId,
    #[serde(rename = "key")]
    pub(super) idempotency_key: String,
    /// `None` if the platform's response never came.
    pub(super) message: Option<MessageId>,
    /// The part of an unfinished answer that it shows.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) shown: String,
}

impl LiveMessage {
    /// What a live card becomes after a stop. It keeps what people have read, and adds nothing.
    pub fn stopped_card(&self, bot: &BotId) -> Card {
        let note = Text::new("stopped_turn");
        if self.shown.is_empty() {
            return Card::info(note).with_author(bot);
        }
        Card::from_bot(Layout::Reply, bot, self.shown.clone()).with_note(Some(note))
    }
}
