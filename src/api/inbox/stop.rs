//! Makes `/stop` and `/halt` work whatever else is broken.
//!
//! They take the path of any other message (`arrival.rs`). This module wraps that path in an urgent
//! commit, and falls back on running only the command. What the commands do is in
//! `commands/stop.rs` and `commands/halt.rs`.

use std::sync::Arc;

use super::decision::{DUPLICATE, Decision, Disposition};
use super::failure::{catch_panic, with_timeout};
use super::parsed_message::ParsedMessage;
use super::sender::{RoleCache, SenderAccess};
use super::{Inbox, arrival, seen};
use crate::api::commands::{self, Command, CommandServices, HaltFile, MessageContext};
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::ChatSettings;
use crate::chat::{Card, Epochs, Halt, Incoming, Text};
use crate::config::Config;
use crate::store::{Error, Result, retry_on_conflict};

/// A stop or halt from someone who may give it.
pub struct AuthorisedStop {
    command: Command,
    access: SenderAccess,
}

impl Inbox {
    pub(super) async fn authorised_stop(
        &self,
        config: &Config,
        incoming: &Incoming,
        message: &ParsedMessage,
    ) -> Option<AuthorisedStop> {
        // An old stop that Telegram reports as edited must not stop today's work.
        if incoming.edited.is_some() {
            return None;
        }
        let command = message.stop_invocation()?.command;
        let access = Box::pin(self.sender_access(config, incoming)).await;
        // Outside a room, a bare "stop" is part of somebody's conversation.
        if !access.may_be_a_room && message.is_unaddressed_stop_word() {
            return None;
        }
        if access.role < command.min_role() {
            return None;
        }
        Some(AuthorisedStop { command, access })
    }

    /// If the stop cannot be stored, it holds in memory and the chat is told. The error is returned
    /// all the same, so that the platform delivers the stop again in case the gateway ends first.
    pub(super) async fn handle_stop(
        &self,
        config: &Arc<Config>,
        incoming: &Incoming,
        message: &Arc<ParsedMessage>,
        stop: AuthorisedStop,
    ) -> Result<Decision> {
        let AuthorisedStop { command, access } = stop;
        let place = access.place.clone();
        let id = format!("{}:{}", place.chat, incoming.key);
        let topic = match command {
            Command::Halt => Epochs::HALT_TOPIC.into(),
            _ => Epochs::stop_topic(&place.chat),
        };

        let pending = Arc::new(PendingStop {
            services: self.services.clone(),
            roles: self.roles.clone(),
            config: config.clone(),
            incoming: incoming.clone(),
            message: message.clone(),
            command,
            access,
        });
        let attempt = move || pending.clone().attempt();
        let result = with_timeout(self.services.store.commit_urgently(&topic, &id, attempt)).await;
        let Err(Error::Unavailable(reason)) = result else {
            return result;
        };

        let survives_restart =
            command == Command::Halt && HaltFile::in_home(&config.home).read().is_some();
        let text = Text::new("stop_not_stored")
            .with("command", command.name())
            .with("reason", &reason)
            .with("is_kept", survives_restart);
        let chats = &self.services.chats;
        let notice = chats.render_text(&text);
        self.notices
            .send_once(chats, &id, &place, Card::warning(text));
        // The console gets no notice. It shows the error instead.
        if incoming.is_from_console() {
            return Err(Error::Unavailable(notice));
        }
        Err(Error::Unavailable(reason))
    }
}

/// A stop that is not stored yet. It owns all that it needs, because the store goes on trying in
/// the background after the inbox has answered.
struct PendingStop {
    services: Arc<CommandServices>,
    roles: Arc<RoleCache>,
    config: Arc<Config>,
    incoming: Incoming,
    message: Arc<ParsedMessage>,
    command: Command,
    access: SenderAccess,
}

impl PendingStop {
    async fn attempt(self: Arc<Self>) -> Result<Decision> {
        let storing = Box::pin(self.store());
        if self.command != Command::Halt {
            return storing.await;
        }
        let halt = Halt {
            by: self.incoming.sender.clone(),
            at: self.incoming.sent,
        };
        let file = HaltFile::in_home(&self.config.home);
        file.keep_until_stored(&halt, storing).await
    }

    /// Takes the path of any other message, and a shorter one if that meets an internal error.
    async fn store(&self) -> Result<Decision> {
        let deciding = arrival::decide(
            &self.services,
            &self.roles,
            &self.config,
            &self.incoming,
            &self.message,
        );
        let error = match catch_panic(deciding).await {
            result @ (Ok(_) | Err(Error::Unavailable(_))) => return result,
            Err(error) => error,
        };
        tracing::error!(%error, "stopping with as little as can be read");
        catch_panic(retry_on_conflict(|| Box::pin(self.run_command_only()))).await
    }

    /// Runs the command and skips the other steps of a message's arrival.
    async fn run_command_only(&self) -> Result<Decision> {
        let place = &self.access.place;
        let incoming = Incoming {
            place: place.clone(),
            ..self.incoming.clone()
        };
        let mut transaction = self.services.store.begin();
        let is_new = seen::finish_if_new(&mut transaction, &incoming).await?;
        let invocation = match self.message.stop_invocation() {
            Some(invocation) if is_new => invocation,
            _ => return Ok(DUPLICATE.into()),
        };

        let epochs = Epochs::read_or_replace_damaged(&mut transaction, &place.chat).await?;
        let mut context = MessageContext {
            transaction,
            services: &self.services,
            config: &self.config,
            incoming,
            text: &self.message.text,
            role: self.access.role,
            settings: ChatSettings::default(),
            epochs,
        };
        let room = self.access.room.as_ref();
        if let Some(reply) = commands::run(&mut context, room, invocation).await? {
            outbox::post(&mut context.transaction, &Delivery::new(place, reply));
        }
        context.transaction.commit().await?;
        Ok(Disposition::Handled.into())
    }
}
