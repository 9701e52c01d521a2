//! One attempt at the next part of a delivery: it picks the account, renders the part, calls the
//! platform, and records the result in the caller's commit.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::DropGuard;

use super::delivery::{Delivery, Recovery, SLOT_TTL, Upload};
use super::undelivered;
use crate::base::lock;
use crate::base::time::Timestamp;
use crate::chat::cards::{PeopleInfo, RenderedMessage};
use crate::chat::channel::{OutgoingMessage, RefusalKind, SendError};
use crate::chat::connection::Connection;
use crate::chat::{Card, Chats, LiveMessage, MessageId, QuotableMessage, Snapshot, Text};
use crate::store::{self, Commit};

/// What the job does once the attempt's commit is stored.
pub(super) enum AfterAttempt {
    /// Make the next attempt at once, if anything is left.
    Continue,
    Wait(Duration),
    /// End, since the delivery has moved to a job in another queue.
    SetAside,
}

/// The next message of a delivery.
struct Part {
    content: RenderedMessage,
    /// The Markdown that is left for later parts.
    rest: String,
    /// `content` only says that the platform refused the real part.
    is_refusal_notice: bool,
}

/// A call that did not deliver its part.
struct FailedCall {
    error: SendError,
    began: Instant,
    /// The Markdown to go on with if the part is skipped.
    rest: String,
}

impl Chats {
    /// The caller keeps `in_flight` until `commit` is stored.
    pub(super) async fn attempt(
        &self,
        delivery: &mut Delivery,
        commit: &mut Commit,
        in_flight: &mut Option<DropGuard>,
    ) -> store::Result<AfterAttempt> {
        let snapshot = self.snapshot();
        let Some(connection) = choose_connection(&snapshot, delivery, commit) else {
            return Ok(AfterAttempt::Continue);
        };
        let is_wanted = self.wait_for_rate_limits(connection, delivery).await?;
        if !is_wanted {
            delivery.discard();
            return Ok(AfterAttempt::Continue);
        }
        let Some(card) = delivery.card.clone() else {
            remove_live_card(&snapshot, connection, delivery).await;
            return Ok(AfterAttempt::Continue);
        };

        if let Some(key) = delivery.thread_key() {
            delivery.reply_to = self.store.get(&key).await?.and_then(|root| root.message);
        }
        let part = self
            .render_part(&snapshot, connection, delivery, &card)
            .await?;
        *in_flight = Some(self.in_flight.begin(&delivery.place.chat));
        let began = Instant::now();
        match send_part(connection, delivery, &part).await {
            Ok(message) => {
                record_sent(commit, connection, delivery, &card, &part.content, message);
                delivery.advance(part.rest);
                Ok(AfterAttempt::Continue)
            }
            Err(error) => {
                let call = FailedCall {
                    error,
                    began,
                    rest: part.rest,
                };
                self.handle_failure(&snapshot, connection, delivery, commit, call)
                    .await
            }
        }
    }

    /// Waits until the rate limits allow a call. Returns false if a stop cancels the delivery.
    async fn wait_for_rate_limits(
        &self,
        connection: &Connection,
        delivery: &Delivery,
    ) -> store::Result<bool> {
        let limits = connection.rate_limits(&delivery.place);
        loop {
            if let Some(epoch_snapshot) = &delivery.epoch_snapshot
                && epoch_snapshot
                    .is_void(&self.store, &delivery.place.chat)
                    .await?
            {
                return Ok(false);
            }
            let admitted = lock(&self.pacer).admit(Instant::now(), &limits);
            match admitted {
                Ok(()) => return Ok(true),
                Err(later) => sleep_until(later).await,
            }
        }
    }

    async fn render_part(
        &self,
        snapshot: &Snapshot,
        connection: &Connection,
        delivery: &Delivery,
        card: &Card,
    ) -> store::Result<Part> {
        let place = &delivery.place;
        let name = match card.note.as_ref().and_then(|note| note.person.as_ref()) {
            Some(person) => Some(self.display_name(place, person).await?),
            None => None,
        };
        let pings = self.contacts(&connection.account.id, &card.pings).await?;
        let people = PeopleInfo { name, pings };

        let renderer = &snapshot.renderer;
        let options = delivery.render_options;
        let (mut content, rest) = renderer.render_first_part(card, place, &people, options);
        let notice = delivery.refusal_notice();
        if let Some(notice) = &notice {
            content = renderer
                .render_first_part(notice, place, &people, options)
                .0;
        }
        Ok(Part {
            content,
            rest,
            is_refusal_notice: notice.is_some(),
        })
    }

    async fn handle_failure(
        &self,
        snapshot: &Snapshot,
        connection: &Connection,
        delivery: &mut Delivery,
        commit: &mut Commit,
        call: FailedCall,
    ) -> store::Result<AfterAttempt> {
        let reason = call.error.to_string();
        let is_throttled = matches!(call.error, SendError::RetryAfter(_));
        let is_unknown = matches!(call.error, SendError::Unknown(_));
        let edited = delivery
            .replaces
            .as_ref()
            .and_then(|live| live.message.clone());
        // Repeating an edit is harmless on any platform.
        let is_idempotent = connection.channel.is_idempotent() || edited.is_some();
        let recovery = delivery.record_failure(call.error, is_idempotent, Timestamp::now());
        tracing::warn!(
            chat = %delivery.place.chat,
            account = %connection.account.id,
            %reason,
            next = ?recovery,
            "a send failed"
        );

        if let Some(stale) = &edited
            && delivery.replaces.is_none()
        {
            // The edit is abandoned for a new message, so the old card should go. The new one is
            // sent even if that fails.
            let _ = connection.channel.delete(&delivery.place, stale).await;
        }

        match recovery {
            // Waiting out a rate limit does not count towards being set aside.
            Recovery::Retry(wait) if is_throttled => return Ok(AfterAttempt::Wait(wait)),
            Recovery::Retry(wait) => {
                delivery.failing_for += call.began.elapsed();
                if delivery.is_overdue() {
                    let is_aside = self.set_aside(snapshot, commit, delivery, &reason).await?;
                    if is_aside {
                        return Ok(AfterAttempt::SetAside);
                    }
                }
                delivery.failing_for += wait;
                return Ok(AfterAttempt::Wait(wait));
            }
            Recovery::Again => {}
            Recovery::Skip => {
                if is_unknown {
                    undelivered::record_lost(commit, delivery, &reason);
                }
                delivery.advance(call.rest);
            }
            Recovery::GiveUp => undelivered::give_up(commit, delivery, &reason),
        }
        Ok(AfterAttempt::Continue)
    }
}

/// The account for this attempt. If it is removed or cut off, this returns `None` and changes the
/// delivery so that the next attempt does not choose it again.
fn choose_connection<'a>(
    snapshot: &'a Snapshot,
    delivery: &mut Delivery,
    commit: &mut Commit,
) -> Option<&'a Connection> {
    let connection = match &delivery.replaces {
        Some(live) => snapshot.connection(&live.account),
        None => snapshot.connection_for_bot(delivery.sender.as_ref(), &delivery.place),
    };
    let Some(connection) = connection else {
        if delivery.replaces.is_some() {
            delivery.replaces = None;
        } else {
            undelivered::give_up(commit, delivery, "its account was removed");
        }
        return None;
    };

    // One account that is cut off must not hold up what the others have to say in the chat.
    if delivery.is_stuck()
        && !connection.is_up()
        && let Some(via) = snapshot.connection(&delivery.place.via)
        && via.is_up()
    {
        delivery.sender = None;
        delivery.replaces = None;
        return None;
    }
    Some(connection)
}

async fn send_part(
    connection: &Connection,
    delivery: &mut Delivery,
    part: &Part,
) -> Result<MessageId, SendError> {
    // A send that may show twice is repeated only once. That attempt is not to be wasted on a
    // platform that is down.
    let is_last_attempt = !connection.channel.is_idempotent() && delivery.is_in_doubt();
    if is_last_attempt && !connection.is_up() {
        return Err(SendError::Unsent("its account is not connected".into()));
    }
    if let Some(file) = &delivery.file
        && !part.is_refusal_notice
    {
        return upload(connection, delivery, file).await;
    }
    edit_or_send(connection, delivery, &part.content).await
}

async fn upload(
    connection: &Connection,
    delivery: &Delivery,
    file: &Upload,
) -> Result<MessageId, SendError> {
    let bytes = tokio::fs::read(&file.path).await.map_err(|error| {
        SendError::Refused(RefusalKind::Other, format!("{}: {error}", file.name))
    })?;
    connection
        .channel
        .send_file(
            &delivery.place,
            &delivery.idempotency_key(),
            &file.name,
            bytes,
        )
        .await
}

/// Puts `content` into the message that the delivery replaces, or else sends it as a new one.
async fn edit_or_send(
    connection: &Connection,
    delivery: &mut Delivery,
    content: &RenderedMessage,
) -> Result<MessageId, SendError> {
    let channel = &connection.channel;
    if let Some(message) = find_live_message(connection, delivery, content).await? {
        channel.edit(&delivery.place, &message, content).await?;
        return Ok(message);
    }
    let message = OutgoingMessage {
        place: &delivery.place,
        reply_to: delivery.reply_to.as_ref(),
        in_thread: delivery.thread.is_some(),
        content,
        idempotency_key: &delivery.idempotency_key(),
    };
    channel.send(message).await
}

/// The id of the message that the delivery replaces. If the id was lost, sending `content` under
/// the same idempotency key either finds that message or creates it.
async fn find_live_message(
    connection: &Connection,
    delivery: &mut Delivery,
    content: &RenderedMessage,
) -> Result<Option<MessageId>, SendError> {
    let Some(live) = &mut delivery.replaces else {
        return Ok(None);
    };
    if live.message.is_none() && connection.channel.is_idempotent() {
        let message = OutgoingMessage {
            place: &delivery.place,
            reply_to: delivery.reply_to.as_ref(),
            in_thread: delivery.thread.is_some(),
            content,
            idempotency_key: &live.idempotency_key,
        };
        live.message = Some(connection.channel.send(message).await?);
    }
    Ok(live.message.clone())
}

/// Removes the live card of a turn that had nothing to say. If that fails, the delivery goes on to
/// make the card say so.
async fn remove_live_card(snapshot: &Snapshot, connection: &Connection, delivery: &mut Delivery) {
    let fallback = Card::info(Text::new("nothing_to_add_after_all"));
    let (content, _) = snapshot.renderer.render_first_part(
        &fallback,
        &delivery.place,
        &PeopleInfo::default(),
        delivery.render_options,
    );
    let removed = match find_live_message(connection, delivery, &content).await {
        Ok(Some(message)) => connection.channel.delete(&delivery.place, &message).await,
        Ok(None) => Ok(()),
        Err(error) => Err(error),
    };
    match removed {
        Ok(()) => delivery.replaces = None,
        Err(_) => delivery.card = Some(fallback),
    }
}

/// Stores what a later quote of the message, or a later update to its slot, will need.
fn record_sent(
    commit: &mut Commit,
    connection: &Connection,
    delivery: &Delivery,
    card: &Card,
    content: &RenderedMessage,
    message: MessageId,
) {
    if card.author.is_some() || delivery.task.is_some() {
        let quotable = QuotableMessage {
            task: delivery.task,
            card: delivery.task.map_or("", |_| card.text_key()).into(),
            ..QuotableMessage::new(card.author.as_ref(), &content.source)
        };
        quotable.record(commit, &delivery.place.chat, &message);
    }
    if let Some(key) = delivery.slot_key() {
        let live = LiveMessage {
            account: connection.account.id.clone(),
            idempotency_key: delivery.idempotency_key(),
            message: Some(message),
            shown: String::new(),
        };
        commit.put_until(&key, &live, Timestamp::now() + SLOT_TTL);
    }
}
