//! What the floor is told, and what it answers.

use super::trigger::Cap;
use super::turn::Turn;
use crate::chat::{MessageId, Person, Place};
use crate::config::BotId;
use crate::jobs::Pause;

/// A person's message that wakes bots.
pub struct IncomingRequest {
    /// The same for every account's copy of the message.
    pub trigger_id: String,
    pub asker: Option<Person>,
    pub place: Place,
    pub message: Option<MessageId>,
    /// If there are none, the message opens a discussion.
    pub addressees: Vec<BotId>,
    /// Another account's copy of the message may still add addressees.
    pub may_gain_addressees: bool,
}

/// How a running turn ended.
pub enum TurnEnding {
    Spoke {
        text: String,
        mentions: Vec<BotId>,
        /// Whether the bot wrote `@team`.
        mentions_team: bool,
    },
    Passed,
    Paused(Pause),
    Failed,
}

/// Something that the floor has decided, and that its caller must do in the same commit.
#[derive(Debug, PartialEq)]
pub enum Effect {
    StartTurn {
        turn: Box<Turn>,
        place: Place,
        reply_to: Option<MessageId>,
    },
    ShowHandOff(ShownHandOff),
    /// Tell the chat that a cap has cut the talk short, and which bots were `next`.
    AnnounceCap {
        place: Place,
        cap: Cap,
        next: Vec<BotId>,
    },
}

/// One bot's request to another, as the chat sees it.
#[derive(Debug, PartialEq)]
pub struct ShownHandOff {
    pub place: Place,
    pub from: BotId,
    /// Whether the sender was in its Bot Chat.
    pub in_bot_chat: bool,
    pub to: BotId,
    pub text: String,
}

/// Why a hand-off was not sent.
#[derive(Debug, PartialEq)]
pub enum HandOffError {
    /// The trigger has no message left. The hand-off is kept for `/continue`.
    Capped,
    /// Too many hand-offs wait for the target already.
    Busy,
    /// A person has stopped the sender or the target.
    Stopped,
}

/// Why a turn may not start a task.
#[derive(Debug, PartialEq)]
pub enum StartTaskError {
    /// The trigger has no message left, or the turn is not running.
    Capped,
    /// This bot has already started a task for the person's request.
    AlreadyStartedBy(BotId),
}

/// The turns that a stop has ended, each given by its bot.
#[derive(Debug, Default, PartialEq)]
pub struct StoppedTurns {
    pub running: Vec<BotId>,
    pub queued: Vec<BotId>,
    /// One for each conversation in which something ended.
    pub places: Vec<Place>,
}
