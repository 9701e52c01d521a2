//! OpenAI's Responses, for a client that stores nothing there.

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{Output, halves, list, require, sign};
use crate::support::MODEL_KEY;

pub const BAD_SIGNATURE: &str = "The encrypted content for the item could not be verified.";

fn thought(body: &Value, id: &str) -> Value {
    let summary = json!([{"type": "summary_text", "text": "secret-plan"}]);
    json!({
        "type": "reasoning",
        "id": id,
        "summary": summary,
        "encrypted_content": sign(&json!([body["model"], id])),
    })
}

pub fn events(body: &Value, nth: usize, output: &Output) -> Vec<Value> {
    let thought = thought(body, &format!("rs_{nth}"));
    let (item, kind, whole) = match output {
        Output::Text(text) => {
            let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
            let item = json!({
                "type": "message",
                "id": format!("msg_{nth}"),
                "role": "assistant",
                "content": content,
            });
            (item, "response.output_text.delta", *text)
        }
        Output::Call(tool, arguments) => {
            let id = format!("fc_{nth}");
            let call = format!("call_{nth}");
            let mut item = json!({
                "type": "function_call",
                "id": id,
                "call_id": call,
                "name": tool,
                "arguments": arguments,
            });
            if let Some((namespace, name)) = tool.split_once('.') {
                item["namespace"] = json!(namespace);
                item["name"] = json!(name);
            }
            (
                item,
                "response.function_call_arguments.delta",
                arguments.as_str(),
            )
        }
    };
    let added = |index, item: &Value| {
        json!({
            "type": "response.output_item.added",
            "output_index": index,
            "item": {"type": item["type"], "id": item["id"]},
        })
    };
    let done = |index, item: &Value| {
        json!({
            "type": "response.output_item.done",
            "output_index": index,
            "item": item,
        })
    };
    let [first, second] =
        halves(whole).map(|half| json!({"type": kind, "output_index": 1, "delta": half}));
    let usage = json!({
        "input_tokens": 90,
        "input_tokens_details": {"cached_tokens": 60},
        "output_tokens": 9,
        "total_tokens": 99,
    });
    vec![
        json!({"type": "response.created", "response": {"status": "in_progress", "error": null}}),
        added(0, &thought),
        json!({
            "type": "response.reasoning_summary_text.delta",
            "output_index": 0,
            "delta": "secret-plan",
        }),
        done(0, &thought),
        added(1, &item),
        first,
        second,
        done(1, &item),
        json!({
            "type": "response.completed",
            "response": {
                "id": format!("resp_{nth}"),
                "status": "completed",
                "output": [thought, item],
                "usage": usage,
            },
        }),
    ]
}

pub fn check(headers: &HeaderMap, body: &Value) -> Result<(), &'static str> {
    require(
        headers
            .get("authorization")
            .is_some_and(|it| *it == format!("Bearer {MODEL_KEY}")),
        "Incorrect API key provided",
    )?;
    require(
        body["stream"] == true && body["store"] == false,
        "A request must stream, and store nothing.",
    )?;
    let known = [
        "model",
        "stream",
        "store",
        "max_output_tokens",
        "prompt_cache_key",
        "instructions",
        "tools",
        "input",
    ];
    require(
        body.as_object()
            .unwrap()
            .keys()
            .all(|key| known.contains(&key.as_str())),
        "Unknown parameter",
    )?;
    require(
        list(&body["tools"])
            .iter()
            .all(|tool| tool["name"].is_string()),
        "Missing required parameter: 'tools[0].name'.",
    )?;

    check_input(body)
}

/// Checks that each output item follows its reasoning, and that each tool call has an output.
fn check_input(body: &Value) -> Result<(), &'static str> {
    let input = list(&body["input"]);
    let mut unanswered_calls = Vec::new();
    let number = |item: &Value| Some(item["id"].as_str()?.split_once('_')?.1.to_owned());
    for (index, item) in input.iter().enumerate() {
        if item["type"] != "reasoning" && number(item).is_some() {
            require(
                index > 0 && number(&input[index - 1]) == number(item),
                "Item was provided without its required 'reasoning' item.",
            )?;
        }
        match item["type"].as_str().unwrap_or("message") {
            "reasoning" => {
                require(
                    *item == thought(body, item["id"].as_str().unwrap_or_default()),
                    BAD_SIGNATURE,
                )?;
                require(
                    input.get(index + 1).and_then(number) == number(item),
                    "Item was provided without its required following item.",
                )?;
            }
            "function_call" => {
                require(
                    item["arguments"].is_string(),
                    "Invalid type for 'arguments': expected a string.",
                )?;
                unanswered_calls.push(&item["call_id"]);
            }
            "function_call_output" => {
                let position = unanswered_calls
                    .iter()
                    .position(|id| **id == item["call_id"]);
                unanswered_calls.remove(position.ok_or("No tool call found for the output.")?);
            }
            kind => {
                let prefix = if item["role"] == "assistant" {
                    "output_"
                } else {
                    "input_"
                };
                let fits = |part: &Value| {
                    part["type"]
                        .as_str()
                        .is_some_and(|kind| kind.starts_with(prefix))
                };
                require(
                    kind == "message" && list(&item["content"]).iter().all(fits),
                    "Invalid value for 'type'.",
                )?;
            }
        }
    }
    require(
        unanswered_calls.is_empty(),
        "No tool output found for function call.",
    )
}
