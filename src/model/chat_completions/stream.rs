//! Puts a streamed answer together, allowing for what providers are known to get wrong.

use serde_json::Value;

use super::REASONING_TEXT_FIELDS;
use crate::base::secret::redact;
use crate::config::{Model, Vendor};
use crate::model::answer::{self, AnswerSize, non_empty_str};
use crate::model::transport::{StreamAssembler, StreamStage};
use crate::model::{
    AssistantMessage, Completion, Delta, DeltaHandler, Error, ModelErrorKind, ToolCall,
};

/// The state of one streamed answer.
pub struct Assembler {
    message: AssistantMessage,
    /// The `index` under which each call was streamed.
    call_indexes: Vec<Option<u64>>,
    size: AnswerSize,
    finish_reason: Option<String>,
    /// MiniMax may repeat all of its reasoning so far in each piece.
    repeats_reasoning: bool,
}

impl Assembler {
    pub fn new(model: &Model) -> Self {
        Self {
            message: answer::empty(model),
            call_indexes: Vec::new(),
            size: AnswerSize::default(),
            finish_reason: None,
            repeats_reasoning: model.vendor == Vendor::MiniMax,
        }
    }

    fn add_reasoning(&mut self, delta: &Value, on_delta: DeltaHandler) {
        // A server may send the same reasoning in several fields. Only the first is reported.
        let mut report = on_delta;
        for field in REASONING_TEXT_FIELDS {
            if let Some(piece) = non_empty_str(&delta[field]) {
                self.size.other_bytes += piece.len();
                let reasoning = self.message.opaque.entry(field).or_insert(Value::Null);
                answer::append_text(reasoning, piece);
                report(Delta::Hidden(piece));
                report = &|_| {};
            }
        }
        for piece in delta["reasoning_details"].as_array().into_iter().flatten() {
            self.add_reasoning_detail(piece, report);
        }
    }

    /// Pieces of one block of reasoning share their type and index. A piece with `data` is always
    /// a block of its own.
    fn add_reasoning_detail(&mut self, piece: &Value, on_delta: DeltaHandler) {
        let details = self
            .message
            .opaque
            .entry("reasoning_details")
            .or_insert(Value::Array(Vec::new()));
        let (Value::Array(details), Value::Object(fields)) = (details, piece) else {
            return;
        };
        let continued = details.last_mut().filter(|last| {
            !fields.contains_key("data")
                && last["type"] == piece["type"]
                && last["index"] == piece["index"]
        });
        let Some(block) = continued else {
            self.size.other_bytes += piece.to_string().len();
            if let Some(text) = non_empty_str(&piece["text"]) {
                on_delta(Delta::Hidden(text));
            }
            details.push(piece.clone());
            return;
        };

        for (field, value) in fields {
            let Some(mut text) = non_empty_str(value) else {
                continue;
            };
            if self.repeats_reasoning && field == "text" {
                let so_far = block[field].as_str().unwrap_or_default();
                text = text.strip_prefix(so_far).unwrap_or(text);
            }
            if field == "text" || field == "summary" {
                on_delta(Delta::Hidden(text));
                answer::append_text(&mut block[field], text);
            } else if block[field] == text {
                continue;
            } else {
                block[field] = text.into();
            }
            self.size.other_bytes += field.len() + text.len();
        }
    }

    /// The position of the call that `piece` continues or begins. Some servers send no `index`,
    /// some the same one for every call, and some no `id`.
    fn find_or_add_call(&mut self, piece: &Value) -> usize {
        let index = piece["index"].as_u64();
        let id = non_empty_str(&piece["id"]);
        let mut calls = self.message.calls.iter().zip(&self.call_indexes);
        let known = calls.rposition(|(call, call_index)| {
            id.is_none_or(|id| call.id == id) && (index.is_none() || *call_index == index)
        });
        if let Some(position) = known {
            return position;
        }

        self.message.calls.push(ToolCall {
            id: id.unwrap_or_default().into(),
            ..ToolCall::default()
        });
        self.call_indexes.push(index);
        self.message.calls.len() - 1
    }

    fn add_call_piece(&mut self, piece: &Value, on_delta: DeltaHandler) {
        let position = self.find_or_add_call(piece);
        let call = &mut self.message.calls[position];
        let function = &piece["function"];
        if let Some(name) = non_empty_str(&function["name"]) {
            call.name = name.into();
        }

        let arguments = match &function["arguments"] {
            Value::String(text) => text.clone(),
            whole @ Value::Object(_) => {
                call.arguments.clear();
                whole.to_string()
            }
            _ => String::new(),
        };
        call.arguments.push_str(&arguments);
        self.size.other_bytes += arguments.len();
        on_delta(Delta::Hidden(&arguments));

        if !piece["extra_content"].is_null() {
            call.opaque = Some(piece["extra_content"].clone());
        }
    }
}

/// MiniMax reports an error in `base_resp`.
fn is_error(chunk: &Value) -> bool {
    let minimax_code = chunk["base_resp"]["status_code"].as_u64();
    !chunk["error"].is_null() || minimax_code.is_some_and(|code| code != 0)
}

/// `None` for a reason that leaves a usable answer.
fn failure_kind(finish_reason: &str) -> Option<ModelErrorKind> {
    match finish_reason {
        "content_filter" | "sensitive" => Some(ModelErrorKind::Filtered),
        "model_context_window_exceeded" => Some(ModelErrorKind::Overflow),
        "error" | "network_error" | "aborted" | "insufficient_system_resource" => {
            Some(ModelErrorKind::Unavailable)
        }
        _ => None,
    }
}

impl StreamAssembler for Assembler {
    fn add(&mut self, chunk: &Value, on_delta: DeltaHandler) -> Result<(), Error> {
        let choice = &chunk["choices"][0];
        let usage = answer::openai_usage(&chunk["usage"])
            .or_else(|| answer::openai_usage(&choice["usage"]));
        if let Some(usage) = usage {
            on_delta(Delta::Usage(usage));
        }
        if is_error(chunk) {
            return Err(Error::from_stream_event(chunk));
        }
        if self.finish_reason.is_none() {
            self.finish_reason = non_empty_str(&choice["finish_reason"]).map(String::from);
        }

        // An answer that was not streamed has a `message` in place of a `delta`.
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        for field in ["content", "refusal"] {
            if let Some(piece) = non_empty_str(&delta[field]) {
                self.size.text_bytes += piece.len();
                self.message.text.push_str(piece);
                on_delta(Delta::Text(piece));
            }
        }
        self.add_reasoning(delta, on_delta);
        for piece in delta["tool_calls"].as_array().into_iter().flatten() {
            self.add_call_piece(piece, on_delta);
        }
        self.size.check(self.call_indexes.len())
    }

    fn stage(&self) -> StreamStage {
        if self.finish_reason.is_some() {
            StreamStage::Answered
        } else {
            StreamStage::Answering
        }
    }

    fn finish(mut self) -> Result<Completion, Error> {
        let reason = self.finish_reason.ok_or_else(answer::incomplete_error)?;
        if let Some(kind) = failure_kind(&reason) {
            return Err(Error::new(kind, &reason));
        }
        for field in REASONING_TEXT_FIELDS {
            if let Some(Value::String(text)) = self.message.opaque.get_mut(field) {
                *text = redact(text).into_owned();
            }
        }
        answer::complete(self.message, reason == "length")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::test_model;
    use crate::model::Usage;
    use crate::model::answer::MAX_TEXT_BYTES;
    use crate::model::tests::assemble_events;

    fn assemble(
        deltas: &[Value],
        finish_reason: Option<&str>,
    ) -> Result<Completion, ModelErrorKind> {
        let chunks = deltas
            .iter()
            .map(|delta| json!({"choices": [{"delta": delta}]}));
        let chunks: Vec<_> = chunks
            .chain([json!({"choices": [{"finish_reason": finish_reason}]})])
            .collect();
        assemble_events(Assembler::new(&test_model("provider = 'minimax'")), &chunks).0
    }

    #[test]
    fn cached_tokens_are_found_wherever_a_provider_puts_them() {
        let places = [
            ("prompt_tokens_details", json!({"cached_tokens": 60})),
            ("prompt_cache_hit_tokens", json!(60)),
            ("cached_tokens", json!(60)),
        ];
        for (field, cached) in places {
            let usage = json!({"prompt_tokens": 90, "completion_tokens": 9, field: cached});
            for chunk in [
                json!({"usage": usage}),
                json!({"choices": [{"usage": usage}]}),
                json!({"usage": usage, "error": {}}),
            ] {
                let seen =
                    assemble_events(Assembler::new(&test_model("provider = 'kimi'")), &[chunk]).1;
                assert_eq!(
                    seen.usage,
                    Usage {
                        input: 30,
                        cached: 60,
                        output: 9
                    },
                    "{field}"
                );
            }
        }
    }

    #[test]
    fn reasoning_that_repeats_itself_is_kept_once() {
        let pieces = ["a", "ab", "abc"].map(|text| json!({"reasoning_details": [{"text": text}]}));
        assert_eq!(
            assemble(&pieces, Some("stop")).unwrap().message.opaque["reasoning_details"],
            json!([{"text": "abc"}])
        );
    }

    #[test]
    fn two_calls_survive_each_known_way_of_streaming_them() {
        let piece = |index: Option<u8>, id: &str, name: &str, arguments: &str| {
            let function = json!({"name": name, "arguments": arguments});
            json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
        };
        let zero = Some(0);
        let one = Some(1);
        let ways = [
            [
                piece(zero, "x", "a", "{\"k\""),
                piece(one, "y", "b", ""),
                piece(zero, "", "", ":1}"),
            ],
            [
                piece(None, "x", "a", "{\"k\""),
                piece(None, "", "", ":1}"),
                piece(None, "y", "b", ""),
            ],
            [
                piece(zero, "x", "a", "{\"k\""),
                piece(zero, "x", "", ":1}"),
                piece(zero, "y", "b", ""),
            ],
            [
                piece(zero, "", "a", "{\"k\""),
                piece(zero, "", "", ":1}"),
                piece(one, "", "b", ""),
            ],
            [
                piece(zero, "x", "a", "{\"k\""),
                piece(zero, "", "", ":1}"),
                piece(one, "x", "b", ""),
            ],
        ];
        for way in ways {
            let calls = assemble(&way, Some("stop")).unwrap().message.calls;
            let made: Vec<_> = calls
                .iter()
                .map(|call| (call.name.as_str(), call.arguments.as_str()))
                .collect();
            assert_eq!(made, [("a", "{\"k\":1}"), ("b", "{}")], "{way:?}");
            assert!(calls[0].id != calls[1].id && !calls[0].id.is_empty());
        }
    }

    #[test]
    fn reasoning_is_kept_apart_from_the_text() {
        let thought = |text: &str, signature: &str| {
            let detail = json!({"index": 0, "text": text, "signature": signature});
            json!({"content": null, "reasoning_content": text, "reasoning_details": [detail]})
        };
        let deltas = [
            thought("pl", ""),
            thought("an", "s"),
            json!({"content": "hi"}),
        ];
        let completion = assemble(&deltas, Some("stop")).unwrap();
        let AssistantMessage { text, opaque, .. } = completion.message;
        assert_eq!(
            (text.as_str(), &opaque["reasoning_content"]),
            ("hi", &json!("plan"))
        );
        assert_eq!(
            opaque["reasoning_details"],
            json!([{"index": 0, "text": "plan", "signature": "s"}])
        );
    }

    #[test]
    fn only_a_normal_ending_gives_an_answer() {
        let text = json!({"content": "hi"});
        let call = json!({"tool_calls": [{"id": "x"}]});
        let cases = [
            (&text, Some("length"), Ok(true)),
            (&text, None, Err(ModelErrorKind::Unavailable)),
            (
                &text,
                Some("insufficient_system_resource"),
                Err(ModelErrorKind::Unavailable),
            ),
            (&text, Some("content_filter"), Err(ModelErrorKind::Filtered)),
            (&call, Some("length"), Err(ModelErrorKind::CutOff)),
            (
                &json!({"content": "x".repeat(MAX_TEXT_BYTES + 1)}),
                Some("stop"),
                Err(ModelErrorKind::Rejected),
            ),
        ];
        for (delta, reason, expected) in cases {
            assert_eq!(
                assemble(std::slice::from_ref(delta), reason).map(|completion| completion.cut_off),
                expected,
                "{reason:?}"
            );
        }
    }
}
