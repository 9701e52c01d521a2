//! Decides what a failed call means for the connection, whether it polls or has a webhook.

use teloxide::{ApiError, RequestError};

use super::Telegram;
use super::api::CallError;
use crate::base::lock;
use crate::chat::channel::{Disconnect, SendError};

/// This many conflicts in a row mean that another process polls with the same token.
pub const PERSISTENT_CONFLICTS: u32 = 3;

/// Says how a failed call ends the connection, and counts it if it is a conflict.
pub fn to_disconnect(telegram: &Telegram, error: CallError) -> Disconnect {
    if let CallError::Request(RequestError::Api(ApiError::InvalidToken)) = error {
        return Disconnect::Refused {
            key: "token",
            problem: "Telegram refused it. Copy the token again from BotFather".into(),
        };
    }
    if error.is_api_error_with("Conflict") {
        let mut state = lock(&telegram.poll_state);
        state.conflicts += 1;
        let reason = if state.conflicts < PERSISTENT_CONFLICTS {
            "the poll was cut short"
        } else {
            "another process is using this token"
        };
        return Disconnect::Lost(reason.into());
    }
    match SendError::from(error) {
        SendError::Unknown(reason) => Disconnect::Lost(reason),
        error => Disconnect::Lost(error.to_string()),
    }
}
