//! Puts a streamed answer together from its finished items. Deltas are only for whoever watches.
//! Pure.

use serde_json::{Value, json};

use crate::config::Model;
use crate::model::answer::{self, Size, text_of};
use crate::model::parts::{self, Part};
use crate::model::transport::{Assemble, Stage};
use crate::model::{Assistant, Completion, Delta, Error, Kind, ToolCall, Watcher};

/// The fields of an item that the message itself holds.
const STORED: [&str; 6] = ["type", "role", "content", "call_id", "name", "arguments"];

pub struct Assembly {
    message: Assistant,
    parts: Vec<Part>,
    /// The text of an item that is not finished.
    open_text: String,
    calls_begun: usize,
    streamed: Size,
    kept: Size,
    /// Reasoning came that cannot go back, and the ids of the items after it would demand it.
    lost_reasoning: bool,
    /// Whether it was cut off, once it has ended.
    ending: Option<bool>,
}

impl Assembly {
    pub fn new(model: &Model) -> Self {
        Self {
            message: answer::blank(model),
            parts: Vec::new(),
            open_text: String::new(),
            calls_begun: 0,
            streamed: Size::default(),
            kept: Size::default(),
            lost_reasoning: false,
            ending: None,
        }
    }

    fn calls(&self) -> usize {
        self.parts
            .iter()
            .filter(|part| matches!(part, Part::Call(..)))
            .count()
    }

    fn keep(&mut self, item: &Value) {
        self.kept.rest += item.to_string().len();
        let field = |name: &str| item[name].as_str().unwrap_or_default().to_owned();
        let is_extra =
            |name: &str| !(STORED.contains(&name) || (self.lost_reasoning && name == "id"));
        let fields = item
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| is_extra(name));
        let fields: Value = fields.map(|(name, value)| (name, value.clone())).collect();
        match item["type"].as_str().unwrap_or_default() {
            "message" => {
                let content = item["content"].as_array().into_iter().flatten();
                let text: String = content
                    .filter_map(|it| text_of(&it["text"]).or(text_of(&it["refusal"])))
                    .collect();
                self.kept.text += text.len();
                self.open_text.clear();
                self.parts.push(Part::Text(text, fields));
            }
            "function_call" => {
                let call = ToolCall::new(field("call_id"), field("name"), field("arguments"));
                self.parts.push(Part::Call(call, fields));
            }
            // With nothing stored at the provider, a bare id refers to nothing.
            "reasoning"
                if text_of(&item["encrypted_content"]).is_none()
                    && item["content"][0].is_null() =>
            {
                self.lost_reasoning = true;
            }
            "reasoning" => self.parts.push(Part::Thought(item.clone())),
            _ => {}
        }
    }

    fn end(&mut self, response: &Value, status: &str, watch: Watcher) -> Result<(), Error> {
        if let Some(usage) = answer::openai_usage(&response["usage"]) {
            watch(Delta::Usage(usage));
        }
        if !["completed", "incomplete"].contains(&status) {
            return Err(Error::in_stream(
                &json!({"error": response["error"], "message": status}),
            ));
        }
        if response["incomplete_details"]["reason"] == "content_filter" {
            return Err(Error::new(Kind::Filtered, "content_filter"));
        }
        if self.parts.is_empty() {
            response["output"]
                .as_array()
                .into_iter()
                .flatten()
                .for_each(|item| self.keep(item));
        }
        self.ending = Some(status == "incomplete");
        Ok(())
    }
}

impl Assemble for Assembly {
    fn add(&mut self, event: &Value, watch: Watcher) -> Result<(), Error> {
        let kind = event["type"].as_str().unwrap_or_default();
        let piece = event["delta"].as_str().unwrap_or_default();
        match kind.trim_start_matches("response.") {
            _ if event["object"] == "response" => {
                self.end(event, event["status"].as_str().unwrap_or_default(), watch)?
            }
            _ if kind == "error" || !event["error"].is_null() => {
                return Err(Error::in_stream(event));
            }
            "output_text.delta" | "refusal.delta" => {
                self.streamed.text += piece.len();
                self.open_text.push_str(piece);
                watch(Delta::Text(piece));
            }
            "function_call_arguments.delta"
            | "reasoning_text.delta"
            | "reasoning_summary_text.delta" => {
                self.streamed.rest += piece.len();
                watch(Delta::Hidden(piece));
            }
            "output_item.added" => {
                self.calls_begun += usize::from(event["item"]["type"] == "function_call")
            }
            "output_item.done" => self.keep(&event["item"]),
            status @ ("completed" | "incomplete" | "failed") => {
                self.end(&event["response"], status, watch)?
            }
            _ => {}
        }
        self.streamed.check(self.calls_begun)?;
        self.kept.check(self.calls())
    }

    fn stage(&self) -> Stage {
        if self.ending.is_some() {
            Stage::Over
        } else {
            Stage::Open
        }
    }

    fn finish(mut self) -> Result<Completion, Error> {
        let cut_off = self.ending.ok_or_else(answer::broken_off)?;
        if self.calls_begun > self.calls() {
            return Err(if cut_off {
                Error::new(Kind::CutOff, "length")
            } else {
                answer::broken_off()
            });
        }
        self.parts.push(Part::Text(self.open_text, Value::Null));
        answer::complete(parts::join(self.message, self.parts), cut_off)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::test_model;
    use crate::model::tests::{body_of, run};
    use crate::model::{Message, Usage};

    fn done(item: Value) -> Value {
        json!({"type": "response.output_item.done", "item": item})
    }

    fn end(status: &str, response: Value) -> Value {
        json!({"type": format!("response.{status}"), "response": response})
    }

    #[test]
    fn text_is_shown_as_it_comes_and_unsealed_reasoning_is_not_kept() {
        let model = test_model("provider = 'openai'");
        let usage = json!({"input_tokens": 90, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 9});
        let events = [
            json!({"type": "response.reasoning_summary_text.delta", "delta": "plan"}),
            done(json!({"type": "reasoning", "id": "rs_1", "summary": []})),
            json!({"type": "response.output_text.delta", "delta": "hi"}),
            done(json!({"type": "message", "id": "msg_1", "content": [{"text": "hi"}]})),
            end("completed", json!({"usage": usage})),
        ];
        let (completion, seen) = run(Assembly::new(&model), &events);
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
                output: 9
            }
        );
        assert!(
            !body_of(&model, &[Message::Assistant(message)])
                .to_string()
                .contains("\"id\"")
        );
    }

    #[test]
    fn only_a_proper_ending_is_an_answer() {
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
            (&call, incomplete("max_output_tokens"), Err(Kind::CutOff)),
            (&call, end("completed", json!({})), Err(Kind::Unavailable)),
            (&text, incomplete("content_filter"), Err(Kind::Filtered)),
            (&text, text.clone(), Err(Kind::Unavailable)),
            (
                &text,
                end("failed", json!({"error": {"code": "server_error"}})),
                Err(Kind::Unavailable),
            ),
            (
                &text,
                end(
                    "failed",
                    json!({"error": {"code": "context_length_exceeded"}}),
                ),
                Err(Kind::Overflow),
            ),
            (
                &text,
                json!({"type": "error", "code": "insufficient_quota"}),
                Err(Kind::Quota),
            ),
            (
                &text,
                json!({"type": text["type"], "delta": "x".repeat(answer::LONGEST_TEXT)}),
                Err(Kind::Rejected),
            ),
        ];
        let model = test_model("provider = 'openai'");
        for (number, (first, last, expected)) in cases.into_iter().enumerate() {
            let outcome = run(Assembly::new(&model), &[first.clone(), last]).0;
            assert_eq!(
                outcome.map(|it| (it.cut_off, it.message.text)),
                expected.map(|it| (it, "hi".into())),
                "case {number}"
            );
        }
    }
}
