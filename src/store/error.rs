//! The ways in which a read or a commit can fail.

use std::fmt::Display;

/// The result of a store operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a store operation failed. Only `Conflict` and `Unavailable` are worth a retry.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a document changed while it was being decided on")]
    Conflict,
    #[error("the job's lease has ended")]
    LeaseLost,
    #[error("the store is unavailable: {0}")]
    Unavailable(String),
    #[error("the stored value `{key}` cannot be read: {reason}")]
    Unreadable { key: String, reason: String },
}

impl Error {
    pub(super) fn unavailable(cause: impl Display) -> Self {
        Self::Unavailable(cause.to_string())
    }
}
