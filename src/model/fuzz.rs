//! Fuzz tests of the three stream assemblers, with mutations of what providers send.

use std::collections::BTreeSet;

use serde_json::json;

use super::tests::{request_body, tool_result};
use super::transport::{StreamAssembler, read_stream};
use super::*;
use crate::base::fake::percent_chance;
use crate::base::fuzz;
use crate::config::test_model;

/// Each example is a list of events.
fn fuzz_stream<A: StreamAssembler>(
    model: &Model,
    examples: &[Value],
    new_assembler: impl Fn() -> A,
) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    let examples: Vec<_> = examples.iter().map(Value::to_string).collect();
    fuzz::run(&examples, |input| {
        let events: Vec<Value> = serde_json::from_slice(input).unwrap_or_default();
        let mut body: Vec<u8> = events
            .iter()
            .flat_map(|event| format!(": ping\nevent: e\ndata: {event}\n\n").into_bytes())
            .collect();
        if percent_chance(20) {
            body = fuzz::mutate(body, input);
        }

        let mut assembler = new_assembler();
        let response = axum::http::Response::new(body).into();
        let outcome = runtime.block_on(read_stream(response, &mut assembler, &|_| {}));
        if let Ok(completion) = outcome.and_then(|()| assembler.finish()) {
            assert_can_be_sent_back(model, completion.message);
        }
    });
}

fn assert_can_be_sent_back(model: &Model, answer: AssistantMessage) {
    let ids: BTreeSet<_> = answer.calls.iter().map(|call| call.id.clone()).collect();
    assert_eq!(ids.len(), answer.calls.len());
    assert!(!ids.contains(""));

    let mut messages = vec![Message::user("hi"), Message::Assistant(answer)];
    messages.extend(ids.iter().map(|id| tool_result(id)));
    assert!(request_body(model, &messages).is_object());
}

#[test]
fn chat_completions() {
    let model = test_model("provider = 'minimax'");
    let delta = |delta| json!({"choices": [{"index": 0, "delta": delta}]});
    let call = |index, id, name, arguments| {
        let function = json!({"name": name, "arguments": arguments});
        json!({"tool_calls": [{"index": index, "id": id, "function": function}]})
    };
    let usage = json!({
        "prompt_tokens": 90,
        "completion_tokens": 9,
        "prompt_tokens_details": {"cached_tokens": 60},
    });
    let examples = [
        json!([
            delta(json!({"reasoning_content": "plan", "reasoning_details": [{"text": "a"}]})),
            delta(json!({"content": "<think>a</think>你好"})),
            delta(call(0, "a", "t", "{\"k\"")),
            delta(call(0, "", "", ":1}")),
            delta(call(1, "b", "t", "{}")),
            {"choices": [{"finish_reason": "tool_calls"}]},
            {"usage": usage},
        ]),
        json!([
            {"choices": [{"message": {"content": "whole"}, "finish_reason": "length"}]},
            {"error": {"code": 429, "message": "m"}},
        ]),
    ];
    fuzz_stream(&model, &examples, || {
        chat_completions::Assembler::new(&model)
    });
}

#[test]
fn anthropic() {
    let model = test_model("provider = 'anthropic'");
    let start = |index, block| {
        json!({
            "type": "content_block_start",
            "index": index,
            "content_block": block,
        })
    };
    let delta =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let usage = json!({
        "input_tokens": 4,
        "cache_creation_input_tokens": 6,
        "cache_read_input_tokens": 7,
    });
    let examples = [
        json!([
            {"type": "message_start", "message": {"usage": usage}},
            start(0, json!({"type": "thinking", "thinking": ""})),
            delta(0, json!({"thinking": "plan"})),
            delta(0, json!({"signature": "s"})),
            start(1, json!({"type": "text", "text": "你"})),
            delta(1, json!({"text": "好"})),
            start(2, json!({"type": "tool_use", "id": "a", "name": "t", "input": {}})),
            delta(2, json!({"partial_json": "{\"k\":1}"})),
            {
                "type": "message_delta",
                "delta": {"stop_reason": "tool_use"},
                "usage": {"output_tokens": 31},
            },
            {"type": "message_stop"},
        ]),
        json!([
            {
                "type": "message",
                "content": [{"type": "text", "text": "whole"}],
                "stop_reason": "max_tokens",
            },
            {"type": "error", "error": {"type": "overloaded_error"}},
        ]),
    ];
    fuzz_stream(&model, &examples, || {
        anthropic::Assembler::new(&model, String::new())
    });
}

#[test]
fn responses() {
    let model = test_model("provider = 'openai'");
    let done = |item| json!({"type": "response.output_item.done", "item": item});
    let call = json!({
        "type": "function_call",
        "id": "fc",
        "call_id": "a",
        "name": "t",
        "arguments": "{}",
    });
    let usage = json!({
        "input_tokens": 90,
        "input_tokens_details": {"cached_tokens": 60},
        "output_tokens": 9,
    });
    let cut_off = json!({"output": [call], "incomplete_details": {"reason": "max_output_tokens"}});
    let examples = [
        json!([
            {"type": "response.reasoning_summary_text.delta", "delta": "plan"},
            done(json!({"type": "reasoning", "id": "rs", "encrypted_content": "s", "summary": []})),
            {"type": "response.output_text.delta", "delta": "你好"},
            done(json!({"type": "message", "content": [{"text": "你好"}]})),
            {"type": "response.output_item.added", "item": call},
            done(call.clone()),
            {"type": "response.completed", "response": {"usage": usage}},
        ]),
        json!([
            {"type": "response.incomplete", "response": cut_off},
            {"type": "error", "code": "c"},
        ]),
    ];
    fuzz_stream(&model, &examples, || responses::Assembler::new(&model));
}
