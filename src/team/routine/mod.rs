//! Routines: work that a bot does on a schedule.
//!
//! [`state`] decides, [`Desk`] commits its decisions, and each routine has one named timer, whose
//! job is [`perform`].

mod desk;
mod destination;
mod jobs;
mod orders;
mod state;
#[cfg(test)]
mod tests;
mod view;

pub use self::desk::Desk;
pub use self::jobs::{QUEUE, adopt, perform, replan};
pub use self::orders::{Order, Refusal, Verb};
pub use self::view::Line;
