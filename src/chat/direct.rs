//! Sends a short card without the outbox: in one attempt, and with no need of the store.

use tokio::time::{Instant, sleep_until};

use super::channel::{OutgoingMessage, SendError};
use super::connection::Connection;
use super::{Card, Chats, Place, Snapshot};
use crate::base::{lock, random};

impl Chats {
    /// Sends a notice for when the store or the chat's queue is what does not work. It uses the
    /// account `place.via`, and keeps to its rate limits.
    pub async fn send_directly(
        &self,
        place: &Place,
        card: &Card,
        idempotency_key: &str,
    ) -> Result<(), SendError> {
        let snapshot = self.snapshot();
        let Some(connection) = snapshot.connection(&place.via) else {
            return Err(SendError::Unsent("its account was removed".into()));
        };

        let limits = connection.rate_limits(place);
        loop {
            let admitted = lock(&self.pacer).admit(Instant::now(), &limits);
            let Err(later) = admitted else { break };
            sleep_until(later).await;
        }
        send_once(&snapshot, connection, place, card, idempotency_key).await
    }

    /// Sends a card at once with the account `place.via`, so that the caller learns whether sending
    /// works.
    pub async fn send_test_card(&self, place: &Place, card: &Card) -> Result<(), SendError> {
        let snapshot = self.snapshot();
        let Some(connection) = snapshot.connection(&place.via) else {
            return Err(SendError::Unsent("no such account".into()));
        };
        send_once(&snapshot, connection, place, card, &random::id()).await
    }
}

async fn send_once(
    snapshot: &Snapshot,
    connection: &Connection,
    place: &Place,
    card: &Card,
    idempotency_key: &str,
) -> Result<(), SendError> {
    let content = snapshot.renderer.render_simple(card, place);
    let message = OutgoingMessage {
        place,
        reply_to: None,
        in_thread: false,
        content: &content,
        idempotency_key,
    };
    connection.channel.send(message).await?;
    Ok(())
}
