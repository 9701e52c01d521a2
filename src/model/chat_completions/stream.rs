//! Puts a streamed answer together, forgiving what providers are known to get wrong. Pure.

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::request::REASONING;
use crate::base::random;
use crate::base::secret::redact;
use crate::config::Model;
use crate::model::{Assistant, Completion, Delta, Error, Kind, ToolCall, Watcher};

/// Bytes of text, and of everything else that is kept of an answer.
const LONGEST_TEXT: usize = 256 << 10;
const LONGEST_REST: usize = 2 << 20;
const MOST_CALLS: usize = 64;

pub struct Assembly {
    message: Assistant,
    /// The `index` under which each call was streamed.
    indexes: Vec<Option<u64>>,
    rest_size: usize,
    finish_reason: Option<String>,
    tokens: u32,
}

fn text_of(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn extend(field: &mut Value, piece: &str) {
    match field {
        Value::String(text) => text.push_str(piece),
        other => *other = piece.into(),
    }
}

impl Assembly {
    pub fn new(model: &Model) -> Self {
        let message = Assistant { model: model.name.clone(), ..Assistant::default() };
        Self { message, indexes: Vec::new(), rest_size: 0, finish_reason: None, tokens: 0 }
    }

    pub fn has_finished(&self) -> bool {
        self.finish_reason.is_some()
    }

    /// Takes one chunk, or a whole answer that was not streamed.
    pub fn add(&mut self, data: &str, watch: Watcher) -> Result<(), Error> {
        let chunk: Value =
            serde_json::from_str(data).map_err(|_| Error::new(Kind::Unavailable, "the answer was garbled"))?;
        if !chunk["error"].is_null() || chunk["base_resp"]["status_code"].as_u64().is_some_and(|code| code != 0) {
            return Err(Error::from_response(200, &HeaderMap::new(), data));
        }
        let choice = &chunk["choices"][0];
        if let Some(total) = [&chunk, choice].iter().find_map(|holder| holder["usage"]["total_tokens"].as_u64()) {
            self.tokens = total.try_into().unwrap_or(u32::MAX);
        }
        self.finish_reason = self.finish_reason.take().or(text_of(&choice["finish_reason"]).map(String::from));

        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        for piece in [&delta["content"], &delta["refusal"]].into_iter().filter_map(text_of) {
            self.message.text.push_str(piece);
            watch(Delta::Text(piece));
        }
        for field in [REASONING, "reasoning"] {
            if let Some(piece) = text_of(&delta[field]) {
                self.rest_size += piece.len();
                extend(self.message.opaque.entry(field).or_insert(Value::Null), piece);
            }
        }
        delta["reasoning_details"].as_array().into_iter().flatten().for_each(|detail| self.add_detail(detail));
        delta["tool_calls"].as_array().into_iter().flatten().for_each(|call| self.add_call(call));

        if self.message.text.len() > LONGEST_TEXT || self.rest_size > LONGEST_REST || self.indexes.len() > MOST_CALLS {
            return Err(Error::new(Kind::Rejected, "the answer went on without end"));
        }
        Ok(())
    }

    /// Pieces of one block of reasoning share their type and index.
    fn add_detail(&mut self, piece: &Value) {
        let details = self.message.opaque.entry("reasoning_details").or_insert(Value::Array(Vec::new()));
        let (Some(details), Some(fields)) = (details.as_array_mut(), piece.as_object()) else { return };
        let same = |last: &&mut Value| last["type"] == piece["type"] && last["index"] == piece["index"];
        let Some(last) = details.last_mut().filter(|_| !fields.contains_key("data")).filter(same) else {
            self.rest_size += piece.to_string().len();
            return details.push(piece.clone());
        };
        for (field, text) in fields.iter().filter_map(|(field, value)| Some((field, text_of(value)?))) {
            match field.as_str() {
                "text" | "summary" => extend(&mut last[field], text),
                _ if last[field] == text => continue,
                _ => last[field] = text.into(),
            }
            self.rest_size += field.len() + text.len();
        }
    }

    /// Some servers send no `index`, some the same one for every call, and some no `id`.
    fn add_call(&mut self, piece: &Value) {
        let (calls, index, id) = (&mut self.message.calls, piece["index"].as_u64(), text_of(&piece["id"]));
        let known = match id {
            Some(id) => calls
                .iter()
                .zip(&self.indexes)
                .rposition(|(call, at)| call.id == id && (index.is_none() || *at == index)),
            None => self.indexes.iter().rposition(|at| index.is_none() || *at == index),
        };
        let position = known.unwrap_or_else(|| {
            calls.push(ToolCall { id: id.unwrap_or_default().into(), ..ToolCall::default() });
            self.indexes.push(index);
            calls.len() - 1
        });
        let (call, function) = (&mut calls[position], &piece["function"]);
        if let Some(name) = text_of(&function["name"]) {
            call.name = name.into();
        }
        let before = call.arguments.len();
        match &function["arguments"] {
            Value::String(text) => call.arguments.push_str(text),
            whole @ Value::Object(_) => call.arguments = whole.to_string(),
            _ => {}
        }
        self.rest_size += call.arguments.len().saturating_sub(before);
        call.opaque = piece.get("extra_content").filter(|opaque| !opaque.is_null()).cloned().or(call.opaque.take());
    }

    pub fn finish(mut self) -> Result<Completion, Error> {
        let failed = |kind, detail: &str| Err(Error::new(kind, detail));
        let cut_off = match self.finish_reason.as_deref() {
            None => return failed(Kind::Unavailable, "the answer ended before it was complete"),
            Some(reason @ ("content_filter" | "sensitive")) => return failed(Kind::Filtered, reason),
            Some(reason @ "model_context_window_exceeded") => return failed(Kind::Overflow, reason),
            Some(reason @ ("error" | "network_error" | "aborted" | "insufficient_system_resource")) => {
                return failed(Kind::Unavailable, reason);
            }
            Some(reason) => reason == "length",
        };
        let message = &mut self.message;
        if cut_off && !message.calls.is_empty() {
            return failed(Kind::CutOff, "length");
        }
        message.text = redact(&message.text).into_owned();
        for position in 0..message.calls.len() {
            let taken = message.calls[..position].iter().any(|earlier| earlier.id == message.calls[position].id);
            let call = &mut message.calls[position];
            if call.id.is_empty() || taken {
                call.id = format!("call_{}", random::id());
            }
            call.arguments =
                if call.arguments.trim().is_empty() { "{}".into() } else { redact(&call.arguments).into_owned() };
        }
        Ok(Completion { message: self.message, tokens: self.tokens, cut_off })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assemble(deltas: &[Value], finish_reason: Option<&str>) -> Result<Completion, Kind> {
        let config = crate::config::tests::load(&[], &[]).unwrap();
        let mut assembly = Assembly::new(&config.profiles.find("hermes").unwrap().model);
        let chunks = deltas.iter().map(|delta| json!({"choices": [{"delta": delta}]}));
        let ending = [
            json!({"choices": [{"finish_reason": finish_reason}]}),
            json!({"choices": [], "usage": {"total_tokens": 9}}),
        ];
        for chunk in chunks.chain(ending) {
            assembly.add(&chunk.to_string(), &|_| {}).map_err(|error| error.kind)?;
        }
        assembly.finish().map_err(|error| error.kind)
    }

    #[test]
    fn two_calls_survive_each_known_way_of_streaming_them() {
        let piece = |index: Option<u8>, id: &str, name: &str, arguments: &str| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
        let (zero, one) = (Some(0), Some(1));
        let ways = [
            [piece(zero, "x", "a", "{\"k\""), piece(one, "y", "b", ""), piece(zero, "", "", ":1}")],
            [piece(None, "x", "a", "{\"k\""), piece(None, "", "", ":1}"), piece(None, "y", "b", "")],
            [piece(zero, "x", "a", "{\"k\""), piece(zero, "x", "", ":1}"), piece(zero, "y", "b", "")],
            [piece(zero, "", "a", "{\"k\""), piece(zero, "", "", ":1}"), piece(one, "", "b", "")],
            [piece(zero, "x", "a", "{\"k\""), piece(zero, "", "", ":1}"), piece(one, "x", "b", "")],
        ];
        for way in ways {
            let calls = assemble(&way, Some("stop")).unwrap().message.calls;
            let made: Vec<_> = calls.iter().map(|call| (call.name.as_str(), call.arguments.as_str())).collect();
            assert_eq!(made, [("a", "{\"k\":1}"), ("b", "{}")], "{way:?}");
            assert!(calls[0].id != calls[1].id && !calls[0].id.is_empty());
        }
    }

    #[test]
    fn reasoning_is_kept_apart_from_the_text() {
        let thought = |text: &str, signature: &str| json!({"content": null, "reasoning_content": text, "reasoning_details": [{"index": 0, "text": text, "signature": signature}]});
        let completion =
            assemble(&[thought("pl", ""), thought("an", "s"), json!({"content": "hi"})], Some("stop")).unwrap();
        let opaque =
            json!({"reasoning_content": "plan", "reasoning_details": [{"index": 0, "text": "plan", "signature": "s"}]});
        assert_eq!(
            (completion.message.text.as_str(), Value::Object(completion.message.opaque), completion.tokens),
            ("hi", opaque, 9)
        );
    }

    #[test]
    fn only_a_proper_ending_is_an_answer() {
        let (text, call) = (json!({"content": "hi"}), json!({"tool_calls": [{"id": "x"}]}));
        let cases = [
            (&text, Some("length"), Ok(true)),
            (&text, None, Err(Kind::Unavailable)),
            (&text, Some("insufficient_system_resource"), Err(Kind::Unavailable)),
            (&text, Some("content_filter"), Err(Kind::Filtered)),
            (&call, Some("length"), Err(Kind::CutOff)),
            (&json!({"content": "x".repeat(LONGEST_TEXT + 1)}), Some("stop"), Err(Kind::Rejected)),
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
