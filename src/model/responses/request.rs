//! The body of a request, with the whole conversation as its input.

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::ToolSpec;
use crate::model::history::{Adapted, Body, Entry};
use crate::model::parts::{self, Part};

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    #[serde(flatten)]
    spec: &'a ToolSpec,
    strict: bool,
}

pub fn body(history: &Adapted) -> Body {
    let model = history.model;
    let mut body = json!({"model": model.model, "stream": true, "store": false});
    if let Some(tokens) = model.max_output {
        body["max_output_tokens"] = tokens.into();
    }
    if model.cache {
        body["prompt_cache_key"] = history.cache_key().into();
    }
    body["instructions"] = history.system.into();
    // Strict mode, the default here, would make every optional argument a required one.
    let tools: Vec<_> = history
        .tools
        .iter()
        .map(|spec| Tool {
            spec,
            strict: false,
        })
        .collect();

    let mut input = Vec::new();
    for entry in &history.entries {
        match entry {
            Entry::User { text, pictures } => {
                let images = pictures.iter().map(
                    |it| json!({"type": "input_image", "image_url": it.url(), "detail": "auto"}),
                );
                let content: Vec<_> = images
                    .chain([json!({"type": "input_text", "text": text})])
                    .collect();
                input.push(json!({"role": "user", "content": content}));
            }
            Entry::Assistant(said) => {
                input.extend(parts::split(said).into_iter().map(item));
                for (call, result) in said.calls.iter().zip(&said.results) {
                    input.push(json!({"type": "function_call_output", "call_id": call.id, "output": result.text}));
                }
            }
        }
    }
    history.close(body, &tools, "input", input)
}

fn item(part: Part) -> Value {
    let (mut item, fields) = match part {
        Part::Thought(item) => return item,
        Part::Text(text, fields) => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            (
                json!({"type": "message", "role": "assistant", "content": content}),
                fields,
            )
        }
        Part::Call(call, fields) => (
            json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments}),
            fields,
        ),
    };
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
    use crate::model::responses::Assembly;
    use crate::model::tests::{body_of, result, run};

    #[test]
    fn items_go_back_unchanged_but_only_to_their_model() {
        let content = json!([{"type": "output_text", "text": "hi", "annotations": []}]);
        let items = json!([
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"},
            {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "content": content},
            {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "t", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": "done"},
        ]);
        let model = test_model("provider = 'openai'");
        let whole = json!({"object": "response", "status": "completed", "output": items});
        let said = run(Assembly::new(&model), &[whole]).0.unwrap().message;
        let messages = [Message::Assistant(said), result("c")];
        assert_eq!(body_of(&model, &messages)["input"], items);

        let plain = json!([
            {"type": "message", "role": "assistant", "content": content},
            {"type": "function_call", "call_id": "c", "name": "t", "arguments": "{}"},
            items[3],
        ]);
        for change in ["model = 'other'", "base_url = 'http://other'"] {
            assert_eq!(
                body_of(
                    &test_model(&format!("provider = 'openai'\n{change}")),
                    &messages
                )["input"],
                plain
            );
        }
    }
}
