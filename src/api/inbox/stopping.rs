//! The way of `/stop` and `/halt`, which act whatever else is broken.

use std::sync::Arc;

use super::arrival::{self, Decided};
use super::reading::Reading;
use super::standing::{KnownRoles, Standing};
use super::{Inbox, in_time, or_unreadable};
use crate::api::commands::{self, Command, CommandServices, Context, HaltFile};
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::ChatSettings;
use crate::chat::{Card, Epochs, Halt, Incoming, Text};
use crate::config::Config;
use crate::store::{Error, Result, retry_on_conflict};

/// A stop or halt from someone who may give it.
pub struct Stop {
    command: Command,
    standing: Standing,
}

impl Inbox {
    pub(super) async fn authorised_stop(
        &self,
        config: &Config,
        incoming: &Incoming,
        reading: &Reading,
    ) -> Option<Stop> {
        let invocation = reading.stop()?;
        let standing = Box::pin(self.standing(config, incoming)).await;
        // Outside a room, a bare "stop" is somebody's conversation.
        let is_meant = !invocation.is_bare || standing.may_be_a_room || reading.mentions_us();
        let is_allowed = standing.role >= invocation.command.least_role();
        (is_meant && is_allowed).then_some(Stop {
            command: invocation.command,
            standing,
        })
    }

    /// If the stop cannot be stored, it holds in memory and the chat is told. The error then still
    /// has the platform deliver it again, in case the gateway ends first.
    pub(super) async fn stop(
        &self,
        config: &Arc<Config>,
        incoming: &Incoming,
        reading: &Arc<Reading>,
        Stop { command, standing }: Stop,
    ) -> Result<Decided> {
        let place = standing.place.clone();
        let id = format!("{}:{}", place.chat, incoming.key);
        let topic = match command {
            Command::Halt => Epochs::HALT_TOPIC.into(),
            _ => Epochs::stop_topic(&place.chat),
        };
        let services = self.services.clone();
        let roles = self.roles.clone();
        let owned = Arc::new((
            services,
            roles,
            config.clone(),
            incoming.clone(),
            reading.clone(),
            standing,
        ));
        let attempt = move || {
            let owned = owned.clone();
            async move {
                let (services, roles, config, incoming, reading, standing) = &*owned;
                let storing = Box::pin(store_stop(
                    services, roles, config, incoming, reading, standing,
                ));
                if command != Command::Halt {
                    return storing.await;
                }
                let halt = Halt {
                    by: incoming.sender.clone(),
                    at: incoming.sent,
                };
                HaltFile::of(&config.home).cover(&halt, storing).await
            }
        };
        match in_time(self.services.store.commit_urgently(&topic, &id, attempt)).await {
            Err(Error::Unavailable(reason)) => {
                let is_kept =
                    command == Command::Halt && HaltFile::of(&config.home).read().is_some();
                let text = Text::new("stop_not_stored")
                    .with("command", command.name())
                    .with("reason", &reason)
                    .with("is_kept", is_kept);
                let words = self.services.chats.render_text(&text);
                self.notices
                    .send_once(&self.services.chats, &id, &place, Card::warning(text));
                // The console shows the error itself.
                Err(Error::Unavailable(if incoming.is_from_console() {
                    words
                } else {
                    reason
                }))
            }
            outcome => outcome,
        }
    }
}

/// One attempt.
async fn store_stop(
    services: &CommandServices,
    roles: &KnownRoles,
    config: &Config,
    incoming: &Incoming,
    reading: &Reading,
    standing: &Standing,
) -> Result<Decided> {
    let deciding = retry_on_conflict(|| {
        Box::pin(arrival::decide(
            services,
            roles,
            config,
            incoming.clone(),
            reading,
        ))
    });
    let error = match or_unreadable(deciding).await {
        stored @ (Ok(_) | Err(Error::Unavailable(_))) => return stored,
        Err(error) => error,
    };
    tracing::error!(%error, "stopping with as little as can be read");
    or_unreadable(retry_on_conflict(|| {
        Box::pin(stop_anyway(services, config, incoming, reading, standing))
    }))
    .await
}

/// Runs the command, and nothing else of what a message's arrival involves.
async fn stop_anyway(
    services: &CommandServices,
    config: &Config,
    incoming: &Incoming,
    reading: &Reading,
    standing: &Standing,
) -> Result<Decided> {
    let incoming = Incoming {
        place: standing.place.clone(),
        ..incoming.clone()
    };
    let mut transaction = services.store.begin();
    let is_new = arrival::settle_if_new(&mut transaction, &incoming).await?;
    let (Some(invocation), true) = (reading.stop(), is_new) else {
        return Ok(Decided {
            ignored: Some(arrival::DUPLICATE),
            complaint: None,
        });
    };
    let epochs = Epochs::read_to_stop(&mut transaction, &incoming.place.chat).await?;
    let settings = ChatSettings::default();
    let mut context = Context {
        transaction,
        services,
        config,
        incoming,
        text: &reading.text,
        role: standing.role,
        settings,
        epochs,
    };
    if let Some(reply) = commands::run(&mut context, standing.room.as_ref(), invocation).await? {
        outbox::post(
            &mut context.transaction,
            &Delivery::new(&standing.place, reply),
        );
    }
    context.transaction.commit().await?;
    Ok(Decided {
        ignored: None,
        complaint: None,
    })
}
