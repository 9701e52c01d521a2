//! What all long jobs share: turns, compressions, steps of tasks, debates and audits.
//!
//! The [`Supervisor`] takes each through one lifecycle, [`Pause`] says why one waits, and
//! [`control`] stops, lists and continues all kinds of them alike.

pub mod affinity;
pub mod attachments;
pub mod control;
mod crashes;
pub mod notices;
pub mod pause;
mod supervisor;

pub use self::pause::Pause;
pub use self::supervisor::{Outcome, Supervised, Supervisor};
