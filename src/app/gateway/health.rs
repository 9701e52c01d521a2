//! The gateway's private HTTP server. Besides the console, it serves `/healthz`, which says that
//! the process is alive, and `/readyz`, which says whether the store and every account work.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::base::secret::redact;
use crate::chat::{Chats, Epochs};
use crate::config::ChatId;
use crate::store::Store;

const STORE_TIMEOUT: Duration = Duration::from_secs(3);

pub async fn serve(listener: TcpListener, console_routes: Router, chats: Arc<Chats>, store: Store) {
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(report_readiness))
        .with_state((chats, store))
        .merge(console_routes);
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the health server has ended");
    }
}

async fn report_readiness(
    State((chats, store)): State<(Arc<Chats>, Store)>,
) -> (StatusCode, Json<Value>) {
    let store_problem = find_store_problem(&store).await;
    let accounts = chats.health();
    let is_ready = store_problem.is_none() && accounts.iter().all(|account| account.state.is_up());

    let status = if is_ready {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    let body = json!({
        "ready": is_ready,
        "store": store_problem.is_none(),
        "store_problem": store_problem,
        "accounts": accounts,
    });
    (status, Json(body))
}

async fn find_store_problem(store: &Store) -> Option<String> {
    let check = async {
        store.check().await?;
        // Nothing can run unless the fleet's epoch can be read.
        Epochs::read(&mut store.begin(), &ChatId::console()).await
    };
    match timeout(STORE_TIMEOUT, check).await {
        Ok(Ok(_)) => None,
        Ok(Err(error)) => Some(redact(&error.to_string()).into_owned()),
        Err(_elapsed) => Some("the store does not answer".into()),
    }
}
