//! Debates: sides argue a question in one of eight modes, and it ends in one decision or a reason
//! why not.
//!
//! [`plan`], [`tally`] and [`verdict`] decide, [`hold`] asks the models and commits, and
//! [`Sittings`] performs the jobs of the debates that belong to no task.

mod ballot;
mod briefs;
pub mod cards;
pub mod docket;
mod job;
mod plan;
pub mod prose;
mod record;
mod seating;
mod sitting;
mod speaker;
mod tally;
#[cfg(test)]
mod tests;
mod verdict;

pub use self::job::{Errand, QUEUE, Sittings};
pub use self::record::{Debate, Record, Said};
pub use self::seating::{Refusal, is_a_side};
pub use self::verdict::Ending;
pub use self::{record::Motion, sitting::Held, sitting::hold};
