//! What the inbox did with one copy of a message.

use crate::chat::Text;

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
}

impl From<Disposition> for Decision {
    fn from(disposition: Disposition) -> Self {
        Self {
            disposition,
            warning: None,
        }
    }
}
