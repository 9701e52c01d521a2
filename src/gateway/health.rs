//! `/healthz` and `/readyz`.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::chat::Chats;
use crate::store::Store;

pub async fn serve(listener: TcpListener, others: Router, chats: Arc<Chats>, store: Store) {
    let routes = Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready)).with_state((chats, store));
    if let Err(error) = axum::serve(listener, routes.merge(others)).await {
        tracing::error!(%error, "the health server has ended");
    }
}

async fn ready(State((chats, store)): State<(Arc<Chats>, Store)>) -> (StatusCode, Json<Value>) {
    let (accounts, store_answers) = (chats.health(), store.counter("ready").await.is_ok());
    let ready = store_answers && accounts.iter().all(|account| account.state.is_up());
    let status = if ready { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(json!({"ready": ready, "store": store_answers, "accounts": accounts})))
}
