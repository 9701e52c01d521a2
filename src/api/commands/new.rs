//! `/new [@bot]`: a fresh context in this conversation.

use super::{Context, Invocation};
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;

pub async fn run(context: &mut Context<'_>, room: &Room, invocation: &Invocation) -> Result<Card> {
    let bots = if invocation.bots.is_empty() {
        &room.bots
    } else {
        &invocation.bots
    };
    Ok(
        match context.driver(room).await?.start_afresh(bots).await? {
            true => Card::info(Text::new("new_context").with("bots", bots)),
            false => Card::warning(Text::new("still_working")),
        },
    )
}
