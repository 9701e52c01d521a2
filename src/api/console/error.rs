//! The error with which a route of the console answers.

use axum::Extension;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::base::secret::redact;
use crate::config::Error as ConfigError;
use crate::store::Error as StoreError;
use crate::team::board::{BoardError, TaskRefusal};

/// An HTTP status, and a sentence for the person.
pub struct ApiError {
    status: StatusCode,
    message: String,
    /// The key of the page's own words for it, in which the message is a detail.
    name: &'static str,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self {
            status,
            message: message.to_string(),
            name: "",
        }
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is no such thing here.").named("not_found")
    }
}

/// An error's body once more, for whatever translates it on the way out.
#[derive(Clone)]
pub struct ErrorMessage(pub String);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let message = redact(&self.message).into_owned();
        let headers = [("botfleet-problem", self.name)];
        let original = Extension(ErrorMessage(message.clone()));
        (self.status, headers, original, message).into_response()
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error).named("store_failed")
    }
}

impl From<ConfigError> for ApiError {
    fn from(error: ConfigError) -> Self {
        Self::bad_request(error).named("bad_settings")
    }
}

impl From<BoardError> for ApiError {
    fn from(error: BoardError) -> Self {
        match error {
            BoardError::Refused(refusal @ TaskRefusal::NoTask(_)) => {
                Self::new(StatusCode::CONFLICT, refusal).named("not_found")
            }
            BoardError::Refused(refusal) => Self::new(StatusCode::CONFLICT, refusal),
            BoardError::Store(error) => error.into(),
        }
    }
}
