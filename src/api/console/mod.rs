//! The HTTP routes that the web console and the command line use. The page itself is in the
//! repository's `console/` folder, and is embedded in the binary.

mod assets;
mod auth;
mod board;
pub mod control;
mod debates;
mod diffs;
mod error;
mod histories;
mod language;
mod metrics;
mod models;
mod pages;
mod paging;
mod projects;
mod reports;
mod room;
mod snapshot;
mod tasks;
mod timeline;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::extract::{DefaultBodyLimit, State};
use axum::middleware::from_fn_with_state;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use serde_json::Value;

pub use self::auth::{Auth, SESSION_PREFIX};
use self::error::ApiError;
pub use self::room::ConsoleMessage;
use crate::agent;
use crate::api::inbox::Inbox;
use crate::chat::{ConsoleChannel, MAX_FILE_BYTES};
use crate::config::Env;
use crate::store::Store;
use crate::team::board::catalogue::Catalogue;

/// The limit for any request but a file's upload.
const MAX_BODY_BYTES: usize = 256 << 10;

/// The state that all routes share.
pub struct Console {
    pub inbox: Arc<Inbox>,
    pub agent_services: Arc<agent::Services>,
    pub channel: ConsoleChannel,
    pub auth: Auth,
    pub address: SocketAddr,
    pub env: Env,
    /// The repository in which the gateway was started, which is offered as the project.
    pub offer: Option<PathBuf>,
    /// What the running trial of a project's commands has done so far.
    pub trial_progress: Mutex<Vec<String>>,
    pub catalogue: tokio::sync::Mutex<Catalogue>,
    pub is_demo: bool,
}

type ConsoleState = State<Arc<Console>>;
type JsonResult = Result<Json<Value>, ApiError>;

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
            .route("/api/room", get(room::list).post(room::post))
            .route("/api/room/search", get(room::search))
            .route(
                "/api/files",
                post(room::upload).layer(DefaultBodyLimit::max(MAX_FILE_BYTES)),
            )
            .route("/api/files/{key}", get(room::download))
            .route("/api/tasks", get(board::list))
            .route("/api/tasks/{id}", get(tasks::show))
            .route("/api/tasks/{id}/files/{position}", get(tasks::download))
            .route("/api/tasks/{id}/diffs/{commit}", get(diffs::list))
            .route(
                "/api/tasks/{id}/diffs/{commit}/{position}",
                get(diffs::show),
            )
            .route("/api/debates", get(debates::list))
            .route("/api/debates/{number}", get(debates::show))
            .route("/api/chats", get(histories::list))
            .route("/api/chats/{name}", get(histories::show))
            .route("/api/services", get(models::list))
            .route("/api/models/{name}", post(models::change))
            .route("/api/models/{name}/test", post(models::test_model))
            .route("/api/forges/{name}/test", post(models::test_forge))
            .route("/api/project", post(projects::add).get(projects::progress))
            .route("/api/project/proposal", get(projects::propose_for))
            .route("/api/session", delete(auth::sign_out))
            .route_layer(from_fn_with_state(self.clone(), language::speak_as_page))
            .route(control::ROUTE, post(control::handle))
            .route_layer(from_fn_with_state(self.clone(), auth::require_token));

        let browser_routes = signed_in
            .route("/api/sign-in", post(auth::sign_in))
            .fallback(get(assets::serve))
            .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
            .layer(from_fn_with_state(self.clone(), auth::require_same_origin));

        // Monitoring needs no token, and may use any host name.
        browser_routes
            .route("/metrics", get(metrics::serve))
            .with_state(self.clone())
    }
}
