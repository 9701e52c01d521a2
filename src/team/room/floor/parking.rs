//! Parked turns: how the chat is told of them, how they go on, and when they are forgotten.

use super::turn::origin_of;
use super::{Effect, Floor, PendingTurn, Trigger};
use crate::chat::Place;
use crate::config::Room;

impl Floor {
    /// Whether a turn waits for `/continue`, or for the day's budget.
    pub fn has_parked_turns(&self) -> bool {
        self.triggers
            .iter()
            .any(|trigger| !trigger.parked.is_empty())
    }

    /// A place in which a spending limit has paused a turn.
    pub fn place_with_paused_turn(&self) -> Option<&Place> {
        let trigger = self
            .triggers
            .iter()
            .find(|trigger| trigger.parked.iter().any(|parked| parked.paused.is_some()))?;
        Some(&trigger.place)
    }

    /// Does `/continue`: moves the parked turns of the conversation's latest idle trigger to a new
    /// trigger, which has a fresh budget. Returns `None` if there are no such turns.
    pub fn continue_parked(
        &mut self,
        room: &Room,
        unique_id: &str,
        place: &Place,
    ) -> Option<Vec<Effect>> {
        let index = self
            .triggers
            .iter()
            .rposition(|trigger| self.can_continue(trigger, place))?;
        let old = &mut self.triggers[index];
        let parked = std::mem::take(&mut old.parked);
        let trigger_id = format!("{}+{unique_id}", origin_of(&old.id));
        let trigger = Trigger {
            asker: old.asker.clone(),
            is_discussion: old.is_discussion,
            stopped_bots: old.stopped_bots.clone(),
            started_tasks: old.started_tasks.clone(),
            ..Trigger::new(trigger_id.clone(), place.clone())
        };
        self.triggers.push(trigger);

        // The rounds are counted from 1 again.
        let first_round = parked.iter().map(|parked| parked.round).min().unwrap_or(1);
        let mut effects = Vec::new();
        for mut pending in parked {
            pending.trigger_id.clone_from(&trigger_id);
            pending.round = pending.round - first_round + 1;
            if !pending.is_withheld() {
                self.enqueue(pending);
            } else if let Some(shown) = self.send_or_park(room, pending) {
                effects.push(shown);
            }
        }
        effects.extend(self.advance(room));
        Some(effects)
    }

    /// Lets the turns that wait for the day's budget go on, under their old caps.
    pub fn renew_daily_budget(&mut self, room: &Room) -> Vec<Effect> {
        let mut unparked = Vec::new();
        for trigger in &mut self.triggers {
            let waiting = trigger
                .parked
                .extract_if(.., |parked| parked.waits_for_daily_budget());
            unparked.extend(waiting);
        }
        for pending in unparked {
            self.enqueue(pending);
        }
        self.advance(room)
    }

    /// Forgets what waits for `/continue` in this conversation.
    pub fn drop_parked_in(&mut self, place: &Place) {
        self.drop_parked_if(place, |_| true);
    }

    /// Drops some of the turns that wait for `/continue` in this conversation. A trigger whose cap
    /// is yet to be announced keeps all of its turns.
    pub(super) fn drop_parked_if(
        &mut self,
        place: &Place,
        should_drop: impl Fn(&PendingTurn) -> bool,
    ) {
        for index in 0..self.triggers.len() {
            let trigger = &self.triggers[index];
            if trigger.unannounced_cap.is_none() && self.can_continue(trigger, place) {
                self.triggers[index]
                    .parked
                    .retain(|parked| !should_drop(parked));
            }
        }
    }

    /// Gives a trigger its one notice about a cap, once all that its budget allowed has been said.
    pub(super) fn announce_cap(&mut self, trigger_index: usize) -> Option<Effect> {
        if self.is_active(&self.triggers[trigger_index]) {
            return None;
        }
        let trigger = &mut self.triggers[trigger_index];
        let cap = trigger.unannounced_cap.take()?;
        if trigger.parked.is_empty() {
            return None;
        }

        let mut next = Vec::new();
        for parked in &trigger.parked {
            if !next.contains(&parked.bot) {
                next.push(parked.bot.clone());
            }
        }

        // `/continue` always means the latest notice, so the turns of earlier notices are dropped.
        // This trigger's own are set aside meanwhile.
        let place = trigger.place.clone();
        let own_turns = std::mem::take(&mut trigger.parked);
        self.drop_parked_if(&place, |parked| parked.paused.is_none());
        self.triggers[trigger_index].parked = own_turns;

        Some(Effect::AnnounceCap { place, cap, next })
    }

    /// Whether a `/continue` in `place` could take up this trigger.
    fn can_continue(&self, trigger: &Trigger, place: &Place) -> bool {
        trigger.is_in(place) && !trigger.parked.is_empty() && !self.is_active(trigger)
    }
}
