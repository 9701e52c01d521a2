//! Language models: a conversation in words that belong to no provider, and calls that retry what
//! can succeed.

mod answer;
mod anthropic;
mod chat_completions;
mod error;
pub mod expiry;
#[cfg(test)]
pub mod fake;
#[cfg(test)]
mod fuzz;
mod history;
mod images;
pub mod ledger;
mod parts;
mod responses;
#[cfg(test)]
mod tests;
mod transport;
pub mod usage;

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub use self::error::{Error, Kind};
use self::history::Adapted;
use self::images::Pictures;
use self::transport::exchange;
use crate::base::backoff;
use crate::base::http::Clients;
use crate::base::secret::{self, Mask};
use crate::config::{Api, Model, Models};

const MAX_TRIES: u32 = 3;
/// About a minute, for a limit on concurrent calls that another bot on the same key is using up.
const MAX_TRIES_WHEN_THROTTLED: u32 = 8;
const IMAGE_TOKENS: usize = 1500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    Assistant(Assistant),
    ToolResult {
        call: String,
        text: String,
        #[serde(default)]
        failed: bool,
    },
}

/// Read each time a request is built, so that no history holds its bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub file: PathBuf,
    pub media_type: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assistant {
    /// As the model wrote it, with any reasoning tags.
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The name of the model that wrote it.
    pub model: String,
    /// What only that model gets back. To be stored unchanged.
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
    /// The secrets that `arguments` held as the model wrote them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masks: Vec<Mask>,
}

impl ToolCall {
    pub fn new(id: String, name: String, arguments: String) -> Self {
        Self {
            id,
            name,
            arguments,
            ..Self::default()
        }
    }

    /// Makes it fit to be stored and shown, once.
    pub fn mask_secrets(&mut self) {
        (self.arguments, self.masks) = secret::mask(&self.arguments);
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Schema,
}

/// A JSON Schema, kept as text because every request repeats it.
#[derive(Clone, Debug, Serialize)]
pub struct Schema(Box<RawValue>);

impl Schema {
    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}

impl From<Value> for Schema {
    fn from(value: Value) -> Self {
        Self(raw(&value))
    }
}

fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value)
        .expect("wire types have string keys and no failing serializer")
}

pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [&'a ToolSpec],
}

#[derive(Debug, PartialEq)]
pub struct Completion {
    pub message: Assistant,
    /// The provider's output limit ended it.
    pub cut_off: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The input that was not read from a cache.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

/// What can be seen of a call while it runs.
pub enum Delta<'a> {
    /// A try begins, and the text of the one before is void.
    Begin(&'a Model),
    Text(&'a str),
    /// Reasoning, or the arguments of a call.
    Hidden(&'a str),
    /// The total of this try so far, which may yet fail.
    Usage(Usage),
}

pub type Watcher<'a> = &'a (dyn Fn(Delta) + Sync);

/// A cautious guess: a token is about three ASCII characters, or one of any other script.
pub fn estimate_tokens(text: &str) -> usize {
    // Most runs are all ASCII, which is told a word at a time.
    let count = |run: &[u8]| {
        if run.is_ascii() {
            run.len()
        } else {
            run.iter().filter(|byte| byte.is_ascii()).count()
        }
    };
    let ascii: usize = text.as_bytes().chunks(64).map(count).sum();
    ascii.div_ceil(3) + text.chars().count() - ascii
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User {
            text: text.into(),
            images: Vec::new(),
        }
    }

    pub fn estimate_tokens(&self) -> usize {
        4 + match self {
            Self::User { text, images } => estimate_tokens(text) + images.len() * IMAGE_TOKENS,
            Self::ToolResult { text, .. } => estimate_tokens(text),
            Self::Assistant(said) => {
                let arguments = said.calls.iter().map(|call| call.arguments.as_str());
                let reasoning = chat_completions::REASONING_TEXTS
                    .iter()
                    .filter_map(|it| said.opaque.get(*it)?.as_str());
                let texts = arguments.chain(reasoning).chain([said.text.as_str()]);
                texts.map(estimate_tokens).sum::<usize>() + parts::estimate_thoughts(said)
            }
        }
    }
}

pub struct Caller(pub Arc<Clients>);

impl Caller {
    /// Asks `model`, and if that fails, its configured fallback. The answer names the model that
    /// gave it.
    pub async fn complete(
        &self,
        models: &Models,
        model: &Model,
        request: &Request<'_>,
        watch: Watcher<'_>,
    ) -> Result<Completion, Error> {
        #[cfg(test)]
        if let Some(script) = fake::SCRIPT.get() {
            return script(request).await;
        }
        let error = match self.persist(model, request, watch).await {
            Err(error) if error.kind != Kind::Overflow => error,
            outcome => return outcome,
        };
        let Some(fallback) = models.fallback_of(model) else {
            return Err(error);
        };
        let also = |second: Error| Error {
            detail: format!("{}; {}: {}", error.detail, second.model, second.detail),
            ..error
        };
        self.persist(fallback, request, watch).await.map_err(also)
    }

    /// Whether `model` answers at all: one try, and no fallback.
    pub async fn probe(&self, model: &Model) -> Result<(), Error> {
        let request = Request {
            system: "Reply with one word.",
            messages: &[Message::user("Hello")],
            tools: &[],
        };
        let pictures = Pictures::read(model, request.messages).await;
        self.try_once(&Adapted::new(model, &request, &pictures), &|_| {})
            .await
            .map(drop)
    }

    async fn persist(
        &self,
        model: &Model,
        request: &Request<'_>,
        watch: Watcher<'_>,
    ) -> Result<Completion, Error> {
        let pictures = Pictures::read(model, request.messages).await;
        let mut history = Adapted::new(model, request, &pictures);
        let mut tries = 0;
        loop {
            tries += 1;
            watch(Delta::Begin(model));
            let error = match self.try_once(&history, watch).await {
                Ok(completion) => return Ok(completion),
                Err(error) => Error {
                    model: model.name.clone(),
                    ..error
                },
            };
            tracing::warn!(model = model.name, kind = ?error.kind, detail = error.detail, tries, "a model call failed");
            // Sealed reasoning can lapse unseen, as with a change of account, and would then fail
            // every later turn.
            if error.refuses_reasoning() && tries < MAX_TRIES && history.disown() {
                continue;
            }
            let waits_it_out =
                error.is_throttled && error.retry_after.is_none() && model.fallback.is_none();
            if error.kind != Kind::Unavailable
                || tries
                    >= if waits_it_out {
                        MAX_TRIES_WHEN_THROTTLED
                    } else {
                        MAX_TRIES
                    }
            {
                return Err(error);
            }
            tokio::time::sleep(error.retry_after.unwrap_or_else(|| backoff::after(tries))).await;
        }
    }

    async fn try_once(
        &self,
        history: &Adapted<'_>,
        watch: Watcher<'_>,
    ) -> Result<Completion, Error> {
        let (clients, model) = (&self.0, history.model);
        match model.api {
            Api::ChatCompletions => {
                let assembly = chat_completions::Assembly::new(model);
                exchange(
                    clients,
                    model,
                    chat_completions::body(history),
                    assembly,
                    watch,
                )
                .await
            }
            Api::Responses => {
                exchange(
                    clients,
                    model,
                    responses::body(history),
                    responses::Assembly::new(model),
                    watch,
                )
                .await
            }
            Api::Anthropic => {
                let (body, prefix) = anthropic::body(history);
                exchange(
                    clients,
                    model,
                    body,
                    anthropic::Assembly::new(model, prefix),
                    watch,
                )
                .await
            }
        }
    }
}
