//! The board: durable tasks, and the jobs that take them through their workflows.
//!
//! `workflow` decides, a [`Desk`] commits its decisions with their cards and jobs, and [`Workers`]
//! perform the jobs.

mod absence;
pub mod api;
pub mod boundary;
mod brief;
mod cards;
mod checks;
mod control;
mod debating;
pub mod deliverable;
mod desk;
pub mod documents;
mod errand;
#[cfg(test)]
pub mod fake;
mod hindrance;
pub mod leftovers;
mod merging;
pub mod policy;
mod prose;
mod receipts;
pub mod rehearsal;
pub mod report;
pub mod roles;
mod roster;
mod stage;
mod step_run;
mod task;
mod tidy;
pub mod view;
mod worker;
mod workers;

pub use self::control::Tasks;
pub use self::desk::{BoardError, BoardTransaction, TaskOptions, TaskRefusal, TaskRequest};
pub use self::errand::{BoardJob, QUEUE};
pub use self::task::{Comment, LogEntry, LogEvent, Task, TaskState};
pub use self::tidy::ENDED;
pub use self::workers::BoardRunner;
