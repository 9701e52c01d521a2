//! `/reload` reads the configuration again. Unlike other commands it acts before its commit, which
//! is safe because reloading twice changes nothing.

use super::{MessageContext, reloader};
use crate::chat::{Card, Text};
use crate::store::Result;
use crate::team::board::BoardJob;

pub async fn run(context: &mut MessageContext<'_>) -> Result<Card> {
    let store = &context.services.store;
    reloader::notify_other_gateways(&mut context.transaction, store);
    // The limit on parallel tasks may have risen.
    BoardJob::Schedule.enqueue(&mut context.transaction);

    let reply = match context.services.reloader.reload(store).await? {
        Ok(needs_restart) => Card::info(Text::new("reloaded").with("needs_restart", needs_restart)),
        Err(error) => Card::error(Text::new("not_reloaded").with("error", error.to_string())),
    };
    Ok(reply)
}
