//! `/stop [@bot]`: ends what began in this chat.
//!
//! Each kind of work is stopped by itself, so that a document which cannot be decoded spares
//! nothing else.

use super::{Context, Invocation, Omissions, tally};
use crate::chat::{Card, Text, outbox};
use crate::config::{BotId, Room};
use crate::store::{Result, unless_unreadable};
use crate::team::auditor::docket;
use crate::team::board::Desk;
use crate::team::debate::docket::Docket;
use crate::team::room::{Activity, Driver};

pub async fn run(context: &mut Context<'_>, room: &Room, invocation: &Invocation) -> Result<Card> {
    // Whatever else follows the command, such as a misspelt name, errs towards stopping everything.
    let bots = &invocation.bots;
    let store = &context.services.store;
    let chat = context.incoming.place.chat.clone();
    let mut omissions = Omissions::default();

    let waiting = omissions.or_default(outbox::waiting(store, &chat, outbox::MAX_WAITING).await)?;
    let still_to_send = |context: &Context| {
        waiting
            .iter()
            .filter(|delivery| {
                delivery
                    .stamp
                    .as_ref()
                    .is_some_and(|stamp| context.epochs.allow(stamp))
            })
            .count()
    };
    let before = still_to_send(context);
    context
        .epochs
        .stop(&mut context.transaction, bots, context.incoming.written());
    let unsent = before - still_to_send(context);

    let tasks = omissions.or_default(pause_tasks(context, bots).await)?;
    let debates =
        omissions.or_default(Docket::stop(&mut context.transaction, &chat, bots).await)?;
    let audits = omissions.or_default(docket::running(store, Some(&chat)).await)?;
    let (mut stopped, is_at_work) = omissions.or_default(end_turns(context, room, bots).await)?;
    let others = is_at_work || !bots.is_empty() && !audits.is_empty();
    if bots.is_empty() {
        stopped.running.extend(audits);
    }
    let text = Text::new("stopped")
        .with("running", tally(&stopped.running))
        .with("queued", tally(&stopped.queued))
        .with("tasks", tasks)
        .with("debates", debates)
        .with("unsent", unsent)
        .with("others", others)
        .with("is_incomplete", omissions.any);
    Ok(Card::info(text))
}

async fn pause_tasks(context: &mut Context<'_>, bots: &[BotId]) -> Result<Vec<u64>> {
    let chat = &context.incoming.place.chat;
    let savepoint = context.transaction.savepoint();
    let mut desk = Desk::open(&mut context.transaction, context.config).await?;
    let tasks = desk.stop(chat, bots).await?;
    if unless_unreadable(desk.close().await)?.is_some() {
        return Ok(tasks);
    }
    // Closing also looks at other tasks, and at whom to tell. Without their pause, these would just
    // start again.
    context.transaction.roll_back_to(savepoint);
    let mut desk = Desk::open(&mut context.transaction, context.config).await?;
    let tasks = desk.stop(chat, bots).await?;
    desk.close_without_scheduling();
    Ok(tasks)
}

/// Returns what was ended, and whether other turns go on.
async fn end_turns(
    context: &mut Context<'_>,
    room: &Room,
    bots: &[BotId],
) -> Result<(Activity, bool)> {
    let savepoint = context.transaction.savepoint();
    let ending = async {
        let mut driver = context.driver(room).await?;
        let stopped = driver.stop(bots).await?;
        Ok((
            Activity {
                running: stopped.running,
                queued: stopped.queued,
            },
            driver.is_at_work(),
        ))
    };
    let ended = ending.await;
    if ended.is_err() {
        context.transaction.roll_back_to(savepoint);
        Driver::discard_floor(&mut context.transaction, &context.incoming.place.chat);
    }
    ended
}
