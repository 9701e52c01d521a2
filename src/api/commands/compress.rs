//! `/compress [@bot]` has bots summarise their history of this conversation.

use std::time::Duration;

use super::{Invocation, MessageContext, replies};
use crate::base::random;
use crate::base::text::truncate_end;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;
use crate::team::room::CompressJob;

/// The least time between two compressions of one history. No other cap counts these jobs.
const COMPRESS_INTERVAL: Duration = Duration::from_secs(10);
const MAX_NAME_CHARS: usize = 48;

pub async fn run(
    context: &mut MessageContext<'_>,
    room: &Room,
    invocation: &Invocation,
) -> Result<Card> {
    if let Some(notice) = context.halt_notice() {
        return Ok(notice);
    }
    if let Some(name) = invocation.unknown_mention() {
        return Ok(replies::not_in_room(&truncate_end(name, MAX_NAME_CHARS)));
    }

    let transaction = &mut context.transaction;
    let place = &context.incoming.place;
    let bots = invocation.bots_or_all(room);
    for bot in bots {
        let marker = format!("compress:{}:{bot}", place.conversation());
        if transaction.once_per(COMPRESS_INTERVAL, &marker).await? {
            let job = CompressJob {
                id: random::id(),
                bot: bot.clone(),
                place: place.clone(),
                epoch_snapshot: context.epochs.snapshot(bot),
            };
            job.enqueue(transaction);
        }
    }
    Ok(Card::info(Text::new("compressing").with("bots", bots)))
}
