//! `/halt`: ends everything in the fleet, and lets nothing start until `/resume`.

use super::{Context, tally};
use crate::auditor::docket;
use crate::board::view;
use crate::chat::{Card, Halt, Text};
use crate::debate::docket::Docket;
use crate::room::Activity;
use crate::store::{Error, Result};

pub async fn run(context: &mut Context<'_>) -> Result<Card> {
    if let Some(already) = context.halt_notice() {
        return Ok(already);
    }
    let Activity { mut running, queued } = or_none(Activity::of_fleet(&context.services.store, &context.epochs).await)?;
    running.extend(or_none(docket::running(&context.services.store, None).await)?);
    context
        .epochs
        .halt(&mut context.transaction, Halt { by: context.incoming.sender.clone(), at: context.incoming.sent });
    let tasks = or_none(view::under_way(&context.services.store, None).await)?;
    let debates = or_none(Docket::under_way(&context.services.store, None).await)?;
    Ok(Card::warning(
        Text::new("halted")
            .with("debates", debates)
            .with("tasks", tasks)
            .with("running", tally(&running))
            .with("queued", tally(&queued)),
    ))
}

/// A damaged document may spoil the tally, but not the halt.
fn or_none<T: Default>(counted: Result<T>) -> Result<T> {
    if let Err(Error::Unreadable { .. }) = counted { Ok(T::default()) } else { counted }
}
