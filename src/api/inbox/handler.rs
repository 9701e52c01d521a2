//! The state of one message while it is being acted on, and the ways to answer or skip it.

use std::time::Duration;

use super::decision::{Decision, Disposition};
use super::parsed_message::ParsedMessage;
use super::seen::SeenMessage;
use crate::api::commands::MessageContext;
use crate::base::time::{MINUTE, Timestamp};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Layout, Text, Tone};
use crate::config::{BotId, Room};
use crate::store::Result;

/// A message that is older when it arrives is stale, and starts nothing.
const MAX_MESSAGE_AGE: Duration = MINUTE.saturating_mul(15);
/// The least time between two notices of one kind in a chat.
const NOTICE_INTERVAL: Duration = MINUTE.saturating_mul(10);

/// One copy of a message, with the open transaction in which it is acted on.
pub struct MessageHandler<'a> {
    pub context: MessageContext<'a>,
    pub message: &'a ParsedMessage,
    /// `None` in a chat that is not a room.
    pub room: Option<&'a Room>,
    pub seen: SeenMessage,
    /// The warning or error with which the message was answered.
    pub warning: Option<Text>,
}

impl<'a> MessageHandler<'a> {
    pub fn new(
        context: MessageContext<'a>,
        message: &'a ParsedMessage,
        room: Option<&'a Room>,
        seen: SeenMessage,
    ) -> Self {
        Self {
            context,
            message,
            room,
            seen,
            warning: None,
        }
    }

    pub async fn commit(mut self, disposition: Disposition) -> Result<Decision> {
        self.seen.was_acted_on |= disposition == Disposition::Handled;
        self.seen
            .wording
            .get_or_insert_with(|| self.message.wording());
        if self.context.incoming.is_from_console() {
            self.seen.warning.clone_from(&self.warning);
        }
        let mut transaction = self.context.transaction;
        // A copy that changed nothing is not remembered, which saves a sync of the disk.
        if !transaction.is_empty() || self.seen.is_finished {
            self.seen.save(&mut transaction, &self.context.incoming);
        }
        transaction.commit().await?;
        Ok(Decision {
            disposition,
            warning: self.warning,
            successor: None,
        })
    }

    pub fn reply(&mut self, card: Card) {
        if let Layout::Notice(Tone::Warning | Tone::Error) = card.layout {
            self.warning.clone_from(&card.note);
        }
        let mut delivery = Delivery::new(&self.context.incoming.place, card);
        if let Some(room) = self.room {
            delivery = delivery.with_default_sender(room.coordinator());
        }
        outbox::post(&mut self.context.transaction, &delivery);
    }

    /// Makes every later copy of the message a duplicate.
    pub fn finish(&mut self) {
        self.seen.is_finished = true;
    }

    pub fn reply_and_finish(&mut self, card: Card) {
        self.reply(card);
        self.finish();
    }

    /// Like `reply_and_finish`, but silent if the chat has lately had a notice of this `kind`.
    pub async fn notify_and_finish(&mut self, kind: &str, card: Card) -> Result<()> {
        let marker = format!("{kind}:{}", self.context.incoming.place.chat);
        let transaction = &mut self.context.transaction;
        if transaction.once_per(NOTICE_INTERVAL, &marker).await? {
            self.reply(card);
        }
        self.finish();
        Ok(())
    }

    pub fn is_stale(&self) -> bool {
        Timestamp::now().since(self.context.incoming.sent) > MAX_MESSAGE_AGE
    }

    pub async fn skip_as_stale(&mut self) -> Result<Disposition> {
        if self.context.role.is_some() {
            let clock = Timestamp::now().format(&self.context.config.timezone, "%F %R %Z");
            let card = Card::warning(Text::new("skipped_stale").with("clock", clock));
            self.notify_and_finish("stale", card).await?;
        }
        Ok(Disposition::NoWorkStarted("stale"))
    }

    /// Whether a stop, halt or resume that was written after the message has arrived before it.
    pub fn was_overtaken(&self) -> bool {
        let incoming = &self.context.incoming;
        let epochs = &self.context.epochs;
        let held_under = incoming.held_under.as_ref();
        let was_stopped_while_held = held_under.is_some_and(|held| !epochs.is_current(held));
        was_stopped_while_held
            || (!incoming.is_button_press() && epochs.is_superseded(incoming.written_at()))
    }

    /// The same, for a stop of this bot alone.
    pub fn was_overtaken_for(&self, bot: &BotId) -> bool {
        let incoming = &self.context.incoming;
        let epochs = &self.context.epochs;
        let held_under = incoming.held_under.as_ref();
        held_under.is_some_and(|held| !epochs.is_current(&held.for_bot(bot)))
            || epochs.is_superseded_for(bot, incoming.written_at())
    }

    pub async fn skip_as_overtaken(&mut self) -> Result<Disposition> {
        let card = Card::warning(Text::new("skipped_overtaken"));
        self.notify_and_finish("overtaken", card).await?;
        Ok(Disposition::NoWorkStarted("written before a stop"))
    }
}
