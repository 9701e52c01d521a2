//! The auditor takes a second look at a task's log, and proposes changes to the files that guide
//! the bots.
//!
//! An audit itself only stores a [`proposal`]. A file is written in `apply`, once a lead has
//! accepted the proposal, and only if `target` lists that file.

mod agents_md;
mod apply;
mod audit_run;
mod control;
mod findings;
pub mod index;
mod plain_file;
mod problem;
mod prompts;
pub mod proposal;
mod queue;
mod report;
mod revision;
mod runner;
mod scope;
mod strictness;
mod submission;
mod target;
mod tools;
mod trigger;

pub use self::apply::HomeReloader;
pub use self::control::Audits;
pub use self::problem::FileProblem;
pub use self::queue::QUEUE_PREFIX;
pub use self::runner::AuditRunner;
