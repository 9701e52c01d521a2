//! The same two formats for real coding agents, which send far more than the gateway does and call
//! tools of their own.

use std::collections::VecDeque;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::Value;

use super::{Output, anthropic, list, responses, stream};
use crate::support::watched::Watched;
use crate::support::{MODEL_KEY, server};

/// A tool's name, as `namespace.name` if it has one, and its arguments.
pub type ToolUse = (String, Value);

#[derive(Default)]
struct Record {
    script: VecDeque<ToolUse>,
    /// The requests that offered tools. Others ask for such things as a title.
    bodies: Vec<String>,
}

/// A running fake model for a coding agent.
#[derive(Clone)]
pub struct AgentModel {
    /// Without `/v1`.
    pub url: String,
    record: Watched<Record>,
}

impl AgentModel {
    pub async fn start() -> Self {
        let (listener, address) = server::listen().await;
        let model = Self {
            url: format!("http://{address}"),
            record: Watched::default(),
        };
        let router = Router::new()
            .route("/v1/messages", post(respond))
            .route("/v1/responses", post(respond));
        server::serve(
            listener,
            router
                .layer(DefaultBodyLimit::disable())
                .with_state(model.clone()),
        );
        model
    }

    /// Forgets the requests so far. Each of the next requests is answered with one call of
    /// `script`, and any further ones with text.
    pub fn will_call(&self, script: impl Into<VecDeque<ToolUse>>) {
        self.record.update(|record| {
            *record = Record {
                script: script.into(),
                bodies: Vec::new(),
            }
        });
    }

    /// Waits for a request, counted from 0.
    pub async fn request(&self, nth: usize) -> String {
        self.record
            .until(&format!("request {nth} of the agent"), |record| {
                record.bodies.get(nth).cloned()
            })
            .await
    }
}

async fn respond(
    State(model): State<AgentModel>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let mut keys = ["x-api-key", "authorization"]
        .into_iter()
        .filter_map(|name| headers.get(name)?.to_str().ok());
    if !keys.any(|key| key.trim_start_matches("Bearer ") == MODEL_KEY) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let mut next = None;
    if !list(&body["tools"]).is_empty() {
        next = model.record.update(|record| {
            record.bodies.push(body.to_string());
            record.script.pop_front()
        });
    }
    let output = match next {
        Some((tool, arguments)) => Output::Call(tool, arguments.to_string()),
        None => Output::Text("That is all."),
    };
    // Ids must stay distinct in a session that is resumed.
    let nth = std::time::UNIX_EPOCH.elapsed().unwrap().as_micros() as usize;
    if uri.path() == "/v1/messages" {
        stream(&anthropic::events(&body, nth, &output))
    } else {
        stream(&responses::events(&body, nth, &output))
    }
}
