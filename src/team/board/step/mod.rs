//! Does one step of one task: a bot's stage, the checks, a debate, the merge or `after_merge`.
//!
//! [`SupervisedStep`] is the job. It checks that the step is still wanted, has a `StepWorker` do
//! it, and reports the outcome to the task's workflow. `perform` picks the code for each step.
//!
//! A step can be cut off at any point, by `/stop` or a crash, and is then dispatched again. What
//! happens then depends on the step:
//!
//! - A bot's stage resumes from its stored history.
//! - A merge is stored before it is made, and a stored merge is resumed.
//! - A deploy (`after_merge`) stores that it has begun, and is never repeated. Its result is
//!   reported as unknown.
//! - A push is stored before it is made, and whatever is posted on a forge is looked for first.
//! - The checks run again from their start.

// What every step uses.
mod hosted;
mod locks;
mod outcome;
mod project;
mod worker;

// The task's base and its commit.
mod base_choice;
mod reword;

// The project's checks.
mod checks;

// The stages of bots and people.
mod agent;
mod bot_stage;
mod brief;
mod brief_diff;
mod brief_repository;
mod checkout;
mod debate_stage;
mod handed_in;

// The merge and what follows it.
mod deploy;
mod merge;
mod merge_gate;
mod receipts;

// What is done on a forge.
mod catch_up;
mod land;
mod links;
mod outside_review;
mod publish;
mod push;

// The job.
#[cfg(test)]
pub mod fake;
mod perform;
mod supervised;

pub use self::locks::NamedLocks;
pub use self::supervised::SupervisedStep;
