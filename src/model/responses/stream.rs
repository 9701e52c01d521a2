//! Puts a streamed answer together from its finished items. The deltas before them only serve to
//! show progress, and to save a text that is cut off.

use serde_json::{Value, json};

use crate::config::Model;
use crate::model::answer::{self, AnswerSize, non_empty_str};
use crate::model::parts::{self, Part};
use crate::model::transport::{StreamAssembler, StreamStage};
use crate::model::{
    AssistantMessage, Completion, Delta, DeltaHandler, Error, ModelErrorKind, ToolCall,
};

/// The fields of an item that the message itself holds.
const MESSAGE_FIELDS: [&str; 6] = ["type", "role", "content", "call_id", "name", "arguments"];

/// The state of one streamed answer.
pub struct Assembler {
    message: AssistantMessage,
    parts: Vec<Part>,
    /// The text of an item that is not finished.
    unfinished_text: String,
    calls_begun: usize,
    streamed_size: AnswerSize,
    kept_size: AnswerSize,
    /// Reasoning came that cannot be sent back. The items after it must lose their ids, or the
    /// provider would demand that reasoning.
    has_lost_reasoning: bool,
    /// Whether the answer was cut off. `None` until it has ended.
    cut_off: Option<bool>,
}

impl Assembler {
    pub fn new(model: &Model) -> Self {
        Self {
            message: answer::empty(model),
            parts: Vec::new(),
            unfinished_text: String::new(),
            calls_begun: 0,
            streamed_size: AnswerSize::default(),
            kept_size: AnswerSize::default(),
            has_lost_reasoning: false,
            cut_off: None,
        }
    }

    fn finished_calls(&self) -> usize {
        self.parts
            .iter()
            .filter(|part| matches!(part, Part::Call(..)))
            .count()
    }

    /// The fields of `item` that must be stored in the layout to send it back.
    fn extra_fields(&self, item: &Value) -> Value {
        let mut fields = item.as_object().cloned().unwrap_or_default();
        fields.retain(|name, _| {
            let is_unusable_id = self.has_lost_reasoning && name == "id";
            !MESSAGE_FIELDS.contains(&name.as_str()) && !is_unusable_id
        });
        fields.into()
    }

    fn add_item(&mut self, item: &Value) {
        self.kept_size.other_bytes += item.to_string().len();
        let field = |name: &str| item[name].as_str().unwrap_or_default().to_owned();
        let fields = self.extra_fields(item);
        match item["type"].as_str().unwrap_or_default() {
            "message" => {
                let content = item["content"].as_array().into_iter().flatten();
                let text: String = content
                    .filter_map(|piece| {
                        non_empty_str(&piece["text"]).or(non_empty_str(&piece["refusal"]))
                    })
                    .collect();
                self.kept_size.text_bytes += text.len();
                self.unfinished_text.clear();
                self.parts.push(Part::Text(text, fields));
            }
            "function_call" => {
                let call = ToolCall::new(field("call_id"), field("name"), field("arguments"));
                self.parts.push(Part::Call(call, fields));
            }
            "reasoning" => {
                let has_content = non_empty_str(&item["encrypted_content"]).is_some()
                    || !item["content"][0].is_null();
                if has_content {
                    self.parts.push(Part::Thought(item.clone()));
                } else {
                    // With nothing stored at the provider, a bare id refers to nothing.
                    self.has_lost_reasoning = true;
                }
            }
            _ => {}
        }
    }

    fn end(&mut self, response: &Value, status: &str, on_delta: DeltaHandler) -> Result<(), Error> {
        if let Some(usage) = answer::openai_usage(&response["usage"]) {
            on_delta(Delta::Usage(usage));
        }
        if !["completed", "incomplete"].contains(&status) {
            return Err(Error::from_stream_event(
                &json!({"error": response["error"], "message": status}),
            ));
        }
        if response["incomplete_details"]["reason"] == "content_filter" {
            return Err(Error::new(ModelErrorKind::Filtered, "content_filter"));
        }
        if self.parts.is_empty() {
            for item in response["output"].as_array().into_iter().flatten() {
                self.add_item(item);
            }
        }
        self.cut_off = Some(status == "incomplete");
        Ok(())
    }

    fn add_event(&mut self, event: &Value, on_delta: DeltaHandler) -> Result<(), Error> {
        // This is a whole answer that was not streamed.
        if event["object"] == "response" {
            let status = event["status"].as_str().unwrap_or_default();
            return self.end(event, status, on_delta);
        }
        let kind = event["type"].as_str().unwrap_or_default();
        if kind == "error" || !event["error"].is_null() {
            return Err(Error::from_stream_event(event));
        }

        let piece = event["delta"].as_str().unwrap_or_default();
        match kind.trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => {
                self.streamed_size.text_bytes += piece.len();
                self.unfinished_text.push_str(piece);
                on_delta(Delta::Text(piece));
            }
            "function_call_arguments.delta"
            | "reasoning_text.delta"
            | "reasoning_summary_text.delta" => {
                self.streamed_size.other_bytes += piece.len();
                on_delta(Delta::Hidden(piece));
            }
            "output_item.added" if event["item"]["type"] == "function_call" => {
                self.calls_begun += 1
            }
            "output_item.done" => self.add_item(&event["item"]),
            status @ ("completed" | "incomplete" | "failed") => {
                self.end(&event["response"], status, on_delta)?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl StreamAssembler for Assembler {
    fn add(&mut self, event: &Value, on_delta: DeltaHandler) -> Result<(), Error> {
        self.add_event(event, on_delta)?;
        self.streamed_size.check(self.calls_begun)?;
        self.kept_size.check(self.finished_calls())
    }

    fn stage(&self) -> StreamStage {
        if self.cut_off.is_some() {
            StreamStage::Ended
        } else {
            StreamStage::Answering
        }
    }

    fn finish(mut self) -> Result<Completion, Error> {
        let cut_off = self.cut_off.ok_or_else(answer::incomplete_error)?;
        if self.calls_begun > self.finished_calls() {
            return Err(if cut_off {
                Error::new(ModelErrorKind::CutOff, "length")
            } else {
                answer::incomplete_error()
            });
        }
        self.parts
            .push(Part::Text(self.unfinished_text, Value::Null));
        answer::complete(parts::join(self.message, self.parts), cut_off)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::test_model;
    use crate::model::tests::{assemble_events, request_body};
    use crate::model::{Message, Usage};

    fn done(item: Value) -> Value {
        json!({"type": "response.output_item.done", "item": item})
    }

    fn end(status: &str, response: Value) -> Value {
        json!({"type": format!("response.{status}"), "response": response})
    }

    #[test]
    fn text_is_shown_as_it_comes_and_reasoning_without_content_is_dropped() {
        let model = test_model("provider = 'openai'");
        let usage = json!({
            "input_tokens": 90,
            "input_tokens_details": {"cached_tokens": 60},
            "output_tokens": 9,
        });
        let events = [
            json!({"type": "response.reasoning_summary_text.delta", "delta": "plan"}),
            done(json!({"type": "reasoning", "id": "rs_1", "summary": []})),
            json!({"type": "response.output_text.delta", "delta": "hi"}),
            done(json!({"type": "message", "id": "msg_1", "content": [{"text": "hi"}]})),
            end("completed", json!({"usage": usage})),
        ];
        let (completion, seen) = assemble_events(Assembler::new(&model), &events);
        let message = completion.unwrap().message;
        assert_eq!(
            [&message.text, &seen.text, &seen.hidden],
            ["hi", "hi", "plan"]
        );
        assert_eq!(
            seen.usage,
            Usage {
                input: 30,
                cached: 60,
                cache_written: 0,
                output: 9
            }
        );
        assert!(
            !request_body(&model, &[Message::Assistant(message)])
                .to_string()
                .contains("\"id\"")
        );
    }

    #[test]
    fn only_a_normal_ending_gives_an_answer() {
        let text = json!({"type": "response.output_text.delta", "delta": "hi"});
        let call = json!({"type": "response.output_item.added", "item": {"type": "function_call"}});
        let incomplete = |reason| {
            end(
                "incomplete",
                json!({"incomplete_details": {"reason": reason}}),
            )
        };
        let cases = [
            (&text, end("completed", json!({})), Ok(false)),
            (&text, incomplete("max_output_tokens"), Ok(true)),
            (
                &call,
                incomplete("max_output_tokens"),
                Err(ModelErrorKind::CutOff),
            ),
            (
                &call,
                end("completed", json!({})),
                Err(ModelErrorKind::Unavailable),
            ),
            (
                &text,
                incomplete("content_filter"),
                Err(ModelErrorKind::Filtered),
            ),
            (&text, text.clone(), Err(ModelErrorKind::Unavailable)),
            (
                &text,
                end("failed", json!({"error": {"code": "server_error"}})),
                Err(ModelErrorKind::Unavailable),
            ),
            (
                &text,
                end(
                    "failed",
                    json!({"error": {"code": "context_length_exceeded"}}),
                ),
                Err(ModelErrorKind::Overflow),
            ),
            (
                &text,
                json!({"type": "error", "code": "insufficient_quota"}),
                Err(ModelErrorKind::Quota),
            ),
            (
                &text,
                json!({"type": text["type"], "delta": "x".repeat(answer::MAX_TEXT_BYTES)}),
                Err(ModelErrorKind::Rejected),
            ),
        ];
        let model = test_model("provider = 'openai'");
        for (number, (first, last, expected)) in cases.into_iter().enumerate() {
            let outcome = assemble_events(Assembler::new(&model), &[first.clone(), last]).0;
            assert_eq!(
                outcome.map(|completion| (completion.cut_off, completion.message.text)),
                expected.map(|cut_off| (cut_off, "hi".into())),
                "case {number}"
            );
        }
    }
}
