//! The stored state of one card on its way to a chat, and the rules for what follows a failed
//! attempt. Nothing here calls the platform or the store.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::time::{DAY, HOUR, Timestamp};
use crate::base::{backoff, random};
use crate::chat::cards::RenderOptions;
use crate::chat::channel::{RefusalKind, SendError};
use crate::chat::{Card, EpochSnapshot, LiveMessage, MessageId, Place, Text};
use crate::config::{BotId, TaskId};
use crate::store::{Collection, Key};

/// The message that fills each slot.
const SLOTS: Collection<LiveMessage> = Collection::new("slot:");
pub(super) const SLOT_TTL: Duration = DAY.saturating_mul(14);

const GIVE_UP_AFTER: Duration = HOUR.saturating_mul(24);
/// Even an old delivery gets this many attempts, since a wrong clock may have made it look old.
const MIN_FAILURES_TO_GIVE_UP: u32 = 7;
const SET_ASIDE_AFTER: Duration = Duration::from_secs(30);
const FAILURES_UNTIL_STUCK: u32 = 4;
const MAX_HALVINGS: u8 = 4;

/// A card to be sent, and how far that has got. A long card goes out in several parts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Delivery {
    pub place: Place,
    /// What is still to be shown. With `None`, all that is left is to remove `replaces`.
    pub(super) card: Option<Card>,
    /// The bot whose account should send it.
    #[serde(rename = "voice")]
    pub(super) sender: Option<BotId>,
    pub reply_to: Option<MessageId>,
    /// Set on a bot's own words, which a stop discards.
    #[serde(rename = "stamp")]
    pub epoch_snapshot: Option<EpochSnapshot>,
    /// The message, such as a live card, that the first part is to replace by an edit.
    pub replaces: Option<LiveMessage>,
    /// A name for its message, such as a task's status card. A later delivery with the same slot
    /// edits that message.
    pub slot: Option<String>,
    /// The slot of the message in whose thread it belongs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    /// Sent in place of the card, which then only says who it is from.
    pub file: Option<Upload>,
    /// The task that it is about. A reply to it joins that task's work order.
    pub task: Option<TaskId>,
    /// A queue and a job to put on it, should the delivery be given up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub if_undeliverable: Option<(String, Value)>,
    /// It was set aside: it has left its chat's queue, and is retried in one of its own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_aside: bool,
    /// How long the platform has kept failing this part. As a sum, it ignores clock changes.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub(super) failing_for: Duration,
    pub(super) id: String,
    created: Timestamp,
    /// Rises whenever the request changes, so that other content gets another idempotency key.
    revision: u32,
    #[serde(rename = "form")]
    pub(super) render_options: RenderOptions,
    /// The platform's reason for refusing even the plain form of this part.
    #[serde(rename = "refused")]
    refusal_reason: Option<String>,
    /// Failed attempts at this part.
    failures: u32,
    /// Those of them that may have been posted all the same.
    unknown_outcomes: u32,
}

/// A file to be sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Upload {
    pub name: String,
    /// A copy that belongs to the delivery, and is removed with it.
    pub path: PathBuf,
}

/// What to do after a failed attempt.
#[derive(Debug, PartialEq)]
pub(super) enum Recovery {
    /// Make the same request after this wait.
    Retry(Duration),
    /// Try at once, with a changed request.
    Again,
    /// Go on as if this part had arrived.
    Skip,
    GiveUp,
}

impl Delivery {
    pub fn new(place: &Place, card: Card) -> Self {
        Self {
            sender: card.author.clone(),
            card: Some(card),
            ..Self::without_card(place)
        }
    }

    /// A delivery without a card, which only removes the message that it replaces.
    pub fn without_card(place: &Place) -> Self {
        Self {
            place: place.clone(),
            card: None,
            sender: None,
            reply_to: None,
            epoch_snapshot: None,
            replaces: None,
            slot: None,
            thread: None,
            file: None,
            task: None,
            if_undeliverable: None,
            is_aside: false,
            failing_for: Duration::ZERO,
            id: random::id(),
            created: Timestamp::now(),
            revision: 0,
            render_options: RenderOptions::default(),
            refusal_reason: None,
            failures: 0,
            unknown_outcomes: 0,
        }
    }

    /// Has it sent by the account of `bot`, unless the card has an author.
    pub fn with_default_sender(mut self, bot: &BotId) -> Self {
        self.sender.get_or_insert_with(|| bot.clone());
        self
    }

    pub(super) fn slot_key(&self) -> Option<Key<LiveMessage>> {
        Some(self.key_of_slot(self.slot.as_ref()?))
    }

    pub(super) fn thread_key(&self) -> Option<Key<LiveMessage>> {
        Some(self.key_of_slot(self.thread.as_ref()?))
    }

    fn key_of_slot(&self, slot: &str) -> Key<LiveMessage> {
        SLOTS.key(format!("{}:{slot}", self.place.chat))
    }

    pub(super) fn is_first_revision(&self) -> bool {
        self.revision == 0
    }

    /// Nothing is left to send or to remove.
    pub(super) fn is_done(&self) -> bool {
        self.card.is_none() && self.replaces.is_none()
    }

    pub(super) fn idempotency_key(&self) -> String {
        format!("{}-{}", self.id, self.revision)
    }

    /// It has failed repeatedly and is known not to be posted, so another account may safely try.
    pub(super) fn is_stuck(&self) -> bool {
        self.failures >= FAILURES_UNTIL_STUCK && self.unknown_outcomes == 0
    }

    /// It has held up its chat for long enough.
    pub(super) fn is_overdue(&self) -> bool {
        !self.is_aside && self.failing_for >= SET_ASIDE_AFTER
    }

    /// It may have been posted already.
    pub(super) fn is_in_doubt(&self) -> bool {
        self.unknown_outcomes > 0
    }

    /// The card that stands in for a part that the platform refuses in every form.
    pub(super) fn refusal_notice(&self) -> Option<Card> {
        let text = Text::new("refused_by_platform").with("reason", self.refusal_reason.as_ref()?);
        Some(Card {
            author: self.card.as_ref()?.author.clone(),
            ..Card::error(text)
        })
    }

    /// Drops what is unsent after a stop. A bot's live card is changed to say that it was stopped.
    pub(super) fn discard(&mut self) {
        let author = self.card.take().and_then(|card| card.author);
        if let Some(bot) = author
            && let Some(live) = &self.replaces
        {
            self.card = Some(live.stopped_card(&bot));
        }
        self.epoch_snapshot = None;
        self.refusal_reason = None;
        self.render_options = RenderOptions::default();
        self.revision += 1;
    }

    /// Moves on to the next part. `rest` is the Markdown that is left, if any.
    pub(super) fn advance(&mut self, rest: String) {
        if rest.trim().is_empty() {
            self.card = None;
        } else if let Some(card) = &mut self.card {
            card.markdown = rest;
        }
        self.reply_to = None;
        self.replaces = None;
        self.refusal_reason = None;
        self.render_options.plain = false;
        self.failures = 0;
        self.unknown_outcomes = 0;
        self.failing_for = Duration::ZERO;
        self.revision += 1;
    }

    /// Counts a failed attempt and decides what follows. `is_idempotent` says whether the same
    /// request, made again, is sure to show only once.
    pub(super) fn record_failure(
        &mut self,
        error: SendError,
        is_idempotent: bool,
        now: Timestamp,
    ) -> Recovery {
        if now.since(self.created) > GIVE_UP_AFTER && self.failures >= MIN_FAILURES_TO_GIVE_UP {
            return Recovery::GiveUp;
        }
        self.failures += 1;
        match error {
            SendError::RetryAfter(wait) => Recovery::Retry(wait.clamp(backoff::after(1), HOUR)),
            SendError::Unsent(_) => Recovery::Retry(backoff::after(self.failures)),
            SendError::Unknown(_) => {
                if !is_idempotent && self.is_in_doubt() {
                    return Recovery::Skip;
                }
                self.unknown_outcomes += 1;
                Recovery::Retry(backoff::after(self.failures))
            }
            SendError::Moved(to) => {
                if *self.place.address() == to {
                    return Recovery::GiveUp;
                }
                self.place.moved_to = Some(to);
                self.reply_to = None;
                self.thread = None;
                self.replaces = None;
                Recovery::Again
            }
            SendError::Refused(kind, reason) => {
                // With no other account to fall back on, it waits for the credentials to be fixed.
                if kind == RefusalKind::Account && self.sender.is_none() && self.replaces.is_none()
                {
                    return Recovery::Retry(backoff::after(self.failures));
                }
                self.revision += 1;
                self.fall_back(kind, reason)
            }
        }
    }

    /// Makes the request simpler after a refusal. Each call gives something up, so the attempts
    /// come to an end.
    fn fall_back(&mut self, kind: RefusalKind, reason: String) -> Recovery {
        use RefusalKind::{
            Account, ContactDetails, Content, MessageType, NotInChat, Other, Target, TooLong,
        };

        if kind == ContactDetails && self.file.is_none() && !self.render_options.masked {
            self.render_options.masked = true;
            return Recovery::Again;
        }

        // A refused edit becomes a new message, unless a shorter edit may still work.
        let abandons_edit = kind != TooLong && self.replaces.is_some();
        if abandons_edit {
            self.replaces = None;
        }

        let was_upload = self.file.is_some() && self.refusal_reason.is_none();
        let options = &mut self.render_options;
        match kind {
            TooLong | Content | ContactDetails | MessageType | Other if was_upload => {
                self.refusal_reason = Some(reason);
            }
            TooLong if options.halvings < MAX_HALVINGS => options.halvings += 1,
            TooLong | Content | ContactDetails | MessageType if !options.plain => {
                options.plain = true;
            }
            _ if abandons_edit => {}
            TooLong | Content | ContactDetails if self.refusal_reason.is_none() => {
                self.refusal_reason = Some(reason);
            }
            TooLong | Content | ContactDetails => return Recovery::Skip,
            Target | MessageType if self.reply_to.is_some() => {
                self.reply_to = None;
                self.thread = None;
            }
            Target | MessageType if self.place.topic.is_some() => self.place.topic = None,
            NotInChat | Account | Other if self.sender.is_some() => self.sender = None,
            Target | MessageType | NotInChat | Account | Other => return Recovery::GiveUp,
        }
        Recovery::Again
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::{Layout, Topic};
    use crate::config::{AccountId, ChatId, Platform};

    fn reply() -> Delivery {
        let mut place = Place::new(
            ChatId::new(Platform::Feishu, "oc_1"),
            AccountId::new(Platform::Feishu, "cli_1"),
        );
        place.topic = Some(Topic {
            id: "omt_1".into(),
            root: "om_0".into(),
        });
        let card = Card::from_bot(Layout::Reply, &BotId::new("hermes"), "text".into());
        Delivery {
            reply_to: Some(MessageId::shared("om_1")),
            ..Delivery::new(&place, card)
        }
    }

    /// Fails with `error` until the delivery stops trying, and returns the keys that it used.
    fn fail_repeatedly(
        delivery: &mut Delivery,
        error: &SendError,
        is_idempotent: bool,
    ) -> (Vec<String>, Recovery) {
        let mut keys = Vec::new();
        let mut now = delivery.created;
        loop {
            keys.push(delivery.idempotency_key());
            match delivery.record_failure(error.clone(), is_idempotent, now) {
                Recovery::Retry(wait) => now = now + wait,
                Recovery::Again => {}
                end => return (keys, end),
            }
        }
    }

    #[test]
    fn every_refusal_ends_after_its_fallbacks_each_under_a_new_key() {
        let cases = [
            (RefusalKind::TooLong, 7, Recovery::Skip),
            (RefusalKind::Content, 3, Recovery::Skip),
            (RefusalKind::Target, 3, Recovery::GiveUp),
            (RefusalKind::NotInChat, 2, Recovery::GiveUp),
        ];
        for (refusal, tries, expected) in cases {
            let mut delivery = reply();
            let (mut keys, end) = fail_repeatedly(
                &mut delivery,
                &SendError::Refused(refusal, "why".into()),
                true,
            );
            keys.dedup();
            assert_eq!((keys.len(), &end), (tries, &expected), "{refusal:?}");
            assert_eq!(
                delivery.refusal_notice().is_some(),
                end == Recovery::Skip,
                "the chat must be told of lost content"
            );
        }
    }

    #[test]
    fn an_unknown_outcome_repeats_once_unless_the_key_makes_it_safe() {
        let lost = SendError::Unknown("timed out".into());
        let (keys, end) = fail_repeatedly(&mut reply(), &lost, false);
        assert_eq!((keys.len(), end), (2, Recovery::Skip));

        let (keys, end) = fail_repeatedly(&mut reply(), &lost, true);
        assert_eq!(end, Recovery::GiveUp);
        assert!(keys.len() > 1000 && keys.iter().all(|key| *key == keys[0]));
    }

    #[test]
    fn a_clock_that_is_set_forward_does_not_make_one_failure_the_last() {
        let mut delivery = reply();
        let next = delivery.record_failure(
            SendError::Unsent("refused".into()),
            true,
            delivery.created + 2 * GIVE_UP_AFTER,
        );
        assert!(matches!(next, Recovery::Retry(_)));
    }

    #[test]
    fn a_rate_limit_is_retried_after_the_wait_that_the_platform_gives() {
        let wait = Duration::from_secs(30);
        assert_eq!(
            reply().record_failure(SendError::RetryAfter(wait), false, Timestamp::now()),
            Recovery::Retry(wait)
        );
    }
}
