//! `/whoami`: a person's id and the chat's. Anyone may ask.

use std::time::Duration;

use super::Context;
use crate::chat::{Card, Text};
use crate::store::Result;

const STRANGERS_PAUSE: Duration = Duration::from_secs(30);

pub async fn run(context: &mut Context<'_>) -> Result<Option<Card>> {
    let (person, place) = (&context.incoming.sender.id, &context.incoming.place);
    if context.role.is_none()
        && !context
            .transaction
            .once_per(STRANGERS_PAUSE, &format!("whoami:{person}"))
            .await?
    {
        return Ok(None);
    }
    // A direct chat's name ends in the account, which the platform does not show.
    let chat = place.address().to_string();
    let text = Text::new("whoami")
        .with("id", person.to_string())
        .with("chat", chat.split('@').next())
        .with("role", context.role);
    Ok(Some(Card::info(text)))
}
