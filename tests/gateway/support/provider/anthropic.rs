//! Anthropic's Messages, with thinking blocks bound to all that came before them.

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{Output, halves, list, require, sign};
use crate::support::MODEL_KEY;

pub const BAD_SIGNATURE: &str =
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
const UNPAIRED: &str = "`tool_use` ids were found without `tool_result` blocks immediately after";

fn thought(body: &Value, earlier: &[Value]) -> Value {
    let signature = sign(&json!([
        body["model"],
        body["system"],
        body["tools"],
        earlier
    ]));
    json!({"type": "thinking", "thinking": "secret-plan", "signature": signature})
}

pub fn events(body: &Value, nth: usize, output: &Output) -> Vec<Value> {
    let thought = thought(body, list(&body["messages"]));
    let start = |index, block| {
        json!({
            "type": "content_block_start",
            "index": index,
            "content_block": block,
        })
    };
    let delta =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let stop = |index| json!({"type": "content_block_stop", "index": index});
    let (block, [first, second], reason) = match output {
        Output::Text(text) => (
            json!({"type": "text", "text": ""}),
            halves(text).map(|it| json!({"type": "text_delta", "text": it})),
            "end_turn",
        ),
        Output::Call(tool, arguments) => (
            json!({"type": "tool_use", "id": format!("toolu_{nth}"), "name": tool, "input": {}}),
            halves(arguments).map(|it| json!({"type": "input_json_delta", "partial_json": it})),
            "tool_use",
        ),
    };
    let usage = json!({"input_tokens": 30, "cache_read_input_tokens": 60, "output_tokens": 1});
    let id = format!("msg_{nth}");
    let message = json!({
        "id": id,
        "type": "message",
        "model": body["model"],
        "role": "assistant",
        "content": [],
        "usage": usage,
    });
    vec![
        json!({"type": "message_start", "message": message}),
        start(0, json!({"type": "thinking", "thinking": ""})),
        json!({"type": "ping"}),
        delta(
            0,
            json!({"type": "thinking_delta", "thinking": thought["thinking"]}),
        ),
        delta(
            0,
            json!({"type": "signature_delta", "signature": thought["signature"]}),
        ),
        stop(0),
        start(1, block),
        delta(1, first),
        delta(1, second),
        stop(1),
        json!({
            "type": "message_delta",
            "delta": {"stop_reason": reason},
            "usage": {"output_tokens": 9},
        }),
        json!({"type": "message_stop"}),
    ]
}

pub fn check(headers: &HeaderMap, body: &Value) -> Result<(), &'static str> {
    require(
        headers.get("x-api-key").is_some_and(|key| key == MODEL_KEY),
        "invalid x-api-key",
    )?;
    require(
        headers.contains_key("anthropic-version"),
        "anthropic-version: header is required",
    )?;
    require(
        body["max_tokens"].is_u64() && body["stream"] == true,
        "max_tokens: Field required",
    )?;
    let known = [
        "model",
        "stream",
        "max_tokens",
        "cache_control",
        "system",
        "tools",
        "messages",
    ];
    require(
        body.as_object()
            .unwrap()
            .keys()
            .all(|key| known.contains(&key.as_str())),
        "Extra inputs are not permitted",
    )?;
    require(
        list(&body["tools"])
            .iter()
            .all(|tool| tool["input_schema"]["type"] == "object"),
        "input_schema: Field required",
    )?;
    let messages = list(&body["messages"]);
    let by_user =
        |message: Option<&Value>| message.is_some_and(|message| message["role"] == "user");
    require(
        by_user(messages.first()) && by_user(messages.last()),
        "messages must begin and end with the user",
    )?;

    check_blocks(body, messages)
}

/// Checks every content block, and that the next message has a result for each tool call.
fn check_blocks(body: &Value, messages: &[Value]) -> Result<(), &'static str> {
    let mut new_calls = Vec::new();
    let mut used_ids = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        require(
            !list(&message["content"]).is_empty(),
            "messages must have non-empty content",
        )?;
        let mut unanswered_calls: Vec<&str> = std::mem::take(&mut new_calls);
        for block in list(&message["content"]) {
            require(
                unanswered_calls.is_empty() || block["type"] == "tool_result",
                UNPAIRED,
            )?;
            match block["type"].as_str().unwrap_or_default() {
                "text" => require(
                    block["text"]
                        .as_str()
                        .is_some_and(|text| !text.trim().is_empty()),
                    "text must be non-empty",
                )?,
                "thinking" => require(*block == thought(body, &messages[..index]), BAD_SIGNATURE)?,
                "tool_use" => {
                    let id = block["id"].as_str().unwrap_or_default();
                    let is_plain = !id.is_empty()
                        && id
                            .chars()
                            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
                    require(
                        is_plain && !used_ids.contains(&id),
                        "`tool_use` ids must be unique and match the pattern",
                    )?;
                    require(
                        block["input"].is_object(),
                        "input: Input should be a valid dictionary",
                    )?;
                    new_calls.push(id);
                    used_ids.push(id);
                }
                "tool_result" => {
                    let position = unanswered_calls
                        .iter()
                        .position(|id| block["tool_use_id"] == *id);
                    unanswered_calls.remove(position.ok_or("unexpected `tool_use_id`")?);
                }
                kind => require(kind == "image", "unknown type of block")?,
            }
        }
        require(unanswered_calls.is_empty(), UNPAIRED)?;
    }
    Ok(())
}
