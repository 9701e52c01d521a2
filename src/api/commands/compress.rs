//! `/compress [@bot]`: has bots summarise their history of this conversation.

use super::{Context, Invocation};
use crate::base::text::truncate_end;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;
use crate::team::room::CompressJob;

const BETWEEN_TWO: std::time::Duration = std::time::Duration::from_secs(10);
const MAX_NAME_SHOWN: usize = 48;

pub async fn run(context: &mut Context<'_>, room: &Room, invocation: &Invocation) -> Result<Card> {
    if let Some(halted) = context.halt_notice() {
        return Ok(halted);
    }
    if let Some(unknown) = invocation
        .arguments
        .iter()
        .find(|word| word.starts_with('@'))
    {
        return Ok(Card::warning(
            Text::new("not_in_room").with("bot", truncate_end(unknown, MAX_NAME_SHOWN)),
        ));
    }
    let (place, bots) = (
        &context.incoming.place,
        if invocation.bots.is_empty() {
            &room.bots
        } else {
            &invocation.bots
        },
    );
    for bot in bots {
        // Each is a job that no cap counts, so this is what bounds them.
        if context
            .transaction
            .once_per(
                BETWEEN_TWO,
                &format!("compress:{}:{bot}", place.conversation()),
            )
            .await?
        {
            CompressJob {
                bot: bot.clone(),
                place: place.clone(),
                stamp: context.epochs.stamp(bot),
            }
            .enqueue(&mut context.transaction);
        }
    }
    Ok(Card::info(Text::new("compressing").with("bots", bots)))
}
