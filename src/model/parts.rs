//! Answers that are a sequence of thoughts, texts and calls, and must be sent back in that order.
//!
//! Texts and calls are stored once, in the message. A *layout* among its opaque fields holds the
//! thoughts, and says where the texts and calls go.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::adapt::AdaptedAnswer;
use super::{AssistantMessage, ToolCall, estimate_tokens};
use crate::base::secret::redact;

const LAYOUT_FIELD: &str = "layout";

/// One part of an answer. The `Value` of a text or a call holds the other fields that the provider
/// sent with it, or is null.
pub enum Part {
    Thought(Value),
    Text(String, Value),
    Call(ToolCall, Value),
}

/// How the layout stores a [`Part`]. A text is a range of the message's text, and a call is the
/// message's next call.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LayoutSlot {
    Thought(Value),
    Text(Range<usize>, Value),
    Call(Value),
}

/// Fills an empty `message` from its parts.
pub fn join(mut message: AssistantMessage, mut parts: Vec<Part>) -> AssistantMessage {
    parts.retain(|part| !matches!(part, Part::Text(text, _) if text.trim().is_empty()));
    // Providers refuse a thought that leads to nothing.
    while let Some(Part::Thought(_)) = parts.last() {
        parts.pop();
    }

    let mut slots = Vec::new();
    for part in parts {
        match part {
            Part::Thought(thought) => slots.push(LayoutSlot::Thought(thought)),
            Part::Text(text, fields) => {
                if !message.text.is_empty() {
                    message.text.push_str("\n\n");
                }
                let start = message.text.len();
                message.text.push_str(&redact(&text));
                slots.push(LayoutSlot::Text(start..message.text.len(), fields));
            }
            Part::Call(call, fields) => {
                message.calls.push(call);
                slots.push(LayoutSlot::Call(fields));
            }
        }
    }

    let layout = json!(slots);
    // A signed thought cannot be edited, so one that holds a secret is not kept.
    let stored = layout.to_string();
    if redact(&stored) == stored {
        message.opaque.insert(LAYOUT_FIELD.into(), layout);
    }
    message
}

/// The original parts, if the answer is the model's own and unchanged. Otherwise only its text and
/// calls.
pub fn split(answer: &AdaptedAnswer) -> Vec<Part> {
    if let Some(parts) = original_parts(answer)
        && !parts.is_empty()
    {
        return parts;
    }
    let mut parts = Vec::new();
    if !answer.text.trim().is_empty() {
        parts.push(Part::Text(answer.text.to_string(), Value::Null));
    }
    for call in &answer.calls {
        parts.push(Part::Call(call.clone(), Value::Null));
    }
    parts
}

/// `None` if there is no layout, or it no longer matches the answer's text and calls.
fn original_parts(answer: &AdaptedAnswer) -> Option<Vec<Part>> {
    let slots = Vec::<LayoutSlot>::deserialize(answer.opaque?.get(LAYOUT_FIELD)?).ok()?;
    let mut calls = answer.calls.iter();
    let mut text_end = 0;
    let mut parts = Vec::new();
    for slot in slots {
        let part = match slot {
            LayoutSlot::Thought(thought) => Part::Thought(thought),
            LayoutSlot::Text(range, fields) => {
                text_end = range.end;
                Part::Text(answer.text.get(range)?.into(), fields)
            }
            LayoutSlot::Call(fields) => Part::Call(calls.next()?.clone(), fields),
        };
        parts.push(part);
    }
    let covers_everything = text_end == answer.text.len() && calls.len() == 0;
    covers_everything.then_some(parts)
}

/// A thought's signature is the reasoning in base64, so its length is a fair guide even when the
/// text is left out.
pub fn estimate_thought_tokens(answer: &AssistantMessage) -> usize {
    let Some(Value::Array(slots)) = answer.opaque.get(LAYOUT_FIELD) else {
        return 0;
    };
    slots
        .iter()
        .filter_map(|slot| slot.get("thought"))
        .map(|thought| estimate_tokens(&thought.to_string()) / 2)
        .sum()
}
