//! Decides who speaks next in one chat, and when the talking ends.
//!
//! A [`Floor`] does no I/O and reads no clock. Each of its methods takes an event, changes the
//! state, and returns the [`Effect`]s that the caller must carry out. One floor covers all of a
//! chat's topics and Bot Chats, so that a single commit can update any budget or apply any stop.
//!
//! # The model
//!
//! - A [`Trigger`] is what set the bots talking: a person's message, a routine's run or a
//!   `/continue`. Every turn belongs to one, and so does every turn that follows from that turn.
//!   The room's caps on rounds and messages are counted for each trigger, which is why bots cannot
//!   answer each other for ever.
//! - A [`PendingTurn`] is a turn that a bot has coming, for some [`Reason`]. It is taken in the
//!   trigger's conversation or, if it carries a [`HandOff`], in the bot's own Bot Chat.
//! - Each conversation and each Bot Chat is a *track*, in which one turn runs at a time. Different
//!   tracks run in parallel.
//!
//! A turn is in one of three places:
//!
//! ```text
//!             its track is free
//! ──▶ queued ─────────────────▶ running ──▶ ended, which may queue more turns
//!      ▲  │ a cap is reached       │ a spending limit is reached
//!      │  ▼                        │
//!     parked ◀─────────────────────┘
//! ```
//!
//! A parked turn is kept by its trigger until `/continue` or, for the day's budget, until that is
//! renewed. A trigger is *active* while it has a queued or running turn, and *idle* otherwise.
//!
//! A turn reserves one of its trigger's messages when it starts, and gives it back if it ends
//! without speaking. So turns that run in parallel cannot exceed the cap together.
//!
//! # Where to look
//!
//! `requests` and `routines` add triggers. `spending` and `hand_offs` serve a running turn, and
//! `replies` ends it. `parking` and `stopping` hold `/continue` and `/stop`, and `withdrawing` a
//! recall. An event that may let a turn start finishes with `advance` in `scheduling`, the only
//! place where one does.

mod events;
mod hand_offs;
mod parking;
mod replies;
mod requests;
mod routines;
mod scheduling;
mod spending;
mod stopping;
#[cfg(test)]
mod tests;
mod trigger;
mod turn;
mod withdrawing;

use serde::{Deserialize, Serialize};

pub use self::events::{
    Effect, HandOffError, IncomingRequest, ShownHandOff, StartTaskError, StoppedTurns, TurnEnding,
};
pub use self::trigger::Cap;
use self::trigger::Trigger;
pub use self::turn::{HandOff, HandOffMessage, PendingTurn, Reason, Turn};
pub use self::withdrawing::RequestState;
use crate::chat::{Person, Place};
use crate::config::BotId;

/// The most running and queued turns in one chat.
const MAX_TURNS: usize = 256;

/// The running, queued and parked turns of one chat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Floor {
    /// Keeps turn ids apart from those of the chat's earlier floors.
    id: String,
    turns_begun: u64,
    /// Oldest first.
    #[serde(rename = "causes")]
    triggers: Vec<Trigger>,
    running: Vec<Turn>,
    #[serde(rename = "due")]
    queued: Vec<PendingTurn>,
}

/// Only the turns of a stored [`Floor`]. It is cheaper to decode, and a halt reads every chat's.
#[derive(Deserialize)]
pub struct FloorTurns {
    pub running: Vec<Turn>,
    #[serde(rename = "due")]
    pub queued: Vec<PendingTurn>,
}

impl Floor {
    pub fn new(id: String) -> Self {
        Self {
            id,
            turns_begun: 0,
            triggers: Vec::new(),
            running: Vec::new(),
            queued: Vec::new(),
        }
    }

    /// Whether there is nothing to remember.
    pub fn is_empty(&self) -> bool {
        self.triggers.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.running.len() + self.queued.len() >= MAX_TURNS
    }

    pub fn is_running(&self, turn_id: &str) -> bool {
        self.running_turn(turn_id).is_some()
    }

    pub fn has_running_turn(&self) -> bool {
        !self.running.is_empty()
    }

    /// Whether a turn is running or queued under a trigger of this conversation.
    pub fn is_busy_in(&self, place: &Place) -> bool {
        self.active_turns()
            .any(|pending| self.trigger_of(pending).is_in(place))
    }

    pub fn running_turn_ids(&self) -> Vec<String> {
        self.running.iter().map(|turn| turn.id.clone()).collect()
    }

    /// A bot once for each of its running turns.
    pub fn running_bots(&self) -> impl Iterator<Item = &BotId> {
        self.running.iter().map(Turn::bot)
    }

    /// The person whose message led to this turn.
    pub fn asker_of(&self, pending: &PendingTurn) -> Option<Person> {
        self.find_trigger(&pending.trigger_id)?.asker.clone()
    }

    fn running_turn(&self, turn_id: &str) -> Option<&PendingTurn> {
        let turn = self.running.iter().find(|turn| turn.id == turn_id)?;
        Some(&turn.pending)
    }

    /// The running turns, and then the queued ones.
    fn active_turns(&self) -> impl Iterator<Item = &PendingTurn> {
        let running = self.running.iter().map(|turn| &turn.pending);
        running.chain(&self.queued)
    }

    fn is_active(&self, trigger: &Trigger) -> bool {
        self.active_turns()
            .any(|pending| pending.trigger_id == trigger.id)
    }

    fn find_trigger(&self, id: &str) -> Option<&Trigger> {
        self.triggers.iter().find(|trigger| trigger.id == id)
    }

    /// The position of a turn's trigger. A newer trigger has a higher one.
    fn trigger_index(&self, pending: &PendingTurn) -> usize {
        self.triggers
            .iter()
            .position(|trigger| trigger.id == pending.trigger_id)
            .expect("a trigger outlives its turns")
    }

    fn trigger_of(&self, pending: &PendingTurn) -> &Trigger {
        &self.triggers[self.trigger_index(pending)]
    }

    fn trigger_of_mut(&mut self, pending: &PendingTurn) -> &mut Trigger {
        let index = self.trigger_index(pending);
        &mut self.triggers[index]
    }
}
