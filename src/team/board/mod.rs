//! The board: stored tasks, and the jobs that take them through their workflows.
//!
//! A task advances in a loop:
//!
//! 1. Its workflow, a pure state machine, names the next step.
//! 2. A [`BoardTransaction`] dispatches that step: it queues a [`BoardJob`] in the same commit that
//!    stores the task, its log and its cards.
//! 3. The [`BoardRunner`] takes the job and does the step, which is a bot's stage, the checks, a
//!    debate or the merge.
//! 4. Another transaction reports the result to the workflow as an event, and the loop repeats.
//!
//! The scheduler has no timer. Whatever changes a task, such as a person's command, opens a
//! transaction, and closing that starts all that can start.
//!
//! The modules are declared in groups. Each group uses only those above it.

// What is stored, and the rules that need nothing else.
pub mod catalogue;
mod error;
mod index;
mod job;
mod merge_queue;
pub mod role_override;
pub mod roles;
mod scope;
mod task;
mod task_folders;
mod task_log;

// Tasks as text, for people and for bots.
mod cards;
pub mod documents;
mod evidence_text;
mod forge_text;
mod markdown;
pub mod report;
mod task_diff;
pub mod view;

// Every change to a task.
mod transaction;

// What the steps share with the bots' tools and with `botfleet doctor`.
pub mod chat_checkout;
pub mod clones;
mod copied_files;
pub mod deliverable;
pub mod dry_run;
mod environment;
pub mod merge_mode;
mod project_command;
mod project_folders;
mod sandbox_hints;

// The work that jobs do.
mod finalize;
mod following;
mod gateway_down;
pub mod message_tasks;
mod step;

// The entry points for jobs, commands and the periodic clean-up.
mod control;
pub mod gc;
mod runner;
pub mod task_command;

pub use self::control::Tasks;
pub use self::error::{BoardError, TaskRefusal};
pub use self::finalize::ENDED_TASKS_QUEUE;
pub use self::job::{BoardJob, QUEUE_PREFIX};
pub use self::runner::BoardRunner;
#[cfg(test)]
pub use self::step::fake;
pub use self::task::{Task, TaskState};
pub use self::task_log::{Comment, LogEntry, LogEvent};
pub use self::transaction::{BoardTransaction, TaskOptions, TaskRequest};
