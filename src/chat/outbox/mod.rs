//! Everything but progress leaves through here: in order within a chat, paced, and retried under
//! one key.

mod delivery;
mod undelivered;

use std::time::Duration;

use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep, sleep_until};

use self::delivery::Next;
pub use self::delivery::{Delivery, Upload};
pub use self::undelivered::Undelivered;
use super::cards::{People, Rendered};
use super::channel::{Post, Refusal, SendError};
use super::connection::{Connection, seat_of};
use super::{Card, Chats, Live, MessageId, Said, Text, View};
use crate::base::lock;
use crate::base::time::{DAY, Timestamp};
use crate::config::ChatId;
use crate::store::{Commit, Job, Placement, Result, Store};

/// The start of the names of its queues.
pub const QUEUE: &str = "outbox:";
/// While a chat has this many unsent messages, the inbox takes on nothing that would add to them.
pub const MAX_WAITING: usize = 200;

/// What follows one attempt.
enum Then {
    GoOn,
    Wait(Duration),
    /// Another job has the message now.
    Leave,
}

pub fn post(commit: &mut Commit, delivery: &Delivery) {
    commit.enqueue_placed(
        &placement(delivery),
        &format!("{QUEUE}{}", delivery.place.chat),
        delivery,
    );
}

fn placement(delivery: &Delivery) -> Placement {
    // A file is on this machine. All else leaves from one gateway, whose pacer then sees the whole
    // of a chat's rate.
    if delivery.file.is_some() {
        Placement::Here
    } else {
        Placement::Near(seat_of(&delivery.place.via))
    }
}

pub async fn is_full(store: &Store, chat: &ChatId) -> Result<bool> {
    Ok(store
        .queued::<IgnoredAny>(&format!("{QUEUE}{chat}"), MAX_WAITING)
        .await?
        .len()
        == MAX_WAITING)
}

/// The first `most` of what has not reached a chat yet.
pub async fn waiting(store: &Store, chat: &ChatId, most: usize) -> Result<Vec<Delivery>> {
    store.queued(&format!("{QUEUE}{chat}"), most).await
}

impl Chats {
    /// Performs a job of the outbox. Each step is stored before the next, so a restart repeats no
    /// part.
    pub async fn deliver(&self, job: Job) -> Result<()> {
        // The job may have been amended since it was claimed, by an attempt that then lost the
        // store. That attempt may even have finished it, and the next message is not this lease's
        // to send.
        let (claimed, first) = (
            job.payload::<Delivery>()?,
            self.store.queued::<Delivery>(job.queue(), 1).await?.pop(),
        );
        let Some(mut delivery) = first.filter(|first| first.id == claimed.id) else {
            return Ok(());
        };
        if delivery.is_aside {
            if undelivered::is_replaced(&self.store, &delivery).await? {
                let mut commit = Commit::default();
                commit.finish(&job.lease);
                undelivered::clear(&mut commit, &delivery);
                return self.store.commit(commit).await;
            }
        } else if let Some(key) = delivery.slot_key().filter(|_| delivery.is_untouched()) {
            undelivered::replace_earlier(&self.store, &delivery).await?;
            delivery.replaces = self.store.get(&key).await?;
            // An update that a later one would only overwrite is not worth a call.
            let waiting = waiting(&self.store, &delivery.place.chat, MAX_WAITING).await?;
            if delivery.task.is_some()
                && delivery.replaces.is_some()
                && waiting
                    .iter()
                    .skip(1)
                    .any(|later| later.slot == delivery.slot)
            {
                let mut commit = Commit::default();
                commit.finish(&job.lease);
                return self.store.commit(commit).await;
            }
        }
        loop {
            let mut commit = Commit::default();
            let then = self.step(&mut delivery, &mut commit).await?;
            if let Then::Leave = then {
                commit.finish(&job.lease);
                return self.store.commit(commit).await;
            }
            if delivery.card.is_none() && delivery.replaces.is_none() {
                commit.finish(&job.lease);
                undelivered::clear(&mut commit, &delivery);
                self.store.commit(commit).await?;
                if let Some(file) = &delivery.file {
                    let _ = tokio::fs::remove_file(&file.path).await;
                }
                return Ok(());
            }
            commit.amend(&job.lease, &delivery);
            self.store.commit(commit).await?;
            if let Then::Wait(wait) = then {
                return self.try_again_after(wait, &job).await;
            }
        }
    }

    /// Waits here and not in the store, where a clock that is set back would make the wait that
    /// much longer.
    async fn try_again_after(&self, wait: Duration, job: &Job) -> Result<()> {
        sleep(wait).await;
        // Given back, it goes to whichever gateway holds the account by now.
        let mut commit = Commit::default();
        commit.postpone(&job.lease, Timestamp(0));
        self.store.commit(commit).await
    }

    /// Makes one attempt at the next part.
    async fn step(&self, delivery: &mut Delivery, commit: &mut Commit) -> Result<Then> {
        let view = self.view();
        let connection = match &delivery.replaces {
            Some(live) => view.connection(&live.account),
            None => view.voice(delivery.voice.as_ref(), &delivery.place),
        };
        let Some(connection) = connection else {
            if delivery.replaces.take().is_none() {
                undelivered::give_up(commit, delivery, "its account was removed");
            }
            return Ok(Then::GoOn);
        };
        // One account that is cut off must not hold up what the others have to say in the chat.
        let is_up = |connection: &Connection| connection.health().state.is_up();
        if delivery.is_stuck()
            && !is_up(connection)
            && view
                .connection(&delivery.place.via)
                .is_some_and(|via| is_up(via))
        {
            (delivery.voice, delivery.replaces) = (None, None);
            return Ok(Then::GoOn);
        }
        if !self.wait_for_turn(connection, delivery).await? {
            delivery.discard();
            return Ok(Then::GoOn);
        }
        let Some(card) = delivery.card.clone() else {
            self.take_down(&view, connection, delivery).await;
            return Ok(Then::GoOn);
        };

        let name = match card.note.as_ref().and_then(|note| note.person.as_ref()) {
            Some(person) => Some(self.name_of(&delivery.place, person).await?),
            None => None,
        };
        let people = People {
            name,
            pings: self.contacts(&connection.account.id, &card.pings).await?,
        };
        let render = |card| {
            view.cards
                .first_part(card, &delivery.place, &people, delivery.form)
        };
        let ((part, rest), apology) = (render(&card), delivery.apology());
        let content = apology.as_ref().map_or(part, |apology| render(apology).0);

        let began = Instant::now();
        // Where a repeat may show twice there is only one, which is not to be wasted on a platform
        // that is down.
        let is_last_try = !connection.channel.is_idempotent() && delivery.is_in_doubt();
        let sent = if is_last_try && !is_up(connection) {
            Err(SendError::Unsent("its account is not connected".into()))
        } else if let (Some(file), None) = (&delivery.file, &apology) {
            upload(connection, delivery, file).await
        } else {
            transmit(connection, delivery, &content).await
        };
        let error = match sent {
            Ok(message) => {
                if card.author.is_some() || delivery.task.is_some() {
                    let said = Said {
                        task: delivery.task,
                        ..Said::by(card.author.as_ref(), &content.source)
                    };
                    said.record(commit, &delivery.place.chat, &message);
                }
                if let Some(key) = delivery.slot_key() {
                    let filled = Live {
                        account: connection.account.id.clone(),
                        key: delivery.key(),
                        message: Some(message),
                    };
                    commit.put_until(&key, &filled, Timestamp::now() + 14 * DAY);
                }
                delivery.advance(rest);
                return Ok(Then::GoOn);
            }
            Err(error) => error,
        };
        let (live, reason, now) = (
            delivery.replaces.clone(),
            error.to_string(),
            Timestamp::now(),
        );
        let is_throttled = matches!(error, SendError::RetryAfter(_));
        let is_unknown = matches!(error, SendError::Unknown(_));
        let editing = live.as_ref().and_then(|live| live.message.as_ref());
        let next = delivery.after(
            error,
            connection.channel.is_idempotent() || editing.is_some(),
            now,
        );
        tracing::warn!(chat = %delivery.place.chat, account = %connection.account.id, %reason, ?next, "a send failed");
        if let Some(stale) = editing.filter(|_| delivery.replaces.is_none()) {
            // The answer now comes as a new message, so the card that could not take it must go.
            let _ = connection.channel.delete(&delivery.place, stale).await;
        }
        match next {
            Next::Retry(wait) if is_throttled => return Ok(Then::Wait(wait)),
            Next::Retry(wait) => {
                delivery.failing_for += began.elapsed();
                if delivery.is_overdue() && self.set_aside(&view, commit, delivery, &reason).await?
                {
                    return Ok(Then::Leave);
                }
                delivery.failing_for += wait;
                return Ok(Then::Wait(wait));
            }
            Next::Again => {}
            Next::Skip => {
                if is_unknown {
                    undelivered::note_lost(commit, delivery, &reason);
                }
                delivery.advance(rest);
            }
            Next::GiveUp => undelivered::give_up(commit, delivery, &reason),
        }
        Ok(Then::GoOn)
    }

    /// Waits until the platform's rates allow a call. Returns false if the delivery was stopped.
    async fn wait_for_turn(&self, connection: &Connection, delivery: &Delivery) -> Result<bool> {
        let limits = connection.limits(&delivery.place);
        loop {
            if let Some(stamp) = &delivery.stamp
                && stamp.is_void(&self.store, &delivery.place.chat).await?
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

    /// Removes the live card of a turn that had nothing to say. If it will not go, it is made to
    /// say so.
    async fn take_down(&self, view: &View, connection: &Connection, delivery: &mut Delivery) {
        let last_word = Card::info(Text::new("nothing_to_add_after_all"));
        let (content, _) = view.cards.first_part(
            &last_word,
            &delivery.place,
            &People::default(),
            delivery.form,
        );
        let removed = match find_live(connection, delivery, &content).await {
            Ok(Some(message)) => connection.channel.delete(&delivery.place, &message).await,
            found => found.map(drop),
        };
        match removed {
            Ok(()) => delivery.replaces = None,
            Err(_) => delivery.card = Some(last_word),
        }
    }
}

async fn upload(
    connection: &Connection,
    delivery: &Delivery,
    file: &Upload,
) -> Result<MessageId, SendError> {
    let gone = |error| SendError::Refused(Refusal::Other, format!("{}: {error}", file.name));
    let bytes = tokio::fs::read(&file.path).await.map_err(gone)?;
    connection
        .channel
        .send_file(&delivery.place, &delivery.key(), &file.name, bytes)
        .await
}

/// Puts `content` in the live card's place, or else sends it.
async fn transmit(
    connection: &Connection,
    delivery: &mut Delivery,
    content: &Rendered,
) -> Result<MessageId, SendError> {
    let channel = &connection.channel;
    match find_live(connection, delivery, content).await? {
        Some(message) => channel
            .edit(&delivery.place, &message, content)
            .await
            .map(|()| message),
        None => {
            let (place, reply_to) = (&delivery.place, delivery.reply_to.as_ref());
            channel
                .send(Post {
                    place,
                    reply_to,
                    content,
                    key: &delivery.key(),
                })
                .await
        }
    }
}

/// The live card's message. If its id was lost, sending under its key again either finds it or
/// makes it.
async fn find_live(
    connection: &Connection,
    delivery: &mut Delivery,
    content: &Rendered,
) -> Result<Option<MessageId>, SendError> {
    let Delivery {
        place,
        reply_to,
        replaces,
        ..
    } = delivery;
    if let Some(Live {
        key,
        message: message @ None,
        ..
    }) = replaces
        && connection.channel.is_idempotent()
    {
        *message = Some(
            connection
                .channel
                .send(Post {
                    place,
                    reply_to: reply_to.as_ref(),
                    content,
                    key,
                })
                .await?,
        );
    }
    Ok(replaces.as_ref().and_then(|live| live.message.clone()))
}
