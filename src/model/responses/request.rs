//! Builds the body of a request, with the whole conversation as its input.

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::ToolSpec;
use crate::model::adapt::{AdaptedMessage, AdaptedRequest};
use crate::model::body::RequestBody;
use crate::model::images::EncodedImage;
use crate::model::parts::{self, Part};

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    spec: &'a ToolSpec,
    strict: bool,
}

pub fn body(request: &AdaptedRequest) -> RequestBody {
    let model = request.model;
    let mut settings = json!({"model": model.model, "stream": true, "store": false});
    if let Some(tokens) = model.max_output {
        settings["max_output_tokens"] = tokens.into();
    }
    if model.cache {
        settings["prompt_cache_key"] = request.cache_key().into();
    }
    settings["instructions"] = request.system.into();

    // Strict mode, the default here, would make every optional argument a required one.
    let specs = request.tools();
    let tools: Vec<_> = specs
        .iter()
        .map(|spec| Tool {
            spec,
            strict: false,
        })
        .collect();

    request.finish_body(settings, &tools, "input", input_items(request))
}

fn input_items(request: &AdaptedRequest) -> Vec<Value> {
    let mut items = Vec::new();
    for message in &request.messages {
        match message {
            AdaptedMessage::User { text, images } => {
                let mut content: Vec<_> = images.iter().map(input_image).collect();
                content.push(json!({"type": "input_text", "text": text}));
                items.push(json!({"role": "user", "content": content}));
            }
            AdaptedMessage::Assistant(answer) => {
                items.extend(parts::split(answer).into_iter().map(to_item));
                for (call, result) in answer.calls.iter().zip(&answer.results) {
                    items.push(json!({
                        "type": "function_call_output",
                        "call_id": call.id,
                        "output": result.text,
                    }));
                }
            }
        }
    }
    items
}

fn input_image(image: &EncodedImage) -> Value {
    json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"})
}

fn to_item(part: Part) -> Value {
    match part {
        Part::Thought(item) => item,
        Part::Text(text, fields) => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            let item = json!({"type": "message", "role": "assistant", "content": content});
            with_fields(item, &fields)
        }
        Part::Call(call, fields) => {
            let item = json!({
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments,
            });
            with_fields(item, &fields)
        }
    }
}

fn with_fields(mut item: Value, fields: &Value) -> Value {
    for (field, value) in fields.as_object().into_iter().flatten() {
        item[field] = value.clone();
    }
    item
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::test_model;
    use crate::model::Message;
    use crate::model::responses::Assembler;
    use crate::model::tests::{assemble_events, request_body, tool_result};

    #[test]
    fn items_go_back_unchanged_but_only_to_their_model() {
        let content = json!([{"type": "output_text", "text": "hi", "annotations": []}]);
        let items = json!([
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
            {
                "type": "message",
                "id": "msg_1",
                "role": "assistant",
                "phase": "commentary",
                "content": content,
            },
            {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "t", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "done"},
        ]);
        let model = test_model("provider = 'openai'");
        let whole = json!({"object": "response", "status": "completed", "output": items});
        let answer = assemble_events(Assembler::new(&model), &[whole])
            .0
            .unwrap()
            .message;
        let messages = [Message::Assistant(answer), tool_result("c")];
        assert_eq!(request_body(&model, &messages)["input"], items);

        let plain = json!([
            {"type": "message", "role": "assistant", "content": content},
            {"type": "function_call", "call_id": "c", "name": "t", "arguments": "{}"},
            items[3],
        ]);
        for change in ["model = 'other'", "base_url = 'http://other'"] {
            let other = test_model(&format!("provider = 'openai'\n{change}"));
            assert_eq!(request_body(&other, &messages)["input"], plain);
        }
    }
}
