//! Optimistic transactions: read, decide and commit, and after a conflict do all three again.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::{Collection, Commit, Error, Key, Result, Store, format};
use crate::base::time::{MINUTE, Timestamp};
use crate::base::{backoff, random};

const MAX_CONFLICTS: u64 = 64;
/// How many conflicts are retried without a delay.
const IMMEDIATE_RETRIES: u64 = 3;
const MAX_TRIES_WHILE_UNAVAILABLE: u32 = 10;

/// The markers of [`Transaction::once_per`], each of which expires at the end of its period.
const ONCE_MARKERS: Collection<()> = Collection::new("once:");
/// When each marker was set. It is a separate document because a marker's stored form is `()`, and
/// the first release set markers without a time.
const ONCE_MARKER_TIMES: Collection<Timestamp> = Collection::new("once-at:");

/// A [`Commit`] that fails with a conflict if any document that was read through it has changed
/// since. Its reads do not see its own writes.
pub struct Transaction<'a> {
    store: &'a Store,
    commit: Commit,
}

/// How much a [`Transaction`] had written at some moment.
#[derive(Clone, Copy)]
pub struct Savepoint {
    writes: usize,
    signals: usize,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        Self {
            store,
            commit: Commit::default(),
        }
    }

    pub fn store(&self) -> &'a Store {
        self.store
    }

    /// Reads a document, and makes the commit depend on its staying as it is.
    pub async fn read<T: DeserializeOwned>(&mut self, key: &Key<T>) -> Result<Option<T>> {
        let key = key.as_str();
        let document = self.store.0.backend.get(key, Timestamp::now()).await?;
        let value = document
            .as_ref()
            .map(|document| format::decode(key, &document.value))
            .transpose()?;
        self.commit
            .require_version(key, document.map(|document| document.version));
        Ok(value)
    }

    /// True at most once in each `period` for a `name`, provided that the transaction is committed.
    pub async fn once_per(&mut self, period: Duration, name: &str) -> Result<bool> {
        let marker_key = ONCE_MARKERS.key(name);
        let time_key = ONCE_MARKER_TIMES.key(name);
        let now = Timestamp::now();

        let is_first = match self.read(&marker_key).await? {
            None => true,
            // A marker from the future means that the clock was set back. It is replaced, because
            // it would outlast its period.
            Some(()) => {
                let marked_at = self.read(&time_key).await?;
                marked_at.is_some_and(|marked_at| marked_at > now + MINUTE)
            }
        };
        if is_first {
            self.put_until(&marker_key, &(), now + period);
            self.put_until(&time_key, &now, now + period);
        }
        Ok(is_first)
    }

    pub fn savepoint(&self) -> Savepoint {
        Savepoint {
            writes: self.commit.writes.len(),
            signals: self.commit.signals.len(),
        }
    }

    /// Takes back what was written since `savepoint`. What was read still guards the commit.
    pub fn roll_back_to(&mut self, savepoint: Savepoint) {
        self.commit.writes.truncate(savepoint.writes);
        self.commit.signals.truncate(savepoint.signals);
    }

    pub async fn commit(self) -> Result<()> {
        self.store.commit(self.commit).await
    }
}

impl Deref for Transaction<'_> {
    type Target = Commit;

    fn deref(&self) -> &Commit {
        &self.commit
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Commit {
        &mut self.commit
    }
}

/// Runs `attempt` again each time its commit meets a conflict, up to a limit.
pub async fn retry_on_conflict<T, F>(mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for conflicts in 0..MAX_CONFLICTS {
        match attempt().await {
            Err(Error::Conflict) if conflicts < IMMEDIATE_RETRIES => {}
            Err(Error::Conflict) => {
                let jitter = Duration::from_millis(random::number() % conflicts);
                tokio::time::sleep(jitter).await;
            }
            result => return result,
        }
    }
    Err(Error::unavailable("too many writers at once"))
}

/// Runs `attempt` again, for a few minutes, while the store is unavailable. This is for commits
/// whose loss would waste finished work.
pub async fn retry_while_unavailable<T, F>(mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for tries in 1..MAX_TRIES_WHILE_UNAVAILABLE {
        match attempt().await {
            Err(Error::Unavailable(_)) => tokio::time::sleep(backoff::after(tries)).await,
            result => return result,
        }
    }
    attempt().await
}
