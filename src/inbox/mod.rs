//! Where every event from a platform is decided on: who sent it, whether it is new, and whom it commands or wakes.

mod arrival;
#[cfg(test)]
mod fuzz;
mod reading;

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use self::reading::Reading;
use crate::chat::{self, Event, Incoming, Receipt, Text};
use crate::commands::Services;
use crate::config::{Current, Platform};
use crate::room::Settings;
use crate::store::{self, Result, settle};

pub struct Inbox {
    pub services: Services,
    pub config: Current,
}

impl chat::Inbox for Inbox {
    fn receive(&self, event: Event) -> BoxFuture<'_, Result<Receipt>> {
        Box::pin(async move {
            match AssertUnwindSafe(self.handle(event)).catch_unwind().await {
                Ok(stored @ (Ok(_) | Err(store::Error::Unavailable(_)))) => stored,
                // Delivered again it would fail again, and hold up everything behind it.
                failed => {
                    let error = failed.ok().and_then(Result::err).map(|error| error.to_string());
                    tracing::error!(reason = "an internal error", error, "ignored");
                    Ok(Receipt::default())
                }
            }
        })
    }
}

impl Inbox {
    async fn handle(&self, event: Event) -> Result<Receipt> {
        match event {
            Event::Message(incoming) => self.handle_message(*incoming).await,
            Event::ChatMoved { from, to } => {
                let follow = || async {
                    let mut transaction = self.services.store.begin();
                    Settings::follow_move(&mut transaction, &self.config.get(), &from, &to).await?;
                    transaction.commit().await
                };
                tracing::info!(%from, %to, "a chat has a new id");
                settle(follow).await.map(|()| Receipt::default())
            }
        }
    }

    async fn handle_message(&self, mut incoming: Incoming) -> Result<Receipt> {
        let config = self.config.get();
        self.services.chats.recognise(&mut incoming);
        let reading = Reading::of(&incoming.spans, &config);
        let arrival::Decided { ignored, complaint } =
            settle(|| arrival::decide(&self.services, &config, incoming.clone(), &reading)).await?;
        if let Some(reason) = ignored {
            let Incoming { key, place, sender, .. } = &incoming;
            tracing::info!(reason, from = %sender.id, chat = %place.chat, account = %place.via, id = key, "ignored");
        }
        let refused_press = incoming.message.is_none() && ignored == Some(arrival::NOT_ALLOWED);
        // In the console, a button may be on another page than the answer to it.
        let toast = complaint.filter(|_| incoming.message.is_none() && incoming.place.chat.0 == Platform::Web);
        let toast = toast.or(refused_press.then(|| Text::new("press_refused")));
        Ok(Receipt { toast: toast.map(|toast| self.services.chats.text(&toast)) })
    }
}
