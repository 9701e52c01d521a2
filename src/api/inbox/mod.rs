//! Where every event from a platform is decided on: who sent it, whether it is new, and whom it
//! commands or wakes.

mod arrival;
mod failure;
#[cfg(test)]
mod fuzz;
mod reading;
mod standing;
mod stopping;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::timeout;

use self::failure::Notices;
use self::reading::Reading;
use self::standing::KnownRoles;
use crate::api::commands::{Command, CommandServices, Parsed};
use crate::chat::settings::ChatSettings;
use crate::chat::{self, Event, Incoming, Receipt, Text};
use crate::config::{Config, CurrentConfig};
use crate::store::{self, Result, retry_on_conflict};

/// A store that hangs must not keep the next message from being read, which may be a stop.
const MAX_DECISION_TIME: Duration = Duration::from_secs(10);

pub struct Inbox {
    pub services: Arc<CommandServices>,
    pub config: CurrentConfig,
    roles: Arc<KnownRoles>,
    notices: Notices,
}

impl chat::Inbox for Inbox {
    fn receive(&self, event: Event) -> BoxFuture<'_, Result<Receipt>> {
        Box::pin(async move {
            match or_unreadable(self.handle(event)).await {
                stored @ (Ok(_) | Err(store::Error::Unavailable(_))) => stored,
                // Delivered again it would fail again, and hold up everything behind it.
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
            let reading = Arc::new(Reading::of(&incoming.spans, &config));
            let stop = self.authorised_stop(&config, &incoming, &reading).await?;
            let outcome = self.stop(&config, &incoming, &reading, stop).await;
            Some(outcome.map(|decided| self.receipt(&incoming, decided)))
        })
    }
}

impl Inbox {
    pub fn new(services: CommandServices, config: CurrentConfig) -> Self {
        Self {
            services: Arc::new(services),
            config,
            roles: Arc::default(),
            notices: Notices::default(),
        }
    }

    async fn handle(&self, event: Event) -> Result<Receipt> {
        match event {
            Event::Message(incoming) => self.handle_message(*incoming).await,
            Event::ChatMoved { from, to } => {
                let follow = || async {
                    let mut transaction = self.services.store.begin();
                    ChatSettings::follow_move(&mut transaction, &self.config.get(), &from, &to)
                        .await?;
                    transaction.commit().await
                };
                tracing::info!(%from, %to, "a chat has a new id");
                retry_on_conflict(follow).await.map(|()| Receipt::default())
            }
        }
    }

    async fn handle_message(&self, mut incoming: Incoming) -> Result<Receipt> {
        let config = self.config.get();
        self.services.chats.resolve_mentions(&mut incoming);
        let reading = Arc::new(Reading::of(&incoming.spans, &config));
        let outcome = match self.authorised_stop(&config, &incoming, &reading).await {
            Some(stop) => self.stop(&config, &incoming, &reading, stop).await,
            None => self.decide(&config, &incoming, &reading).await,
        };
        let decided = match outcome {
            Ok(decided) => decided,
            Err(error @ store::Error::Unavailable(_)) => return Err(error),
            Err(error) => {
                Box::pin(self.report_internal_error(&config, &incoming, &reading, &error)).await?
            }
        };
        if matches!(&reading.command, Parsed::Command(invocation) if invocation.command == Command::Claim)
        {
            self.learn_leads(&config).await;
        }
        Ok(self.receipt(&incoming, decided))
    }

    async fn decide(
        &self,
        config: &Config,
        incoming: &Incoming,
        reading: &Reading,
    ) -> Result<arrival::Decided> {
        // The decision's future is large, and each wrapper would hold a copy of it on the stack.
        let deciding = retry_on_conflict(|| {
            Box::pin(arrival::decide(
                &self.services,
                &self.roles,
                config,
                incoming.clone(),
                reading,
            ))
        });
        let outcome = in_time(or_unreadable(deciding)).await;
        if let Err(error @ store::Error::Unavailable(_)) = &outcome {
            Box::pin(self.report_unavailable_store(config, incoming, reading, error)).await;
        }
        outcome
    }

    fn receipt(
        &self,
        incoming: &Incoming,
        arrival::Decided { ignored, complaint }: arrival::Decided,
    ) -> Receipt {
        if let Some(reason) = ignored {
            let Incoming {
                key, place, sender, ..
            } = incoming;
            tracing::info!(reason, from = %sender.id, chat = %place.chat, account = %place.via, id = key, "ignored");
        }
        let refused_press = incoming.message.is_none() && ignored == Some(arrival::NOT_ALLOWED);
        // In the console, a button may be on another page than the answer to it.
        let toast = complaint.filter(|_| incoming.message.is_none() && incoming.is_from_console());
        let toast = toast.or(refused_press.then(|| Text::new("press_refused")));
        Receipt {
            toast: toast.map(|toast| self.services.chats.render_text(&toast)),
        }
    }
}

/// Turns a panic into the error that, like it, would only come again.
async fn or_unreadable<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let panicked = |_| {
        Err(store::Error::Unreadable {
            key: "the event".into(),
            reason: "it caused a panic".into(),
        })
    };
    AssertUnwindSafe(work)
        .catch_unwind()
        .await
        .unwrap_or_else(panicked)
}

/// A commit that is given up on may still land. The event's next copy is then a duplicate.
async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let too_slow = |_| Err(store::Error::Unavailable("it does not answer".into()));
    timeout(MAX_DECISION_TIME, work)
        .await
        .unwrap_or_else(too_slow)
}
