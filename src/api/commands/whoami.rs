//! `/whoami` shows the sender's id and the chat's. Anyone may ask.

use std::time::Duration;

use super::MessageContext;
use crate::chat::{Card, Text};
use crate::store::Result;

/// The least time between two replies to one stranger.
const REPLY_INTERVAL: Duration = Duration::from_secs(30);

pub async fn run(context: &mut MessageContext<'_>) -> Result<Option<Card>> {
    let person = &context.incoming.sender.id;
    if context.role.is_none() {
        let marker = format!("whoami:{person}");
        let transaction = &mut context.transaction;
        if !transaction.once_per(REPLY_INTERVAL, &marker).await? {
            return Ok(None);
        }
    }

    // A direct chat's name ends in the account, which the platform does not show.
    let chat = context.incoming.place.address().to_string();
    let text = Text::new("whoami")
        .with("id", person.to_string())
        .with("chat", chat.split('@').next())
        .with("role", context.role);
    Ok(Some(Card::info(text)))
}
