//! Receives every event from the chat platforms and decides what it does: who sent it, whether it
//! is new, and which command it runs or which bots it wakes.
//!
//! To trace a message, start at `Inbox::handle_message` and go on in `arrival.rs`.

mod anonymous;
mod arrival;
mod command;
mod decision;
mod edits;
mod failure;
#[cfg(test)]
mod fuzz;
pub mod gathering;
mod handler;
mod parsed_message;
mod parts;
mod rate_limit;
mod recalls;
mod reply_wording;
mod seen;
mod sender;
mod stop;
mod talk;
mod task_reply;

use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::decision::{Decision, Disposition, NOT_ALLOWED};
use self::failure::{DirectNotices, catch_panic, with_timeout};
use self::parsed_message::ParsedMessage;
use self::sender::RoleCache;
use crate::api::commands::{Command, CommandServices};
use crate::chat::settings::ChatSettings;
use crate::chat::{self, Event, Incoming, Receipt, Text};
use crate::config::{ChatId, Config, CurrentConfig};
use crate::store::{self, Result, retry_on_conflict};

/// The gateway's implementation of [`chat::EventSink`], to which all channels deliver.
pub struct Inbox {
    pub services: Arc<CommandServices>,
    pub config: CurrentConfig,
    roles: Arc<RoleCache>,
    notices: DirectNotices,
}

impl chat::EventSink for Inbox {
    fn receive(&self, event: Event) -> BoxFuture<'_, Result<Receipt>> {
        Box::pin(async move {
            match catch_panic(self.handle(event)).await {
                result @ (Ok(_) | Err(store::Error::Unavailable(_))) => result,
                // If it were delivered again it would fail again, and hold up everything behind it.
                Err(error) => {
                    tracing::error!(reason = "an internal error", %error, "ignored");
                    Ok(Receipt::default())
                }
            }
        })
    }

    fn receive_if_a_stop(&self, event: Event) -> BoxFuture<'_, Option<Result<Receipt>>> {
        Box::pin(async move {
            let Event::Message(mut incoming) = event else {
                return None;
            };
            let config = self.config.get();
            self.services.chats.resolve_mentions(&mut incoming);
            let message = Arc::new(ParsedMessage::new(&incoming.spans, &config));

            let stop = self.authorised_stop(&config, &incoming, &message).await?;
            let result = self.handle_stop(&config, &incoming, &message, stop).await;
            Some(result.map(|decision| self.acknowledge(&incoming, decision)))
        })
    }
}

impl Inbox {
    pub fn new(services: CommandServices, config: CurrentConfig) -> Self {
        Self {
            services: Arc::new(services),
            config,
            roles: Arc::default(),
            notices: DirectNotices::default(),
        }
    }

    async fn handle(&self, event: Event) -> Result<Receipt> {
        match event {
            Event::Message(incoming) => self.handle_message(*incoming).await,
            Event::Anonymous(incoming) => {
                retry_on_conflict(|| Box::pin(self.explain_to_anonymous(&incoming))).await?;
                Ok(Receipt::default())
            }
            Event::Recalled { chat, key } => {
                retry_on_conflict(|| Box::pin(self.handle_recall(&chat, &key))).await?;
                Ok(Receipt::default())
            }
            Event::ChatMoved { from, to } => {
                tracing::info!(%from, %to, "a chat has a new id");
                retry_on_conflict(|| self.follow_chat_move(&from, &to)).await?;
                Ok(Receipt::default())
            }
        }
    }

    async fn follow_chat_move(&self, from: &ChatId, to: &ChatId) -> Result<()> {
        let mut transaction = self.services.store.begin();
        ChatSettings::follow_move(&mut transaction, &self.config.get(), from, to).await?;
        transaction.commit().await
    }

    async fn handle_message(&self, mut incoming: Incoming) -> Result<Receipt> {
        let config = self.config.get();
        self.services.chats.resolve_mentions(&mut incoming);
        let message = Arc::new(ParsedMessage::new(&incoming.spans, &config));

        let result = match self.authorised_stop(&config, &incoming, &message).await {
            Some(stop) => self.handle_stop(&config, &incoming, &message, stop).await,
            None => self.decide(&config, &incoming, &message).await,
        };
        let mut decision = match result {
            Ok(decision) => decision,
            Err(error @ store::Error::Unavailable(_)) => return Err(error),
            Err(error) => {
                Box::pin(self.report_internal_error(&config, &incoming, &message, &error)).await?
            }
        };

        if let Some(successor) = decision.successor.take() {
            return Box::pin(self.handle_message(*successor)).await;
        }
        if message.command() == Some(Command::Claim) {
            self.cache_leads(&config).await;
        }
        Ok(self.acknowledge(&incoming, decision))
    }

    /// Decides on anything but a stop, and tells the sender if the store is unavailable.
    async fn decide(
        &self,
        config: &Config,
        incoming: &Incoming,
        message: &ParsedMessage,
    ) -> Result<Decision> {
        self.services.chats.wait_for_quoted_card(incoming).await;
        let deciding = arrival::decide(&self.services, &self.roles, config, incoming, message);
        let result = with_timeout(catch_panic(deciding)).await;
        if let Err(error @ store::Error::Unavailable(_)) = &result {
            Box::pin(self.report_unavailable_store(config, incoming, message, error)).await;
        }
        result
    }

    /// Logs why a message was ignored, if it was, and makes the receipt for its platform.
    fn acknowledge(&self, incoming: &Incoming, decision: Decision) -> Receipt {
        if let Disposition::NoWorkStarted(reason) = decision.disposition {
            tracing::info!(
                reason,
                from = %incoming.sender.id,
                chat = %incoming.place.chat,
                account = %incoming.place.via,
                id = incoming.key,
                "ignored"
            );
        }
        let toast = toast(incoming, decision);
        Receipt {
            toast: toast.map(|text| self.services.chats.render_text(&text)),
        }
    }
}

/// The pop-up that tells a person why their press of a button did nothing.
fn toast(incoming: &Incoming, decision: Decision) -> Option<Text> {
    if !incoming.is_button_press() {
        return None;
    }
    // In the console, a button may be on another page than the reply to it.
    if incoming.is_from_console() && decision.warning.is_some() {
        return decision.warning;
    }
    if decision.disposition == NOT_ALLOWED {
        return Some(Text::new("press_refused"));
    }
    None
}
