//! Handles an ordinary message in a room: adds it to the transcript, and wakes the bots that it
//! addresses or opens a discussion.

use super::decision::{DUPLICATE, Disposition, NOT_ALLOWED};
use super::handler::MessageHandler;
use super::parsed_message::Address;
use super::{command, rate_limit, sender};
use crate::api::commands::MessageContext;
use crate::base::time::MINUTE;
use crate::chat::access::Role;
use crate::chat::{Card, Incoming, QuotableMessage, Span, Text};
use crate::config::{AccountId, BotId, Room};
use crate::store::Result;
use crate::team::room::{IncomingRequest, TranscriptEntry};

pub async fn handle(handler: &mut MessageHandler<'_>, room: &Room) -> Result<Disposition> {
    let Some(role) = handler.context.role else {
        return Ok(NOT_ALLOWED);
    };
    let replied_to = bot_replied_to(&handler.context, room).await?;
    // In the console there is nobody but the bots to whom a picture could be shown.
    let incoming = &handler.context.incoming;
    let is_direct =
        incoming.place.direct || (incoming.is_from_console() && handler.message.remark.is_empty());

    match handler.message.address(room, is_direct, replied_to) {
        Address::Bots(mut bots) => {
            bots.retain(|bot| is_still_to_wake(handler, bot));
            // With no bot left, `wake` would open a discussion.
            if !bots.is_empty() {
                return wake(handler, room, role, bots).await;
            }
        }
        Address::Nobody => {
            if sender::is_listened_to(room, role) && handler.seen.recorded.is_none() {
                if handler.message.resembles_command {
                    return command::answer_unknown(handler, None).await;
                }
                // An empty list of bots opens a discussion, in which every bot is offered a turn.
                return wake(handler, room, role, Vec::new()).await;
            }
        }
        Address::AbsentBot(bot) => {
            handler.reply_and_finish(Card::info(Text::new("not_in_room").with("bot", bot)));
            return Ok(Disposition::NoWorkStarted("the bot is not in this room"));
        }
        Address::NearMiss(meant) => {
            if handler.seen.recorded.is_none() && !handler.is_stale() {
                handler.reply(Card::info(Text::new("mistyped_name").with("meant", meant)));
            }
        }
        Address::NotForUs => {}
    }
    record_only(handler, room, role).await
}

/// The bot whose message this one replies to.
async fn bot_replied_to(context: &MessageContext<'_>, room: &Room) -> Result<Option<BotId>> {
    let place = &context.incoming.place;
    let Some(quote) = &context.incoming.quote else {
        return Ok(None);
    };
    let quoted = QuotableMessage::load(&context.services.store, place, quote).await?;
    if let Some(bot) = quoted.and_then(|quoted| quoted.bot) {
        return Ok(Some(bot));
    }
    // In a task's thread, whatever does not steer the task is a question about it.
    if place
        .task_card_above(&context.services.store)
        .await?
        .is_some()
    {
        return Ok(Some(room.coordinator().clone()));
    }

    let Some(author) = &quote.author else {
        return Ok(None);
    };
    let account_id = AccountId::new(author.id.platform(), author.id.raw());
    let Some(account) = context.config.account(&account_id) else {
        return Ok(None);
    };
    if let Some(bot) = &account.profile {
        return Ok(Some(bot.clone()));
    }
    // Only a shared account's own copy of the message can tell which bot it spoke for.
    if account.id == place.via {
        return Ok(Some(room.coordinator().clone()));
    }
    Ok(None)
}

/// False if an earlier copy of the message woke the bot, or the bot was stopped after that copy.
fn is_still_to_wake(handler: &MessageHandler<'_>, bot: &BotId) -> bool {
    if handler.seen.woken_bots.contains(bot) {
        return false;
    }
    match &handler.seen.recorded {
        Some(snapshot) => handler.context.epochs.is_current(&snapshot.for_bot(bot)),
        None => true,
    }
}

/// Wakes `bots`, or opens a discussion if there are none, unless something forbids new work.
async fn wake(
    handler: &mut MessageHandler<'_>,
    room: &Room,
    role: Role,
    mut bots: Vec<BotId>,
) -> Result<Disposition> {
    let is_discussion = bots.is_empty();

    if handler.is_stale() {
        return handler.skip_as_stale().await;
    }

    if let Some(notice) = handler.context.halt_notice() {
        if is_discussion {
            // People go on talking during a halt, and not every line needs the reminder.
            let kind = format!("halt-{}", handler.context.epochs.fleet_epoch());
            handler.notify_and_finish(&kind, notice).await?;
        } else {
            handler.reply_and_finish(notice);
        }
        return Ok(Disposition::NoWorkStarted("halted"));
    }

    if handler.was_overtaken() {
        return handler.skip_as_overtaken().await;
    }

    if !is_discussion {
        bots.retain(|bot| !handler.was_overtaken_for(bot));
        if bots.is_empty() {
            return skip_for_stopped_bots(handler).await;
        }
    }

    // A message counts against the rate once, however many of its copies wake a bot.
    if handler.seen.woken_bots.is_empty() && !try_count_message(&mut handler.context).await? {
        return refuse_as_too_fast(handler).await;
    }

    record_and_request_turns(handler, room, role, bots).await
}

async fn skip_for_stopped_bots(handler: &mut MessageHandler<'_>) -> Result<Disposition> {
    let disposition = handler.skip_as_overtaken().await?;
    // Another account's copy may show that a further bot is addressed.
    handler.seen.is_finished = false;
    Ok(disposition)
}

async fn try_count_message(context: &mut MessageContext<'_>) -> Result<bool> {
    let sender = &context.incoming.sender.id;
    let max_per_minute = context.config.messages_per_minute;
    rate_limit::try_count_message(&mut context.transaction, sender, max_per_minute).await
}

async fn refuse_as_too_fast(handler: &mut MessageHandler<'_>) -> Result<Disposition> {
    let context = &mut handler.context;
    let sender = &context.incoming.sender;
    let marker = format!("rate:{}:{}", sender.id, context.incoming.place.chat);
    if context.transaction.once_per(MINUTE, &marker).await? {
        let text = Text::new("too_fast")
            .with("most", context.config.messages_per_minute)
            .with_person(sender);
        handler.reply(Card::warning(text));
    }
    handler.finish();
    Ok(Disposition::NoWorkStarted("too many messages"))
}

/// With no `addressees`, the request opens a discussion.
async fn record_and_request_turns(
    handler: &mut MessageHandler<'_>,
    room: &Room,
    role: Role,
    addressees: Vec<BotId>,
) -> Result<Disposition> {
    let entry = transcript_entry(&handler.context, role);
    let snapshot = handler.context.epochs.snapshot(room.coordinator());
    let incoming = &handler.context.incoming;
    let request = IncomingRequest {
        trigger_id: Incoming::trigger_id(&incoming.key),
        asker: Some(incoming.sender.clone()),
        place: incoming.place.clone(),
        message: incoming.message.clone(),
        addressees,
        may_gain_addressees: handler.message.mentions_others && !incoming.place.direct,
    };

    let place = incoming.place.clone();
    let mut room_transaction = handler.context.room_transaction(room).await?;
    if room_transaction.is_full() {
        let card = Card::warning(Text::new("too_busy"));
        handler.notify_and_finish("busy", card).await?;
        return Ok(Disposition::NoWorkStarted("too many turns are waiting"));
    }
    if handler.seen.recorded.is_none() {
        handler.seen.entry = Some((place, room_transaction.record(&entry).await?));
        handler.seen.recorded = Some(snapshot);
    }
    handler
        .seen
        .woken_bots
        .extend_from_slice(&request.addressees);
    room_transaction.add_request(request).await?;
    Ok(Disposition::Handled)
}

/// Adds a message that wakes nobody to the transcript, where the bots will read it later.
async fn record_only(
    handler: &mut MessageHandler<'_>,
    room: &Room,
    role: Role,
) -> Result<Disposition> {
    if handler.seen.recorded.is_some() {
        return Ok(DUPLICATE);
    }
    if handler.is_stale() {
        return Ok(Disposition::NoWorkStarted("stale"));
    }
    // The mention may be of one of our bots, which would read it and perhaps act after the halt.
    if handler.context.epochs.current_halt().is_some() && handler.message.mentions_others {
        return Ok(Disposition::NoWorkStarted("halted"));
    }

    let mut entry = transcript_entry(&handler.context, role);
    // What people say to each other is not transcribed, unless a reply to it asks a bot.
    if let TranscriptEntry::Person { files, .. } = &mut entry {
        files.retain(|file| !file.is_voice());
    }
    let snapshot = handler.context.epochs.snapshot(room.coordinator());
    let mut room_transaction = handler.context.room_transaction(room).await?;
    let number = room_transaction.record(&entry).await?;
    handler.seen.entry = Some((handler.context.incoming.place.clone(), number));
    handler.seen.recorded = Some(snapshot);
    Ok(Disposition::NoWorkStarted("not mentioned"))
}

pub fn transcript_entry(context: &MessageContext<'_>, role: Role) -> TranscriptEntry {
    let incoming = &context.incoming;
    let quote = incoming.quote.clone();
    TranscriptEntry::Person {
        person: incoming.sender.clone(),
        role,
        text: context.text.into(),
        files: Span::attachments(&incoming.spans),
        quote: quote.map(|quote| Box::new(quote.sanitized())),
        via: incoming.place.via.clone(),
    }
}
