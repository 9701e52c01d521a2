//! Tells a person whose request waits long for the floor that it was heard.

use std::time::Duration;

use super::driver::current_floor;
use crate::base::time::{MINUTE, Timestamp};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Epochs, Place, Text};
use crate::store::{Commit, Job, Result, Store, retry_on_conflict};

/// The start of the names of its queues.
pub const QUEUE: &str = "queued:";
const TOLD_AFTER: Duration = Duration::from_secs(15);

pub(super) fn watch(commit: &mut Commit, place: &Place, cause: &str) {
    let queue = format!("{QUEUE}{}", place.chat);
    commit.set_timer(
        &format!("{queue}:{cause}"),
        Timestamp::now() + TOLD_AFTER,
        &queue,
        &(place, cause),
    );
}

pub async fn perform(store: &Store, job: &Job) -> Result<()> {
    let (place, cause): (Place, String) = job.payload()?;
    let attempt = || async {
        let mut transaction = store.begin();
        transaction.finish(&job.lease);
        let epochs = Epochs::read(&mut transaction, &place.chat).await?;
        if let Some(floor) = current_floor(store, &epochs, &place.chat)
            .await?
            .filter(|floor| floor.keeps_waiting(&cause))
            && transaction
                .once_per(MINUTE, &format!("{QUEUE}{}", place.conversation()))
                .await?
        {
            let text =
                Text::new("queued_in_chat").with("running", floor.running().collect::<Vec<_>>());
            outbox::post(&mut transaction, &Delivery::new(&place, Card::info(text)));
        }
        transaction.commit().await
    };
    retry_on_conflict(attempt).await
}
