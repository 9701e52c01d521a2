//! Debates: several sides argue a question in one of eight modes, and a judge rules on it. A debate
//! ends in one decision, or in the reason why there is none.
//!
//! A debate is either a job of its own ([`perform`]) or a stage of a task. The modules below are in
//! four groups, and each group uses only those above it.

// What is stored.
mod ballot;
mod ending;
mod queue;
mod record;

// Decisions, as pure functions: who takes part, who speaks next, and how ballots are counted.
mod plan;
mod sides;
mod tally;

// Text for models and for people, also pure.
pub mod cards;
pub mod markdown;
mod prompts;
mod schema;
mod verdict;

// Running a debate: model calls, commits and jobs.
mod control;
pub mod index;
mod job;
mod meta_review;
mod run;
mod setup;
mod speaker;
mod tools;

#[cfg(test)]
mod tests;

pub use self::control::Debates;
pub use self::ending::DebateEnding;
pub use self::job::perform;
pub use self::queue::QUEUE_PREFIX;
pub use self::record::{Debate, DebateRecord, Motion, StatementContent};
pub use self::run::{DebateOutcome, run};
pub use self::setup::DebateSetup;
pub use self::sides::{DebateRefusal, is_a_side};
