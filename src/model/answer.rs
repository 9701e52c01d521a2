//! What the three wire formats share in reading a model's answer: size limits, a record of which
//! model wrote it, and the last checks.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::{AssistantMessage, Completion, Error, ModelErrorKind, Usage};
use crate::base::random;
use crate::base::secret::redact;
use crate::config::Model;

pub const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_OTHER_BYTES: usize = 2 << 20;
const MAX_CALLS: usize = 64;
/// The opaque field that identifies the model that wrote an answer.
const ORIGIN_FIELD: &str = "origin";

/// How large an answer has grown.
#[derive(Default)]
pub struct AnswerSize {
    pub text_bytes: usize,
    /// Everything else that is kept, such as reasoning and the arguments of calls.
    pub other_bytes: usize,
}

impl AnswerSize {
    /// Fails if the answer is too large, or has too many tool calls.
    pub fn check(&self, calls: usize) -> Result<(), Error> {
        if self.text_bytes > MAX_TEXT_BYTES
            || self.other_bytes > MAX_OTHER_BYTES
            || calls > MAX_CALLS
        {
            return Err(Error::new(
                ModelErrorKind::Rejected,
                "the answer went on without end",
            ));
        }
        Ok(())
    }
}

/// Identifies a model. Its name is not enough: after a reload that may stand for another provider.
pub fn origin(model: &Model) -> String {
    random::fingerprint(&format!(
        "{} {}{} {}",
        model.name,
        model.endpoint.base_url,
        model.api.path(),
        model.model
    ))
}

/// An answer without content, marked as written by `model`.
pub fn empty(model: &Model) -> AssistantMessage {
    let mut opaque = Map::new();
    opaque.insert(ORIGIN_FIELD.into(), origin(model).into());
    AssistantMessage {
        model: model.name.clone(),
        opaque,
        ..AssistantMessage::default()
    }
}

pub fn is_written_by(answer: &AssistantMessage, model: &Model) -> bool {
    answer
        .opaque
        .get(ORIGIN_FIELD)
        .is_some_and(|known| *known == origin(model))
}

pub fn non_empty_str(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Appends `piece` to a JSON string. Any other value is replaced by it.
pub fn append_text(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}

/// Reads the usage of both of OpenAI's formats, whose input includes what was cached.
pub fn openai_usage(usage: &Value) -> Option<Usage> {
    let largest_at = |pointers: &[&str]| {
        pointers
            .iter()
            .filter_map(|pointer| usage.pointer(pointer)?.as_u64())
            .max()
    };
    let total = largest_at(&["/total_tokens"]);
    let output = largest_at(&["/completion_tokens", "/output_tokens"]).unwrap_or(0);
    let input = largest_at(&["/prompt_tokens", "/input_tokens"])
        .or(total.map(|total| total.saturating_sub(output)))?;
    let cached = largest_at(&[
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cached_tokens",
    ]);
    let cached = cached.unwrap_or(0).min(input);
    let cache_written = largest_at(&[
        "/prompt_tokens_details/cache_write_tokens",
        "/prompt_tokens_details/cache_creation_input_tokens",
        "/input_tokens_details/cache_write_tokens",
        "/cache_creation_input_tokens",
    ]);

    // Some providers count reasoning only in the total.
    Some(Usage {
        input: input - cached,
        cached,
        cache_written: cache_written.unwrap_or(0).min(input - cached),
        output: output.max(total.unwrap_or(0).saturating_sub(input)),
    })
}

/// For a stream that ended before the provider said that the answer was complete.
pub fn incomplete_error() -> Error {
    Error::new(
        ModelErrorKind::Unavailable,
        "the answer ended before it was complete",
    )
}

/// Hides secrets, and gives each call a unique id and arguments, so that it can be run and
/// answered. An answer that was cut off in its calls is an error.
pub fn complete(mut message: AssistantMessage, cut_off: bool) -> Result<Completion, Error> {
    if cut_off && !message.calls.is_empty() {
        return Err(Error::new(ModelErrorKind::CutOff, "length"));
    }
    message.text = redact(&message.text).into_owned();

    let mut ids = HashSet::new();
    for call in &mut message.calls {
        if call.id.is_empty() || ids.contains(&call.id) {
            call.id = format!("call_{}", random::id());
        }
        ids.insert(call.id.clone());
        if call.arguments.trim().is_empty() {
            call.arguments = "{}".into();
        }
        call.mask_secrets();
    }
    Ok(Completion { message, cut_off })
}
