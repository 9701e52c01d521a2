//! Read, decide, commit; on a conflict, read and decide again.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Commit, Error, KeyOf, Result, Store, format};
use crate::base::time::{MINUTE, Timestamp};
use crate::base::{backoff, random};

const MAX_CONFLICTS: u64 = 64;
const MAX_TRIES_WHILE_AWAY: u32 = 10;

/// A [`Commit`] that is guarded by everything read through it. It does not see its own writes.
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

    pub async fn read<T: DeserializeOwned>(
        &mut self,
        key: &(impl KeyOf<T> + ?Sized),
    ) -> Result<Option<T>> {
        let key = key.name();
        let document = self.store.0.backend.get(key, Timestamp::now()).await?;
        let value = document
            .as_ref()
            .map(|document| format::decode(key, &document.value))
            .transpose()?;
        self.commit
            .expect(key, document.map(|document| document.version));
        Ok(value)
    }

    /// True at most once in each `period` for a `name`, provided that the transaction is committed.
    pub async fn once_per(&mut self, period: Duration, name: &str) -> Result<bool> {
        let key = format!("once:{name}");
        // Apart from `key`, which every gateway on the store must be able to read as `()`.
        let time_key = format!("once-at:{name}");
        let now = Timestamp::now();
        let first = match self.read::<IgnoredAny>(&key).await? {
            None => true,
            // The clock has been set back since, so the document would outlast its period.
            Some(_) => self.read::<Timestamp>(&time_key).await? > Some(now + MINUTE),
        };
        if first {
            self.put_until(&key, &(), now + period);
            self.put_until(&time_key, &now, now + period);
        }
        Ok(first)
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

/// Runs `attempt` again for as long as its commit meets a conflict.
pub async fn settle<T, F>(mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for conflicts in 0..MAX_CONFLICTS {
        match attempt().await {
            Err(Error::Conflict) if conflicts < 3 => {}
            Err(Error::Conflict) => {
                tokio::time::sleep(Duration::from_millis(random::number() % conflicts)).await
            }
            settled => return settled,
        }
    }
    Err(Error::unavailable("too many writers at once"))
}

/// Waits a while for a store that is away, where giving up would waste finished work.
pub async fn patiently<T, F>(mut attempt: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    for tries in 1..MAX_TRIES_WHILE_AWAY {
        match attempt().await {
            Err(Error::Unavailable(_)) => tokio::time::sleep(backoff::after(tries)).await,
            answered => return answered,
        }
    }
    attempt().await
}
