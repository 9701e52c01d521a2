//! Who speaks next in one chat, and when the talking ends. Pure: the same events always give the
//! same effects.
//!
//! The floor covers all of a chat's topics and Bot Chats, so that one commit settles any budget or
//! stop.

mod chores;
mod people;
mod state;
mod terms;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use self::state::{Cap, Due, Errand, Reason, Turn, Word};
use self::state::{Cause, Sender};
pub use self::terms::{Effect, Ending, HandOffError, IncomingRequest, StartError, Stopped};
use crate::chat::Place;
use crate::config::{BotId, MAX_BOTS, Room};
use crate::jobs::Pause;

/// Running and waiting turns in one chat.
const MAX_TURNS: usize = 256;
/// Hand-offs that wait for one bot.
const MAX_ERRANDS: usize = 16;
/// Causes that have gone quiet but may be taken up again, of each kind.
const MAX_RESTING: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Floor {
    /// Keeps turn ids apart from those of the chat's earlier floors.
    id: String,
    turns_begun: u64,
    /// Oldest first.
    causes: Vec<Cause>,
    running: Vec<Turn>,
    due: Vec<Due>,
}

/// A stored [`Floor`], read only for its turns. A halt reads every chat's.
#[derive(Deserialize)]
pub struct Roll {
    pub running: Vec<Turn>,
    pub due: Vec<Due>,
}

impl Floor {
    pub fn new(id: String) -> Self {
        Self {
            id,
            turns_begun: 0,
            causes: Vec::new(),
            running: Vec::new(),
            due: Vec::new(),
        }
    }

    /// There is nothing to remember.
    pub fn is_empty(&self) -> bool {
        self.causes.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.running.len() + self.due.len() >= MAX_TURNS
    }

    pub fn is_running(&self, turn: &str) -> bool {
        self.running.iter().any(|running| running.id == turn)
    }

    pub fn turn_ids(&self) -> Vec<String> {
        self.running.iter().map(|turn| turn.id.clone()).collect()
    }

    /// Something waits for `/continue`, or for the next day.
    pub fn has_parked(&self) -> bool {
        self.causes.iter().any(|cause| !cause.parked.is_empty())
    }

    pub fn is_busy_in(&self, place: &Place) -> bool {
        self.active()
            .any(|due| self.cause(due).place.topic == place.topic)
    }

    pub fn running(&self) -> impl Iterator<Item = &BotId> {
        self.running.iter().map(|turn| &turn.due.bot)
    }

    pub fn call(
        &mut self,
        room: &Room,
        IncomingRequest {
            cause: id,
            asker,
            place,
            message,
            addressees,
            may_grow,
        }: IncomingRequest,
    ) -> Vec<Effect> {
        if !self.causes.iter().any(|cause| cause.id == id) {
            self.drop_optional_turns(&place);
            self.causes.push(Cause {
                asker,
                message,
                discussion: addressees.is_empty(),
                may_grow,
                ..Cause::new(id.clone(), place)
            });
        }
        let (bots, reason) = if addressees.is_empty() {
            (&room.bots, Reason::Offered)
        } else {
            (&addressees, Reason::Addressed)
        };
        for bot in bots {
            self.make_due(Due {
                bot: bot.clone(),
                cause: id.clone(),
                round: 1,
                reason,
                errand: None,
                paused: None,
            });
        }
        self.advance(room, Vec::new())
    }

    /// Sends `message` from the running turn `turn` to the Bot Chat of `to`.
    pub fn hand_off(
        &mut self,
        room: &Room,
        turn: &str,
        to: &BotId,
        message: String,
    ) -> (Result<(), HandOffError>, Vec<Effect>) {
        let Some(sender) = self
            .running
            .iter()
            .find(|running| running.id == turn)
            .map(|running| &running.due)
        else {
            return (Err(HandOffError::Stopped), Vec::new());
        };
        let cause = self.cause(sender);
        if cause.stopped.contains(to) {
            return (Err(HandOffError::Stopped), Vec::new());
        }
        if self
            .due
            .iter()
            .chain(&cause.parked)
            .filter(|due| due.bot == *to && due.errand.is_some())
            .count()
            >= MAX_ERRANDS
        {
            return (Err(HandOffError::Busy), Vec::new());
        }
        let mut senders = sender
            .errand
            .as_ref()
            .map_or(Vec::new(), |errand| errand.senders.clone());
        senders.push(Sender {
            bot: sender.bot.clone(),
            in_bot_chat: sender.errand.is_some(),
        });
        senders.drain(..senders.len().saturating_sub(MAX_BOTS));
        let errand = Errand {
            from: sender.bot.clone(),
            word: Word::Withheld(message),
            senders,
        };
        let due = Due {
            bot: to.clone(),
            cause: cause.id.clone(),
            round: sender.round,
            reason: Reason::HandedOff,
            errand: Some(errand),
            paused: None,
        };
        let shown = self.send_hand_off(room, due);
        (
            shown.as_ref().map(drop).ok_or(HandOffError::Capped),
            self.advance(room, shown.into_iter().collect()),
        )
    }

    /// Ends a running turn. Returns `None` if it is running no longer, in which case nothing of it
    /// may show.
    pub fn end(&mut self, room: &Room, turn: &str, ending: Ending) -> Option<Vec<Effect>> {
        let speaker = self
            .running
            .remove(self.running.iter().position(|running| running.id == turn)?)
            .due;
        let word = match ending {
            Ending::Spoke {
                text,
                mentions,
                calls_team,
            } => {
                self.cause_mut(&speaker).discussion |= calls_team && speaker.bot == *room.lead();
                self.answer_to(room, &speaker, &mentions);
                Word::Answer(text)
            }
            Ending::Paused(until) => {
                // It costs neither a turn nor a message.
                let cause = self.cause_mut(&speaker);
                cause.messages -= 1;
                cause
                    .turns
                    .entry(speaker.bot.clone())
                    .and_modify(|turns| *turns -= 1);
                cause.parked.push(Due {
                    paused: Some(until),
                    ..speaker
                });
                return Some(self.advance(room, Vec::new()));
            }
            Ending::Passed => Word::Nothing,
            Ending::Failed => Word::Failure,
        };
        if !matches!(word, Word::Answer(_)) {
            self.cause_mut(&speaker).messages -= 1;
        }
        self.wake_sender(speaker, word);
        Some(self.advance(room, Vec::new()))
    }

    /// Gives what a cap cut off in this conversation a fresh budget. Returns `None` if there is no
    /// such thing.
    pub fn resume(&mut self, room: &Room, id: String, place: &Place) -> Option<Vec<Effect>> {
        let index = self
            .causes
            .iter()
            .rposition(|cause| self.is_paused_in(cause, place))?;
        let paused = &mut self.causes[index];
        let (parked, discussion, stopped, started) = (
            std::mem::take(&mut paused.parked),
            paused.discussion,
            paused.stopped.clone(),
            paused.started.clone(),
        );
        let (id, asker) = (
            format!("{}+{id}", state::origin(&paused.id)),
            paused.asker.clone(),
        );
        let first = parked.iter().map(|due| due.round).min().unwrap_or(1);
        self.causes.push(Cause {
            asker,
            discussion,
            stopped,
            started,
            ..Cause::new(id.clone(), place.clone())
        });
        let mut effects = Vec::new();
        for due in parked {
            let due = Due {
                cause: id.clone(),
                round: due.round - first + 1,
                ..due
            };
            match due.errand {
                Some(Errand {
                    word: Word::Withheld(_),
                    ..
                }) => effects.extend(self.send_hand_off(room, due)),
                _ => self.make_due(due),
            }
        }
        Some(self.advance(room, effects))
    }

    /// Lets the turns that wait for the day's budget go on, under their old caps.
    pub fn unpause(&mut self, room: &Room) -> Vec<Effect> {
        let is_over = |due: &mut Due| due.paused == Some(Pause::DailyBudget);
        let dues: Vec<_> = self
            .causes
            .iter_mut()
            .flat_map(|cause| cause.parked.extract_if(.., is_over))
            .collect();
        dues.into_iter().for_each(|due| self.make_due(due));
        self.advance(room, Vec::new())
    }

    /// A place in which a turn is paused.
    pub fn paused_in(&self) -> Option<&Place> {
        self.causes
            .iter()
            .find(|cause| cause.parked.iter().any(|due| due.paused.is_some()))
            .map(|cause| &cause.place)
    }

    /// Pays for one more message of a running turn, such as a file. Returns false if there is none
    /// left.
    pub fn spend_message(&mut self, room: &Room, turn: &str) -> bool {
        let Some(due) = self
            .running
            .iter()
            .find(|running| running.id == turn)
            .map(|running| running.due.clone())
        else {
            return false;
        };
        let cause = self.cause_mut(&due);
        let has_one = cause.messages < room.caps.messages;
        cause.messages += u32::from(has_one);
        has_one
    }

    /// Pays for a task that a running turn starts, and ends the discussion. Only one bot starts a
    /// cause's tasks.
    pub fn start_task(&mut self, room: &Room, turn: &str, work: String) -> Result<(), StartError> {
        let due = self
            .running
            .iter()
            .find(|running| running.id == turn)
            .ok_or(StartError::Capped)?
            .due
            .clone();
        if let Some((bot, _)) = self
            .cause(&due)
            .started
            .iter()
            .find(|(bot, started)| *bot != due.bot || *started == work)
        {
            return Err(StartError::Taken(bot.clone()));
        }
        if !self.spend_message(room, turn) {
            return Err(StartError::Capped);
        }
        let cause = self.cause_mut(&due);
        cause.started.push((due.bot, work));
        cause.discussion = false;
        cause
            .parked
            .retain(|parked| parked.reason > Reason::Mentioned);
        self.due
            .retain(|other| other.cause != due.cause || other.reason > Reason::Mentioned);
        Ok(())
    }

    /// Forgets what waits for `/continue` in this conversation.
    pub fn abandon(&mut self, place: &Place) {
        self.unpark(place, |_| true);
    }

    /// Ends the turns of `bots` and the hand-offs that they made, or with no bots, everything.
    pub fn stop(&mut self, room: &Room, bots: &[BotId]) -> (Stopped, Vec<Effect>) {
        let hit = |due: &Due| {
            let senders = due
                .errand
                .iter()
                .flat_map(|errand| &errand.senders)
                .map(|sender| &sender.bot);
            bots.is_empty() || senders.chain([&due.bot]).any(|bot| bots.contains(bot))
        };
        let running: Vec<_> = self
            .running
            .extract_if(.., |turn| hit(&turn.due))
            .map(|turn| turn.due)
            .collect();
        let queued: Vec<_> = self.due.extract_if(.., |due| hit(due)).collect();
        let mut places: Vec<Place> = Vec::new();
        for place in running
            .iter()
            .chain(&queued)
            .map(|due| &self.cause(due).place)
        {
            places.extend(
                (!places.iter().any(|known| known.topic == place.topic)).then(|| place.clone()),
            );
        }
        running
            .iter()
            .for_each(|due| self.cause_mut(due).messages -= 1);
        for cause in &mut self.causes {
            cause.stopped.extend(bots.iter().cloned());
            cause.parked.retain(|due| !hit(due));
            cause.may_grow &= !bots.is_empty();
        }
        let [running, queued] =
            [running, queued].map(|ended| ended.into_iter().map(|due| due.bot).collect());
        (
            Stopped {
                running,
                queued,
                places,
            },
            self.advance(room, Vec::new()),
        )
    }

    fn active(&self) -> impl Iterator<Item = &Due> {
        self.running.iter().map(|turn| &turn.due).chain(&self.due)
    }

    fn age(&self, due: &Due) -> usize {
        self.causes
            .iter()
            .position(|cause| cause.id == due.cause)
            .expect("a cause outlives its turns")
    }

    fn cause(&self, due: &Due) -> &Cause {
        &self.causes[self.age(due)]
    }

    fn cause_mut(&mut self, due: &Due) -> &mut Cause {
        let index = self.age(due);
        &mut self.causes[index]
    }

    fn is_active(&self, cause: &Cause) -> bool {
        self.active().any(|due| due.cause == cause.id)
    }

    fn is_paused_in(&self, cause: &Cause, place: &Place) -> bool {
        cause.place.topic == place.topic && !cause.parked.is_empty() && !self.is_active(cause)
    }

    /// Turns in one lane go one at a time. Each conversation is a lane, and so is each Bot Chat.
    fn same_lane(&self, a: &Due, b: &Due) -> bool {
        match (&a.errand, &b.errand) {
            (None, None) => self.cause(a).place.topic == self.cause(b).place.topic,
            (Some(_), Some(_)) => a.bot == b.bot,
            _ => false,
        }
    }

    /// Drops parked turns from the causes that rest in this conversation.
    fn unpark(&mut self, place: &Place, dropped: impl Fn(&Due) -> bool) {
        for index in 0..self.causes.len() {
            if self.causes[index].untold.is_none() && self.is_paused_in(&self.causes[index], place)
            {
                self.causes[index].parked.retain(|due| !dropped(due));
            }
        }
    }

    fn drop_optional_turns(&mut self, place: &Place) {
        let going_on = self
            .causes
            .iter()
            .filter(|cause| cause.place.topic == place.topic && self.is_active(cause));
        let going_on: Vec<_> = going_on.map(|cause| cause.id.clone()).collect();
        let stays = |due: &Due| due.reason > Reason::Mentioned || !going_on.contains(&due.cause);
        self.due.retain(stays);
        for cause in self
            .causes
            .iter_mut()
            .filter(|cause| going_on.contains(&cause.id))
        {
            cause.discussion = false;
            cause.parked.retain(stays);
        }
    }

    /// A turn reads all that was said before it, so a bot needs only one place in a conversation's
    /// queue.
    fn make_due(&mut self, new: Due) {
        if self.cause(&new).stopped.contains(&new.bot) {
            return;
        }
        let twin = self.due.iter().position(|old| {
            new.errand.is_none() && old.bot == new.bot && self.same_lane(old, &new)
        });
        let Some(index) = twin else {
            return self.due.push(new);
        };
        let rank = |due: &Due| {
            (
                due.reason == Reason::Addressed,
                self.age(due),
                std::cmp::Reverse(due.round),
            )
        };
        let old = &self.due[index];
        let reason = old.reason.max(new.reason);
        self.due[index] = Due {
            reason,
            ..if rank(&new) > rank(old) {
                new
            } else {
                old.clone()
            }
        };
    }

    /// Makes those due whom a reply mentions and, in a discussion, everyone who now has something
    /// unread.
    fn answer_to(&mut self, room: &Room, speaker: &Due, mentions: &[BotId]) {
        let cause = self.cause(speaker);
        let sender = speaker
            .errand
            .as_ref()
            .and_then(|errand| errand.senders.last())
            .map(|sender| &sender.bot);
        let due = |bot: &BotId, round, reason| Due {
            bot: bot.clone(),
            cause: cause.id.clone(),
            round,
            reason,
            errand: None,
            paused: None,
        };
        let mentioned = mentions
            .iter()
            .filter(|bot| room.bots.contains(bot) && Some(*bot) != sender);
        let mentioned =
            mentioned.map(|bot| due(bot, cause.round_for(bot, speaker.round), Reason::Mentioned));
        let seat = room
            .bots
            .iter()
            .position(|bot| *bot == speaker.bot)
            .unwrap_or(0);
        let offered = room
            .bots
            .iter()
            .enumerate()
            .filter(|_| cause.discussion)
            .map(|(index, bot)| {
                // This round has gone past those who sit before the speaker.
                due(
                    bot,
                    cause.round_for(bot, speaker.round + u32::from(index < seat)),
                    Reason::Offered,
                )
            });
        let all: Vec<_> = mentioned
            .chain(offered)
            .filter(|due| due.bot != speaker.bot)
            .collect();
        all.into_iter().for_each(|due| self.make_due(due));
    }

    fn wake_sender(&mut self, speaker: Due, word: Word) {
        // A bot that was only woken, and has nothing to add, has nothing to report either.
        if speaker.reason != Reason::HandedOff && word == Word::Nothing {
            return;
        }
        let mut senders = speaker
            .errand
            .as_ref()
            .map_or(Vec::new(), |errand| errand.senders.clone());
        let Some(Sender { bot, in_bot_chat }) = senders.pop() else {
            return;
        };
        let round = self.cause(&speaker).round_for(&bot, speaker.round);
        let errand = in_bot_chat.then_some(Errand {
            from: speaker.bot,
            word,
            senders,
        });
        self.make_due(Due {
            bot,
            cause: speaker.cause,
            round,
            reason: Reason::Woken,
            errand,
            paused: None,
        });
    }

    /// Pays for a hand-off and queues it, or with no message left, parks it unseen.
    fn send_hand_off(&mut self, room: &Room, mut due: Due) -> Option<Effect> {
        let cause = self.cause_mut(&due);
        if cause.messages >= room.caps.messages {
            cause.park(due, Cap::Messages);
            return None;
        }
        let Errand {
            from,
            word,
            senders,
        } = due.errand.as_mut()?;
        let Word::Withheld(message) = word.clone() else {
            return None;
        };
        cause.messages += 1;
        *word = Word::Request(message.clone());
        let in_bot_chat = senders.last().is_some_and(|sender| sender.in_bot_chat);
        let shown = Effect::ShowHandOff {
            place: cause.place.clone(),
            from: from.clone(),
            in_bot_chat,
            to: due.bot.clone(),
            message,
        };
        self.make_due(due);
        Some(shown)
    }

    /// Starts every turn that can start, and winds up the causes that have nothing left to do.
    fn advance(&mut self, room: &Room, mut effects: Vec<Effect>) -> Vec<Effect> {
        while let Some(index) = self.next(room) {
            let due = self.due.remove(index);
            let cause = self.cause_mut(&due);
            if let Some(cap) = cause.cap_on(&due, room.caps) {
                cause.park(due, cap);
                continue;
            }
            cause.messages += 1;
            *cause.turns.entry(due.bot.clone()).or_default() += 1;
            if due.errand.is_none() {
                cause.last_round.insert(due.bot.clone(), due.round);
                cause
                    .parked
                    .retain(|parked| parked.errand.is_some() || parked.bot != due.bot);
            }
            let (place, reply_to) = (
                cause.place.clone(),
                cause
                    .message
                    .clone()
                    .filter(|_| due.reason == Reason::Addressed),
            );
            // This turn reads the history of any that was paused, and so takes its place.
            let is_covered = |old: &Due| {
                old.paused.is_some()
                    && old.bot == due.bot
                    && old.errand.is_none()
                    && due.errand.is_none()
            };
            self.unpark(&place, is_covered);
            self.turns_begun += 1;
            let turn = Turn {
                id: format!("{}-{}", self.id, self.turns_begun),
                due,
            };
            self.running.push(turn.clone());
            effects.push(Effect::Start {
                turn,
                place,
                reply_to,
            });
        }
        for index in 0..self.causes.len() {
            effects.extend(self.tell_of_cap(index));
        }
        self.forget_finished_causes();
        effects
    }

    /// The waiting turn to decide on next: those owed to people first, and the others by cause,
    /// round and seat.
    fn next(&self, room: &Room) -> Option<usize> {
        let can_be_decided = |due: &Due| {
            // A running turn may yet pass, and so give its message back.
            let may_get_budget = self.cause(due).cap_on(due, room.caps) == Some(Cap::Messages);
            !self.running.iter().any(|turn| {
                self.same_lane(&turn.due, due) || may_get_budget && turn.due.cause == due.cause
            })
        };
        let order = |due: &Due| {
            let seat = room
                .bots
                .iter()
                .position(|bot| *bot == due.bot)
                .filter(|_| self.cause(due).discussion);
            (due.reason < Reason::Addressed && due.errand.is_none())
                .then(|| (self.age(due), due.round, seat))
        };
        let ready = self
            .due
            .iter()
            .enumerate()
            .filter(|(_, due)| can_be_decided(due));
        ready
            .min_by_key(|(index, due)| (order(due), *index))
            .map(|(index, _)| index)
    }

    /// One notice for each cause, once all that its budget allowed has been said.
    fn tell_of_cap(&mut self, index: usize) -> Option<Effect> {
        if self.is_active(&self.causes[index]) {
            return None;
        }
        let cause = &mut self.causes[index];
        let cap = cause.untold.take().filter(|_| !cause.parked.is_empty())?;
        let mut next: Vec<BotId> = Vec::new();
        for due in &cause.parked {
            next.extend((!next.contains(&due.bot)).then(|| due.bot.clone()));
        }
        // `/continue` always means the latest notice, so it replaces any earlier one.
        let (place, parked) = (cause.place.clone(), std::mem::take(&mut cause.parked));
        self.unpark(&place, |due| due.paused.is_none());
        self.causes[index].parked = parked;
        Some(Effect::Capped { place, cap, next })
    }

    fn forget_finished_causes(&mut self) {
        // Counted apart, so that finished messages cannot push out what waits for `/continue`.
        let (mut finished, mut parked) = (0, 0);
        for index in (0..self.causes.len()).rev() {
            let cause = &self.causes[index];
            if !self.is_active(cause) {
                let wanted = cause.may_grow || !cause.parked.is_empty();
                let resting = if cause.parked.is_empty() {
                    &mut finished
                } else {
                    &mut parked
                };
                *resting += usize::from(wanted);
                if !wanted || *resting > MAX_RESTING {
                    self.causes.remove(index);
                }
            }
        }
    }
}
