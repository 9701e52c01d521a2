//! What holds for an answer in any format: its bounds, its origin and its last checks.

use serde_json::Value;

use super::{Assistant, Completion, Error, Kind, Usage};
use crate::base::random;
use crate::base::secret::redact;
use crate::config::Model;

pub const LONGEST_TEXT: usize = 256 << 10;
const LONGEST_REST: usize = 2 << 20;
const MAX_CALLS: usize = 64;
const ORIGIN: &str = "origin";

/// Bytes of text, and of everything else that is kept of an answer.
#[derive(Default)]
pub struct Size {
    pub text: usize,
    pub rest: usize,
}

impl Size {
    pub fn check(&self, calls: usize) -> Result<(), Error> {
        if self.text > LONGEST_TEXT || self.rest > LONGEST_REST || calls > MAX_CALLS {
            return Err(Error::new(Kind::Rejected, "the answer went on without end"));
        }
        Ok(())
    }
}

/// A name is not enough: after a reload it may stand for another provider.
fn origin(model: &Model) -> String {
    random::fingerprint(&format!(
        "{} {}{} {}",
        model.name,
        model.endpoint.base_url,
        model.api.path(),
        model.model
    ))
}

pub fn blank(model: &Model) -> Assistant {
    let opaque = [(ORIGIN.to_owned(), origin(model).into())]
        .into_iter()
        .collect();
    Assistant {
        model: model.name.clone(),
        opaque,
        ..Assistant::default()
    }
}

pub fn is_by(said: &Assistant, model: &Model) -> bool {
    said.opaque
        .get(ORIGIN)
        .is_some_and(|known| *known == origin(model))
}

pub fn text_of(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub fn extend(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}

/// Reads the usage of both of OpenAI's formats, whose input includes what was cached.
pub fn openai_usage(usage: &Value) -> Option<Usage> {
    let find = |places: &[&str]| {
        places
            .iter()
            .filter_map(|place| usage.pointer(place)?.as_u64())
            .max()
    };
    let total = find(&["/total_tokens"]);
    let output = find(&["/completion_tokens", "/output_tokens"]).unwrap_or(0);
    let input = find(&["/prompt_tokens", "/input_tokens"])
        .or(total.map(|total| total.saturating_sub(output)))?;
    let cached = find(&[
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
        "/prompt_cache_hit_tokens",
        "/cached_tokens",
    ]);
    let cached = cached.unwrap_or(0).min(input);
    // Some providers count reasoning only in the total.
    Some(Usage {
        input: input - cached,
        cached,
        output: output.max(total.unwrap_or(0).saturating_sub(input)),
    })
}

pub fn broken_off() -> Error {
    Error::new(Kind::Unavailable, "the answer ended before it was complete")
}

/// Hides secrets, and makes each call fit to be run and answered.
pub fn complete(mut message: Assistant, cut_off: bool) -> Result<Completion, Error> {
    if cut_off && !message.calls.is_empty() {
        return Err(Error::new(Kind::CutOff, "length"));
    }
    message.text = redact(&message.text).into_owned();
    for position in 0..message.calls.len() {
        let taken = message.calls[..position]
            .iter()
            .any(|earlier| earlier.id == message.calls[position].id);
        let call = &mut message.calls[position];
        if call.id.is_empty() || taken {
            call.id = format!("call_{}", random::id());
        }
        if call.arguments.trim().is_empty() {
            call.arguments = "{}".into();
        }
        call.mask_secrets();
    }
    Ok(Completion { message, cut_off })
}
