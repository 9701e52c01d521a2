//! The outbox: a stored queue of cards for each chat. Everything but live cards and a few direct
//! notices leaves through it, in order, within the rate limits, and with retries.
//!
//! [`post`] adds a [`Delivery`] to a commit, and [`Chats::deliver`] performs the resulting job.
//! `attempt.rs` makes each call to the platform, and `delivery.rs` decides what follows a failure.

mod attempt;
mod delivery;
mod in_flight;
mod undelivered;

use std::time::Duration;

use serde::de::IgnoredAny;
use tokio::time::sleep;

use self::attempt::AfterAttempt;
pub use self::delivery::{Delivery, Upload};
pub(super) use self::in_flight::InFlight;
pub use self::undelivered::Undelivered;
use super::Chats;
use super::connection::affinity_of;
use crate::base::time::Timestamp;
use crate::config::ChatId;
use crate::store::{Commit, Job, Placement, Result, Store};

/// The names of all the outbox's queues start with this.
pub const QUEUE_PREFIX: &str = "outbox:";
/// While a chat has this many unsent messages, the inbox accepts nothing that would add to them.
pub const MAX_WAITING: usize = 200;

/// Whether a delivery is still worth sending. One that has no slot always is.
#[derive(PartialEq)]
enum SlotUpdate {
    Current,
    Superseded,
}

/// Queues `delivery`, to be sent once `commit` is stored.
pub fn post(commit: &mut Commit, delivery: &Delivery) {
    let queue = queue_of(&delivery.place.chat);
    commit.enqueue_placed(&placement(delivery), &queue, delivery);
}

fn queue_of(chat: &ChatId) -> String {
    format!("{QUEUE_PREFIX}{chat}")
}

/// Which gateway is to send it. A file exists only on this machine. All else leaves from the
/// gateway that holds the account, so that one pacer counts all of a chat's calls.
fn placement(delivery: &Delivery) -> Placement {
    if delivery.file.is_some() {
        Placement::Here
    } else {
        Placement::Preferred(affinity_of(&delivery.place.via))
    }
}

/// Whether the chat has [`MAX_WAITING`] unsent messages.
pub async fn is_full(store: &Store, chat: &ChatId) -> Result<bool> {
    let queue = queue_of(chat);
    let queued = store.queued::<IgnoredAny>(&queue, MAX_WAITING).await?;
    Ok(queued.len() == MAX_WAITING)
}

/// The chat's unsent messages, the oldest first, up to `limit`.
pub async fn waiting(store: &Store, chat: &ChatId, limit: usize) -> Result<Vec<Delivery>> {
    store.queued(&queue_of(chat), limit).await
}

impl Chats {
    /// Performs a job of the outbox. Progress is stored after each attempt, so that a restart
    /// repeats no part of a long card.
    pub async fn deliver(&self, job: Job) -> Result<()> {
        let Some(mut delivery) = self.reload_delivery(&job).await? else {
            return Ok(());
        };
        let update = self.prepare_slot(&mut delivery).await?;
        if update == SlotUpdate::Superseded {
            return self.finish(&job, &delivery, Commit::default()).await;
        }

        loop {
            let mut commit = Commit::default();
            let mut call = None;
            let after = self.attempt(&mut delivery, &mut commit, &mut call).await?;
            if let AfterAttempt::SetAside = after {
                commit.finish(&job.lease);
                return self.store.commit(commit).await;
            }
            if delivery.is_done() {
                self.finish(&job, &delivery, commit).await?;
                if let Some(file) = &delivery.file {
                    // A copy that is left behind only takes up space.
                    let _ = tokio::fs::remove_file(&file.path).await;
                }
                return Ok(());
            }

            commit.update_payload(&job.lease, &delivery);
            self.store.commit(commit).await?;
            drop(call);
            if let AfterAttempt::Wait(wait) = after {
                return self.retry_after(wait, &job).await;
            }
        }
    }

    /// Reads the job's delivery afresh. An earlier run under the same lease may have amended it and
    /// then lost the store. It may even have finished it, which gives `None`: the next message in
    /// the queue is not this lease's to send.
    async fn reload_delivery(&self, job: &Job) -> Result<Option<Delivery>> {
        let claimed = job.payload::<Delivery>()?;
        let first = self.store.queued::<Delivery>(job.queue(), 1).await?.pop();
        Ok(first.filter(|first| first.id == claimed.id))
    }

    /// For a delivery to a slot, looks up the message that it is to replace, and finds out whether
    /// a later update has made it pointless.
    async fn prepare_slot(&self, delivery: &mut Delivery) -> Result<SlotUpdate> {
        if delivery.is_aside {
            if undelivered::is_superseded(&self.store, delivery).await? {
                return Ok(SlotUpdate::Superseded);
            }
            return Ok(SlotUpdate::Current);
        }

        if let Some(key) = delivery.slot_key()
            && delivery.is_first_revision()
        {
            undelivered::supersede_earlier(&self.store, delivery).await?;
            delivery.replaces = self.store.get(&key).await?;

            // An edit that a later one would only overwrite is not worth a call.
            let waiting = waiting(&self.store, &delivery.place.chat, MAX_WAITING).await?;
            let has_later = waiting
                .iter()
                .skip(1)
                .any(|later| later.slot == delivery.slot);
            if delivery.task.is_some() && delivery.replaces.is_some() && has_later {
                return Ok(SlotUpdate::Superseded);
            }
        }
        Ok(SlotUpdate::Current)
    }

    /// Stores `commit` together with the end of the job.
    async fn finish(&self, job: &Job, delivery: &Delivery, mut commit: Commit) -> Result<()> {
        commit.finish(&job.lease);
        undelivered::clear(&mut commit, delivery);
        self.store.commit(commit).await
    }

    /// Waits here and not in the store, where a clock that is set back would make the wait that
    /// much longer.
    async fn retry_after(&self, wait: Duration, job: &Job) -> Result<()> {
        sleep(wait).await;
        // The job is released, so that it goes to whichever gateway holds the account by then.
        let mut commit = Commit::default();
        commit.postpone(&job.lease, Timestamp(0));
        self.store.commit(commit).await
    }
}
