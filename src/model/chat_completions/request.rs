//! Builds the body of a request, in the form that the most providers accept.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Value, json};

use super::{REASONING_FIELD, REASONING_TEXT_FIELDS};
use crate::config::Vendor;
use crate::model::ToolSpec;
use crate::model::adapt::{AdaptedAnswer, AdaptedMessage, AdaptedRequest};
use crate::model::body::RequestBody;
use crate::model::images::EncodedImage;

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Cow<'a, ToolSpec>,
}

pub fn body(request: &AdaptedRequest) -> RequestBody {
    let tools = request.tools().into_iter();
    let tools: Vec<_> = tools.map(|function| Tool { function }).collect();
    request.finish_body(settings(request), &tools, "messages", messages(request))
}

fn settings(request: &AdaptedRequest) -> Value {
    let model = request.model;
    let mut settings =
        json!({"model": model.model, "stream": true, "stream_options": {"include_usage": true}});
    if let Some(tokens) = model.max_output {
        let field = match model.vendor {
            Vendor::OpenAi | Vendor::Kimi | Vendor::MiniMax => "max_completion_tokens",
            _ => "max_tokens",
        };
        settings[field] = tokens.into();
    }

    match model.vendor {
        Vendor::OpenAi if model.cache => settings["prompt_cache_key"] = request.cache_key().into(),
        Vendor::OpenRouter if model.cache && model.model.contains("anthropic/") => {
            settings["cache_control"] = json!({"type": "ephemeral"});
        }
        Vendor::Glm if !request.tools().is_empty() => {
            // Without these it drops replayed reasoning, and is silent while it writes a long call.
            settings["thinking"] = json!({"type": "enabled", "clear_thinking": false});
            settings["tool_stream"] = true.into();
        }
        _ => {}
    }
    settings
}

fn messages(request: &AdaptedRequest) -> Vec<Value> {
    let mut messages = vec![json!({"role": "system", "content": request.system})];
    let mut wants_reasoning = request.quirks.needs_reasoning;
    for message in &request.messages {
        match message {
            AdaptedMessage::User { text, images } => messages.push(user_message(text, images)),
            AdaptedMessage::Assistant(answer) => {
                let mut message = assistant_message(request, answer);
                // Once any other server has sent reasoning, it gets the field on every later
                // message. Earlier messages must not change.
                if message.get(REASONING_FIELD).is_some() {
                    wants_reasoning = true;
                } else if wants_reasoning {
                    message[REASONING_FIELD] = " ".into();
                }
                messages.push(message);

                for (call, result) in answer.calls.iter().zip(&answer.results) {
                    messages.push(
                        json!({"role": "tool", "tool_call_id": call.id, "content": result.text}),
                    );
                }
            }
        }
    }
    messages
}

fn user_message(text: &str, images: &[EncodedImage]) -> Value {
    if images.is_empty() {
        return json!({"role": "user", "content": text});
    }
    let mut content: Vec<_> = images
        .iter()
        .map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}))
        .collect();
    content.push(json!({"type": "text", "text": text}));
    json!({"role": "user", "content": content})
}

fn assistant_message(request: &AdaptedRequest, answer: &AdaptedAnswer) -> Value {
    let model = request.model;
    let mut message = json!({"role": "assistant"});
    // Beside calls, OpenAI's own answers have a null. Kimi's own client leaves the field out.
    if !answer.text.trim().is_empty() {
        message["content"] = answer.text.as_ref().into();
    } else if request.quirks.needs_text_beside_calls {
        message["content"] = " ".into();
    } else if model.vendor != Vendor::Kimi {
        message["content"] = Value::Null;
    }

    let is_own = answer.opaque.is_some();
    let calls = answer.calls.iter().enumerate().map(|(index, call)| {
        let function = json!({"name": call.name, "arguments": call.arguments});
        let mut wire = json!({"id": call.id, "type": "function", "function": function});
        if is_own && let Some(opaque) = &call.opaque {
            wire["extra_content"] = opaque.clone();
        } else if model.vendor == Vendor::Gemini && index == 0 {
            // Gemini demands a signature on an answer's first call, or else this placeholder.
            wire["extra_content"] =
                json!({"google": {"thought_signature": "skip_thought_signature_validator"}});
        }
        wire
    });
    if !answer.calls.is_empty() {
        message["tool_calls"] = calls.collect();
    }

    for field in REASONING_TEXT_FIELDS
        .into_iter()
        .chain(["reasoning_details"])
    {
        if let Some(value) = answer.opaque.and_then(|opaque| opaque.get(field)) {
            message[field] = value.clone();
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Model, test_model};
    use crate::model::tests::{answer_with_call, request_body, tool_result};
    use crate::model::{AssistantMessage, Message};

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
            let body = request_body(&test_model(&format!("{table}\nmax_output = 9")), &[]);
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
            let answer = |model: &Model, id| {
                let mut answer: AssistantMessage = answer_with_call(model, id, "{broken");
                answer.opaque.insert(REASONING_FIELD.into(), "plan".into());
                answer.calls[0].opaque = Some(json!(1));
                [Message::Assistant(answer), tool_result(id)]
            };
            let model = test_model(table);
            let other = test_model("provider = 'qwen'");
            let body = request_body(
                &model,
                &[
                    answer(&other, "a"),
                    answer(&model, "t:0"),
                    answer(&other, "c"),
                ]
                .concat(),
            );
            let [first, own, last] = [1, 3, 5].map(|index| &body["messages"][index]);
            assert_eq!(
                [first, own, last].map(|message| message[REASONING_FIELD].clone()),
                reasoning,
                "{table}"
            );
            assert_eq!(first["tool_calls"][0]["extra_content"], signature);
            let function = json!({"name": "t", "arguments": "{}"});
            let call = json!({
                "id": "t:0",
                "type": "function",
                "function": function,
                "extra_content": 1,
            });
            assert_eq!(own["tool_calls"], json!([call]));
        }
    }

    #[test]
    fn an_answer_of_only_calls_has_the_content_that_its_server_wants() {
        let cases = [
            ("provider = 'kimi'", None),
            ("provider = 'qwen'", Some(json!(null))),
            ("provider = 'ollama'\nmodel = 'm'", Some(json!(" "))),
        ];
        for (table, content) in cases {
            let model = test_model(table);
            let answer = Message::Assistant(answer_with_call(&model, "a", "{}"));
            let body = request_body(&model, &[answer, tool_result("a")]);
            assert_eq!(body["messages"][1].get("content"), content.as_ref());
        }
    }
}
