//! One card on its way to a chat, and what to do after each answer of the platform. Pure.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::time::{HOUR, Timestamp};
use crate::base::{backoff, random};
use crate::chat::cards::Form;
use crate::chat::channel::{Refusal, SendError};
use crate::chat::{Card, Live, MessageId, Place, Stamp, Text};
use crate::config::BotId;

const GIVE_UP_AFTER: Duration = HOUR.saturating_mul(24);
/// Tries in a row before even an old one is given up, since it may only look old by a clock that
/// was wrong.
const MIN_FAILURES: u32 = 7;
const SET_ASIDE_AFTER: Duration = Duration::from_secs(30);
const STUCK_AFTER: u32 = 4;
const MAX_HALVINGS: u8 = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub place: Place,
    /// What is still to be shown. With `None`, the live card is only taken down.
    pub(super) card: Option<Card>,
    /// The bot whose account should send it.
    pub(super) voice: Option<BotId>,
    pub reply_to: Option<MessageId>,
    /// Set on a bot's own words, which a stop discards.
    pub stamp: Option<Stamp>,
    pub replaces: Option<Live>,
    /// Names its place in the chat. A later delivery to the same slot takes that place, and is no
    /// new message.
    pub slot: Option<String>,
    /// Sent in place of the card, which then only says who it is from.
    pub file: Option<Upload>,
    /// The task that it is about. A reply to it joins that task's work order.
    pub task: Option<u64>,
    /// The job that follows if it cannot be delivered, with its queue.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub if_undeliverable: Option<(String, Value)>,
    /// It has left its chat's queue, and is tried in one of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_aside: bool,
    /// How long the platform has kept failing this part. It is summed up, and so needs no clock.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub(super) failing_for: Duration,
    pub(super) id: String,
    created: Timestamp,
    /// Rises whenever the request changes, so that a key is never reused for other content.
    revision: u32,
    pub(super) form: Form,
    /// The platform's reason for refusing even the plain form of this part.
    refused: Option<String>,
    failures: u32,
    unknown_outcomes: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upload {
    pub name: String,
    /// A copy that belongs to the delivery, and is removed with it.
    pub path: PathBuf,
}

#[derive(Debug, PartialEq)]
pub(super) enum Next {
    Retry(Duration),
    /// Try at once, in the changed form.
    Again,
    /// Go on as if this part had arrived.
    Skip,
    GiveUp,
}

impl Delivery {
    pub fn new(place: &Place, card: Card) -> Self {
        Self {
            voice: card.author.clone(),
            card: Some(card),
            ..Self::nothing(place)
        }
    }

    /// Shows nothing, and so only takes down the card that it replaces.
    pub fn nothing(place: &Place) -> Self {
        Self {
            place: place.clone(),
            card: None,
            voice: None,
            reply_to: None,
            stamp: None,
            replaces: None,
            slot: None,
            file: None,
            task: None,
            if_undeliverable: None,
            is_aside: false,
            failing_for: Duration::ZERO,
            id: random::id(),
            created: Timestamp::now(),
            revision: 0,
            form: Form::default(),
            refused: None,
            failures: 0,
            unknown_outcomes: 0,
        }
    }

    /// Has a notice sent by the account of `bot`.
    pub fn voiced_by(mut self, bot: &BotId) -> Self {
        self.voice.get_or_insert_with(|| bot.clone());
        self
    }

    /// The document that says which message fills its slot.
    pub(super) fn slot_key(&self) -> Option<String> {
        self.slot
            .as_ref()
            .map(|slot| format!("slot:{}:{slot}", self.place.chat))
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.revision == 0
    }

    pub(super) fn key(&self) -> String {
        format!("{}-{}", self.id, self.revision)
    }

    /// It has failed again and again, and surely without showing, so another account may safely
    /// try.
    pub(super) fn is_stuck(&self) -> bool {
        self.failures >= STUCK_AFTER && self.unknown_outcomes == 0
    }

    /// It has held up its chat for long enough.
    pub(super) fn is_overdue(&self) -> bool {
        !self.is_aside && self.failing_for >= SET_ASIDE_AFTER
    }

    /// It may have been posted already.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.unknown_outcomes > 0
    }

    /// What stands in for a part that the platform would not take in any form.
    pub(super) fn apology(&self) -> Option<Card> {
        let text = Text::new("refused_by_platform").with("reason", self.refused.as_ref()?);
        Some(Card {
            author: self.card.as_ref()?.author.clone(),
            ..Card::error(text)
        })
    }

    /// Drops what is unsent. A live card must still end, so it ends as stopped.
    pub(super) fn discard(&mut self) {
        let author = self
            .card
            .take()
            .and_then(|card| card.author)
            .filter(|_| self.replaces.is_some());
        self.card = author.map(|bot| Card::info(Text::new("stopped_turn")).by(&bot));
        (self.stamp, self.refused, self.form) = (None, None, Form::default());
        self.revision += 1;
    }

    /// Moves on to the Markdown that is left, if any.
    pub(super) fn advance(&mut self, rest: String) {
        self.card = self
            .card
            .take()
            .filter(|_| !rest.trim().is_empty())
            .map(|card| Card {
                markdown: rest,
                ..card
            });
        (self.reply_to, self.replaces, self.refused, self.form.plain) = (None, None, None, false);
        (self.failures, self.unknown_outcomes) = (0, 0);
        self.failing_for = Duration::ZERO;
        self.revision += 1;
    }

    /// `repeatable` says whether making the same request again is sure to show only once.
    pub(super) fn after(&mut self, error: SendError, repeatable: bool, now: Timestamp) -> Next {
        if now.since(self.created) > GIVE_UP_AFTER && self.failures >= MIN_FAILURES {
            return Next::GiveUp;
        }
        self.failures += 1;
        match error {
            SendError::RetryAfter(wait) => Next::Retry(wait.clamp(backoff::after(1), HOUR)),
            SendError::Unknown(_) if !repeatable && self.unknown_outcomes > 0 => Next::Skip,
            SendError::Unknown(_) => {
                self.unknown_outcomes += 1;
                Next::Retry(backoff::after(self.failures))
            }
            SendError::Refused(Refusal::Account, _)
                if self.voice.is_none() && self.replaces.is_none() =>
            {
                Next::Retry(backoff::after(self.failures))
            }
            SendError::Unsent(_) => Next::Retry(backoff::after(self.failures)),
            SendError::Moved(to) if *self.place.address() != to => {
                (self.place.moved_to, self.reply_to, self.replaces) = (Some(to), None, None);
                Next::Again
            }
            SendError::Moved(_) => Next::GiveUp,
            SendError::Refused(refusal, reason) => {
                self.revision += 1;
                self.fall_back(refusal, reason)
            }
        }
    }

    /// Each arm gives something up, so this always comes to an end.
    fn fall_back(&mut self, refusal: Refusal, reason: String) -> Next {
        let was_edit = refusal != Refusal::TooLong && self.replaces.take().is_some();
        match refusal {
            Refusal::TooLong | Refusal::Content | Refusal::Other
                if self.file.is_some() && self.refused.is_none() =>
            {
                self.refused = Some(reason);
            }
            Refusal::TooLong if self.form.halvings < MAX_HALVINGS => self.form.halvings += 1,
            Refusal::TooLong | Refusal::Content if !self.form.plain => self.form.plain = true,
            _ if was_edit => {}
            Refusal::TooLong | Refusal::Content if self.refused.is_none() => {
                self.refused = Some(reason)
            }
            Refusal::TooLong | Refusal::Content => return Next::Skip,
            Refusal::Target if self.reply_to.is_some() => self.reply_to = None,
            Refusal::Target if self.place.topic.is_some() => self.place.topic = None,
            Refusal::NotInChat | Refusal::Account | Refusal::Other if self.voice.is_some() => {
                self.voice = None
            }
            Refusal::Target | Refusal::NotInChat | Refusal::Account | Refusal::Other => {
                return Next::GiveUp;
            }
        }
        Next::Again
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::{Layout, Topic};
    use crate::config::{AccountId, ChatId, Platform};

    fn answer() -> Delivery {
        let mut place = Place::new(
            ChatId::new(Platform::Feishu, "oc_1"),
            AccountId::new(Platform::Feishu, "cli_1"),
        );
        place.topic = Some(Topic {
            id: "omt_1".into(),
            root: "om_0".into(),
        });
        let card = Card::spoken(Layout::Reply, &BotId::new("hermes"), "text".into());
        Delivery {
            reply_to: Some(MessageId::shared("om_1")),
            ..Delivery::new(&place, card)
        }
    }

    /// Meets `error` until the delivery stops trying, and returns the keys that it used.
    fn meet(delivery: &mut Delivery, error: &SendError, repeatable: bool) -> (Vec<String>, Next) {
        let (mut keys, mut now) = (Vec::new(), delivery.created);
        loop {
            keys.push(delivery.key());
            match delivery.after(error.clone(), repeatable, now) {
                Next::Retry(wait) => now = now + wait,
                Next::Again => {}
                end => return (keys, end),
            }
        }
    }

    #[test]
    fn every_refusal_ends_after_its_fallbacks_each_under_a_new_key() {
        let cases = [
            (Refusal::TooLong, 7, Next::Skip),
            (Refusal::Content, 3, Next::Skip),
            (Refusal::Target, 3, Next::GiveUp),
            (Refusal::NotInChat, 2, Next::GiveUp),
        ];
        for (refusal, tries, expected) in cases {
            let mut delivery = answer();
            let (mut keys, end) = meet(
                &mut delivery,
                &SendError::Refused(refusal, "why".into()),
                true,
            );
            keys.dedup();
            assert_eq!((keys.len(), &end), (tries, &expected), "{refusal:?}");
            assert_eq!(
                delivery.apology().is_some(),
                end == Next::Skip,
                "lost content must be owned up to"
            );
        }
    }

    #[test]
    fn an_unknown_outcome_repeats_once_unless_the_key_makes_it_safe() {
        let lost = SendError::Unknown("timed out".into());
        let (keys, end) = meet(&mut answer(), &lost, false);
        assert_eq!((keys.len(), end), (2, Next::Skip));

        let (keys, end) = meet(&mut answer(), &lost, true);
        assert_eq!(end, Next::GiveUp);
        assert!(keys.len() > 1000 && keys.iter().all(|key| *key == keys[0]));
    }

    #[test]
    fn a_clock_that_is_set_forward_does_not_make_one_failure_the_last() {
        let mut delivery = answer();
        let next = delivery.after(
            SendError::Unsent("refused".into()),
            true,
            delivery.created + 2 * GIVE_UP_AFTER,
        );
        assert!(matches!(next, Next::Retry(_)));
    }

    #[test]
    fn the_platform_names_the_wait() {
        let wait = Duration::from_secs(30);
        assert_eq!(
            answer().after(SendError::RetryAfter(wait), false, Timestamp::now()),
            Next::Retry(wait)
        );
    }
}
