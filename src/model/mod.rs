//! Language models: a conversation in types that belong to no provider, a client that sends it in
//! each provider's wire format, and the ledger of what that costs.

mod adapt;
mod answer;
mod anthropic;
mod body;
mod chat_completions;
mod client;
mod error;
pub mod expiry;
#[cfg(test)]
pub mod fake;
#[cfg(test)]
mod fuzz;
mod images;
pub mod ledger;
pub mod markup;
mod parts;
mod quirks;
mod responses;
mod schema;
mod speech;
#[cfg(test)]
mod tests;
mod transport;
pub mod usage;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub use self::client::ModelClient;
pub use self::error::{Error, ModelErrorKind};
use crate::base::secret::{self, Mask};
use crate::config::Model;

/// What an image is estimated to cost.
const IMAGE_TOKENS: usize = 1500;
/// What a message is estimated to cost beyond its content.
const MESSAGE_OVERHEAD_TOKENS: usize = 4;

/// One message of a conversation with a model, as it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
    },
    Assistant(AssistantMessage),
    ToolResult {
        /// The id of the call that it answers.
        call: String,
        text: String,
        #[serde(default)]
        failed: bool,
    },
}

/// An image in a message. Its file is read for each request, so that no history holds its bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub file: PathBuf,
    pub media_type: String,
}

/// A model's answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct AssistantMessage {
    /// As the model wrote it, with any reasoning tags.
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The name of the model that wrote it.
    pub model: String,
    /// Data that only that model gets back, such as its reasoning. It must be stored unchanged.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub opaque: Map<String, Value>,
}

/// A model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON, if the model got it right.
    pub arguments: String,
    /// Data that only the model that made the call gets back.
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

    /// Hides the secrets in the arguments, so that they can be stored and shown. A second call
    /// would lose the masks.
    pub fn mask_secrets(&mut self) {
        let (arguments, masks) = secret::mask(&self.arguments);
        self.arguments = arguments;
        self.masks = masks;
    }
}

/// A tool as it is described to a model.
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
        Self(to_raw_json(&value))
    }
}

fn to_raw_json(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value)
        .expect("wire types have string keys and no failing serializer")
}

/// What a model is asked.
pub struct Request<'a> {
    pub system: &'a str,
    pub messages: &'a [Message],
    pub tools: &'a [&'a ToolSpec],
}

impl Request<'_> {
    pub fn estimate_tokens(&self) -> usize {
        let tools: usize = self
            .tools
            .iter()
            .map(|tool| {
                estimate_tokens(tool.parameters.text()) + estimate_tokens(&tool.description)
            })
            .sum();
        let messages: usize = self.messages.iter().map(Message::estimate_tokens).sum();
        tools + messages + estimate_tokens(self.system)
    }
}

/// The result of a call that succeeded.
#[derive(Debug, PartialEq)]
pub struct Completion {
    pub message: AssistantMessage,
    /// The provider's output limit ended it.
    pub cut_off: bool,
}

/// The tokens that a call used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The input that was not read from a cache.
    pub input: u64,
    pub cached: u64,
    /// The part of `input` that was written to a cache.
    #[serde(default)]
    pub cache_written: u64,
    pub output: u64,
}

/// What can be seen of a call while it runs.
pub enum Delta<'a> {
    /// An attempt begins. Any text from the one before is to be discarded.
    Begin(&'a Model),
    Text(&'a str),
    /// Reasoning, or the arguments of a call.
    Hidden(&'a str),
    /// The total of this attempt so far, which may yet fail.
    Usage(Usage),
}

/// Is called with each [`Delta`] of a call.
pub type DeltaHandler<'a> = &'a (dyn Fn(Delta) + Sync);

/// A cautious guess: a token is about three ASCII characters, or one of any other script.
pub fn estimate_tokens(text: &str) -> usize {
    // Most chunks are all ASCII, which `is_ascii` checks a machine word at a time.
    let count_ascii = |chunk: &[u8]| {
        if chunk.is_ascii() {
            chunk.len()
        } else {
            chunk.iter().filter(|byte| byte.is_ascii()).count()
        }
    };
    let ascii: usize = text.as_bytes().chunks(64).map(count_ascii).sum();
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
        let content = match self {
            Self::User { text, images } => estimate_tokens(text) + images.len() * IMAGE_TOKENS,
            Self::ToolResult { text, .. } => estimate_tokens(text),
            Self::Assistant(answer) => {
                let arguments = answer.calls.iter().map(|call| call.arguments.as_str());
                let reasoning = chat_completions::REASONING_TEXT_FIELDS
                    .iter()
                    .filter_map(|field| answer.opaque.get(*field)?.as_str());
                let texts = arguments.chain(reasoning).chain([answer.text.as_str()]);
                texts.map(estimate_tokens).sum::<usize>() + parts::estimate_thought_tokens(answer)
            }
        };
        MESSAGE_OVERHEAD_TOKENS + content
    }
}
