//! The address that the platforms post to. It faces strangers, so it serves nothing else and bounds
//! everything.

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
use crate::chat::{Chats, Inbox};
use crate::config::{self, Config};

const LARGEST_BODY: usize = 1 << 20;
const LARGEST_HEAD: usize = 32 << 10;
const MAX_CONNECTIONS: usize = 128;
const LONGEST_CONNECTION: Duration = Duration::from_secs(10);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(1);

struct Intake {
    chats: Arc<Chats>,
    inbox: Arc<dyn Inbox>,
    /// So that strangers cannot fill the log.
    next_warning: Mutex<Instant>,
}

/// Serves until the result is dropped.
pub async fn start(
    config: &Config,
    chats: Arc<Chats>,
    inbox: Arc<dyn Inbox>,
) -> Result<Option<AbortOnDropHandle<()>>, config::Error> {
    let Some(address) = config.webhooks else {
        return Ok(None);
    };
    let in_use = |error| {
        config.error(
            "server.webhooks",
            format!("cannot listen on {address}: {error}. Choose another port"),
        )
    };
    let listener = TcpListener::bind(address).await.map_err(in_use)?;
    tracing::info!(address = %listener.local_addr().map_err(in_use)?, "taking webhooks");
    let routes = Router::new()
        .route("/webhooks/{*account}", post(receive))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(Arc::new(Intake {
            chats,
            inbox,
            next_warning: Mutex::new(Instant::now()),
        }));
    Ok(Some(AbortOnDropHandle::new(tokio::spawn(serve(
        listener, routes,
    )))))
}

/// `axum::serve` would take any number of connections, and wait on each for ever.
async fn serve(mut listener: TcpListener, routes: Router) {
    let mut open = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = open.join_next() => {}
            (stream, _) = Listener::accept(&mut listener), if open.len() < MAX_CONNECTIONS => {
                let (stream, service) = (TokioIo::new(stream), TowerToHyperService::new(routes.clone()));
                let mut http = http1::Builder::new();
                http.keep_alive(false).max_buf_size(LARGEST_HEAD);
                open.spawn(timeout(LONGEST_CONNECTION, http.serve_connection(stream, service)));
            }
        }
    }
}

async fn receive(
    State(intake): State<Arc<Intake>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    match intake
        .chats
        .handle_webhook(
            intake.inbox.clone(),
            uri.path(),
            WebhookRequest {
                headers: &headers,
                body: &body,
            },
        )
        .await
    {
        WebhookResponse::Accepted(answer) => Json(answer).into_response(),
        WebhookResponse::RetryLater => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        WebhookResponse::NoSuchWebhook => StatusCode::NOT_FOUND.into_response(),
        WebhookResponse::Rejected(reason) => {
            let mut next_warning = lock(&intake.next_warning);
            if *next_warning <= Instant::now() {
                *next_warning = Instant::now() + BETWEEN_WARNINGS;
                tracing::warn!(
                    reason,
                    path = uri.path().trim_end_matches('/'),
                    "rejected a webhook request"
                );
            }
            StatusCode::UNAUTHORIZED.into_response()
        }
    }
}
