//! How a routine's run takes the floor.

use super::turn::origin_of;
use super::{Effect, Floor, HandOff, HandOffMessage, PendingTurn, Reason, Trigger};
use crate::chat::Place;
use crate::config::{BotId, Room};
use crate::team::room::RoutineRun;

impl Floor {
    /// Queues a run in the Bot Chat of `bot`. Unlike a person's message, it ends no discussion.
    pub fn add_routine_run(
        &mut self,
        room: &Room,
        run_id: String,
        place: Place,
        bot: &BotId,
        run: RoutineRun,
    ) -> Vec<Effect> {
        let hand_off = HandOff {
            from: bot.clone(),
            message: HandOffMessage::Routine(run),
            senders: Vec::new(),
        };
        let pending = PendingTurn {
            hand_off: Some(hand_off),
            ..PendingTurn::new(bot, &run_id, 1, Reason::Scheduled)
        };
        self.triggers.push(Trigger::new(run_id, place));
        self.enqueue(pending);
        self.advance(room)
    }

    /// Whether anything that follows from a run is running, or will run without a `/continue`.
    pub fn is_under_way(&self, run_id: &str) -> bool {
        let waiting_for_budget = self
            .triggers
            .iter()
            .flat_map(|trigger| &trigger.parked)
            .filter(|parked| parked.waits_for_daily_budget());
        self.active_turns()
            .chain(waiting_for_budget)
            .any(|pending| pending.origin() == run_id)
    }

    /// Forgets the parked turns that follow from a run.
    pub fn drop_parked_of_run(&mut self, run_id: &str) {
        for trigger in &mut self.triggers {
            if origin_of(&trigger.id) == run_id {
                trigger.parked.clear();
            }
        }
    }
}
