//! `/halt`: ends everything in the fleet, and lets nothing start until `/resume`.

use super::{Context, Omissions, tally};
use crate::chat::{Card, Halt, Text};
use crate::store::Result;
use crate::team::auditor::docket;
use crate::team::board::view;
use crate::team::debate::docket::Docket;
use crate::team::room::Activity;

pub async fn run(context: &mut Context<'_>) -> Result<Card> {
    let halt = Halt {
        by: context.incoming.sender.clone(),
        at: context.incoming.sent,
    };
    let written = context.incoming.written();
    if let Some(already) = context.halt_notice() {
        context.epochs.halt(&mut context.transaction, halt, written);
        return Ok(already);
    }
    let store = &context.services.store;
    let mut omissions = Omissions::default();
    let Activity {
        mut running,
        queued,
    } = omissions.or_default(Activity::of_fleet(store, &context.epochs).await)?;
    running.extend(omissions.or_default(docket::running(store, None).await)?);
    context.epochs.halt(&mut context.transaction, halt, written);
    let tasks = omissions.or_default(view::under_way(store, None).await)?;
    let debates = omissions.or_default(Docket::under_way(store, None).await)?;
    Ok(Card::warning(
        Text::new("halted")
            .with("debates", debates)
            .with("tasks", tasks)
            .with("running", tally(&running))
            .with("queued", tally(&queued))
            .with("is_incomplete", omissions.any),
    ))
}
