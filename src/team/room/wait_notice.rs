//! Tells a person whose request has waited long for the floor that it was received.

use std::time::Duration;

use super::stored_floor;
use crate::base::time::{MINUTE, Timestamp};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Epochs, Place, Text};
use crate::store::{Commit, Job, Result, Store, retry_on_conflict};

/// The start of the name of each chat's queue of such notices.
pub const QUEUE_PREFIX: &str = "queued:";
/// How long a request waits before its sender is told.
const NOTICE_DELAY: Duration = Duration::from_secs(15);
/// A conversation gets at most one notice in this time.
const MIN_NOTICE_INTERVAL: Duration = MINUTE;

/// Sets a timer for the job that looks whether a request is still waiting.
pub(super) fn schedule(commit: &mut Commit, place: &Place, trigger_id: &str) {
    let queue = format!("{QUEUE_PREFIX}{}", place.chat);
    let timer = format!("{queue}:{trigger_id}");
    let due = Timestamp::now() + NOTICE_DELAY;
    commit.set_timer(&timer, due, &queue, &(place, trigger_id));
}

pub async fn run_job(store: &Store, job: &Job) -> Result<()> {
    let (place, trigger_id): (Place, String) = job.payload()?;
    retry_on_conflict(|| notify_if_waiting(store, job, &place, &trigger_id)).await
}

async fn notify_if_waiting(
    store: &Store,
    job: &Job,
    place: &Place,
    trigger_id: &str,
) -> Result<()> {
    let mut transaction = store.begin();
    transaction.finish(&job.lease);

    let epochs = Epochs::read(&mut transaction, &place.chat).await?;
    if let Some(floor) = stored_floor::current(store, &epochs, &place.chat).await?
        && floor.is_asker_waiting(trigger_id)
    {
        let name = format!("{QUEUE_PREFIX}{}", place.conversation());
        if transaction.once_per(MIN_NOTICE_INTERVAL, &name).await? {
            let running: Vec<_> = floor.running_bots().collect();
            let text = Text::new("queued_in_chat").with("running", running);
            outbox::post(&mut transaction, &Delivery::new(place, Card::info(text)));
        }
    }
    transaction.commit().await
}
