//! `/halt`: ends everything in the fleet, and lets nothing start until `/resume`.

use super::{Context, tally};
use crate::auditor::docket;
use crate::board::view;
use crate::chat::{Card, Halt, Text};
use crate::debate::docket::Docket;
use crate::room::Activity;
use crate::store::Result;

pub async fn run(context: &mut Context<'_>) -> Result<Card> {
    if let Some(already) = context.halt_notice() {
        return Ok(already);
    }
    let Activity { mut running, queued } = Activity::of_fleet(&context.services.store, &context.epochs).await?;
    running.extend(docket::running(&context.services.store, None).await?);
    context
        .epochs
        .halt(&mut context.transaction, Halt { by: context.incoming.sender.clone(), at: context.incoming.sent });
    let tasks = view::under_way(&context.services.store, None).await?;
    let debates = Docket::under_way(&context.services.store, None).await?;
    Ok(Card::warning(
        Text::new("halted")
            .with("debates", debates)
            .with("tasks", tasks)
            .with("running", tally(&running))
            .with("queued", tally(&queued)),
    ))
}
