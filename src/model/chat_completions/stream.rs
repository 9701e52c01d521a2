//! Puts a streamed answer together, forgiving what providers are known to get wrong. Pure.

use serde_json::Value;

use super::REASONING_TEXTS;
use crate::base::secret::redact;
use crate::config::{Model, Vendor};
use crate::model::answer::{self, Size, text_of};
use crate::model::transport::{Assemble, Stage};
use crate::model::{Assistant, Completion, Delta, Error, Kind, ToolCall, Watcher};

pub struct Assembly {
    message: Assistant,
    /// The `index` under which each call was streamed.
    indexes: Vec<Option<u64>>,
    size: Size,
    finish_reason: Option<String>,
    /// MiniMax may repeat all of its reasoning so far in each piece.
    repeats: bool,
}

impl Assembly {
    pub fn new(model: &Model) -> Self {
        let (message, repeats) = (answer::blank(model), model.vendor == Vendor::MiniMax);
        Self {
            message,
            indexes: Vec::new(),
            size: Size::default(),
            finish_reason: None,
            repeats,
        }
    }

    /// Pieces of one block of reasoning share their type and index.
    fn add_detail(&mut self, piece: &Value, watch: Watcher) {
        let details = self
            .message
            .opaque
            .entry("reasoning_details")
            .or_insert(Value::Array(Vec::new()));
        let (Some(details), Some(fields)) = (details.as_array_mut(), piece.as_object()) else {
            return;
        };
        let same =
            |last: &&mut Value| last["type"] == piece["type"] && last["index"] == piece["index"];
        let Some(last) = details
            .last_mut()
            .filter(|_| !fields.contains_key("data"))
            .filter(same)
        else {
            self.size.rest += piece.to_string().len();
            text_of(&piece["text"])
                .into_iter()
                .for_each(|text| watch(Delta::Hidden(text)));
            return details.push(piece.clone());
        };
        for (field, text) in fields
            .iter()
            .filter_map(|(field, value)| Some((field, text_of(value)?)))
        {
            let so_far = last[field]
                .as_str()
                .filter(|_| self.repeats && field == "text")
                .unwrap_or_default();
            let text = text.strip_prefix(so_far).unwrap_or(text);
            match field.as_str() {
                "text" | "summary" => {
                    watch(Delta::Hidden(text));
                    answer::extend(&mut last[field], text);
                }
                _ if last[field] == text => continue,
                _ => last[field] = text.into(),
            }
            self.size.rest += field.len() + text.len();
        }
    }

    /// Some servers send no `index`, some the same one for every call, and some no `id`.
    fn add_call(&mut self, piece: &Value, watch: Watcher) {
        let (calls, index, id) = (
            &mut self.message.calls,
            piece["index"].as_u64(),
            text_of(&piece["id"]),
        );
        let known = match id {
            Some(id) => calls
                .iter()
                .zip(&self.indexes)
                .rposition(|(call, at)| call.id == id && (index.is_none() || *at == index)),
            None => self
                .indexes
                .iter()
                .rposition(|at| index.is_none() || *at == index),
        };
        let position = known.unwrap_or_else(|| {
            calls.push(ToolCall {
                id: id.unwrap_or_default().into(),
                ..ToolCall::default()
            });
            self.indexes.push(index);
            calls.len() - 1
        });
        let (call, function) = (&mut calls[position], &piece["function"]);
        if let Some(name) = text_of(&function["name"]) {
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
        self.size.rest += arguments.len();
        watch(Delta::Hidden(&arguments));
        call.opaque = piece
            .get("extra_content")
            .filter(|opaque| !opaque.is_null())
            .cloned()
            .or(call.opaque.take());
    }
}

impl Assemble for Assembly {
    fn stage(&self) -> Stage {
        if self.finish_reason.is_some() {
            Stage::Epilogue
        } else {
            Stage::Open
        }
    }

    fn add(&mut self, chunk: &Value, watch: Watcher) -> Result<(), Error> {
        let choice = &chunk["choices"][0];
        if let Some(usage) = [chunk, choice]
            .iter()
            .find_map(|holder| answer::openai_usage(&holder["usage"]))
        {
            watch(Delta::Usage(usage));
        }
        if !chunk["error"].is_null()
            || chunk["base_resp"]["status_code"]
                .as_u64()
                .is_some_and(|code| code != 0)
        {
            return Err(Error::in_stream(chunk));
        }
        self.finish_reason = self
            .finish_reason
            .take()
            .or(text_of(&choice["finish_reason"]).map(String::from));

        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        for piece in [&delta["content"], &delta["refusal"]]
            .into_iter()
            .filter_map(text_of)
        {
            self.size.text += piece.len();
            self.message.text.push_str(piece);
            watch(Delta::Text(piece));
        }
        // A server may send the same reasoning in several fields.
        let mut told = false;
        for field in REASONING_TEXTS {
            if let Some(piece) = text_of(&delta[field]) {
                self.size.rest += piece.len();
                answer::extend(
                    self.message.opaque.entry(field).or_insert(Value::Null),
                    piece,
                );
                if !std::mem::replace(&mut told, true) {
                    watch(Delta::Hidden(piece));
                }
            }
        }
        for detail in delta["reasoning_details"].as_array().into_iter().flatten() {
            self.add_detail(detail, if told { &|_| {} } else { watch });
        }
        delta["tool_calls"]
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|call| self.add_call(call, watch));
        self.size.check(self.indexes.len())
    }

    fn finish(mut self) -> Result<Completion, Error> {
        let failed = |kind, detail: &str| Err(Error::new(kind, detail));
        let cut_off = match self.finish_reason.as_deref() {
            None => return Err(answer::broken_off()),
            Some(reason @ ("content_filter" | "sensitive")) => {
                return failed(Kind::Filtered, reason);
            }
            Some(reason @ "model_context_window_exceeded") => {
                return failed(Kind::Overflow, reason);
            }
            Some(
                reason @ ("error" | "network_error" | "aborted" | "insufficient_system_resource"),
            ) => {
                return failed(Kind::Unavailable, reason);
            }
            Some(reason) => reason == "length",
        };
        for field in REASONING_TEXTS {
            if let Some(Value::String(text)) = self.message.opaque.get_mut(field) {
                *text = redact(text).into_owned();
            }
        }
        answer::complete(self.message, cut_off)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::test_model;
    use crate::model::Usage;
    use crate::model::answer::LONGEST_TEXT;
    use crate::model::tests::run;

    fn assemble(deltas: &[Value], finish_reason: Option<&str>) -> Result<Completion, Kind> {
        let chunks = deltas
            .iter()
            .map(|delta| json!({"choices": [{"delta": delta}]}));
        let chunks: Vec<_> = chunks
            .chain([json!({"choices": [{"finish_reason": finish_reason}]})])
            .collect();
        run(Assembly::new(&test_model("provider = 'minimax'")), &chunks).0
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
                let seen = run(Assembly::new(&test_model("provider = 'kimi'")), &[chunk]).1;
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
        let piece = |index: Option<u8>, id: &str, name: &str, arguments: &str| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
        let (zero, one) = (Some(0), Some(1));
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
        let thought = |text: &str, signature: &str| json!({"content": null, "reasoning_content": text, "reasoning_details": [{"index": 0, "text": text, "signature": signature}]});
        let completion = assemble(
            &[
                thought("pl", ""),
                thought("an", "s"),
                json!({"content": "hi"}),
            ],
            Some("stop"),
        )
        .unwrap();
        let Assistant { text, opaque, .. } = completion.message;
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
    fn only_a_proper_ending_is_an_answer() {
        let (text, call) = (
            json!({"content": "hi"}),
            json!({"tool_calls": [{"id": "x"}]}),
        );
        let cases = [
            (&text, Some("length"), Ok(true)),
            (&text, None, Err(Kind::Unavailable)),
            (
                &text,
                Some("insufficient_system_resource"),
                Err(Kind::Unavailable),
            ),
            (&text, Some("content_filter"), Err(Kind::Filtered)),
            (&call, Some("length"), Err(Kind::CutOff)),
            (
                &json!({"content": "x".repeat(LONGEST_TEXT + 1)}),
                Some("stop"),
                Err(Kind::Rejected),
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
