//! Puts a streamed answer together from its blocks. Pure.

use std::collections::BTreeMap;

use serde_json::Value;

use super::PREFIX;
use crate::config::Model;
use crate::model::answer::{self, Size, text_of};
use crate::model::parts::{self, Part};
use crate::model::transport::{Assemble, Stage};
use crate::model::{Assistant, Completion, Delta, Error, Kind, ToolCall, Usage, Watcher};

const COUNTS: [&str; 4] = [
    "input_tokens",
    "cache_creation_input_tokens",
    "cache_read_input_tokens",
    "output_tokens",
];

pub struct Assembly {
    message: Assistant,
    blocks: BTreeMap<u64, Value>,
    size: Size,
    counts: [u64; COUNTS.len()],
    stop_reason: Option<String>,
    is_over: bool,
}

impl Assembly {
    pub fn new(model: &Model, prefix: String) -> Self {
        let mut message = answer::blank(model);
        message.opaque.insert(PREFIX.into(), prefix.into());
        Self {
            message,
            blocks: BTreeMap::new(),
            size: Size::default(),
            counts: [0; _],
            stop_reason: None,
            is_over: false,
        }
    }

    /// Counts are totals, and an event may leave some out.
    fn count(&mut self, usage: &Value, watch: Watcher) {
        if usage.is_object() {
            for (count, field) in self.counts.iter_mut().zip(COUNTS) {
                *count = usage[field]
                    .as_u64()
                    .filter(|count| *count > 0)
                    .unwrap_or(*count);
            }
            let [input, written, cached, output] = self.counts;
            watch(Delta::Usage(Usage {
                input: input.saturating_add(written),
                cached,
                output,
            }));
        }
    }

    fn start(&mut self, index: u64, block: &Value, watch: Watcher) {
        if let Some(text) = text_of(&block["text"]) {
            self.size.text += text.len();
            watch(Delta::Text(text));
        }
        if block.is_object() {
            self.size.rest += block.to_string().len();
            self.blocks.insert(index, block.clone());
        }
    }

    fn extend(&mut self, index: u64, delta: &Value, watch: Watcher) -> Result<(), Error> {
        for field in ["text", "thinking", "partial_json", "signature"] {
            let Some(piece) = text_of(&delta[field]) else {
                continue;
            };
            let block = self
                .blocks
                .get_mut(&index)
                .ok_or_else(|| Error::new(Kind::Unavailable, "the answer was garbled"))?;
            answer::extend(&mut block[field], piece);
            *if field == "text" {
                &mut self.size.text
            } else {
                &mut self.size.rest
            } += piece.len();
            match field {
                "text" => watch(Delta::Text(piece)),
                "signature" => {}
                _ => watch(Delta::Hidden(piece)),
            }
        }
        Ok(())
    }
}

fn part(block: Value) -> Option<Part> {
    let field = |name: &str| block[name].as_str().unwrap_or_default().to_owned();
    match block["type"].as_str()? {
        "text" => Some(Part::Text(field("text"), Value::Null)),
        "thinking" | "redacted_thinking" => Some(Part::Thought(block)),
        "tool_use" => {
            let whole = || {
                block
                    .get("input")
                    .filter(|input| input.is_object())
                    .map(Value::to_string)
            };
            let arguments = text_of(&block["partial_json"])
                .map(String::from)
                .or_else(whole)
                .unwrap_or_default();
            Some(Part::Call(
                ToolCall::new(field("id"), field("name"), arguments),
                Value::Null,
            ))
        }
        _ => None,
    }
}

impl Assemble for Assembly {
    fn add(&mut self, event: &Value, watch: Watcher) -> Result<(), Error> {
        if !event["error"].is_null() {
            return Err(Error::in_stream(event));
        }
        let index = event["index"].as_u64().unwrap_or_default();
        match event["type"].as_str().unwrap_or_default() {
            "message_start" => self.count(&event["message"]["usage"], watch),
            "content_block_start" => self.start(index, &event["content_block"], watch),
            "content_block_delta" => self.extend(index, &event["delta"], watch)?,
            "message_delta" | "message" => {
                for (index, block) in (0..).zip(event["content"].as_array().into_iter().flatten()) {
                    self.start(index, block, watch);
                }
                self.count(&event["usage"], watch);
                let reason = text_of(&event.get("delta").unwrap_or(event)["stop_reason"]);
                self.stop_reason = reason.map(String::from).or(self.stop_reason.take());
            }
            "message_stop" => self.is_over = true,
            _ => {}
        }
        self.size.check(
            self.blocks
                .values()
                .filter(|block| block["type"] == "tool_use")
                .count(),
        )
    }

    fn stage(&self) -> Stage {
        match self.stop_reason {
            _ if self.is_over => Stage::Over,
            Some(_) => Stage::Epilogue,
            None => Stage::Open,
        }
    }

    fn finish(self) -> Result<Completion, Error> {
        let reason = self.stop_reason.ok_or_else(answer::broken_off)?;
        let kind = match reason.as_str() {
            "refusal" => Kind::Filtered,
            "model_context_window_exceeded" => Kind::Overflow,
            "schema_enforcement_failed" => Kind::Unavailable,
            _ => {
                let parts = self.blocks.into_values().filter_map(part).collect();
                return answer::complete(parts::join(self.message, parts), reason == "max_tokens");
            }
        };
        Err(Error::new(kind, &reason))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::test_model;
    use crate::model::tests::{Seen, run};

    fn assemble(events: &[Value]) -> (Result<Completion, Kind>, Seen) {
        run(
            Assembly::new(&test_model("provider = 'anthropic'"), String::new()),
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
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 31}})
    }

    #[test]
    fn blocks_grow_by_their_deltas_and_usage_is_a_total() {
        let usage = json!({"input_tokens": 4, "cache_creation_input_tokens": 6, "cache_read_input_tokens": 70, "output_tokens": 1});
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
        assert_eq!(
            message
                .calls
                .iter()
                .map(|call| &call.arguments)
                .collect::<Vec<_>>(),
            ["{\"k\":1}", "{}"]
        );
        assert_eq!(
            [message.text, seen.text, seen.hidden],
            ["hi", "hi", "plan{\"k\":1}"]
        );
        assert_eq!(
            seen.usage,
            Usage {
                input: 10,
                cached: 70,
                output: 31
            }
        );
    }

    #[test]
    fn only_a_proper_ending_is_an_answer() {
        let (text, call) = (
            start(0, json!({"type": "text", "text": "hi"})),
            start(0, json!({"type": "tool_use"})),
        );
        let error = |kind| json!({"type": "error", "error": {"type": kind, "message": "m"}});
        let cases = [
            (&text, stop("end_turn"), Ok(false)),
            (&text, stop("max_tokens"), Ok(true)),
            (&call, stop("max_tokens"), Err(Kind::CutOff)),
            (&text, stop("refusal"), Err(Kind::Filtered)),
            (
                &text,
                stop("model_context_window_exceeded"),
                Err(Kind::Overflow),
            ),
            (&call, delta(0, "partial_json", "{"), Err(Kind::Unavailable)),
            (&text, delta(7, "text", "stray"), Err(Kind::Unavailable)),
            (&text, error("overloaded_error"), Err(Kind::Unavailable)),
            (&text, error("invalid_request_error"), Err(Kind::Rejected)),
            (
                &text,
                delta(0, "text", &"x".repeat(answer::LONGEST_TEXT)),
                Err(Kind::Rejected),
            ),
            (
                &json!(1),
                json!({"type": "message", "content": [7], "stop_reason": "end_turn"}),
                Ok(false),
            ),
        ];
        for (number, (first, last, expected)) in cases.into_iter().enumerate() {
            assert_eq!(
                assemble(&[first.clone(), last]).0.map(|it| it.cut_off),
                expected,
                "case {number}"
            );
        }
    }
}
