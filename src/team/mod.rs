//! What the bots do together.
//!
//! Each module may use only those above it.

// Who speaks in a chat, and their turns.
pub mod room;

// Sides that argue a question to a decision.
pub mod debate;

// The pure engine that takes a task through its stages.
pub mod workflow;

// Tasks, and the jobs that work on them.
pub mod board;

// A second look at a task, and the changes that it proposes.
pub mod auditor;

// Work on a schedule.
pub mod routine;

use crate::jobs::control::JobKinds;

/// Every kind of long job. `/status`, `/stop`, `/halt`, `/continue` and `/resume` work from this.
pub const JOB_KINDS: JobKinds = JobKinds(&[
    &board::Tasks,
    &debate::Debates,
    &room::Turns,
    &room::Compressions,
    &auditor::Audits,
]);
