//! Answers that are a sequence of thoughts, texts and calls, and must go back in that order.
//!
//! Texts and calls are stored once, in the message. An opaque layout holds the thoughts and points
//! at the rest.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::history::Said;
use super::{Assistant, ToolCall, estimate_tokens};
use crate::base::secret::redact;

const LAYOUT: &str = "layout";

/// The `Value` of a text or a call holds the provider's other fields of it, or is null.
pub enum Part {
    Thought(Value),
    Text(String, Value),
    Call(ToolCall, Value),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Slot {
    Thought(Value),
    Text(Range<usize>, Value),
    Call(Value),
}

/// Fills a blank `message`.
pub fn join(mut message: Assistant, mut parts: Vec<Part>) -> Assistant {
    parts.retain(|part| !matches!(part, Part::Text(text, _) if text.trim().is_empty()));
    // Providers refuse a thought that leads to nothing.
    while parts
        .pop_if(|part| matches!(part, Part::Thought(_)))
        .is_some()
    {}
    let slots = parts.into_iter().map(|part| match part {
        Part::Thought(thought) => Slot::Thought(thought),
        Part::Text(text, fields) => {
            if !message.text.is_empty() {
                message.text.push_str("\n\n");
            }
            let start = message.text.len();
            message.text.push_str(&redact(&text));
            Slot::Text(start..message.text.len(), fields)
        }
        Part::Call(call, fields) => {
            message.calls.push(call);
            Slot::Call(fields)
        }
    });
    let layout = json!(slots.collect::<Vec<_>>());
    // A sealed thought cannot be edited, so one that holds a secret is not kept.
    let stored = layout.to_string();
    if redact(&stored) == stored {
        message.opaque.insert(LAYOUT.into(), layout);
    }
    message
}

/// The parts as they came if `said` is the model's own and unchanged, and else only its text and
/// calls.
pub fn split(said: &Said) -> Vec<Part> {
    as_they_came(said)
        .filter(|parts| !parts.is_empty())
        .unwrap_or_else(|| {
            let text =
                (!said.text.trim().is_empty()).then(|| Part::Text(said.text.into(), Value::Null));
            text.into_iter()
                .chain(
                    said.calls
                        .iter()
                        .map(|call| Part::Call(call.clone(), Value::Null)),
                )
                .collect()
        })
}

fn as_they_came(said: &Said) -> Option<Vec<Part>> {
    let slots = Vec::<Slot>::deserialize(said.opaque?.get(LAYOUT)?).ok()?;
    let (mut calls, mut end) = (said.calls.iter(), 0);
    let parts = slots.into_iter().map(|slot| match slot {
        Slot::Thought(thought) => Some(Part::Thought(thought)),
        Slot::Text(range, fields) => {
            end = range.end;
            Some(Part::Text(said.text.get(range)?.into(), fields))
        }
        Slot::Call(fields) => Some(Part::Call(calls.next()?.clone(), fields)),
    });
    let parts = parts.collect::<Option<_>>()?;
    (end == said.text.len() && calls.next().is_none()).then_some(parts)
}

/// A seal is the reasoning in base64, so its length is a fair guide even when the text is left out.
pub fn estimate_thoughts(said: &Assistant) -> usize {
    let slots = said
        .opaque
        .get(LAYOUT)
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    slots
        .filter_map(|slot| slot.get("thought"))
        .map(|thought| estimate_tokens(&thought.to_string()) / 2)
        .sum()
}
