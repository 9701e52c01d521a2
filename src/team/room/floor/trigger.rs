//! What set the bots talking, and how much of the room's caps it has used.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::turn::PendingTurn;
use crate::chat::{MessageId, Person, Place};
use crate::config::{BotId, DiscussionCaps};

/// A person's message, a routine's run or a `/continue`, with the one budget for all that follows
/// from it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Trigger {
    pub id: String,
    pub place: Place,
    /// `None` for a routine.
    pub asker: Option<Person>,
    pub message: Option<MessageId>,
    /// In a discussion, every reply offers the other bots a turn.
    #[serde(rename = "discussion")]
    pub is_discussion: bool,
    /// Another account's copy of the message may still add addressees. They must share this budget,
    /// so the trigger is kept when it goes idle.
    #[serde(rename = "may_grow")]
    pub may_gain_addressees: bool,
    #[serde(rename = "turns")]
    pub turns_taken: BTreeMap<BotId, u32>,
    /// The round of each bot's latest turn in the conversation.
    pub last_round: BTreeMap<BotId, u32>,
    /// The messages that were published, or are reserved by a running turn.
    #[serde(rename = "messages")]
    pub messages_used: u32,
    /// The bots that a person has stopped. Nothing under this trigger gives them another turn.
    #[serde(rename = "stopped")]
    pub stopped_bots: BTreeSet<BotId>,
    /// For each task that was started under it, the bot that did so and the request's fingerprint.
    #[serde(rename = "started")]
    pub started_tasks: Vec<(BotId, String)>,
    /// The turns that a cap has cut off or a spending limit has paused.
    pub parked: Vec<PendingTurn>,
    /// The cap that the chat has yet to be told about.
    #[serde(rename = "untold")]
    pub unannounced_cap: Option<Cap>,
}

/// Which of a room's caps has been reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cap {
    Rounds,
    Messages,
}

impl Trigger {
    pub fn new(id: String, place: Place) -> Self {
        Self {
            id,
            place,
            asker: None,
            message: None,
            is_discussion: false,
            may_gain_addressees: false,
            turns_taken: BTreeMap::new(),
            last_round: BTreeMap::new(),
            messages_used: 0,
            stopped_bots: BTreeSet::new(),
            started_tasks: Vec::new(),
            parked: Vec::new(),
            unannounced_cap: None,
        }
    }

    /// Whether it belongs to the same conversation as `place`, which is in the floor's chat.
    pub fn is_in(&self, place: &Place) -> bool {
        self.place.topic == place.topic
    }

    pub fn has_message_left(&self, caps: DiscussionCaps) -> bool {
        self.messages_used < caps.messages
    }

    /// The cap that keeps `pending` from starting, if any.
    pub fn blocking_cap(&self, pending: &PendingTurn, caps: DiscussionCaps) -> Option<Cap> {
        let turns_taken = self.turns_taken.get(&pending.bot).copied().unwrap_or(0);
        let is_past_last_round = !pending.is_in_bot_chat() && pending.round > caps.rounds;
        if turns_taken >= caps.rounds || is_past_last_round {
            Some(Cap::Rounds)
        } else if !self.has_message_left(caps) {
            Some(Cap::Messages)
        } else {
            None
        }
    }

    /// The first round, from `earliest` on, that comes after the last turn of `bot`.
    pub fn next_round_for(&self, bot: &BotId, earliest: u32) -> u32 {
        match self.last_round.get(bot) {
            Some(last_round) => earliest.max(last_round + 1),
            None => earliest,
        }
    }

    /// Counts a turn that starts, and reserves a message for its reply.
    pub fn count_turn(&mut self, pending: &PendingTurn) {
        self.messages_used += 1;
        *self.turns_taken.entry(pending.bot.clone()).or_default() += 1;
        if !pending.is_in_bot_chat() {
            self.last_round.insert(pending.bot.clone(), pending.round);
            // This turn reads all that the bot's parked turn would have read.
            self.parked
                .retain(|parked| !parked.is_same_speaker_as(pending));
        }
    }

    /// Gives back the turn and the message of a turn that will be taken again, or not at all.
    pub fn uncount_turn(&mut self, pending: &PendingTurn) {
        self.release_message();
        if let Some(turns_taken) = self.turns_taken.get_mut(&pending.bot) {
            *turns_taken -= 1;
        }
    }

    /// Gives back the message that was reserved for a turn that has ended without speaking.
    pub fn release_message(&mut self) {
        self.messages_used -= 1;
    }

    /// Keeps a turn that `cap` has cut off. A bot needs only one such turn in the conversation.
    pub fn park(&mut self, pending: PendingTurn, cap: Cap) {
        self.unannounced_cap = self.unannounced_cap.max(Some(cap));

        let duplicate = self
            .parked
            .iter_mut()
            .find(|parked| parked.is_same_speaker_as(&pending));
        match duplicate {
            Some(parked) => parked.reason = parked.reason.max(pending.reason),
            None => self.parked.push(pending),
        }

        // Hand-offs that people have seen are taken up before those that they have not.
        self.parked.sort_by_key(PendingTurn::is_withheld);
    }
}
