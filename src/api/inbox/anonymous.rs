//! Tells someone who writes in a group's or a channel's name why the bots do not answer.

use super::Inbox;
use super::parsed_message::ParsedMessage;
use crate::api::commands::Intent;
use crate::base::time::{DAY, MINUTE};
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::ChatSettings;
use crate::chat::{Card, Incoming, Text};
use crate::store::Result;

impl Inbox {
    /// What is meant for the bots gets the notice once a minute, and a room's other talk once a day.
    pub(super) async fn explain_to_anonymous(&self, incoming: &Incoming) -> Result<()> {
        let config = self.config.get();
        let mut incoming = incoming.clone();
        self.services.chats.resolve_mentions(&mut incoming);
        let message = ParsedMessage::new(&incoming.spans, &config);

        let mut transaction = self.services.store.begin();
        let place = &mut incoming.place;
        let settings = ChatSettings::read(&mut transaction, place).await?;
        let is_room = settings.room(&config, place).is_some();
        // Before a group is a room, its admin tries `/whoami` and `/room`.
        let is_command =
            message.intent != Intent::Talk && (is_room || !message.is_unaddressed_stop_word());
        let (kind, interval) = if is_command || message.mentions_us() {
            ("request", MINUTE)
        } else if is_room {
            ("talk", DAY)
        } else {
            return Ok(());
        };

        tracing::info!(reason = "anonymous sender", chat = %place.chat, "ignored");
        let name = format!("anonymous-{kind}:{}", place.chat);
        if incoming.edited.is_none() && transaction.once_per(interval, &name).await? {
            let mut delivery = Delivery::new(place, Card::warning(Text::new("anonymous_sender")));
            delivery.reply_to = incoming.message;
            outbox::post(&mut transaction, &delivery);
        }
        transaction.commit().await
    }
}
