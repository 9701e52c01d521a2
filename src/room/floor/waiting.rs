//! Whether a person is kept waiting.

use super::{Due, Floor, Reason};

impl Floor {
    /// A person has addressed a bot with it, and nobody has had a turn on it yet.
    pub fn keeps_waiting(&self, cause: &str) -> bool {
        let waits = |due: &Due| due.cause == cause && due.reason == Reason::Addressed;
        self.due.iter().any(|due| waits(due) && self.cause(due).turns.is_empty())
    }
}
