//! A turn as the floor stores it: whose it is, why it is due, and where it is taken.

use serde::{Deserialize, Serialize};

use crate::config::BotId;
use crate::jobs::Pause;
use crate::team::room::RoutineRun;

/// A turn that has started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub id: String,
    /// The turn as it was taken from the queue.
    #[serde(rename = "due")]
    pub pending: PendingTurn,
}

impl Turn {
    pub fn bot(&self) -> &BotId {
        &self.pending.bot
    }
}

/// A turn that a bot has coming.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingTurn {
    pub bot: BotId,
    #[serde(rename = "cause")]
    pub trigger_id: String,
    /// The first round is 1.
    pub round: u32,
    pub reason: Reason,
    /// Set if the turn is taken in the bot's Bot Chat, and not in the conversation.
    #[serde(rename = "errand")]
    pub hand_off: Option<HandOff>,
    /// Set if the turn was begun before, and is to go on from its history.
    pub paused: Option<Pause>,
    /// If it answers several messages that addressed the bot, the ids of their triggers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) merged_requests: Vec<String>,
    /// The bots to which it has handed work while it runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) handed_to: Vec<BotId>,
}

impl PendingTurn {
    /// A turn in the trigger's conversation.
    pub(super) fn new(bot: &BotId, trigger_id: &str, round: u32, reason: Reason) -> Self {
        Self {
            bot: bot.clone(),
            trigger_id: trigger_id.into(),
            round,
            reason,
            hand_off: None,
            paused: None,
            merged_requests: Vec::new(),
            handed_to: Vec::new(),
        }
    }

    /// The id of the message or routine's run behind the turn, however often that was continued.
    pub fn origin(&self) -> &str {
        origin_of(&self.trigger_id)
    }

    /// The ids of the messages that the turn is taken for.
    pub fn requests(&self) -> Vec<String> {
        if self.merged_requests.is_empty() {
            return vec![self.origin().into()];
        }
        self.merged_requests.clone()
    }

    pub fn is_in_bot_chat(&self) -> bool {
        self.hand_off.is_some()
    }

    /// Set for the turn with which a routine's run begins.
    pub fn routine_run(&self) -> Option<&RoutineRun> {
        match &self.hand_off.as_ref()?.message {
            HandOffMessage::Routine(run) => Some(run),
            _ => None,
        }
    }

    /// Whether nobody waits for this turn, so that it is dropped when the talk moves on.
    pub(super) fn is_optional(&self) -> bool {
        self.reason <= Reason::Mentioned
    }

    /// Whether this is a hand-off that has not been shown in the chat.
    pub(super) fn is_withheld(&self) -> bool {
        self.hand_off
            .as_ref()
            .is_some_and(|hand_off| matches!(hand_off.message, HandOffMessage::Withheld(_)))
    }

    pub(super) fn waits_for_daily_budget(&self) -> bool {
        self.paused == Some(Pause::DailyBudget)
    }

    /// Whether both are turns of the same bot, and neither is taken in its Bot Chat.
    pub(super) fn is_same_speaker_as(&self, other: &Self) -> bool {
        self.bot == other.bot && !self.is_in_bot_chat() && !other.is_in_bot_chat()
    }

    /// The bots that wait for this turn's outcome, the nearest last.
    pub(super) fn senders(&self) -> &[Sender] {
        match &self.hand_off {
            Some(hand_off) => &hand_off.senders,
            None => &[],
        }
    }
}

/// The trigger of a `/continue` has the id `<origin>+<own id>`. Any other is its own origin.
pub(super) fn origin_of(trigger_id: &str) -> &str {
    match trigger_id.split_once('+') {
        Some((origin, _)) => origin,
        None => trigger_id,
    }
}

/// Why a bot has a turn coming, from the weakest claim on the floor to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// A discussion is open, and the bot has something unread.
    Offered,
    /// Another bot's reply mentions it.
    Mentioned,
    /// Its hand-off has been answered, or has failed.
    Woken,
    /// A routine of its own is due.
    Scheduled,
    /// Another bot has sent it a request.
    HandedOff,
    /// A person is waiting for it.
    Addressed,
}

impl Reason {
    /// Whether a turn for this reason may end in a pass, with nothing said.
    pub fn may_pass(self) -> bool {
        matches!(
            self,
            Self::Offered | Self::Mentioned | Self::Woken | Self::Scheduled
        )
    }
}

/// What a bot is sent to its Bot Chat with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HandOff {
    pub from: BotId,
    #[serde(rename = "word")]
    pub message: HandOffMessage,
    /// The chain of bots that wait for the outcome, the nearest last.
    pub(super) senders: Vec<Sender>,
}

/// A request to a bot, or the outcome of a request that it made from its Bot Chat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HandOffMessage {
    Request(String),
    /// A request that has not been shown and sent, because its trigger had no message left.
    Withheld(String),
    /// A request from one of the bot's own routines.
    #[serde(rename = "chore")]
    Routine(RoutineRun),
    Answer(String),
    #[serde(rename = "nothing")]
    NoAnswer,
    Failure,
}

/// A bot that has made a hand-off, and is woken with its outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Sender {
    pub bot: BotId,
    /// Whether it made the hand-off from its Bot Chat. It is woken in the same track.
    pub in_bot_chat: bool,
}
