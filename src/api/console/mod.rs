//! What the browser and the command line can do. The page itself is in `console/`, and is embedded.

mod chats;
pub mod control;
mod debates;
mod door;
mod first_run;
mod metrics;
mod pages;
mod room;
mod snapshot;
mod tasks;
mod timeline;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::Value;

pub use self::door::{Door, SESSIONS};
pub use self::room::Words;
use crate::agent;
use crate::api::inbox::Inbox;
use crate::base::secret::redact;
use crate::chat::{ConsoleChannel, MAX_FILE_BYTES};
use crate::config::{self, Env};
use crate::store::{self, Store};
use crate::team::board::BoardError;

/// Of any request but a file's.
const LARGEST_BODY: usize = 256 << 10;

pub struct Console {
    pub inbox: Arc<Inbox>,
    pub agent_services: Arc<agent::Services>,
    pub web: ConsoleChannel,
    pub door: Door,
    pub address: SocketAddr,
    pub env: Env,
    /// The repository in which the gateway was started, which is offered as the project.
    pub started_in: Option<PathBuf>,
    pub is_demo: bool,
}

type Shared = axum::extract::State<Arc<Console>>;
type Answer = Result<Json<Value>, Refused>;

/// A status, and a sentence for the person.
pub struct Refused(StatusCode, String);

impl Refused {
    fn bad(problem: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, problem.to_string())
    }

    fn missing() -> Self {
        Self(StatusCode::NOT_FOUND, "There is no such thing here.".into())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        (self.0, redact(&self.1).into_owned()).into_response()
    }
}

impl From<store::Error> for Refused {
    fn from(error: store::Error) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl From<config::Error> for Refused {
    fn from(error: config::Error) -> Self {
        Self::bad(error)
    }
}

impl From<BoardError> for Refused {
    fn from(fault: BoardError) -> Self {
        match fault {
            BoardError::Refused(refusal) => Self(StatusCode::CONFLICT, refusal.to_string()),
            BoardError::Store(error) => error.into(),
        }
    }
}

impl Console {
    fn store(&self) -> &Store {
        &self.inbox.services.store
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        let signed_in = Router::new()
            .route("/api/changes/{seen}", get(pages::changes))
            .route("/api/overview", get(pages::overview))
            .route("/api/approvals", get(pages::approvals))
            .route("/api/routines", get(pages::routines))
            .route("/api/spend", get(pages::spend))
            .route("/api/audit", get(pages::audit))
            .route("/api/room", get(room::posts).post(room::say))
            .route(
                "/api/files",
                post(room::upload).layer(DefaultBodyLimit::max(MAX_FILE_BYTES)),
            )
            .route("/api/files/{key}", get(room::download))
            .route("/api/tasks", get(tasks::board))
            .route("/api/tasks/{id}", get(tasks::task))
            .route("/api/tasks/{id}/diffs/{commit}", get(tasks::diff))
            .route("/api/debates", get(debates::all))
            .route("/api/debates/{number}", get(debates::one))
            .route("/api/chats", get(chats::all))
            .route("/api/chats/{name}", get(chats::one))
            .route("/api/model", post(first_run::model))
            .route("/api/project", post(first_run::project))
            .route("/api/session", axum::routing::delete(door::sign_out))
            .route(control::ROUTE, post(control::answer))
            .route_layer(from_fn_with_state(self.clone(), door::needs_a_token));
        let browsed = signed_in
            .route("/api/sign-in", post(door::sign_in))
            .fallback(get(pages::file))
            .layer(DefaultBodyLimit::max(LARGEST_BODY))
            .layer(from_fn_with_state(self.clone(), door::guard));
        browsed
            .route("/metrics", get(metrics::page))
            .with_state(self.clone())
    }
}
