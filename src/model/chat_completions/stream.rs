//! Puts a streamed answer together, allowing for what providers are known to get wrong.

use serde_json::Value;

use super::REASONING_TEXT_FIELDS;
use super::calls::{StreamedCalls, is_whole};
use crate::base::secret::redact;
use crate::config::{Model, Vendor};
use crate::model::answer::{self, AnswerSize, non_empty_str};
use crate::model::transport::{StreamAssembler, StreamStage};
use crate::model::{AssistantMessage, Completion, Delta, DeltaHandler, Error, ModelErrorKind};

/// The state of one streamed answer.
pub struct Assembler {
    message: AssistantMessage,
    calls: StreamedCalls,
    size: AnswerSize,
    finish_reason: Option<String>,
    /// The last thing that came is one that servers send only at the end.
    has_ended_cleanly: bool,
    /// MiniMax may repeat all of its reasoning so far in each piece.
    repeats_reasoning: bool,
}

impl Assembler {
    pub fn new(model: &Model) -> Self {
        Self {
            message: answer::empty(model),
            calls: StreamedCalls::default(),
            size: AnswerSize::default(),
            finish_reason: None,
            has_ended_cleanly: false,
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

    /// Content is a string, a part with a type, or a list of either.
    fn add_content(&mut self, content: &Value, is_thought: bool, on_delta: DeltaHandler) {
        match content {
            Value::String(piece) if piece.is_empty() => {}
            Value::String(piece) if is_thought => {
                self.size.other_bytes += piece.len();
                on_delta(Delta::Hidden(piece));
            }
            Value::String(piece) => {
                self.size.text_bytes += piece.len();
                self.message.text.push_str(piece);
                on_delta(Delta::Text(piece));
            }
            Value::Array(parts) => {
                for part in parts {
                    self.add_content(part, is_thought, on_delta);
                }
            }
            Value::Object(_) => {
                let kind = content["type"].as_str().unwrap_or_default();
                let is_thought = is_thought
                    || kind.contains("think")
                    || kind.contains("reason")
                    || content["thought"] == true;
                self.add_content(&content["thinking"], true, on_delta);
                self.add_content(&content["text"], is_thought, on_delta);
                self.add_content(&content["refusal"], is_thought, on_delta);
            }
            _ => {}
        }
    }

    /// Without a finish reason, the stream must have ended on purpose and with something whole.
    fn is_whole_without_reason(&self) -> bool {
        let AssistantMessage { text, calls, .. } = &self.message;
        let has_content = !text.is_empty() || !calls.is_empty();
        let mut arguments = calls.iter().map(|call| &call.arguments);
        self.has_ended_cleanly
            && has_content
            && arguments.all(|arguments| arguments.is_empty() || is_whole(arguments))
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
            self.add_content(&delta[field], false, on_delta);
        }
        self.add_reasoning(delta, on_delta);
        let older_form = delta.get("function_call").filter(|call| call.is_object());
        let entries = delta["tool_calls"].as_array().into_iter().flatten();
        for entry in entries.chain(older_form) {
            let arguments = self.calls.add(entry);
            self.size.other_bytes += arguments.len();
            on_delta(Delta::Hidden(&arguments));
        }

        let is_final_usage = usage.is_some() && choice.is_null();
        let is_unstreamed = choice.get("delta").is_none() && delta.is_object();
        self.has_ended_cleanly = is_final_usage || is_unstreamed;
        self.size.check(self.calls.count())
    }

    fn mark_done(&mut self) {
        self.has_ended_cleanly = true;
    }

    fn stage(&self) -> StreamStage {
        if self.finish_reason.is_some() {
            StreamStage::Answered
        } else {
            StreamStage::Answering
        }
    }

    fn finish(mut self) -> Result<Completion, Error> {
        self.message.calls = std::mem::take(&mut self.calls).finish();
        if self.finish_reason.is_none() && !self.is_whole_without_reason() {
            return Err(answer::incomplete_error());
        }
        let reason = self.finish_reason.unwrap_or_default();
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
                        cache_written: 0,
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
    fn content_is_read_in_each_of_its_shapes() {
        let thought = json!({"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]});
        let contents = [
            json!([thought, {"type": "text", "text": "Do "}]),
            json!({"type": "output_text", "text": "not "}),
            json!([{"type": "reasoning", "text": "hm"}, {"text": "hm", "thought": true}, "de"]),
            json!("ploy"),
        ];
        let deltas = contents.map(|content| json!({"content": content}));
        let completion = assemble(&deltas, Some("stop")).unwrap();
        assert_eq!(completion.message.text, "Do not deploy");
    }

    #[test]
    fn a_stream_without_a_finish_reason_must_end_cleanly_and_whole() {
        let text = json!({"choices": [{"delta": {"content": "hi"}}]});
        let usage = json!({"choices": [], "usage": {"prompt_tokens": 1}});
        let call = |arguments| {
            let function = json!({"name": "t", "arguments": arguments});
            json!({"choices": [{"delta": {"tool_calls": [{"function": function}]}}]})
        };
        let unstreamed = json!({"choices": [{"message": {"content": "hi"}}]});
        let cases = [
            (vec![text.clone()], true, true),
            (vec![text.clone(), usage.clone()], false, true),
            (vec![call("{}")], true, true),
            (vec![unstreamed], false, true),
            (vec![text.clone()], false, false),
            (vec![usage.clone(), text], false, false),
            (vec![call("{\"a\":")], true, false),
            (vec![usage], true, false),
        ];
        for (chunks, has_done_mark, is_answer) in cases {
            let mut assembler = Assembler::new(&test_model("provider = 'qwen'"));
            for chunk in &chunks {
                assembler.add(chunk, &|_| {}).unwrap();
            }
            if has_done_mark {
                assembler.mark_done();
            }
            assert_eq!(assembler.finish().is_ok(), is_answer, "{chunks:?}");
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
