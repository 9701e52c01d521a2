//! `/reload`. Unlike other commands it acts before its commit, which is safe because reloading
//! twice changes nothing.

use super::Context;
use super::reloader::ASKED;
use crate::base::random;
use crate::chat::{Card, Text};
use crate::store;
use crate::team::board::BoardJob;

pub async fn run(context: &mut Context<'_>) -> store::Result<Card> {
    context
        .transaction
        .put(ASKED, &(random::id(), context.services.store.gateway()));
    context.transaction.signal(ASKED);
    // The limit on parallel tasks may have risen.
    BoardJob::Schedule.enqueue(&mut context.transaction);
    Ok(
        match context
            .services
            .reloader
            .reload(&context.services.store)
            .await?
        {
            Ok(needs_restart) => {
                Card::info(Text::new("reloaded").with("needs_restart", needs_restart))
            }
            Err(error) => Card::error(Text::new("not_reloaded").with("error", error.to_string())),
        },
    )
}
