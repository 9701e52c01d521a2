//! What the inbox did with one copy of a message.

use crate::chat::{Incoming, Text};

/// Whether a message ran a command or woke a bot.
#[derive(Clone, Copy, PartialEq)]
pub enum Disposition {
    Handled,
    /// With the reason, for the log. The sender may still have got a notice, and the message may
    /// still be in the transcript.
    NoWorkStarted(&'static str),
}

pub const NOT_ALLOWED: Disposition = Disposition::NoWorkStarted("not allowed");
pub const DUPLICATE: Disposition = Disposition::NoWorkStarted("duplicate");

/// The result of handling one copy of a message.
pub struct Decision {
    pub disposition: Disposition,
    /// The warning or error with which it was answered.
    pub warning: Option<Text>,
    /// For an edit, the message that is to be handled in its place.
    pub successor: Option<Box<Incoming>>,
}

impl From<Disposition> for Decision {
    fn from(disposition: Disposition) -> Self {
        Self {
            disposition,
            warning: None,
            successor: None,
        }
    }
}
