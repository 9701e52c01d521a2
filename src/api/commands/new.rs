//! `/new [@bot]` gives bots a fresh context in this conversation.

use super::{Invocation, MessageContext};
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;

pub async fn run(
    context: &mut MessageContext<'_>,
    room: &Room,
    invocation: &Invocation,
) -> Result<Card> {
    let bots = invocation.bots_or_all(room);
    let mut room_transaction = context.room_transaction(room).await?;
    let was_reset = room_transaction.reset_histories(bots).await?;
    if !was_reset {
        return Ok(Card::warning(Text::new("still_working")));
    }
    Ok(Card::info(Text::new("new_context").with("bots", bots)))
}
