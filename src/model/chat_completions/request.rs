//! The body of a request, in the form that the most providers accept.

use serde_json::{Value, json};

use crate::config::Model;
use crate::model::{Assistant, Message, Request};

pub const REASONING: &str = "reasoning_content";

pub fn body(model: &Model, request: &Request) -> Value {
    let is_own = |said: &Assistant| said.model == model.name;
    let thinks = request.messages.iter().any(
        |message| matches!(message, Message::Assistant(said) if is_own(said) && said.opaque.contains_key(REASONING)),
    );
    let messages = request.messages.iter().map(|message| match message {
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::ToolResult { call, text } => json!({"role": "tool", "tool_call_id": call, "content": text}),
        Message::Assistant(said) => {
            let mut message = assistant(said, is_own(said));
            // DeepSeek and Kimi want the field on every message once they think, and a space where there was none.
            if thinks && message.get(REASONING).is_none() {
                message[REASONING] = " ".into();
            }
            message
        }
    });
    let messages = std::iter::once(json!({"role": "system", "content": request.system})).chain(messages);

    let mut body = json!({"model": model.model, "stream": true, "stream_options": {"include_usage": true}});
    for (field, value) in &model.extra {
        body[field] = value.clone();
    }
    if !request.tools.is_empty() {
        body["tools"] = request.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
    }
    body["messages"] = messages.collect();
    body
}

fn assistant(said: &Assistant, with_opaque: bool) -> Value {
    let mut message = json!({"role": "assistant"});
    if said.calls.is_empty() || !said.text.trim().is_empty() {
        message["content"] = said.text.as_str().into();
    }
    let calls = said.calls.iter().map(|call| {
        // Some servers parse the history's arguments, and would refuse every request after one slip.
        let sound = serde_json::from_str::<Value>(&call.arguments).is_ok_and(|arguments| arguments.is_object());
        let function = json!({"name": call.name, "arguments": if sound { &call.arguments } else { "{}" }});
        let mut wire = json!({"id": call.id, "type": "function", "function": function});
        if let Some(opaque) = call.opaque.as_ref().filter(|_| with_opaque) {
            wire["extra_content"] = opaque.clone();
        }
        wire
    });
    if !said.calls.is_empty() {
        message["tool_calls"] = calls.collect();
    }
    for (field, value) in said.opaque.iter().filter(|_| with_opaque) {
        message[field] = value.clone();
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ToolCall;

    #[test]
    fn opaque_fields_go_back_only_to_the_model_that_wrote_them() {
        let config = crate::config::tests::load(&[], &[]).unwrap();
        let said = |model: &str, arguments: &str| {
            let call =
                ToolCall { id: "c".into(), name: "t".into(), arguments: arguments.into(), opaque: Some(json!(1)) };
            let opaque = [(REASONING.to_owned(), json!(model))].into_iter().collect();
            Message::Assistant(Assistant { text: String::new(), calls: vec![call], model: model.into(), opaque })
        };
        let request =
            Request { system: "S", messages: &[said("default", r#"{"a":1}"#), said("other", "{broken")], tools: &[] };
        let call =
            |arguments| json!({"id": "c", "type": "function", "function": {"name": "t", "arguments": arguments}});
        let mut own_call = call(r#"{"a":1}"#);
        own_call["extra_content"] = json!(1);
        let expected = json!({"model": "chat-1", "stream": true, "stream_options": {"include_usage": true}, "messages": [
            {"role": "system", "content": "S"},
            {"role": "assistant", "tool_calls": [own_call], "reasoning_content": "default"},
            {"role": "assistant", "tool_calls": [call("{}")], "reasoning_content": " "}]});
        assert_eq!(body(&config.profiles.find("hermes").unwrap().model, &request), expected);
    }
}
