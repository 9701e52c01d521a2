//! What becomes of the turns of a message that is taken back.

use super::{Effect, Floor, PendingTurn, Reason, Turn};
use crate::config::Room;

/// How far the bots have got with a person's message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestState {
    /// It has turns coming or running, and nothing has been said or done about it.
    Unanswered,
    UnderWay,
    /// No turn is left for it, if it ever had one.
    Over,
}

impl Floor {
    /// The floor cannot see whether a running turn has called a tool.
    pub fn state_of(&self, request: &str) -> RequestState {
        let parked = self.triggers.iter().flat_map(|trigger| &trigger.parked);
        let turns = self.active_turns().chain(parked);
        let turns: Vec<_> = turns.filter(|turn| is_for(turn, request)).collect();
        if turns.is_empty() {
            return RequestState::Over;
        }

        let is_untouched = |pending: &&PendingTurn| {
            let trigger = self.trigger_of(pending);
            let running = self.running.iter().map(|turn| &turn.pending);
            let reserved = running.filter(|turn| turn.trigger_id == trigger.id).count();
            matches!(pending.reason, Reason::Addressed | Reason::Offered)
                && pending.paused.is_none()
                && trigger.messages_used as usize == reserved
        };
        if turns.iter().all(is_untouched) {
            RequestState::Unanswered
        } else {
            RequestState::UnderWay
        }
    }

    pub fn running_for(&self, request: &str) -> Vec<Turn> {
        let mut running = self.running.clone();
        running.retain(|turn| is_for(&turn.pending, request));
        running
    }

    /// Ends all that follows from a message. A turn that answers other messages too stays, and if
    /// it runs, it begins again without this one.
    pub fn withdraw(&mut self, room: &Room, request: &str) -> Vec<Effect> {
        self.queued.retain_mut(|pending| outlasts(pending, request));
        for trigger in &mut self.triggers {
            trigger
                .parked
                .retain_mut(|parked| outlasts(parked, request));
            if trigger.id == request {
                trigger.message = None;
                trigger.may_gain_addressees = false;
            }
        }

        for mut pending in self.interrupt(request) {
            if outlasts(&mut pending, request) {
                self.enqueue(pending);
            }
        }
        self.advance(room)
    }

    pub fn restart(&mut self, room: &Room, request: &str) -> Vec<Effect> {
        for pending in self.interrupt(request) {
            self.enqueue(pending);
        }
        self.advance(room)
    }

    /// Takes a message's running turns off the floor, as if they had never begun.
    fn interrupt(&mut self, request: &str) -> Vec<PendingTurn> {
        let mut interrupted = Vec::new();
        for Turn { id, pending } in self.running_for(request) {
            self.running.retain(|turn| turn.id != id);
            self.trigger_of_mut(&pending).uncount_turn(&pending);
            interrupted.push(pending);
        }
        interrupted
    }
}

fn is_for(pending: &PendingTurn, request: &str) -> bool {
    pending.requests().iter().any(|id| id == request)
}

/// Takes `request` out of the turn. Returns whether anything is left for it to answer.
fn outlasts(pending: &mut PendingTurn, request: &str) -> bool {
    if !is_for(pending, request) {
        return true;
    }
    pending.merged_requests.retain(|id| id != request);
    !pending.merged_requests.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::Place;
    use crate::config::BotId;
    use crate::team::room::floor::{IncomingRequest, TurnEnding};

    /// `+a` sends the message `a`, `-a` takes it back, and `.` ends the running turn. Returns the
    /// messages of each turn that was started.
    fn turns_of(script: &str) -> String {
        let bot = BotId::new("bot");
        let room = Room::new(String::new(), vec![bot.clone()]);
        let mut floor = Floor::new("f".into());
        let mut started = Vec::new();
        for step in script.split(' ') {
            let effects = match step.split_at(1) {
                ("+", id) => {
                    let request = IncomingRequest {
                        trigger_id: id.into(),
                        asker: None,
                        place: Place::console(),
                        message: None,
                        addressees: vec![bot.clone()],
                        may_gain_addressees: false,
                    };
                    floor.add_request(&room, request)
                }
                ("-", id) => floor.withdraw(&room, id),
                _ => {
                    let turn = floor.running_turn_ids().remove(0);
                    floor.end_turn(&room, &turn, TurnEnding::Passed).unwrap()
                }
            };
            for effect in effects {
                if let Effect::StartTurn { turn, .. } = effect {
                    started.push(turn.pending.requests().concat());
                }
            }
        }
        assert!(floor.is_empty(), "{script}");
        started.join(" ")
    }

    #[test]
    fn only_what_was_taken_back_goes_unanswered() {
        let cases = [
            ("+a -a", "a"),
            ("+a +b -b .", "a"),
            ("+a +b -a .", "a b"),
            ("+a +b +c -b . .", "a c"),
            ("+a +b +c -c . .", "a b"),
            ("+a +b +c -c -b .", "a"),
            ("+a +b +c . -c .", "a bc b"),
            ("+a -x .", "a"),
        ];
        for (script, expected) in cases {
            assert_eq!(turns_of(script), expected, "{script}");
        }
    }
}
