//! What has been seen to arrive from a group. No platform says beforehand whether a bare "stop" or
//! a press will.

use serde::{Deserialize, Serialize};

use crate::chat::{Card, Incoming, Place, Span};
use crate::config::Platform;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ObservedDelivery {
    /// A message that mentions nobody.
    pub unmentioned: bool,
    pub press: bool,
}

impl ObservedDelivery {
    pub const WHOLE: Self = Self {
        unmentioned: true,
        press: true,
    };

    /// What the arrival of `incoming` proves.
    pub fn of(incoming: &Incoming) -> Self {
        let Incoming {
            message,
            place,
            spans,
            quote,
            ..
        } = incoming;
        // These reach even a bot that hears only what is meant for it.
        let is_reply = quote.as_ref().is_some_and(|quote| !quote.is_root);
        let is_command = place.chat.0 == Platform::Telegram
            && spans
                .first()
                .is_some_and(|span| span.to_string().trim_start().starts_with('/'));
        let is_plain = !spans.is_empty()
            && spans
                .iter()
                .all(|span| matches!(span, Span::Text(_) | Span::Data(_)));
        Self {
            unmentioned: message.is_some() && is_plain && !is_reply && !is_command,
            press: message.is_none(),
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            unmentioned: self.unmentioned || other.unmentioned,
            press: self.press || other.press,
        }
    }

    /// Itself, if `place` has a test still to pass.
    pub fn in_doubt(self, place: &Place) -> Option<Self> {
        let may_be_deaf =
            !place.direct && [Platform::Feishu, Platform::Telegram].contains(&place.chat.0);
        Some(self).filter(|hearing| may_be_deaf && *hearing != Self::WHOLE)
    }

    /// Gives `card` a button that does no harm, if `doubt` includes the buttons.
    pub fn offer_test(doubt: Option<Self>, card: Card) -> Card {
        if doubt.is_some_and(|hearing| !hearing.press) {
            card.with_button("test_button", "/status")
        } else {
            card
        }
    }
}
