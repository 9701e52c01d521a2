//! Language models: a conversation in words that belong to no provider, and calls that retry what can succeed.

mod chat_completions;
mod error;

use std::sync::Arc;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::error::{Error, Kind};
use crate::base::backoff;
use crate::base::http::Clients;
use crate::base::time::Timestamp;
use crate::config::{Model, Models};

const MOST_TRIES: u32 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User(String),
    Assistant(Assistant),
    ToolResult { call: String, text: String },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assistant {
    /// As the model wrote it, with any reasoning tags.
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The name of the model that wrote it, which alone gets the opaque fields back.
    pub model: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub opaque: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON, if the model got it right.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Value>,
}

#[derive(Debug, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [&'a ToolSpec],
}

#[derive(Debug, PartialEq)]
pub struct Completion {
    pub message: Assistant,
    pub tokens: u32,
    /// The provider's output limit ended it.
    pub cut_off: bool,
}

/// What can be seen of a call while it runs.
pub enum Delta<'a> {
    /// A try begins, and the text of the one before is void.
    Begin,
    Text(&'a str),
}

pub type Watcher<'a> = &'a (dyn Fn(Delta) + Sync);

/// The counter of the tokens that were used on the day of `now`.
pub fn daily_tokens(now: Timestamp, zone: &TimeZone) -> String {
    now.format(zone, "tokens:%F")
}

/// A cautious guess: a token is about three ASCII characters, or one of any other script.
pub fn estimate_tokens(text: &str) -> usize {
    text.chars().map(|c| if c.is_ascii() { 1 } else { 3 }).sum::<usize>().div_ceil(3)
}

impl Message {
    pub fn estimate_tokens(&self) -> usize {
        4 + match self {
            Self::User(text) | Self::ToolResult { text, .. } => estimate_tokens(text),
            Self::Assistant(Assistant { text, calls, opaque, .. }) => {
                let texts =
                    calls.iter().map(|call| call.arguments.as_str()).chain(opaque.values().filter_map(Value::as_str));
                texts.chain([text.as_str()]).map(estimate_tokens).sum()
            }
        }
    }
}

pub struct Caller(pub Arc<Clients>);

impl Caller {
    /// Asks `model`, and if that fails, its configured fallback. The answer names the model that gave it.
    pub async fn complete(
        &self,
        models: &Models,
        model: &Model,
        request: &Request<'_>,
        watch: Watcher<'_>,
    ) -> Result<Completion, Error> {
        let error = match self.persist(model, request, watch).await {
            Err(error) if error.kind != Kind::Overflow => error,
            outcome => return outcome,
        };
        let Some(fallback) = models.fallback_of(model) else { return Err(error) };
        let also =
            |second: Error| Error { detail: format!("{}; {}: {}", error.detail, second.model, second.detail), ..error };
        self.persist(fallback, request, watch).await.map_err(also)
    }

    async fn persist(&self, model: &Model, request: &Request<'_>, watch: Watcher<'_>) -> Result<Completion, Error> {
        let mut tries = 0;
        loop {
            tries += 1;
            watch(Delta::Begin);
            let error = match chat_completions::complete(&self.0, model, request, watch).await {
                Ok(completion) => return Ok(completion),
                Err(error) => Error { model: model.name.clone(), ..error },
            };
            tracing::warn!(model = model.name, kind = ?error.kind, detail = error.detail, tries, "a model call failed");
            if error.kind != Kind::Unavailable || tries == MOST_TRIES {
                return Err(error);
            }
            tokio::time::sleep(error.retry_after.unwrap_or_else(|| backoff::after(tries))).await;
        }
    }
}
