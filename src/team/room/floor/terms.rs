//! What the floor is told, and what it answers.

use super::{Cap, Turn};
use crate::chat::{MessageId, Person, Place};
use crate::config::BotId;
use crate::jobs::Pause;

#[derive(Debug, PartialEq)]
pub enum Effect {
    Start {
        turn: Turn,
        place: Place,
        reply_to: Option<MessageId>,
    },
    ShowHandOff {
        place: Place,
        from: BotId,
        in_bot_chat: bool,
        to: BotId,
        message: String,
    },
    Capped {
        place: Place,
        cap: Cap,
        next: Vec<BotId>,
    },
}

/// A person's message that wakes bots.
pub struct IncomingRequest {
    pub cause: String,
    pub asker: Option<Person>,
    pub place: Place,
    pub message: Option<MessageId>,
    /// With none, it opens a discussion.
    pub addressees: Vec<BotId>,
    /// Another account's copy may yet add addressees.
    pub may_grow: bool,
}

pub enum Ending {
    /// `calls_team` if it wrote `@team`.
    Spoke {
        text: String,
        mentions: Vec<BotId>,
        calls_team: bool,
    },
    Passed,
    Paused(Pause),
    Failed,
}

#[derive(Debug, PartialEq)]
pub enum HandOffError {
    /// It is kept for `/continue`.
    Capped,
    Busy,
    Stopped,
}

#[derive(Debug, PartialEq)]
pub enum StartError {
    Capped,
    /// This bot has taken the request in hand.
    Taken(BotId),
}

/// What a stop ended.
#[derive(Debug, Default, PartialEq)]
pub struct Stopped {
    pub running: Vec<BotId>,
    pub queued: Vec<BotId>,
    /// One for each conversation in which something ended.
    pub places: Vec<Place>,
}
