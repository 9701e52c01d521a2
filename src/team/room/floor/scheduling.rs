//! The queue of turns: how a turn joins it, which one starts next, and when a trigger is forgotten.

use std::cmp::Reverse;

use super::{Cap, Effect, Floor, PendingTurn, Reason, Turn};
use crate::config::Room;

/// The most idle triggers that are kept because they have parked turns. As many again are kept
/// because they may gain addressees.
pub(super) const MAX_IDLE_TRIGGERS: usize = 16;
/// A turn remembers this many of the messages that it answers, the newest.
const MAX_MERGED_REQUESTS: usize = 64;

/// The order in which queued turns start, lowest first. Equal ones start in the order of the queue.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum StartOrder {
    /// A person waits for the turn, or it is taken in a Bot Chat.
    First,
    /// Talk among the bots.
    Later {
        trigger_index: usize,
        round: u32,
        /// Set only in a discussion.
        roster_position: Option<usize>,
    },
}

impl Floor {
    /// Adds a turn to the queue. A turn reads all that was said before it, so a bot's two turns in
    /// one conversation are merged.
    pub(super) fn enqueue(&mut self, new: PendingTurn) {
        if self.trigger_of(&new).stopped_bots.contains(&new.bot) {
            return;
        }
        let duplicate = self
            .queued
            .iter()
            .position(|old| old.is_same_speaker_as(&new) && self.is_same_track(old, &new));
        let Some(index) = duplicate else {
            self.queued.push(new);
            return;
        };

        let old = &self.queued[index];
        let reason = old.reason.max(new.reason);
        let mut requests = Vec::new();
        if old.reason == Reason::Addressed && new.reason == Reason::Addressed {
            requests = [old.requests(), new.requests()].concat();
            requests.drain(..requests.len().saturating_sub(MAX_MERGED_REQUESTS));
        }
        if self.merge_rank(&new) > self.merge_rank(old) {
            self.queued[index] = new;
        }
        self.queued[index].reason = reason;
        if !requests.is_empty() {
            self.queued[index].merged_requests = requests;
        }
    }

    /// Of two turns that are merged, the higher one gives the trigger and the round: the one that a
    /// person waits for, or else that of the newer trigger, or else that of the earlier round.
    fn merge_rank(&self, pending: &PendingTurn) -> (bool, usize, Reverse<u32>) {
        (
            pending.reason == Reason::Addressed,
            self.trigger_index(pending),
            Reverse(pending.round),
        )
    }

    /// Starts every turn that can start, parks those that a cap cuts off, and winds up the triggers
    /// that have nothing left to do.
    pub(super) fn advance(&mut self, room: &Room) -> Vec<Effect> {
        let mut effects = Vec::new();
        while let Some(index) = self.next_ready(room) {
            let pending = self.queued.remove(index);
            let trigger = self.trigger_of_mut(&pending);
            match trigger.blocking_cap(&pending, room.caps) {
                Some(cap) => trigger.park(pending, cap),
                None => effects.push(self.start_turn(pending)),
            }
        }

        for index in 0..self.triggers.len() {
            if let Some(announcement) = self.announce_cap(index) {
                effects.push(announcement);
            }
        }
        self.forget_finished_triggers();
        effects
    }

    fn start_turn(&mut self, pending: PendingTurn) -> Effect {
        let trigger = self.trigger_of_mut(&pending);
        trigger.count_turn(&pending);
        let place = trigger.place.clone();
        let reply_to = if pending.reason == Reason::Addressed {
            trigger.message.clone()
        } else {
            None
        };

        // This turn reads the history of the bot's paused turn, and so takes its place.
        self.drop_parked_if(&place, |parked| {
            parked.paused.is_some() && parked.is_same_speaker_as(&pending)
        });

        self.turns_begun += 1;
        let turn = Turn {
            id: format!("{}-{}", self.id, self.turns_begun),
            pending,
        };
        self.running.push(turn.clone());
        Effect::StartTurn {
            turn: Box::new(turn),
            place,
            reply_to,
        }
    }

    /// The position in the queue of the turn that is to be started or parked next.
    fn next_ready(&self, room: &Room) -> Option<usize> {
        (0..self.queued.len())
            .filter(|&index| !self.must_wait(room, &self.queued[index]))
            .min_by_key(|&index| self.start_order(room, &self.queued[index]))
    }

    /// Whether some running turn has to end before this one is started or parked.
    fn must_wait(&self, room: &Room, pending: &PendingTurn) -> bool {
        let cap = self.trigger_of(pending).blocking_cap(pending, room.caps);
        let needs_message = cap == Some(Cap::Messages);
        self.running.iter().any(|turn| {
            // A running turn of the same trigger may yet pass, and so give its message back.
            let may_release_message = turn.pending.trigger_id == pending.trigger_id;
            self.is_same_track(&turn.pending, pending) || (needs_message && may_release_message)
        })
    }

    fn start_order(&self, room: &Room, pending: &PendingTurn) -> StartOrder {
        if pending.reason == Reason::Addressed || pending.is_in_bot_chat() {
            return StartOrder::First;
        }
        let roster_position = if self.trigger_of(pending).is_discussion {
            room.bots.iter().position(|bot| *bot == pending.bot)
        } else {
            None
        };
        StartOrder::Later {
            trigger_index: self.trigger_index(pending),
            round: pending.round,
            roster_position,
        }
    }

    /// Each conversation is a track, and so is each Bot Chat.
    fn is_same_track(&self, a: &PendingTurn, b: &PendingTurn) -> bool {
        match (&a.hand_off, &b.hand_off) {
            (None, None) => self.trigger_of(a).is_in(&self.trigger_of(b).place),
            (Some(_), Some(_)) => a.bot == b.bot,
            (None, Some(_)) | (Some(_), None) => false,
        }
    }

    /// Removes the idle triggers, except for the newest of those that may be taken up again.
    fn forget_finished_triggers(&mut self) {
        // Counted apart, so that answered messages cannot push out what waits for `/continue`.
        let mut parked_count = 0;
        let mut answered_count = 0;
        for index in (0..self.triggers.len()).rev() {
            let trigger = &self.triggers[index];
            let is_kept = if self.is_active(trigger) {
                true
            } else if !trigger.parked.is_empty() {
                parked_count += 1;
                parked_count <= MAX_IDLE_TRIGGERS
            } else if trigger.may_gain_addressees {
                answered_count += 1;
                answered_count <= MAX_IDLE_TRIGGERS
            } else {
                false
            };
            if !is_kept {
                self.triggers.remove(index);
            }
        }
    }
}
