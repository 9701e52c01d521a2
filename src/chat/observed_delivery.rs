//! Which kinds of events have been seen to arrive from a group.
//!
//! A platform may withhold messages that mention no bot, such as a bare "stop", and presses of
//! buttons. None says so beforehand, so the gateway notes the first of each kind that arrives.

use serde::{Deserialize, Serialize};

use super::{Card, Incoming, Place, Span};
use crate::config::Platform;

/// For each kind of event, whether one has arrived. Card templates read the fields by name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservedDelivery {
    /// A message that mentions nobody.
    pub unmentioned: bool,
    /// A press of a card's button.
    pub press: bool,
}

impl ObservedDelivery {
    pub const COMPLETE: Self = Self {
        unmentioned: true,
        press: true,
    };

    /// What the arrival of `incoming` proves.
    pub fn proved_by(incoming: &Incoming) -> Self {
        let Incoming {
            place,
            spans,
            quote,
            ..
        } = incoming;
        let is_plain_text = !spans.is_empty()
            && spans
                .iter()
                .all(|span| matches!(span, Span::Text(_) | Span::Data(_)));

        // Replies and Telegram's commands reach even a bot that gets only what is meant for it.
        let is_reply = quote.as_ref().is_some_and(|quote| !quote.is_root);
        let always_delivers_commands = match place.chat.platform() {
            Platform::Telegram => true,
            Platform::Feishu | Platform::Console => false,
        };
        let is_command = always_delivers_commands
            && spans
                .first()
                .is_some_and(|span| span.to_string().trim_start().starts_with('/'));

        let press = incoming.is_button_press();
        Self {
            unmentioned: !press && is_plain_text && !is_reply && !is_command,
            press,
        }
    }

    /// All that either has seen.
    pub fn union(self, other: Self) -> Self {
        Self {
            unmentioned: self.unmentioned || other.unmentioned,
            press: self.press || other.press,
        }
    }

    /// Returns `self` if `place` may withhold some kind of event that has not been seen yet.
    pub fn if_incomplete(self, place: &Place) -> Option<Self> {
        let may_withhold = match place.chat.platform() {
            Platform::Feishu | Platform::Telegram => !place.direct,
            Platform::Console => false,
        };
        if may_withhold && self != Self::COMPLETE {
            Some(self)
        } else {
            None
        }
    }

    /// Gives `card` a button that does no harm, if an `incomplete` observation lacks a press.
    pub fn add_test_button(incomplete: Option<Self>, card: Card) -> Card {
        if incomplete.is_some_and(|observed| !observed.press) {
            card.with_button("test_button", "/status")
        } else {
            card
        }
    }
}
