//! `/stop [@bot]`: ends what began in this chat.

use super::{Context, Invocation, tally};
use crate::auditor::docket;
use crate::board::Desk;
use crate::chat::{Card, Text, outbox};
use crate::config::Room;
use crate::debate::docket::Docket;
use crate::store::Result;

pub async fn run(context: &mut Context<'_>, room: &Room, invocation: &Invocation) -> Result<Card> {
    // Whatever else follows the command, such as a misspelt name, errs towards stopping everything.
    let bots = &invocation.bots;
    let waiting = outbox::waiting(&context.services.store, &context.incoming.place.chat, outbox::MOST_WAITING).await?;
    let still_to_send = |context: &Context| {
        waiting
            .iter()
            .filter(|delivery| delivery.stamp.as_ref().is_some_and(|stamp| context.epochs.allow(stamp)))
            .count()
    };
    let before = still_to_send(context);
    // A press has no time by the platform's clock.
    let written = context.incoming.message.as_ref().map(|_| context.incoming.sent);
    context.epochs.stop(&mut context.transaction, bots, written);
    let unsent = before - still_to_send(context);

    let mut desk = Desk::open(&mut context.transaction, context.config).await?;
    let tasks = desk.stop(&context.incoming.place.chat, bots).await?;
    desk.close().await?;
    let debates = Docket::stop(&mut context.transaction, &context.incoming.place.chat, bots).await?;
    let audits = docket::running(&context.services.store, Some(&context.incoming.place.chat)).await?;
    let mut driver = context.driver(room).await?;
    let mut stopped = driver.stop(bots).await?;
    let others = driver.is_at_work() || !bots.is_empty() && !audits.is_empty();
    stopped.running.extend(audits.into_iter().filter(|_| bots.is_empty()));
    let text = Text::new("stopped").with("running", tally(&stopped.running)).with("queued", tally(&stopped.queued));
    Ok(Card::info(text.with("tasks", tasks).with("debates", debates).with("unsent", unsent).with("others", others)))
}
