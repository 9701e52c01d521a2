//! The HTTP server to which the platforms post their events. Anyone can reach it, so it serves
//! nothing else, and it limits the size, the number and the duration of requests.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::Listener;
use axum::{Json, Router};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::base::lock;
use crate::chat::webhook::{WebhookRequest, WebhookResponse};
use crate::chat::{Chats, EventSink};
use crate::config::{self, Config};

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_HEADER_BYTES: usize = 32 << 10;
const MAX_CONNECTIONS: usize = 128;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_WARNING_INTERVAL: Duration = Duration::from_secs(1);

/// What all requests share.
struct WebhookState {
    chats: Arc<Chats>,
    inbox: Arc<dyn EventSink>,
    /// The earliest time of the next warning, so that strangers cannot fill the log.
    next_warning: Mutex<Instant>,
}

/// Starts the server if `server.webhooks` is set. It runs until the result is dropped.
pub async fn start(
    config: &Config,
    chats: Arc<Chats>,
    inbox: Arc<dyn EventSink>,
) -> Result<Option<AbortOnDropHandle<()>>, config::Error> {
    let Some(address) = config.webhooks else {
        return Ok(None);
    };
    let cannot_listen = |error| {
        let problem = format!("cannot listen on {address}: {error}. Choose another port");
        config.error("server.webhooks", problem)
    };
    let listener = TcpListener::bind(address).await.map_err(cannot_listen)?;
    tracing::info!(address = %listener.local_addr().map_err(cannot_listen)?, "taking webhooks");

    let state = WebhookState {
        chats,
        inbox,
        next_warning: Mutex::new(Instant::now()),
    };
    let routes = Router::new()
        .route("/webhooks/{*account}", post(receive))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(state));
    let server = tokio::spawn(serve(listener, routes));
    Ok(Some(AbortOnDropHandle::new(server)))
}

/// This replaces `axum::serve`, which takes any number of connections and waits on each for ever.
async fn serve(mut listener: TcpListener, routes: Router) {
    let mut connections = JoinSet::new();
    loop {
        let has_room = connections.len() < MAX_CONNECTIONS;
        tokio::select! {
            Some(_) = connections.join_next() => {}
            (stream, _) = Listener::accept(&mut listener), if has_room => {
                let service = TowerToHyperService::new(routes.clone());
                let mut http = http1::Builder::new();
                http.keep_alive(false).max_buf_size(MAX_HEADER_BYTES);
                let connection = http.serve_connection(TokioIo::new(stream), service);
                connections.spawn(timeout(CONNECTION_TIMEOUT, connection));
            }
        }
    }
}

async fn receive(
    State(state): State<Arc<WebhookState>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = WebhookRequest {
        headers: &headers,
        body: &body,
    };
    let inbox = state.inbox.clone();
    match state.chats.handle_webhook(inbox, uri.path(), request).await {
        WebhookResponse::Accepted(answer) => Json(answer).into_response(),
        WebhookResponse::RetryLater => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        WebhookResponse::NoSuchWebhook => StatusCode::NOT_FOUND.into_response(),
        WebhookResponse::Rejected(reason) => {
            let mut next_warning = lock(&state.next_warning);
            if *next_warning <= Instant::now() {
                *next_warning = Instant::now() + MIN_WARNING_INTERVAL;
                let path = uri.path().trim_end_matches('/');
                tracing::warn!(reason, path, "rejected a webhook request");
            }
            StatusCode::UNAUTHORIZED.into_response()
        }
    }
}
