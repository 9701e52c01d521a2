//! The error with which a route of the console answers.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::base::secret::redact;
use crate::config::Error as ConfigError;
use crate::store::Error as StoreError;
use crate::team::board::BoardError;

/// An HTTP status, and a sentence for the person.
pub struct ApiError {
    status: StatusCode,
    message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self {
            status,
            message: message.to_string(),
        }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is no such thing here.")
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, redact(&self.message).into_owned()).into_response()
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<ConfigError> for ApiError {
    fn from(error: ConfigError) -> Self {
        Self::bad_request(error)
    }
}

impl From<BoardError> for ApiError {
    fn from(error: BoardError) -> Self {
        match error {
            BoardError::Refused(refusal) => Self::new(StatusCode::CONFLICT, refusal),
            BoardError::Store(error) => error.into(),
        }
    }
}
