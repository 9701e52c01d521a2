//! What `/stop` does to the floor.

use super::{Effect, Floor, PendingTurn, StoppedTurns};
use crate::chat::Place;
use crate::config::{BotId, Room};

impl Floor {
    /// Ends the turns of `bots` and the hand-offs that they made. With no bots, it ends everything.
    pub fn stop(&mut self, room: &Room, bots: &[BotId]) -> (StoppedTurns, Vec<Effect>) {
        let running: Vec<_> = self
            .running
            .extract_if(.., |turn| is_covered_by_stop(&turn.pending, bots))
            .map(|turn| turn.pending)
            .collect();
        let queued: Vec<_> = self
            .queued
            .extract_if(.., |pending| is_covered_by_stop(pending, bots))
            .collect();

        for pending in &running {
            self.trigger_of_mut(pending).release_message();
        }
        for trigger in &mut self.triggers {
            trigger.stopped_bots.extend(bots.iter().cloned());
            trigger
                .parked
                .retain(|parked| !is_covered_by_stop(parked, bots));
            if bots.is_empty() {
                trigger.may_gain_addressees = false;
            }
        }

        let mut places: Vec<Place> = Vec::new();
        for pending in running.iter().chain(&queued) {
            let trigger = self.trigger_of(pending);
            if !places.iter().any(|place| trigger.is_in(place)) {
                places.push(trigger.place.clone());
            }
        }
        let stopped = StoppedTurns {
            running: running.into_iter().map(|pending| pending.bot).collect(),
            queued: queued.into_iter().map(|pending| pending.bot).collect(),
            places,
        };
        (stopped, self.advance(room))
    }
}

fn is_covered_by_stop(pending: &PendingTurn, bots: &[BotId]) -> bool {
    let mut senders = pending.senders().iter();
    bots.is_empty()
        || bots.contains(&pending.bot)
        || senders.any(|sender| bots.contains(&sender.bot))
}
