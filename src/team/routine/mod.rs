//! Routines: work that a bot does on a schedule.
//!
//! Each routine is a document in the store, with one timer for its next run. `state` decides when
//! that is, `transaction` reads and writes routines, and `jobs` handles a timer that fires. A run
//! itself is an ordinary turn in the routine's room, which reports back how it ended.

mod commands;
mod destination;
mod jobs;
mod queue;
mod state;
#[cfg(test)]
mod tests;
mod transaction;
mod view;

pub use self::commands::{RoutineAction, RoutineCommand, RoutineRefusal};
pub use self::jobs::{reschedule, run_job, sync_with_config};
pub use self::queue::QUEUE_PREFIX;
pub use self::transaction::RoutineTransaction;
pub use self::view::RoutineSummary;
