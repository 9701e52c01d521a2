//! Removing histories for good.

use std::collections::BTreeSet;

use futures_util::TryStreamExt;
use serde::de::IgnoredAny;

use super::{HISTORIES, Head, History, PROMPTS};
use crate::base::time::Timestamp;
use crate::store::{Commit, Result, Store, Transaction, retry_on_conflict};

impl History {
    /// Every bot's, of one conversation.
    pub async fn erase_all(transaction: &mut Transaction<'_>, conversation: &str) -> Result<()> {
        let prefix = format!("{HISTORIES}{conversation}:");
        for (key, _) in transaction
            .store()
            .each::<IgnoredAny>(&prefix)
            .try_collect::<Vec<_>>()
            .await?
        {
            transaction.delete(&key);
            transaction.delete_log(&key);
        }
        Ok(())
    }

    /// Removes those that were last used before `cutoff` and have no transcript, and the prompts
    /// that none uses.
    pub async fn forget_idle(
        store: &Store,
        cutoff: Timestamp,
        transcript_of: fn(&str) -> String,
    ) -> Result<()> {
        let mut unused: BTreeSet<_> = store
            .each::<IgnoredAny>(PROMPTS)
            .map_ok(|(key, _)| key)
            .try_collect()
            .await?;
        let (mut all, is_idle) = (store.each::<Head>(HISTORIES), |head: &Head| {
            head.at.is_none_or(|at| at < cutoff)
        });
        while let Some((key, head)) = all.try_next().await? {
            let (conversation, _) = key
                .trim_start_matches(HISTORIES)
                .rsplit_once(':')
                .unwrap_or_default();
            let attempt = || async {
                let mut transaction = store.begin();
                let goes = transaction
                    .read::<IgnoredAny>(&transcript_of(conversation))
                    .await?
                    .is_none()
                    && transaction
                        .read(&key)
                        .await?
                        .is_some_and(|head| is_idle(&head));
                if goes {
                    transaction.delete(&key);
                    transaction.delete_log(&key);
                }
                transaction.commit().await.map(|()| goes)
            };
            if !is_idle(&head) || !retry_on_conflict(attempt).await? {
                unused.remove(&format!("{PROMPTS}{}", head.prompt));
            }
        }
        let mut commit = Commit::default();
        unused.iter().for_each(|key| commit.delete(key));
        store.commit(commit).await
    }
}
