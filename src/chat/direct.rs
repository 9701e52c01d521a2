//! Sends a short notice past the outbox, for when the store or the chat's queue is what does not
//! work.

use tokio::time::{Instant, sleep_until};

use super::cards::{Form, People};
use super::channel::{Post, SendError};
use super::{Card, Chats, Place};
use crate::base::lock;

impl Chats {
    /// Makes one try, with the account through which `place` is reached. It needs nothing from the
    /// store.
    pub async fn send_directly(
        &self,
        place: &Place,
        card: &Card,
        key: &str,
    ) -> Result<(), SendError> {
        let view = self.view();
        let removed = || SendError::Unsent("its account was removed".into());
        let connection = view.connection(&place.via).ok_or_else(removed)?;
        let limits = connection.limits(place);
        loop {
            let admitted = lock(&self.pacer).admit(Instant::now(), &limits);
            let Err(later) = admitted else { break };
            sleep_until(later).await;
        }
        let (content, _) = view
            .cards
            .first_part(card, place, &People::default(), Form::default());
        connection
            .channel
            .send(Post {
                place,
                reply_to: None,
                content: &content,
                key,
            })
            .await
            .map(drop)
    }
}
