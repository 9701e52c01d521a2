//! Hints to read the store again, from this gateway's commits and the others'.

use std::sync::Arc;

use tokio::sync::broadcast;

use super::Store;

/// Stands for every topic, as when some may have been missed.
pub(super) const ANYTHING: &str = "";

pub struct Signals(broadcast::Receiver<Arc<str>>);

impl Store {
    /// What is signalled from now on.
    pub fn signals(&self) -> Signals {
        Signals(self.0.signals.subscribe())
    }

    pub(super) fn raise(&self, topic: &str) {
        drop(self.0.signals.send(topic.into()));
    }
}

impl Signals {
    /// Returns when one of `topics` was signalled, or may have been.
    pub async fn any_of(&mut self, topics: &[impl AsRef<str>]) {
        let is_ours = |topic: &str| topic == ANYTHING || topics.iter().any(|ours| ours.as_ref() == topic);
        while self.0.recv().await.is_ok_and(|topic| !is_ours(&topic)) {}
    }
}
