//! Once a day, removes what is too old from the store, and from this gateway's disk.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use futures_util::TryStreamExt;
use serde::de::IgnoredAny;

use crate::agent::History;
use crate::agent::chat_folder_name;
use crate::base::remove_folder;
use crate::base::time::{DAY, HOUR, MINUTE, Timestamp};
use crate::config::{Config, CurrentConfig};
use crate::host::workspace::checkpoint;
use crate::model::expiry;
use crate::store::{Commit, Job, Placement, Result, Store};
use crate::team::board::leftovers;
use crate::team::room::transcript;
use crate::team::routine;

pub const QUEUE: &str = "retention";
/// So that a start is not slowed.
const FIRST_AFTER: Duration = MINUTE;
/// How the folders of chats begin, unlike those of tasks and projects.
const OF_CHATS: [&str; 3] = ["feishu_", "telegram_", "web_"];

/// Not a timer in the store, which any gateway could get: each has its own files.
///
/// These hours pass whatever the clock says, so they also serve to mend what a wrong clock has
/// planned.
pub async fn schedule(store: Store, config: CurrentConfig) {
    tokio::time::sleep(FIRST_AFTER).await;
    loop {
        if let Err(error) = enqueue_if_due(&store).await {
            tracing::warn!(%error, "cannot schedule the removal of old entries");
        }
        if let Err(error) = routine::reschedule(&store, &config.get()).await {
            tracing::warn!(%error, "cannot check the routines' next runs");
        }
        tokio::time::sleep(HOUR).await;
    }
}

async fn enqueue_if_due(store: &Store) -> Result<()> {
    let mut transaction = store.begin();
    if transaction
        .once_per(DAY, &format!("{QUEUE}:{}", store.gateway()))
        .await?
    {
        transaction.enqueue_placed(&Placement::Here, QUEUE, &());
    }
    transaction.commit().await
}

pub async fn perform(store: &Store, config: &Config, job: &Job) -> Result<()> {
    sweep(store, config, Timestamp::now()).await?;
    let mut commit = Commit::default();
    commit.finish(&job.lease);
    store.commit(commit).await
}

async fn sweep(store: &Store, config: &Config, now: Timestamp) -> Result<()> {
    let cutoff = now - DAY * config.store.keep_days;
    transcript::forget_idle(store, cutoff).await?;
    History::forget_idle(store, cutoff, transcript::key).await?;
    expiry::forget_days_before(store, config, cutoff).await?;

    leftovers::sweep(store, config, now).await;
    let (home, in_use) = (config.home.clone(), folders_in_use(store).await?);
    let clearing = tokio::task::spawn_blocking(move || {
        remove_forgotten_caches(&home, &in_use, cutoff);
        checkpoint::remove_abandoned(&home, now);
    });
    if let Err(error) = clearing.await {
        tracing::warn!(%error, "cannot remove old folders");
    }
    Ok(())
}

/// Those of the chats that still have a transcript or a history.
async fn folders_in_use(store: &Store) -> Result<HashSet<String>> {
    let prefix = transcript::key("");
    let mut conversations: Vec<_> = store
        .each::<IgnoredAny>(&prefix)
        .map_ok(|(key, _)| key.replacen(&prefix, "", 1))
        .try_collect()
        .await?;
    let histories = History::list(store).await?;
    conversations.extend(
        histories
            .iter()
            .filter_map(|history| Some(history.name.rsplit_once(':')?.0.to_owned())),
    );
    Ok(conversations
        .iter()
        .filter_map(|conversation| conversation.split('/').next())
        .map(chat_folder_name)
        .collect())
}

/// Packages can be fetched again. A workspace stays, since a routine or a person may yet want its
/// files.
fn remove_forgotten_caches(home: &Path, in_use: &HashSet<String>, cutoff: Timestamp) {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    // A new store knows no chat at all, and that must not empty every cache.
    let is_old = |entry: fs::DirEntry| {
        let cutoff = UNIX_EPOCH + cutoff.since(Timestamp(0));
        entry
            .metadata()
            .and_then(|about| about.modified())
            .is_ok_and(|changed| changed < cutoff)
    };
    for chat in entries(&home.join("data/cache")) {
        let (name, folder) = (chat.file_name().to_string_lossy().into_owned(), chat.path());
        if OF_CHATS.iter().any(|platform| name.starts_with(platform))
            && !in_use.contains(&name)
            && entries(&folder).chain([chat]).all(is_old)
            && let Err(error) = remove_folder(&folder)
        {
            tracing::warn!(%error, folder = name, "cannot remove the cache of a forgotten chat");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{BotId, Spend};
    use crate::model::Message;
    use crate::model::ledger::Meter;
    use crate::store::StoreLocation;
    use crate::team::room::TranscriptEntry;
    use crate::team::room::transcript::Transcript;

    #[tokio::test]
    async fn nothing_of_an_idle_conversation_or_an_old_day_is_left_and_nothing_goes_early() {
        let (folder, config) = (
            tempfile::tempdir().unwrap(),
            crate::config::tests::load(&[], &[]).unwrap(),
        );
        let (file, bot) = (folder.path().join("db"), BotId::new("hermes"));
        let (store, _worker) = Store::sqlite(&file, "one").unwrap();
        let mut transaction = store.begin();
        Transcript::open(&mut transaction, "feishu:oc_1")
            .await
            .unwrap()
            .append(&mut transaction, &TranscriptEntry::Note("n".into()), 9);
        for conversation in ["feishu:oc_1", "task-1"] {
            let mut history = History::load(&store, conversation, &bot, 9).await.unwrap();
            history.begin("turn", Message::user("hi"), 1);
            history.save(&mut transaction, None, Spend::default());
        }
        transaction.put("prompt:unused", &());
        let meter = Meter::new(bot, "turn".into());
        meter.charge("gone", Spend { tokens: 5, cost: 7 });
        meter.write_charges(&mut transaction, &config).mark_stored();
        transaction.commit().await.unwrap();

        let left_after = async |days| {
            sweep(&store, &config, Timestamp::now() + DAY * days)
                .await
                .unwrap();
            let mut left = Vec::new();
            let keep = |record| {
                left.push(format!("{record:?}"));
                Ok(())
            };
            StoreLocation::Sqlite(file.clone())
                .export(keep)
                .await
                .unwrap();
            left.retain(|record| !record.contains("ledger-from"));
            left
        };
        // A transcript and two histories with their heads; a charge, and its six counters.
        assert_eq!(
            [left_after(0).await.len(), left_after(399).await.len()],
            [13, 13]
        );
        assert_eq!(left_after(402).await, [""; 0]);
    }

    #[tokio::test]
    async fn a_chats_cache_goes_with_its_last_conversation_and_its_workspace_stays() {
        let config = crate::config::tests::load(&[], &[]).unwrap();
        let (store, _worker) = Store::sqlite(&config.home.join("db"), "one").unwrap();
        let folders = [
            "work/feishu_oc_1/hermes",
            "cache/feishu_oc_1/hermes",
            "cache/telegram_-5/hermes",
            "cache/project/app",
        ];
        let folders = folders.map(|folder| config.home.join("data").join(folder));
        folders
            .iter()
            .for_each(|folder| fs::create_dir_all(folder).unwrap());
        let mut transaction = store.begin();
        let mut topic = Transcript::open(&mut transaction, "feishu:oc_1/7")
            .await
            .unwrap();
        topic.append(&mut transaction, &TranscriptEntry::Note("n".into()), 9);
        transaction.commit().await.unwrap();
        let left = || folders.each_ref().map(|folder| folder.exists());

        sweep(&store, &config, Timestamp::now() + DAY * 399)
            .await
            .unwrap();
        assert_eq!(left(), [true; 4]);
        remove_forgotten_caches(
            &config.home,
            &folders_in_use(&store).await.unwrap(),
            Timestamp::now() + DAY,
        );
        assert_eq!(left(), [true, true, false, true]);
        sweep(&store, &config, Timestamp::now() + DAY * 402)
            .await
            .unwrap();
        assert_eq!(left(), [true, false, false, true]);
    }

    #[tokio::test]
    async fn a_second_start_on_one_day_sweeps_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (store, _worker) = Store::sqlite(&folder.path().join("db"), "one").unwrap();
        for _ in 0..2 {
            enqueue_if_due(&store).await.unwrap();
        }
        assert_eq!(store.queued::<()>(QUEUE, 9).await.unwrap().len(), 1);
    }
}
