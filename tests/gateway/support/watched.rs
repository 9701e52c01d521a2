//! Shared state that a test can wait on instead of sleeping.

use std::time::Duration;

use tokio::sync::watch;

/// Only a failing test waits this long. It outlasts a dead gateway's leases on Redis.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

/// The bounds of the delay between two of `poll_until`'s questions.
const MIN_POLL_DELAY: Duration = Duration::from_millis(25);
const MAX_POLL_DELAY: Duration = Duration::from_millis(200);

/// A shared value whose changes wake those who wait on it.
pub struct Watched<T>(watch::Sender<T>);

impl<T> Clone for Watched<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Default> Default for Watched<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Watched<T> {
    pub fn new(value: T) -> Self {
        Self(watch::Sender::new(value))
    }

    pub fn read<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&self.0.borrow())
    }

    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let mut result = None;
        self.0.send_modify(|value| result = Some(change(value)));
        result.expect("send_modify runs its closure")
    }

    /// Waits, for ever if need be, until `find` gives something.
    pub async fn when<R>(&self, mut find: impl FnMut(&T) -> Option<R>) -> R {
        let mut changes = self.0.subscribe();
        loop {
            if let Some(found) = find(&changes.borrow_and_update()) {
                return found;
            }
            changes.changed().await.expect("self is a sender");
        }
    }

    /// Like `when`, but fails the test if `what` never happens.
    pub async fn until<R>(&self, what: &str, find: impl FnMut(&T) -> Option<R>) -> R {
        within(WAIT_TIMEOUT, what, self.when(find)).await
    }
}

/// Awaits `future`, and fails the test if that takes longer than `limit`.
pub async fn within<R>(limit: Duration, what: &str, future: impl Future<Output = R>) -> R {
    tokio::time::timeout(limit, future)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Waits for something that announces no change, such as a file.
pub async fn eventually(what: &str, happened: impl Fn() -> bool) {
    let looking = async {
        while !happened() {
            // Not an interval: a slow look would leave it always due, and starve the fakes on this
            // thread.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    within(WAIT_TIMEOUT, what, looking).await;
}

/// Waits for something that the gateway shows only when it is asked. The growing delay keeps the
/// questions from flooding it, and from taking the processor from other tests.
pub async fn poll_until(what: &str, has_happened: impl AsyncFn() -> bool) {
    let polling = async {
        let mut delay = MIN_POLL_DELAY;
        while !has_happened().await {
            tokio::time::sleep(delay).await;
            delay = MAX_POLL_DELAY.min(delay * 2);
        }
    };
    within(WAIT_TIMEOUT, what, polling).await;
}
