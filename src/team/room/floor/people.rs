//! What the floor knows of the people who ask.

use super::{Due, Floor, Reason};
use crate::chat::Person;
use crate::config::Room;

impl Floor {
    pub fn asker_of(&self, due: &Due) -> Option<Person> {
        self.causes
            .iter()
            .find(|cause| cause.id == due.cause)?
            .asker
            .clone()
    }

    /// Under the cause of a running turn.
    pub fn messages_left(&self, room: &Room, turn: &str) -> u32 {
        let running = self.running.iter().find(|running| running.id == turn);
        running.map_or(0, |turn| {
            room.caps
                .messages
                .saturating_sub(self.cause(&turn.due).messages)
        })
    }

    /// A person has addressed a bot with it, and nobody has had a turn on it yet.
    pub fn keeps_waiting(&self, cause: &str) -> bool {
        let waits = |due: &Due| due.cause == cause && due.reason == Reason::Addressed;
        self.due
            .iter()
            .any(|due| waits(due) && self.cause(due).turns.is_empty())
    }
}
