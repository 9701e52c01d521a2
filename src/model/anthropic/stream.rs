//! Puts a streamed answer together from its content blocks.

use std::collections::BTreeMap;

use serde_json::Value;

use super::PREFIX_FIELD;
use crate::config::Model;
use crate::model::answer::{self, AnswerSize, non_empty_str};
use crate::model::parts::{self, Part};
use crate::model::transport::{StreamAssembler, StreamStage};
use crate::model::{
    AssistantMessage, Completion, Delta, DeltaHandler, Error, ModelErrorKind, ToolCall, Usage,
};

const USAGE_FIELDS: [&str; 4] = [
    "input_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "output_tokens",
];

/// The state of one streamed answer.
pub struct Assembler {
    message: AssistantMessage,
    blocks: BTreeMap<u64, Value>,
    size: AnswerSize,
    token_counts: [u64; USAGE_FIELDS.len()],
    stop_reason: Option<String>,
    has_ended: bool,
}

impl Assembler {
    pub fn new(model: &Model, prefix: String) -> Self {
        let mut message = answer::empty(model);
        message.opaque.insert(PREFIX_FIELD.into(), prefix.into());
        Self {
            message,
            blocks: BTreeMap::new(),
            size: AnswerSize::default(),
            token_counts: [0; _],
            stop_reason: None,
            has_ended: false,
        }
    }

    /// Counts are totals, and an event may leave some out.
    fn update_usage(&mut self, usage: &Value, on_delta: DeltaHandler) {
        if !usage.is_object() {
            return;
        }
        for (count, field) in self.token_counts.iter_mut().zip(USAGE_FIELDS) {
            if let Some(reported @ 1..) = usage[field].as_u64() {
                *count = reported;
            }
        }
        let [input, cache_written, cached, output] = self.token_counts;
        on_delta(Delta::Usage(Usage {
            input: input.saturating_add(cache_written),
            cached,
            cache_written,
            output,
        }));
    }

    fn start_block(&mut self, index: u64, block: &Value, on_delta: DeltaHandler) {
        if let Some(text) = non_empty_str(&block["text"]) {
            self.size.text_bytes += text.len();
            on_delta(Delta::Text(text));
        }
        if block.is_object() {
            self.size.other_bytes += block.to_string().len();
            self.blocks.insert(index, block.clone());
        }
    }

    fn extend_block(
        &mut self,
        index: u64,
        delta: &Value,
        on_delta: DeltaHandler,
    ) -> Result<(), Error> {
        for field in ["text", "thinking", "partial_json", "signature"] {
            let Some(piece) = non_empty_str(&delta[field]) else {
                continue;
            };
            let block = self
                .blocks
                .get_mut(&index)
                .ok_or_else(|| Error::new(ModelErrorKind::Unavailable, "the answer was garbled"))?;
            answer::append_text(&mut block[field], piece);
            match field {
                "text" => {
                    self.size.text_bytes += piece.len();
                    on_delta(Delta::Text(piece));
                }
                "signature" => self.size.other_bytes += piece.len(),
                _ => {
                    self.size.other_bytes += piece.len();
                    on_delta(Delta::Hidden(piece));
                }
            }
        }
        Ok(())
    }
}

fn to_part(block: Value) -> Option<Part> {
    let field = |name: &str| block[name].as_str().unwrap_or_default().to_owned();
    match block["type"].as_str()? {
        "text" => Some(Part::Text(field("text"), Value::Null)),
        "thinking" | "redacted_thinking" => Some(Part::Thought(block)),
        "tool_use" => {
            let arguments = if let Some(streamed) = non_empty_str(&block["partial_json"]) {
                streamed.to_owned()
            } else if block["input"].is_object() {
                block["input"].to_string()
            } else {
                String::new()
            };
            let call = ToolCall::new(field("id"), field("name"), arguments);
            Some(Part::Call(call, Value::Null))
        }
        _ => None,
    }
}

impl StreamAssembler for Assembler {
    fn add(&mut self, event: &Value, on_delta: DeltaHandler) -> Result<(), Error> {
        if !event["error"].is_null() {
            return Err(Error::from_stream_event(event));
        }
        let index = event["index"].as_u64().unwrap_or_default();
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.update_usage(&event["message"]["usage"], on_delta),
            "content_block_start" => self.start_block(index, &event["content_block"], on_delta),
            "content_block_delta" => self.extend_block(index, &event["delta"], on_delta)?,
            // `message` is a whole answer that was not streamed.
            "message_delta" | "message" => {
                for (index, block) in (0..).zip(event["content"].as_array().into_iter().flatten()) {
                    self.start_block(index, block, on_delta);
                }
                self.update_usage(&event["usage"], on_delta);
                let delta = event.get("delta").unwrap_or(event);
                if let Some(reason) = non_empty_str(&delta["stop_reason"]) {
                    self.stop_reason = Some(reason.into());
                }
            }
            "message_stop" => self.has_ended = true,
            _ => {}
        }

        let calls = self
            .blocks
            .values()
            .filter(|block| block["type"] == "tool_use");
        self.size.check(calls.count())
    }

    fn stage(&self) -> StreamStage {
        if self.has_ended {
            StreamStage::Ended
        } else if self.stop_reason.is_some() {
            StreamStage::Answered
        } else {
            StreamStage::Answering
        }
    }

    fn finish(self) -> Result<Completion, Error> {
        let ends_without_reason = self.has_ended && !self.blocks.is_empty();
        if self.stop_reason.is_none() && !ends_without_reason {
            return Err(answer::incomplete_error());
        }
        let reason = self.stop_reason.unwrap_or_default();
        match reason.as_str() {
            "refusal" => Err(Error::new(ModelErrorKind::Filtered, &reason)),
            "model_context_window_exceeded" => Err(Error::new(ModelErrorKind::Overflow, &reason)),
            "schema_enforcement_failed" => Err(Error::new(ModelErrorKind::Unavailable, &reason)),
            _ => {
                let parts = self.blocks.into_values().filter_map(to_part).collect();
                answer::complete(parts::join(self.message, parts), reason == "max_tokens")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::test_model;
    use crate::model::tests::{SeenDeltas, assemble_events};

    fn assemble(events: &[Value]) -> (Result<Completion, ModelErrorKind>, SeenDeltas) {
        assemble_events(
            Assembler::new(&test_model("provider = 'anthropic'"), String::new()),
            events,
        )
    }

    fn start(index: u8, block: Value) -> Value {
        json!({"type": "content_block_start", "index": index, "content_block": block})
    }

    fn delta(index: u8, field: &str, piece: &str) -> Value {
        json!({"type": "content_block_delta", "index": index, "delta": {field: piece}})
    }

    fn stop(reason: &str) -> Value {
        json!({
            "type": "message_delta",
            "delta": {"stop_reason": reason},
            "usage": {"output_tokens": 31},
        })
    }

    #[test]
    fn blocks_grow_by_their_deltas_and_usage_is_a_total() {
        let usage = json!({
            "input_tokens": 4,
            "cache_creation_input_tokens": 6,
            "cache_read_input_tokens": 70,
            "output_tokens": 1,
        });
        let (completion, seen) = assemble(&[
            json!({"type": "message_start", "message": {"usage": usage}}),
            start(0, json!({"type": "thinking", "thinking": ""})),
            delta(0, "thinking", "plan"),
            delta(0, "signature", "seal"),
            start(1, json!({"type": "text", "text": "h"})),
            delta(1, "text", "i"),
            json!({"type": "something_new"}),
            start(
                2,
                json!({"type": "tool_use", "id": "a", "name": "t", "input": {}}),
            ),
            delta(2, "partial_json", "{\"k\""),
            delta(2, "partial_json", ":1}"),
            start(
                3,
                json!({"type": "tool_use", "id": "b", "name": "t", "input": {}}),
            ),
            delta(3, "partial_json", ""),
            stop("tool_use"),
        ]);
        let message = completion.unwrap().message;
        let arguments: Vec<_> = message.calls.iter().map(|call| &call.arguments).collect();
        assert_eq!(arguments, ["{\"k\":1}", "{}"]);
        assert_eq!(
            [message.text, seen.text, seen.hidden],
            ["hi", "hi", "plan{\"k\":1}"]
        );
        assert_eq!(
            seen.usage,
            Usage {
                input: 10,
                cached: 70,
                cache_written: 6,
                output: 31
            }
        );
    }

    #[test]
    fn only_a_normal_ending_gives_an_answer() {
        let text = start(0, json!({"type": "text", "text": "hi"}));
        let call = start(0, json!({"type": "tool_use"}));
        let error = |kind| json!({"type": "error", "error": {"type": kind, "message": "m"}});
        let cases = [
            (&text, stop("end_turn"), Ok(false)),
            (&text, json!({"type": "message_stop"}), Ok(false)),
            (&text, stop("max_tokens"), Ok(true)),
            (&call, stop("max_tokens"), Err(ModelErrorKind::CutOff)),
            (&text, stop("refusal"), Err(ModelErrorKind::Filtered)),
            (
                &text,
                stop("model_context_window_exceeded"),
                Err(ModelErrorKind::Overflow),
            ),
            (
                &call,
                delta(0, "partial_json", "{"),
                Err(ModelErrorKind::Unavailable),
            ),
            (
                &text,
                delta(7, "text", "stray"),
                Err(ModelErrorKind::Unavailable),
            ),
            (
                &text,
                error("overloaded_error"),
                Err(ModelErrorKind::Unavailable),
            ),
            (
                &text,
                error("invalid_request_error"),
                Err(ModelErrorKind::Rejected),
            ),
            (
                &text,
                delta(0, "text", &"x".repeat(answer::MAX_TEXT_BYTES)),
                Err(ModelErrorKind::Rejected),
            ),
            (
                &json!(1),
                json!({"type": "message", "content": [7], "stop_reason": "end_turn"}),
                Ok(false),
            ),
        ];
        for (number, (first, last, expected)) in cases.into_iter().enumerate() {
            assert_eq!(
                assemble(&[first.clone(), last])
                    .0
                    .map(|completion| completion.cut_off),
                expected,
                "case {number}"
            );
        }
    }
}
