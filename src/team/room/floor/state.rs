//! What the floor remembers between events.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::chat::{MessageId, Person, Place};
use crate::config::{BotId, DiscussionCaps};
use crate::jobs::Pause;
use crate::team::room::RoutineRun;

/// A person's message, a routine's run or a `/continue`, with the one budget for all that follows
/// from it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Cause {
    pub id: String,
    pub place: Place,
    /// `None` for a routine.
    pub asker: Option<Person>,
    pub message: Option<MessageId>,
    /// Every reply offers the others a turn.
    pub discussion: bool,
    /// Another account's copy of the message may still add addressees, so the budget is kept when
    /// it goes quiet.
    pub may_grow: bool,
    pub turns: BTreeMap<BotId, u32>,
    pub last_round: BTreeMap<BotId, u32>,
    /// Published, or reserved by a running turn.
    pub messages: u32,
    /// Bots that a person has stopped, and that nothing under this cause brings back.
    pub stopped: BTreeSet<BotId>,
    /// The tasks that it has started: by whom, and a fingerprint of what.
    pub started: Vec<(BotId, String)>,
    /// What a cap has cut off, kept for `/continue`.
    pub parked: Vec<Due>,
    /// The cap that the chat has yet to be told about.
    pub untold: Option<Cap>,
}

impl Cause {
    pub fn new(id: String, place: Place) -> Self {
        Self {
            id,
            place,
            asker: None,
            message: None,
            discussion: false,
            may_grow: false,
            turns: BTreeMap::new(),
            last_round: BTreeMap::new(),
            messages: 0,
            stopped: BTreeSet::new(),
            started: Vec::new(),
            parked: Vec::new(),
            untold: None,
        }
    }

    pub fn cap_on(&self, due: &Due, caps: DiscussionCaps) -> Option<Cap> {
        let turns = self.turns.get(&due.bot).copied().unwrap_or(0);
        if turns >= caps.rounds || due.errand.is_none() && due.round > caps.rounds {
            Some(Cap::Rounds)
        } else {
            (self.messages >= caps.messages).then_some(Cap::Messages)
        }
    }

    /// The round `now` if `bot` has not had its turn in it, otherwise the one after its last.
    pub fn round_for(&self, bot: &BotId, now: u32) -> u32 {
        now.max(self.last_round.get(bot).map_or(0, |last| last + 1))
    }

    pub fn park(&mut self, due: Due, cap: Cap) {
        self.untold = self.untold.max(Some(cap));
        match self
            .parked
            .iter_mut()
            .find(|parked| due.errand.is_none() && parked.errand.is_none() && parked.bot == due.bot)
        {
            Some(parked) => parked.reason = parked.reason.max(due.reason),
            None => self.parked.push(due),
        }
        // Hand-offs that people have seen are taken up before those that they have not.
        self.parked.sort_by_key(|parked| {
            matches!(
                parked.errand,
                Some(Errand {
                    word: Word::Withheld(_),
                    ..
                })
            )
        });
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cap {
    Rounds,
    Messages,
}

/// A turn that a bot has coming.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Due {
    pub bot: BotId,
    pub cause: String,
    pub round: u32,
    pub reason: Reason,
    /// Set if the turn is taken in the bot's Bot Chat, and not in the conversation.
    pub errand: Option<Errand>,
    /// Set if the turn was begun before, and is to go on from its history.
    pub paused: Option<Pause>,
}

impl Due {
    /// The person's message behind it, however often it was continued.
    pub fn origin(&self) -> &str {
        origin(&self.cause)
    }

    /// Set for the turn with which a routine's run begins.
    pub fn chore(&self) -> Option<&RoutineRun> {
        if let Some(Errand {
            word: Word::Chore(chore),
            ..
        }) = &self.errand
        {
            Some(chore)
        } else {
            None
        }
    }
}

/// A `/continue` is named after the cause that it continues.
pub(super) fn origin(cause: &str) -> &str {
    cause.split_once('+').map_or(cause, |(first, _)| first)
}

/// From the weakest claim on the floor to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Offered,
    Mentioned,
    /// Its hand-off has been answered, or has failed.
    Woken,
    /// A routine of its own is due.
    Scheduled,
    HandedOff,
    /// A person is waiting for it.
    Addressed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Errand {
    pub from: BotId,
    pub word: Word,
    /// Who waits for the outcome, the nearest last.
    pub(super) senders: Vec<Sender>,
}

/// What one bot has for another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Word {
    Request(String),
    /// A request that a cap kept from being shown and sent.
    Withheld(String),
    /// From a routine, and so from no other bot.
    Chore(RoutineRun),
    Answer(String),
    Nothing,
    Failure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Sender {
    pub bot: BotId,
    pub in_bot_chat: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub id: String,
    pub due: Due,
}
