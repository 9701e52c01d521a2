//! Once a day, removes from the store what is older than `store.keep_days`.

use std::time::Duration;

use crate::agent::History;
use crate::base::time::{DAY, MINUTE, Timestamp};
use crate::config::Config;
use crate::model::expiry;
use crate::room::transcript;
use crate::store::{Commit, Job, Result, Store};

pub const QUEUE: &str = "retention";
/// So that a start is not slowed.
const FIRST_AFTER: Duration = MINUTE;

pub async fn schedule(store: Store) {
    tokio::time::sleep(FIRST_AFTER).await;
    let mut commit = Commit::default();
    commit.set_timer(QUEUE, Timestamp::now(), QUEUE, &());
    if let Err(error) = store.commit(commit).await {
        tracing::warn!(%error, "cannot schedule the removal of old entries");
    }
}

pub async fn perform(store: &Store, config: &Config, job: &Job) -> Result<()> {
    sweep(store, config, Timestamp::now()).await?;
    let mut commit = Commit::default();
    commit.finish(&job.lease);
    commit.set_timer(QUEUE, Timestamp::now() + DAY, QUEUE, &());
    store.commit(commit).await
}

async fn sweep(store: &Store, config: &Config, now: Timestamp) -> Result<()> {
    let cutoff = now - DAY * config.store.keep_days;
    transcript::forget_idle(store, cutoff).await?;
    History::forget_idle(store, cutoff, transcript::key).await?;
    expiry::forget_days_before(store, config, cutoff).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{BotId, Spend};
    use crate::model::Message;
    use crate::model::ledger::Meter;
    use crate::room::Entry;
    use crate::room::transcript::Transcript;
    use crate::store::Location;

    #[tokio::test]
    async fn nothing_of_an_idle_conversation_or_an_old_day_is_left_and_nothing_goes_early() {
        let (folder, config) = (tempfile::tempdir().unwrap(), crate::config::tests::load(&[], &[]).unwrap());
        let (file, bot) = (folder.path().join("db"), BotId::new("hermes"));
        let (store, _worker) = Store::sqlite(&file, "one").unwrap();
        let mut transaction = store.begin();
        Transcript::open(&mut transaction, "feishu:oc_1").await.unwrap().append(
            &mut transaction,
            &Entry::Note("n".into()),
            9,
        );
        for conversation in ["feishu:oc_1", "task-1"] {
            let mut history = History::load(&store, conversation, &bot, 9).await.unwrap();
            history.begin("turn", Message::user("hi"), 1);
            history.save(&mut transaction, None, Spend::default());
        }
        transaction.put("prompt:unused", &());
        let meter = Meter::new(bot, "turn".into());
        meter.charge("gone", Spend { tokens: 5, cost: 7 });
        meter.enter(&mut transaction, &config).stored();
        transaction.commit().await.unwrap();

        let left_after = async |days| {
            sweep(&store, &config, Timestamp::now() + DAY * days).await.unwrap();
            let mut left = Vec::new();
            let keep = |record| {
                left.push(format!("{record:?}"));
                Ok(())
            };
            Location::Sqlite(file.clone()).export(keep).await.unwrap();
            left.retain(|record| !record.contains("ledger-from"));
            left
        };
        // A transcript and two histories with their heads; a charge, and its six counters.
        assert_eq!([left_after(0).await.len(), left_after(399).await.len()], [13, 13]);
        assert_eq!(left_after(402).await, [""; 0]);
    }
}
