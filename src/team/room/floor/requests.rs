//! How a person's message takes the floor.

use super::{Effect, Floor, IncomingRequest, PendingTurn, Reason, Trigger};
use crate::chat::Place;
use crate::config::Room;

impl Floor {
    /// Queues a turn for each addressee, or for every bot if there is none. A further copy of a
    /// message adds its addressees under the same trigger.
    pub fn add_request(&mut self, room: &Room, request: IncomingRequest) -> Vec<Effect> {
        let trigger_id = request.trigger_id;
        let is_discussion = request.addressees.is_empty();
        if self.find_trigger(&trigger_id).is_none() {
            self.end_discussions_in(&request.place);
            self.triggers.push(Trigger {
                asker: request.asker,
                message: request.message,
                is_discussion,
                may_gain_addressees: request.may_gain_addressees,
                ..Trigger::new(trigger_id.clone(), request.place)
            });
        }

        let (bots, reason) = if is_discussion {
            (&room.bots, Reason::Offered)
        } else {
            (&request.addressees, Reason::Addressed)
        };
        for bot in bots {
            self.enqueue(PendingTurn::new(bot, &trigger_id, 1, reason));
        }
        self.advance(room)
    }

    /// Whether this trigger's message addressed a bot, and no bot has had a turn on it yet.
    pub fn is_asker_waiting(&self, trigger_id: &str) -> bool {
        self.queued.iter().any(|pending| {
            pending.trigger_id == trigger_id
                && pending.reason == Reason::Addressed
                && self.trigger_of(pending).turns_taken.is_empty()
        })
    }

    /// A new message changes the subject, so the conversation's active triggers keep only the turns
    /// that somebody waits for.
    fn end_discussions_in(&mut self, place: &Place) {
        for index in 0..self.triggers.len() {
            let trigger = &self.triggers[index];
            if trigger.is_in(place) && self.is_active(trigger) {
                self.end_discussion(index);
            }
        }
    }

    /// Drops a trigger's optional turns, and lets its replies offer no more.
    pub(super) fn end_discussion(&mut self, trigger_index: usize) {
        let trigger = &mut self.triggers[trigger_index];
        trigger.is_discussion = false;
        trigger.parked.retain(|parked| !parked.is_optional());
        self.queued
            .retain(|pending| pending.trigger_id != trigger.id || !pending.is_optional());
    }
}
