//! The steps that a message goes through when it arrives, in their order.
//!
//! They share one transaction, so the reply, the transcript's entry, the bots' turns and the record
//! that the message was seen are stored together or not at all.

use super::decision::{DUPLICATE, Decision, Disposition, NOT_ALLOWED};
use super::handler::MessageHandler;
use super::parsed_message::ParsedMessage;
use super::seen::SeenMessage;
use super::sender::{self, RoleCache};
use super::{command, edits, gathering, talk, task_reply};
use crate::api::commands::{self, Command, CommandServices, Intent, MessageContext};
use crate::base::time::HOUR;
use crate::chat::observed_delivery::ObservedDelivery;
use crate::chat::settings::ChatSettings;
use crate::chat::{Card, Contact, Epochs, Incoming, Text, access, outbox};
use crate::config::Config;
use crate::store::{Result, Transaction, retry_on_conflict};

const HELD: Disposition = Disposition::NoWorkStarted("held for its other parts");

/// Decides what one copy of a message does, and stores that.
pub async fn decide(
    services: &CommandServices,
    roles: &RoleCache,
    config: &Config,
    incoming: &Incoming,
    message: &ParsedMessage,
) -> Result<Decision> {
    retry_on_conflict(|| {
        let attempt = try_decide(services, roles, config, incoming.clone(), message);
        // The future is large, and unless it is boxed each wrapper holds a copy on the stack.
        Box::pin(attempt)
    })
    .await
}

async fn try_decide(
    services: &CommandServices,
    roles: &RoleCache,
    config: &Config,
    mut incoming: Incoming,
    message: &ParsedMessage,
) -> Result<Decision> {
    // 1. Find the chat's room, and what earlier copies of the message have done.
    let mut transaction = services.store.begin();
    let mut settings = ChatSettings::read(&mut transaction, &mut incoming.place).await?;
    let room = settings.room(config, &incoming.place);
    let seen = SeenMessage::read(&mut transaction, &incoming).await?;

    // 2. Ignore a stranger, unless the command is one that anybody may use.
    let own_role = access::role_of(&mut transaction, config, &incoming.sender).await?;
    roles.update(config, &incoming.sender, own_role);
    let role = sender::role_in_room(own_role, room.as_ref());
    if role.is_none() && !message.command().is_some_and(Command::is_public) {
        return Ok(NOT_ALLOWED.into());
    }

    // 3. Note how to reach the sender. Duplicates count too, since each account knows a person by
    //    an id of its own.
    if role.is_some() {
        record_contact(&mut transaction, &mut settings, &incoming).await?;
    }

    // 4. Drop a duplicate.
    if seen.is_finished && incoming.edited.is_none() {
        transaction.commit().await?;
        return Ok(Decision {
            warning: seen.warning,
            ..DUPLICATE.into()
        });
    }

    // 5. Act on the message, unless it is an edit or more of it may be on the way.
    incoming.place.peer = sender::direct_peer(&incoming);
    let epochs = Epochs::read(&mut transaction, &incoming.place.chat).await?;
    let context = MessageContext {
        transaction,
        services,
        config,
        incoming,
        text: &message.text,
        role,
        settings,
        epochs,
    };
    if context.incoming.edited.is_some() {
        return Box::pin(edits::handle(context, message, room.as_ref())).await;
    }
    let mut handler = MessageHandler::new(context, message, room.as_ref(), seen);
    if Box::pin(gathering::hold(&mut handler)).await? {
        return handler.commit(HELD).await;
    }
    let is_first_copy = handler.seen.recorded.is_none();
    let disposition = route(&mut handler).await?;
    if is_first_copy && disposition == Disposition::Handled {
        gathering::expect_attachment(&mut handler);
    }

    // 6. Store everything.
    handler.commit(disposition).await
}

/// Sends the message on as a command, as a reply to a task, or as talk.
async fn route(handler: &mut MessageHandler<'_>) -> Result<Disposition> {
    let message = handler.message;
    // Outside a room, a bare "stop" is part of somebody's conversation.
    let is_chatter = handler.room.is_none() && message.is_unaddressed_stop_word();
    let intent = if is_chatter {
        &Intent::Talk
    } else {
        &message.intent
    };

    if *intent != Intent::Talk && message.mentions_only_foreign_bots {
        return Ok(Disposition::NoWorkStarted("a command for another bot"));
    }

    let is_stop = intent
        .invocation()
        .is_some_and(|invocation| invocation.command.is_stop());
    let context = &handler.context;
    if !is_stop && outbox::is_full(&context.services.store, &context.incoming.place.chat).await? {
        return refuse_for_full_outbox(handler).await;
    }

    if let Intent::Command(invocation) = intent {
        return command::run(handler, invocation).await;
    }

    let Some(room) = handler.room else {
        if message.mentions_us() {
            handler
                .notify_and_finish("not-a-room", commands::not_a_room())
                .await?;
        }
        return Ok(Disposition::NoWorkStarted("not a room"));
    };

    if let Intent::UnknownCommand(suggestion) = intent {
        return command::answer_unknown(handler, *suggestion).await;
    }

    if let Some(disposition) = Box::pin(task_reply::handle(handler, room)).await? {
        return Ok(disposition);
    }

    talk::handle(handler, room).await
}

/// Stores the sender's ids and direct chat, and which kinds of message the chat delivers.
async fn record_contact(
    transaction: &mut Transaction<'_>,
    settings: &mut ChatSettings,
    incoming: &Incoming,
) -> Result<()> {
    let place = &incoming.place;
    Contact::record(transaction, &place.via, &incoming.sender).await?;
    place
        .record_direct_chat(transaction, &incoming.sender)
        .await?;
    settings.record_observed(transaction, place, ObservedDelivery::proved_by(incoming));
    Ok(())
}

async fn refuse_for_full_outbox(handler: &mut MessageHandler<'_>) -> Result<Disposition> {
    // The notice is rare, because it joins the very queue that is full.
    let marker = format!("full:{}", handler.context.incoming.place.chat);
    if handler.context.transaction.once_per(HOUR, &marker).await? {
        handler.reply_and_finish(Card::warning(Text::new("too_busy")));
    }
    Ok(Disposition::NoWorkStarted("the chat's outbox is full"))
}
