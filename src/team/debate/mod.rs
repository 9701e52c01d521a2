//! Debates: sides argue a question in one of eight modes, and it ends in one decision or a reason
//! why not.
//!
//! [`plan`], [`tally`] and [`verdict`] decide, [`hold`] asks the models and commits, and
//! [`perform`] runs the jobs of the debates that belong to no task.

mod ballot;
mod briefs;
pub mod cards;
mod control;
pub mod docket;
mod job;
mod plan;
pub mod prose;
mod queue;
mod record;
mod seating;
mod sitting;
mod speaker;
mod tally;
#[cfg(test)]
mod tests;
mod venue;
mod verdict;

pub use self::control::Debates;
pub use self::job::perform;
pub use self::queue::QUEUE;
pub use self::record::Motion;
pub use self::record::{Debate, DebateRecord, Said};
pub use self::seating::{DebateRefusal, is_a_side};
pub use self::sitting::{DebateOutcome, hold};
pub use self::venue::Venue;
pub use self::verdict::Ending;
