//! `/continue`: a fresh budget for what a cap cut off, and the end of any pause of this chat's tasks.

use super::Context;
use crate::auditor::docket;
use crate::board::Desk;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::debate::docket::{Docket, Wait};
use crate::store::Result;

pub async fn run(context: &mut Context<'_>, room: &Room) -> Result<Card> {
    if let Some(halted) = context.halt_notice() {
        return Ok(halted);
    }
    let mut desk = Desk::open(&mut context.transaction, context.config).await?;
    let tasks = desk.go_on(&context.incoming.place.chat).await?;
    desk.close().await?;
    let (waits, chat) = ([Wait::Continue, Wait::Tomorrow], Some(&context.incoming.place.chat));
    let debates = Docket::wake(&mut context.transaction, &waits, chat).await?;
    let audits = docket::go_on(&mut context.transaction, &context.incoming.place.chat).await?;
    let went_on = context.driver(room).await?.resume().await? || !tasks.is_empty() || !debates.is_empty() || audits;
    Ok(Card::info(Text::new(if went_on { "continuing" } else { "nothing_to_continue" }).with("tasks", tasks)))
}
