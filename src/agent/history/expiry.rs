//! Deletes histories from the store: those of a deleted conversation, and those that have been idle
//! for long.

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use serde::de::IgnoredAny;

use super::{HEADS, HISTORY_PREFIX, Head, History, LOGS, PROMPT_PREFIX, PROMPTS, name_in_key};
use crate::base::time::Timestamp;
use crate::store::{Collection, Commit, Key, Result, Store, Transaction, retry_on_conflict};

// These list the keys without decoding the documents, so that unreadable ones can be deleted too.
const HISTORY_KEYS: Collection<IgnoredAny> = Collection::new(HISTORY_PREFIX);
const PROMPT_KEYS: Collection<IgnoredAny> = Collection::new(PROMPT_PREFIX);

impl History {
    /// Deletes every bot's history of one conversation.
    pub async fn delete_for_conversation(
        transaction: &mut Transaction<'_>,
        conversation: &str,
    ) -> Result<()> {
        let histories = HISTORY_KEYS.starting_with(format!("{conversation}:"));
        for key in keys_in(transaction.store(), &histories).await? {
            delete(transaction, name_in_key(&key));
        }
        Ok(())
    }

    /// Deletes the histories that were last used before `cutoff` and whose conversation has no
    /// transcript, and the prompts that no history uses. `transcript_key` gives the key of a
    /// conversation's transcript.
    pub async fn delete_idle(
        store: &Store,
        cutoff: Timestamp,
        transcript_key: fn(&str) -> String,
    ) -> Result<()> {
        let mut unused_prompts = keys_in(store, &PROMPT_KEYS).await?;

        let all_heads = HEADS;
        let mut heads = store.each(&all_heads);
        while let Some((key, head)) = heads.try_next().await? {
            if head.is_idle_since(cutoff) {
                let name = name_in_key(&key);
                let attempt = || delete_if_abandoned(store, name, cutoff, transcript_key);
                let is_deleted = retry_on_conflict(attempt).await?;
                if is_deleted {
                    continue;
                }
            }
            unused_prompts.remove(PROMPTS.key(&head.prompt_id).as_str());
        }

        let mut commit = Commit::default();
        for key in unused_prompts {
            commit.delete(&Key::<IgnoredAny>::new(key));
        }
        store.commit(commit).await
    }
}

impl Head {
    fn is_idle_since(&self, cutoff: Timestamp) -> bool {
        self.saved_at.is_none_or(|saved_at| saved_at < cutoff)
    }
}

async fn keys_in(store: &Store, collection: &Collection<IgnoredAny>) -> Result<BTreeSet<String>> {
    let documents = store.each(collection);
    documents.map_ok(|(key, _)| key).try_collect().await
}

/// Deletes a history if it has no transcript and is still idle. Returns whether it did.
async fn delete_if_abandoned(
    store: &Store,
    name: &str,
    cutoff: Timestamp,
    transcript_key: fn(&str) -> String,
) -> Result<bool> {
    let (conversation, _bot) = name.rsplit_once(':').unwrap_or_default();
    let transcript: Key<IgnoredAny> = Key::new(transcript_key(conversation));

    let mut transaction = store.begin();
    let mut is_abandoned = false;
    if transaction.read(&transcript).await?.is_none()
        && let Some(head) = transaction.read(&HEADS.key(name)).await?
    {
        is_abandoned = head.is_idle_since(cutoff);
    }
    if is_abandoned {
        delete(&mut transaction, name);
    }
    transaction.commit().await?;
    Ok(is_abandoned)
}

fn delete(commit: &mut Commit, name: &str) {
    commit.delete(&HEADS.key(name));
    commit.delete_log(&LOGS.key(name));
}
