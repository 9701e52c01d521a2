//! The body of a request, in the form that the most providers accept.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::{REASONING, REASONING_TEXTS, schema};
use crate::config::{Model, Vendor};
use crate::model::ToolSpec;
use crate::model::history::{Adapted, Body, Entry, Said};

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Cow<'a, ToolSpec>,
}

pub fn body(history: &Adapted) -> Body {
    let model = history.model;
    let mut body =
        json!({"model": model.model, "stream": true, "stream_options": {"include_usage": true}});
    if let Some(tokens) = model.max_output {
        let is_new = matches!(
            model.vendor,
            Vendor::OpenAi | Vendor::Kimi | Vendor::MiniMax
        );
        body[if is_new {
            "max_completion_tokens"
        } else {
            "max_tokens"
        }] = tokens.into();
    }
    match model.vendor {
        Vendor::OpenAi if model.cache => body["prompt_cache_key"] = history.cache_key().into(),
        Vendor::OpenRouter if model.cache && model.model.contains("anthropic/") => {
            body["cache_control"] = json!({"type": "ephemeral"});
        }
        Vendor::Glm if !history.tools.is_empty() => {
            // Without these it drops replayed reasoning, and is silent while it writes a long call.
            body["thinking"] = json!({"type": "enabled", "clear_thinking": false});
            body["tool_stream"] = true.into();
        }
        _ => {}
    }
    let tools = history.tools.iter().map(|&tool| {
        let mut function = Cow::Borrowed(tool);
        if model.vendor == Vendor::Kimi {
            function.to_mut().parameters = schema::plain(&tool.parameters.to_value()).into();
        }
        Tool { function }
    });
    history.close(
        body,
        &tools.collect::<Vec<_>>(),
        "messages",
        messages(history),
    )
}

fn messages(history: &Adapted) -> Vec<Value> {
    let mut messages = vec![json!({"role": "system", "content": history.system})];
    let mut thinks = always_wants_reasoning(history.model);
    for entry in &history.entries {
        match entry {
            Entry::User { text, pictures } if pictures.is_empty() => {
                messages.push(json!({"role": "user", "content": text}));
            }
            Entry::User { text, pictures } => {
                let images = pictures
                    .iter()
                    .map(|it| json!({"type": "image_url", "image_url": {"url": it.url()}}));
                let content: Vec<_> = images
                    .chain([json!({"type": "text", "text": text})])
                    .collect();
                messages.push(json!({"role": "user", "content": content}));
            }
            Entry::Assistant(said) => {
                let mut message = assistant(history.model, said);
                // An unknown server that has thought gets the field from there on. Earlier messages
                // must not change.
                thinks |= message.get(REASONING).is_some();
                if thinks && message.get(REASONING).is_none() {
                    message[REASONING] = " ".into();
                }
                messages.push(message);
                for (call, result) in said.calls.iter().zip(&said.results) {
                    messages.push(
                        json!({"role": "tool", "tool_call_id": call.id, "content": result.text}),
                    );
                }
            }
        }
    }
    messages
}

/// DeepSeek and Kimi want the field on every message, also through a relay, and a space where there
/// was none.
fn always_wants_reasoning(model: &Model) -> bool {
    match model.vendor {
        Vendor::DeepSeek | Vendor::Kimi => true,
        Vendor::Other => ["deepseek", "kimi"]
            .iter()
            .any(|name| model.model.to_lowercase().starts_with(name)),
        _ => false,
    }
}

fn assistant(model: &Model, said: &Said) -> Value {
    let mut message = json!({"role": "assistant"});
    if !said.text.trim().is_empty() {
        message["content"] = said.text.into();
    }
    let calls = said.calls.iter().enumerate().map(|(index, call)| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        let mut wire = json!({"id": call.id, "type": "function", "function": function});
        if let Some(opaque) = call.opaque.as_ref().filter(|_| said.opaque.is_some()) {
            wire["extra_content"] = opaque.clone();
        } else if model.vendor == Vendor::Gemini && index == 0 {
            wire["extra_content"] =
                json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
        }
        wire
    });
    if !said.calls.is_empty() {
        message["tool_calls"] = calls.collect();
    }
    for field in REASONING_TEXTS.into_iter().chain(["reasoning_details"]) {
        if let Some(value) = said.opaque.and_then(|opaque| opaque.get(field)) {
            message[field] = value.clone();
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::test_model;
    use crate::model::tests::{body_of, calling, result};
    use crate::model::{Assistant, Message};

    #[test]
    fn each_provider_gets_its_own_fields() {
        let cases = [
            ("provider = 'deepseek'", "max_tokens"),
            ("provider = 'kimi-intl'", "max_completion_tokens"),
            (
                "base_url = 'https://api.minimax.io/v1'\nmodel = 'm'",
                "max_completion_tokens",
            ),
            ("provider = 'glm'", "max_tokens thinking tool_stream"),
            ("provider = 'qwen'", "max_tokens"),
            (
                "provider = 'openai'\napi = 'openai'",
                "max_completion_tokens prompt_cache_key",
            ),
            (
                "provider = 'openai'\napi = 'openai'\ncache = false",
                "max_completion_tokens",
            ),
            (
                "provider = 'openrouter'\nmodel = 'anthropic/m'",
                "max_tokens cache_control",
            ),
        ];
        for (table, fields) in cases {
            let body = body_of(&test_model(&format!("{table}\nmax_output = 9")), &[]);
            let keys: Vec<_> = body
                .as_object()
                .unwrap()
                .keys()
                .map(String::as_str)
                .collect();
            assert_eq!(
                keys.join(" "),
                format!("model stream stream_options {fields} tools messages"),
                "{table}"
            );
        }
    }

    #[test]
    fn opaque_fields_go_back_only_to_the_model_that_wrote_them() {
        let skip = json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
        let cases = [
            (
                "provider = 'deepseek'",
                [json!(" "), json!("plan"), json!(" ")],
                json!(null),
            ),
            (
                "base_url = 'http://h'\nmodel = 'Kimi-K3'",
                [json!(" "), json!("plan"), json!(" ")],
                json!(null),
            ),
            (
                "provider = 'gemini'",
                [json!(null), json!("plan"), json!(" ")],
                skip,
            ),
        ];
        for (table, reasoning, signature) in cases {
            let said = |model: &Model, id| {
                let mut said: Assistant = calling(model, id, "{broken");
                said.opaque.insert(REASONING.into(), "plan".into());
                said.calls[0].opaque = Some(json!(1));
                [Message::Assistant(said), result(id)]
            };
            let (model, other) = (test_model(table), test_model("provider = 'qwen'"));
            let body = body_of(
                &model,
                &[said(&other, "a"), said(&model, "t:0"), said(&other, "c")].concat(),
            );
            let [first, own, last] = [1, 3, 5].map(|index| &body["messages"][index]);
            assert_eq!(
                [first, own, last].map(|message| message[REASONING].clone()),
                reasoning,
                "{table}"
            );
            assert_eq!(first["tool_calls"][0]["extra_content"], signature);
            let function = json!({"name": "t", "arguments": "{}"});
            assert_eq!(
                own["tool_calls"],
                json!([{"id": "t:0", "type": "function", "function": function, "extra_content": 1}])
            );
        }
    }
}
