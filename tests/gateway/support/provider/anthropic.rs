//! Anthropic's Messages, with thinking blocks bound to all that came before them.

use axum::http::HeaderMap;
use serde_json::{Value, json};

use super::{Output, demand, halves, list, seal};
use crate::support::MODEL_KEY;

pub const BAD_SEAL: &str =
    "Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
const UNPAIRED: &str = "`tool_use` ids were found without `tool_result` blocks immediately after";

fn thought(body: &Value, earlier: &[Value]) -> Value {
    let signature = seal(&json!([
        body["model"],
        body["system"],
        body["tools"],
        earlier
    ]));
    json!({"type": "thinking", "thinking": "secret-plan", "signature": signature})
}

pub fn events(body: &Value, nth: usize, output: &Output) -> Vec<Value> {
    let thought = thought(body, list(&body["messages"]));
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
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
    let message = json!({"id": id, "type": "message", "model": body["model"], "role": "assistant", "content": [], "usage": usage});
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
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 9}}),
        json!({"type": "message_stop"}),
    ]
}

pub fn check(headers: &HeaderMap, body: &Value) -> Result<(), &'static str> {
    demand(
        headers.get("x-api-key").is_some_and(|key| key == MODEL_KEY),
        "invalid x-api-key",
    )?;
    demand(
        headers.contains_key("anthropic-version"),
        "anthropic-version: header is required",
    )?;
    demand(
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
    demand(
        body.as_object()
            .unwrap()
            .keys()
            .all(|key| known.contains(&key.as_str())),
        "Extra inputs are not permitted",
    )?;
    demand(
        list(&body["tools"])
            .iter()
            .all(|tool| tool["input_schema"]["type"] == "object"),
        "input_schema: Field required",
    )?;
    let messages = list(&body["messages"]);
    let by_user =
        |message: Option<&Value>| message.is_some_and(|message| message["role"] == "user");
    demand(
        by_user(messages.first()) && by_user(messages.last()),
        "messages must begin and end with the user",
    )?;

    let (mut waiting, mut used) = (Vec::new(), Vec::new());
    for (index, message) in messages.iter().enumerate() {
        demand(
            !list(&message["content"]).is_empty(),
            "messages must have non-empty content",
        )?;
        let mut owed: Vec<&str> = std::mem::take(&mut waiting);
        for block in list(&message["content"]) {
            demand(owed.is_empty() || block["type"] == "tool_result", UNPAIRED)?;
            match block["type"].as_str().unwrap_or_default() {
                "text" => demand(
                    block["text"]
                        .as_str()
                        .is_some_and(|text| !text.trim().is_empty()),
                    "text must be non-empty",
                )?,
                "thinking" => demand(*block == thought(body, &messages[..index]), BAD_SEAL)?,
                "tool_use" => {
                    let id = block["id"].as_str().unwrap_or_default();
                    let is_plain = !id.is_empty()
                        && id
                            .chars()
                            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
                    demand(
                        is_plain && !used.contains(&id),
                        "`tool_use` ids must be unique and match the pattern",
                    )?;
                    demand(
                        block["input"].is_object(),
                        "input: Input should be a valid dictionary",
                    )?;
                    waiting.push(id);
                    used.push(id);
                }
                "tool_result" => {
                    owed.remove(
                        owed.iter()
                            .position(|id| block["tool_use_id"] == *id)
                            .ok_or("unexpected `tool_use_id`")?,
                    );
                }
                kind => demand(kind == "image", "unknown type of block")?,
            }
        }
        demand(owed.is_empty(), UNPAIRED)?;
    }
    Ok(())
}
