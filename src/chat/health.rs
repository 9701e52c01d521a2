//! How an account's connection is doing.

use std::sync::{Arc, Mutex};

use serde::Serialize;

use crate::base::lock;
use crate::config::AccountId;

/// The state of an account's connection, as this gateway sees it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ConnectionState {
    Connecting,
    Connected,
    /// Another gateway holds it.
    Standby,
    Reconnecting,
    /// The platform rejects the account's settings.
    Refused,
}

impl ConnectionState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::Standby => "standby",
            Self::Reconnecting => "reconnecting",
            Self::Refused => "refused",
        }
    }

    pub fn is_up(self) -> bool {
        matches!(self, Self::Connected | Self::Standby)
    }
}

/// An account's connection, as `status` and the health check show it.
#[derive(Clone, Debug, Serialize)]
pub struct AccountHealth {
    pub account: String,
    pub state: ConnectionState,
    /// What went wrong, or on standby which gateway holds the connection.
    pub detail: Option<String>,
}

/// An account's health, which both its connection and its channel update.
#[derive(Clone)]
pub struct SharedHealth(Arc<Mutex<AccountHealth>>);

impl SharedHealth {
    pub fn new(account: &AccountId) -> Self {
        let health = AccountHealth {
            account: account.to_string(),
            state: ConnectionState::Connecting,
            detail: None,
        };
        Self(Arc::new(Mutex::new(health)))
    }

    pub fn get(&self) -> AccountHealth {
        lock(&self.0).clone()
    }

    /// Returns the previous state.
    pub fn set(&self, state: ConnectionState, detail: Option<String>) -> ConnectionState {
        let mut health = lock(&self.0);
        health.detail = detail;
        std::mem::replace(&mut health.state, state)
    }
}
