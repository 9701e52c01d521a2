//! Signals: hints that something has changed and the store is worth reading again. They come from
//! the commits of this gateway and of the others.

use std::sync::Arc;

use tokio::sync::broadcast;

use super::{Result, Store, urgent};

/// A topic that matches every other. It is sent when signals may have been missed.
pub(super) const ANY_TOPIC: &str = "";

/// A subscription to the store's signals.
pub struct Signals {
    receiver: broadcast::Receiver<Arc<str>>,
    urgent_changes: Arc<urgent::PendingChanges>,
}

impl Store {
    /// Subscribes to the signals that are sent from now on.
    pub fn signals(&self) -> Signals {
        Signals {
            receiver: self.0.signals.subscribe(),
            urgent_changes: self.0.urgent_changes.clone(),
        }
    }

    /// Signals `topic` within this process.
    pub(super) fn signal_locally(&self, topic: &str) {
        let _ = self.0.signals.send(topic.into());
    }
}

impl Signals {
    /// Returns when one of `topics` was signalled, or may have been.
    pub async fn wait_for(&mut self, topics: &[impl AsRef<str>]) {
        receive_matching(&mut self.receiver, topics).await;
    }

    /// Like `wait_for`, but fails while a change to one of `topics` that was made with
    /// `Store::commit_urgently` is overdue.
    pub async fn wait_unless_overdue(&mut self, topics: &[impl AsRef<str>]) -> Result<()> {
        tokio::select! {
            biased;
            error = self.urgent_changes.wait_until_overdue(topics) => Err(error),
            () = receive_matching(&mut self.receiver, topics) => Ok(()),
        }
    }
}

/// Also returns if the receiver has lagged, since a matching signal may be among those it missed.
async fn receive_matching(
    receiver: &mut broadcast::Receiver<Arc<str>>,
    topics: &[impl AsRef<str>],
) {
    while let Ok(topic) = receiver.recv().await {
        if &*topic == ANY_TOPIC || topics.iter().any(|wanted| wanted.as_ref() == &*topic) {
            return;
        }
    }
}
