//! How a routine's run takes the floor.

use super::state::{Cause, origin};
use super::{Due, Effect, Errand, Floor, Reason, Word};
use crate::chat::Place;
use crate::config::{BotId, Room};
use crate::jobs::Pause;
use crate::team::room::RoutineRun;

impl Floor {
    /// Queues a run in the Bot Chat of `bot`. Unlike a person's message, it interrupts no
    /// discussion.
    pub fn assign(
        &mut self,
        room: &Room,
        cause: String,
        place: Place,
        bot: &BotId,
        chore: RoutineRun,
    ) -> Vec<Effect> {
        self.causes.push(Cause::new(cause.clone(), place));
        let errand = Some(Errand {
            from: bot.clone(),
            word: Word::Chore(chore),
            senders: Vec::new(),
        });
        self.make_due(Due {
            bot: bot.clone(),
            cause,
            round: 1,
            reason: Reason::Scheduled,
            errand,
            paused: None,
        });
        self.advance(room, Vec::new())
    }

    /// Whether anything that follows from `cause` is running, or will run with nobody asking.
    pub fn is_under_way(&self, cause: &str) -> bool {
        let parked = self.causes.iter().flat_map(|cause| &cause.parked);
        self.active()
            .chain(parked.filter(|due| due.paused == Some(Pause::DailyBudget)))
            .any(|due| due.origin() == cause)
    }

    /// Forgets what `cause` has waiting for `/continue`.
    pub fn supersede(&mut self, cause: &str) {
        self.causes
            .iter_mut()
            .filter(|known| origin(&known.id) == cause)
            .for_each(|known| known.parked.clear());
    }
}
