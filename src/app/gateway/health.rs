//! `/healthz` and `/readyz`.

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

pub async fn serve(listener: TcpListener, others: Router, chats: Arc<Chats>, store: Store) {
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .with_state((chats, store));
    if let Err(error) = axum::serve(listener, routes.merge(others)).await {
        tracing::error!(%error, "the health server has ended");
    }
}

async fn ready(State((chats, store)): State<(Arc<Chats>, Store)>) -> (StatusCode, Json<Value>) {
    let problem = store_problem(&store).await;
    let accounts = chats.health();
    let ready = problem.is_none() && accounts.iter().all(|account| account.state.is_up());
    let status = if ready {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    (
        status,
        Json(
            json!({"ready": ready, "store": problem.is_none(), "store_problem": problem, "accounts": accounts}),
        ),
    )
}

async fn store_problem(store: &Store) -> Option<String> {
    let checking = async {
        store.check().await?;
        // Nothing runs without the fleet's epoch.
        Epochs::read(&mut store.begin(), &ChatId::console()).await
    };
    match timeout(STORE_TIMEOUT, checking).await {
        Ok(Ok(_)) => None,
        Ok(Err(error)) => Some(redact(&error.to_string()).into_owned()),
        Err(_elapsed) => Some("the store does not answer".into()),
    }
}
