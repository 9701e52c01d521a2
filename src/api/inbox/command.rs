//! Handles a message that is a command: checks that it is in time and allowed, runs it and posts
//! the reply.

use super::decision::Disposition;
use super::handler::MessageHandler;
use crate::api::commands::{self, Invocation};
use crate::chat::{Card, Text};

use crate::store::Result;

pub async fn run(handler: &mut MessageHandler<'_>, invocation: &Invocation) -> Result<Disposition> {
    let command = invocation.command;
    // A stop counts however late it is, or seems to be by a wrong clock.
    if !command.is_stop() && handler.is_stale() {
        return handler.skip_as_stale().await;
    }
    if command.starts_work() && handler.was_overtaken() {
        return handler.skip_as_overtaken().await;
    }
    if handler.context.role < command.min_role() {
        // The message is not finished: another account's copy may know the person by a listed id.
        if !handler.seen.was_refused {
            handler.seen.was_refused = true;
            handler.reply(commands::only_a_lead(command));
        }
        return Ok(Disposition::NoWorkStarted("not a lead"));
    }

    let reply = commands::run(&mut handler.context, handler.room, invocation).await?;
    if reply.is_none() && command.is_public() {
        return Ok(Disposition::NoWorkStarted("asked too often"));
    }

    let incoming = &handler.context.incoming;
    tracing::info!(
        command = command.name(),
        by = %incoming.sender.id,
        chat = %incoming.place.chat,
        "command"
    );
    if let Some(reply) = reply {
        handler.reply(reply);
    }
    if command.is_stop() {
        // A halt's reply looks like a warning, although the command has worked.
        handler.warning = None;
    }
    handler.finish();
    Ok(Disposition::Handled)
}

pub async fn answer_unknown(
    handler: &mut MessageHandler<'_>,
    suggestion: Option<&str>,
) -> Result<Disposition> {
    if handler.is_stale() {
        return handler.skip_as_stale().await;
    }
    let text = Text::new("unknown_command").with("meant", suggestion);
    handler.reply_and_finish(Card::info(text));
    Ok(Disposition::NoWorkStarted("no such command"))
}
