//! `/continue`: a fresh budget for what a cap cut off.

use super::Context;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;

pub async fn run(context: &mut Context<'_>, room: &Room) -> Result<Card> {
    if let Some(halted) = context.halt_notice() {
        return Ok(halted);
    }
    let went_on = context.driver(room).await?.resume().await?;
    Ok(Card::info(Text::new(if went_on { "continuing" } else { "nothing_to_continue" })))
}
