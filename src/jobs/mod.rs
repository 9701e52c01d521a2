//! What all long jobs share: turns, compressions, steps of tasks, debates and audits.
//!
//! The [`Supervisor`] takes each through one lifecycle, [`Pause`] says why one waits, and
//! [`control`] stops, lists and continues all kinds of them alike. [`affinity`] says which gateway
//! runs one, [`attachments`] and [`forge_pages`] fetch what its prompt needs, and [`notices`] holds
//! its cards.

pub mod affinity;
pub mod attachments;
pub mod control;
mod crashes;
pub mod forge_pages;
pub mod notices;
pub mod pause;
mod supervisor;

pub use self::pause::Pause;
pub use self::supervisor::{Outcome, Supervised, Supervisor};
