//! Hints to read the store again, from this gateway's commits and the others'.

use std::sync::Arc;

use tokio::sync::{broadcast, watch};

use super::{Result, Store, urgent};

/// Stands for every topic, as when some may have been missed.
pub(super) const ANYTHING: &str = "";

pub struct Signals {
    raised: broadcast::Receiver<Arc<str>>,
    urgent: watch::Receiver<urgent::Pending>,
}

impl Store {
    /// What is signalled from now on.
    pub fn signals(&self) -> Signals {
        Signals {
            raised: self.0.signals.subscribe(),
            urgent: self.0.urgent.subscribe(),
        }
    }

    pub(super) fn raise(&self, topic: &str) {
        drop(self.0.signals.send(topic.into()));
    }
}

impl Signals {
    /// Returns when one of `topics` was signalled, or may have been.
    pub async fn any_of(&mut self, topics: &[impl AsRef<str>]) {
        next_of(&mut self.raised, topics).await;
    }

    /// The same, but fails while an [urgent](Store::urgently) change to one of `topics` is overdue.
    pub async fn next_or_overdue(&mut self, topics: &[impl AsRef<str>]) -> Result<()> {
        tokio::select! {
            biased;
            error = urgent::overdue(&mut self.urgent, topics) => Err(error),
            () = next_of(&mut self.raised, topics) => Ok(()),
        }
    }
}

async fn next_of(raised: &mut broadcast::Receiver<Arc<str>>, topics: &[impl AsRef<str>]) {
    let is_ours =
        |topic: &str| topic == ANYTHING || topics.iter().any(|ours| ours.as_ref() == topic);
    while raised.recv().await.is_ok_and(|topic| !is_ours(&topic)) {}
}
