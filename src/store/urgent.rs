//! Changes that must take effect even while they cannot be stored, such as a stop.
//!
//! An urgent change is first noted in memory, under a topic. Until it is stored, whoever depends on
//! that topic waits, or fails as if the store were unavailable. The note in memory therefore only
//! holds work back; what happens to that work is still decided by the store alone.

use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

use super::{Error, Result, Store};
use crate::base::lock;

/// How long running work may go on while the first try is still under way.
const SLOW_AFTER: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// With this many changes pending, a new one is accepted only if its topic has none yet.
const MAX_PENDING_CHANGES: usize = 256;

tokio::task_local! {
    /// Set in the task that stores an urgent change, which must not wait for itself.
    static IS_STORING: ();
}

/// The urgent changes that are not stored yet.
///
/// A `watch` channel would wake its receivers in a random order, which a simulation cannot repeat.
#[derive(Default)]
pub(super) struct PendingChanges {
    list: Mutex<Vec<UrgentChange>>,
    changed: Notify,
}

impl PendingChanges {
    fn modify(&self, change: impl FnOnce(&mut Vec<UrgentChange>)) {
        change(&mut lock(&self.list));
        self.changed.notify_waiters();
    }

    /// Waits until the worst state among the changes to `topics` is wanted, and returns it.
    async fn wait_for(
        &self,
        topics: &[impl AsRef<str>],
        is_wanted: impl Fn(Option<ChangeState>) -> bool,
    ) -> Option<ChangeState> {
        loop {
            let changed = self.changed.notified();
            let state = worst_state(&lock(&self.list), topics);
            if is_wanted(state) {
                return state;
            }
            changed.await;
        }
    }

    /// Returns once a change to one of `topics` is slow to be stored, or has failed to be.
    pub async fn wait_until_overdue(&self, topics: &[impl AsRef<str>]) -> Error {
        let is_overdue = |state| state >= Some(ChangeState::Slow);
        self.wait_for(topics, is_overdue).await;
        not_stored_yet()
    }
}

/// The note in memory of one urgent change.
struct UrgentChange {
    id: String,
    topic: String,
    state: ChangeState,
    /// Why it is not stored yet. Set once it is slow or has failed.
    problem: Option<String>,
}

impl UrgentChange {
    fn matches(&self, topic: &str, id: &str) -> bool {
        self.topic == topic && self.id == id
    }
}

/// How the storing of a change is going, from best to worst.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
enum ChangeState {
    Storing,
    /// The first try has taken longer than [`SLOW_AFTER`].
    Slow,
    Failed,
}

/// The worst state among the changes to any of `topics`.
fn worst_state(pending: &[UrgentChange], topics: &[impl AsRef<str>]) -> Option<ChangeState> {
    let is_relevant =
        |change: &&UrgentChange| topics.iter().any(|topic| topic.as_ref() == change.topic);
    pending
        .iter()
        .filter(is_relevant)
        .map(|change| change.state)
        .max()
}

fn not_stored_yet() -> Error {
    Error::unavailable("a stop is waiting to be stored")
}

/// Keeps a change in the pending list until this guard is dropped.
struct ChangeGuard {
    store: Store,
    topic: String,
    id: String,
}

impl ChangeGuard {
    /// `None` if the change is in memory already, or there is no room for it.
    fn try_register(store: &Store, topic: &str, id: &str) -> Option<Self> {
        let mut pending = lock(&store.0.urgent_changes.list);
        let is_known = pending.iter().any(|change| change.matches(topic, id));
        let has_room =
            pending.len() < MAX_PENDING_CHANGES || worst_state(&pending, &[topic]).is_none();
        if is_known || !has_room {
            return None;
        }
        // Nobody waits for this, and waking every running job would only delay the commit.
        pending.push(UrgentChange {
            id: id.into(),
            topic: topic.into(),
            state: ChangeState::Storing,
            problem: None,
        });
        Some(Self {
            store: store.clone(),
            topic: topic.into(),
            id: id.into(),
        })
    }

    fn set_state(&self, state: ChangeState, problem: String) {
        self.store.0.urgent_changes.modify(|pending| {
            if let Some(change) = pending
                .iter_mut()
                .find(|change| change.matches(&self.topic, &self.id))
            {
                change.state = state;
                change.problem = Some(problem);
            }
        });
    }

    /// Reports the outcome of the first try, and goes on trying while the store is unavailable.
    async fn store_with_retries<T, F>(
        self,
        attempt: impl Fn() -> F,
        report: oneshot::Sender<Result<T>>,
    ) where
        F: Future<Output = Result<T>>,
    {
        let mut first_try = pin!(attempt());
        let outcome = match timeout(SLOW_AFTER, &mut first_try).await {
            Ok(outcome) => outcome,
            Err(_elapsed) => {
                self.set_state(ChangeState::Slow, "the store does not answer".into());
                first_try.await
            }
        };
        let Err(error @ Error::Unavailable(_)) = &outcome else {
            drop(self);
            let _ = report.send(outcome);
            return;
        };

        tracing::error!(%error, topic = self.topic, "a stop cannot be stored, and holds in memory");
        self.set_state(ChangeState::Failed, error.to_string());
        let _ = report.send(outcome);

        loop {
            sleep(RETRY_INTERVAL).await;
            match attempt().await {
                Err(Error::Unavailable(_)) => {}
                Err(error) => {
                    tracing::error!(%error, "a stop that held in memory has failed");
                    return;
                }
                Ok(_) => {
                    tracing::info!("a stop that held in memory is stored");
                    return;
                }
            }
        }
    }
}

impl Drop for ChangeGuard {
    fn drop(&mut self) {
        self.store.0.urgent_changes.modify(|pending| {
            pending.retain(|change| !change.matches(&self.topic, &self.id));
        });
    }
}

impl Store {
    /// Runs `attempt`, which commits a change to `topic` and must be safe to repeat. `id` is the
    /// same for every copy of one change.
    ///
    /// [`Error::Unavailable`] means that the change holds in memory, and is tried again until it is
    /// stored.
    pub async fn commit_urgently<T, A, F>(&self, topic: &str, id: &str, attempt: A) -> Result<T>
    where
        A: Fn() -> F + Send + 'static,
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let guard = loop {
            match ChangeGuard::try_register(self, topic, id) {
                Some(guard) => break guard,
                None => self.wait_for_urgent(&[topic]).await?,
            }
        };
        let (report, outcome) = oneshot::channel();

        // The change is stored by a task of its own, since the retries outlive the caller.
        tokio::spawn(IS_STORING.scope((), guard.store_with_retries(attempt, report)));
        outcome
            .await
            .unwrap_or_else(|error| Err(Error::unavailable(error)))
    }

    /// Why a change to `topic` holds only in memory, if one is slow to be stored or has failed to
    /// be.
    pub fn overdue_reason(&self, topic: &str) -> Option<String> {
        let pending = lock(&self.0.urgent_changes.list);
        pending
            .iter()
            .filter(|change| change.topic == topic)
            .find_map(|change| change.problem.clone())
    }

    /// Waits until the urgent changes to `topics` are stored. Fails while one of them cannot be.
    pub async fn wait_for_urgent(&self, topics: &[&str]) -> Result<()> {
        let is_storing_task = IS_STORING.try_with(|()| ()).is_ok();
        if is_storing_task {
            return Ok(());
        }

        let is_decided = |state| matches!(state, None | Some(ChangeState::Failed));
        match self.0.urgent_changes.wait_for(topics, is_decided).await {
            None => Ok(()),
            Some(_) => Err(not_stored_yet()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    use futures_util::FutureExt;
    use tokio::time::Instant;

    use super::*;

    fn store() -> (tempfile::TempDir, Store) {
        let folder = tempfile::tempdir().unwrap();
        let (store, _job_runner) = Store::sqlite(&folder.path().join("db"), "one").unwrap();
        (folder, store)
    }

    #[tokio::test(start_paused = true)]
    async fn failed_change_blocks_only_its_topic_until_it_is_stored() {
        let (_folder, store) = store();
        let is_unavailable = Arc::new(AtomicBool::new(true));
        let attempt = {
            let store = store.clone();
            let is_unavailable = is_unavailable.clone();
            move || {
                let store = store.clone();
                let is_unavailable = is_unavailable.load(Ordering::Relaxed);
                async move {
                    if is_unavailable {
                        return Err(Error::unavailable("the disk is full"));
                    }
                    store.wait_for_urgent(&["ours"]).await
                }
            }
        };
        assert!(
            store
                .commit_urgently("ours", "1", attempt.clone())
                .await
                .is_err()
        );
        assert!(store.commit_urgently("ours", "1", attempt).await.is_err());
        assert_eq!(
            lock(&store.0.urgent_changes.list).len(),
            1,
            "a second copy is kept too"
        );

        assert!(store.wait_for_urgent(&["other", "ours"]).await.is_err());
        assert!(store.wait_for_urgent(&["other"]).await.is_ok());
        assert!(
            store
                .signals()
                .wait_unless_overdue(&["ours"])
                .await
                .is_err()
        );
        assert!(
            store
                .signals()
                .wait_unless_overdue(&["other"])
                .now_or_never()
                .is_none()
        );

        is_unavailable.store(false, Ordering::Relaxed);
        sleep(2 * RETRY_INTERVAL).await;
        assert!(store.wait_for_urgent(&["ours"]).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_change_interrupts_running_work_and_keeps_new_work_waiting() {
        let (_folder, store) = store();
        let started_at = Instant::now();
        let storing = store.commit_urgently("ours", "1", || sleep(10 * SLOW_AFTER).map(Ok));
        let running = async {
            store
                .signals()
                .wait_unless_overdue(&["ours"])
                .await
                .unwrap_err();
            started_at.elapsed()
        };
        let starting = async {
            store.wait_for_urgent(&["ours"]).await.unwrap();
            started_at.elapsed()
        };
        let (stored, interrupted, started) = tokio::join!(biased; storing, running, starting);
        stored.unwrap();
        assert_eq!((interrupted, started), (SLOW_AFTER, 10 * SLOW_AFTER));
    }
}
