//! Routines: work that a bot does on a schedule.
//!
//! Each routine is a document in the store, with one timer for its next run. `state` decides when
//! that is, `transaction` reads and writes routines, and `jobs` handles a timer that fires. A run
//! itself is an ordinary turn in the routine's room, which reports back how it ended.

mod commands;
mod destination;
mod jobs;
mod state;
#[cfg(test)]
mod tests;
mod transaction;
mod view;

pub use self::commands::{Order, Refusal, Verb};
pub use self::jobs::{QUEUE, adopt, perform, replan};
pub use self::transaction::Desk;
pub use self::view::Line;
