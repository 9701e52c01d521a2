//! What a channel is given in order to receive events.

use std::sync::Arc;

use super::EventSink;
use super::health::{ConnectionState, SharedHealth};
use crate::base::secret::redact;
use crate::config::{Account, Platform};

/// The inbox for a channel's events, its account, and a way to report its health.
pub struct ChannelContext {
    pub inbox: Arc<dyn EventSink>,
    pub account: Account,
    pub health: SharedHealth,
}

impl ChannelContext {
    pub fn report_connected(&self) {
        let previous = self.health.set(ConnectionState::Connected, None);
        if previous != ConnectionState::Connected && self.account.id.platform() != Platform::Console
        {
            tracing::info!(account = %self.account.id, "connected");
        }
    }

    /// Reports that the platform answers calls, but that its events do not arrive.
    pub fn report_problem(&self, reason: &str) {
        self.health.set(
            ConnectionState::Reconnecting,
            Some(redact(reason).into_owned()),
        );
        tracing::warn!(account = %self.account.id, reason, "events do not arrive");
    }
}
