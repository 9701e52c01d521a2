//! Once a day, removes what is too old from the store, and from this gateway's disk.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use crate::agent::{History, chat_folder_name};
use crate::base::remove_folder;
use crate::base::time::{DAY, HOUR, MINUTE, Timestamp};
use crate::config::{Config, CurrentConfig, Platform};
use crate::host::workspace::checkpoint;
use crate::model::expiry;
use crate::store::{Commit, Job, Placement, Result, Store};
use crate::team::board::gc;
use crate::team::room::transcript;
use crate::team::routine;

pub const QUEUE: &str = "retention";
/// The first check waits this long, so that it does not slow the start.
const START_DELAY: Duration = MINUTE;

/// Checks every hour whether the day's sweep is due. A timer in the store would not do: any one
/// gateway could get it, and each has its own files to remove.
///
/// This sleep does not depend on the wall clock, so the loop also reschedules the routines that
/// were planned while that clock was wrong.
pub async fn schedule(store: Store, config: CurrentConfig) {
    tokio::time::sleep(START_DELAY).await;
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
    let marker = format!("{QUEUE}:{}", store.gateway());
    if transaction.once_per(DAY, &marker).await? {
        transaction.enqueue_placed(&Placement::Here, QUEUE, &());
    }
    transaction.commit().await
}

/// Performs the job of [`QUEUE`].
pub async fn perform(store: &Store, config: &Config, job: &Job) -> Result<()> {
    sweep(store, config, Timestamp::now()).await?;
    let mut commit = Commit::default();
    commit.finish(&job.lease);
    store.commit(commit).await
}

async fn sweep(store: &Store, config: &Config, now: Timestamp) -> Result<()> {
    let cutoff = now - DAY * config.store.keep_days;
    transcript::forget_idle(store, cutoff).await?;
    History::delete_idle(store, cutoff, transcript::key).await?;
    expiry::forget_days_before(store, config, cutoff).await?;

    gc::sweep(store, config, now).await;
    let home = config.home.clone();
    let in_use = folders_in_use(store).await?;
    let removal = tokio::task::spawn_blocking(move || {
        remove_forgotten_caches(&home, &in_use, cutoff);
        checkpoint::remove_abandoned(&home, now);
    });
    if let Err(error) = removal.await {
        tracing::warn!(%error, "cannot remove old folders");
    }
    Ok(())
}

/// The folder names of the chats that still have a transcript or a history.
async fn folders_in_use(store: &Store) -> Result<HashSet<String>> {
    let mut conversations = transcript::conversations(store).await?;
    for history in History::list(store).await? {
        if let Some((conversation, _bot)) = history.name.rsplit_once(':') {
            conversations.push(conversation.to_owned());
        }
    }

    // A conversation is a chat, or `chat/topic`.
    let chats = conversations
        .iter()
        .filter_map(|conversation| conversation.split('/').next());
    Ok(chats.map(chat_folder_name).collect())
}

/// Removes the package caches of the chats that are not `in_use`, since packages can be fetched
/// again. Their workspaces stay: a routine or a person may still want those files.
fn remove_forgotten_caches(home: &Path, in_use: &HashSet<String>, cutoff: Timestamp) {
    for cache in readable_entries(&home.join("data/cache")) {
        let name = cache.file_name().to_string_lossy().into_owned();
        // The folders of tasks and projects do not begin with a platform's name.
        let is_of_chat = Platform::ALL
            .iter()
            .any(|platform| name.starts_with(&format!("{}_", platform.name())));
        if !is_of_chat || in_use.contains(&name) {
            continue;
        }

        // The age counts too, because a new store knows no chat, and must not empty every cache.
        let folder = cache.path();
        let is_old = readable_entries(&folder).all(|entry| is_older_than(&entry, cutoff))
            && is_older_than(&cache, cutoff);
        if is_old && let Err(error) = remove_folder(&folder) {
            tracing::warn!(%error, folder = name, "cannot remove the cache of a forgotten chat");
        }
    }
}

fn readable_entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn is_older_than(entry: &DirEntry, cutoff: Timestamp) -> bool {
    let cutoff = UNIX_EPOCH + cutoff.since(Timestamp(0));
    let modified = entry.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|modified| modified < cutoff)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::load;
    use crate::config::{BotId, Spend};
    use crate::model::Message;
    use crate::model::ledger::Meter;
    use crate::store::{Key, StoreLocation, Transaction};
    use crate::team::room::TranscriptEntry;
    use crate::team::room::transcript::Transcript;

    async fn add_transcript(transaction: &mut Transaction<'_>, conversation: &str) {
        let mut transcript = Transcript::open(transaction, conversation).await.unwrap();
        transcript.append(transaction, &TranscriptEntry::Note("n".into()), 9);
    }

    async fn sweep_after_days(store: &Store, config: &Config, days: u32) {
        let then = Timestamp::now() + DAY * days;
        sweep(store, config, then).await.unwrap();
    }

    /// All records of a database, except the one that says where the ledger begins.
    async fn records_in(file: &Path) -> Vec<String> {
        let mut records = Vec::new();
        let collect = |record| {
            records.push(format!("{record:?}"));
            Ok(())
        };
        let location = StoreLocation::Sqlite(file.into());
        location.export(collect).await.unwrap();
        records.retain(|record| !record.contains("ledger-from"));
        records
    }

    #[tokio::test]
    async fn idle_conversations_and_old_charges_are_removed_whole_and_not_early() {
        let folder = tempfile::tempdir().unwrap();
        let config = load(&[], &[]).unwrap();
        let file = folder.path().join("db");
        let bot = BotId::new("hermes");
        let (store, _job_runner) = Store::sqlite(&file, "one").unwrap();

        let mut transaction = store.begin();
        add_transcript(&mut transaction, "feishu:oc_1").await;
        for conversation in ["feishu:oc_1", "task-1"] {
            let mut history = History::load(&store, conversation, &bot, 9).await.unwrap();
            history.begin_turn("turn", Message::user("hi"), 1);
            history.save(&mut transaction, None, Spend::default());
        }
        transaction.put(&Key::fixed("prompt:unused"), &());
        let meter = Meter::new(bot, "turn".into());
        meter.charge("gone", Spend { tokens: 5, cost: 7 });
        meter.write_charges(&mut transaction, &config).mark_stored();
        transaction.commit().await.unwrap();

        for days in [0, 399] {
            sweep_after_days(&store, &config, days).await;
            // A transcript and two histories with their heads; a charge, and its two counters.
            assert_eq!(records_in(&file).await.len(), 9, "after {days} days");
        }
        sweep_after_days(&store, &config, 402).await;
        assert_eq!(records_in(&file).await, Vec::<String>::new());
    }

    #[tokio::test]
    async fn chat_cache_is_removed_with_the_last_conversation_and_the_workspace_stays() {
        let config = load(&[], &[]).unwrap();
        let (store, _job_runner) = Store::sqlite(&config.home.join("db"), "one").unwrap();
        let folders = [
            "work/feishu_oc_1/hermes",
            "cache/feishu_oc_1/hermes",
            "cache/telegram_-5/hermes",
            "cache/project/app",
        ];
        let folders = folders.map(|folder| config.home.join("data").join(folder));
        for folder in &folders {
            fs::create_dir_all(folder).unwrap();
        }
        let mut transaction = store.begin();
        add_transcript(&mut transaction, "feishu:oc_1/7").await;
        transaction.commit().await.unwrap();
        let which_exist = || folders.each_ref().map(|folder| folder.exists());

        sweep_after_days(&store, &config, 399).await;
        assert_eq!(which_exist(), [true; 4]);

        let in_use = folders_in_use(&store).await.unwrap();
        remove_forgotten_caches(&config.home, &in_use, Timestamp::now() + DAY);
        assert_eq!(which_exist(), [true, true, false, true]);

        sweep_after_days(&store, &config, 402).await;
        assert_eq!(which_exist(), [true, false, false, true]);
    }

    #[tokio::test]
    async fn sweep_is_enqueued_only_once_a_day() {
        let folder = tempfile::tempdir().unwrap();
        let (store, _job_runner) = Store::sqlite(&folder.path().join("db"), "one").unwrap();
        for _ in 0..2 {
            enqueue_if_due(&store).await.unwrap();
        }
        assert_eq!(store.queued::<()>(QUEUE, 9).await.unwrap().len(), 1);
    }
}
