//! Whatever a provider may stream.

use serde_json::json;

use super::tests::{body_of, result};
use super::transport::{Assemble, follow};
use super::*;
use crate::base::fake::percent;
use crate::base::fuzz;
use crate::config::test_model;

/// Each example is a list of events. An answer that is taken must also make a request that can be
/// sent back.
fn stream<A: Assemble>(model: &Model, examples: &[Value], new: impl Fn() -> A) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap();
    fuzz::run(
        &examples.iter().map(Value::to_string).collect::<Vec<_>>(),
        |input| {
            let events: Vec<Value> = serde_json::from_slice(input).unwrap_or_default();
            let whole = events
                .iter()
                .flat_map(|event| format!(": ping\nevent: e\ndata: {event}\n\n").into_bytes())
                .collect();
            let body: Vec<u8> = if percent(20) {
                fuzz::spoil(whole, input)
            } else {
                whole
            };
            let mut assembly = new();
            let followed = runtime.block_on(follow(
                axum::http::Response::new(body).into(),
                &mut assembly,
                &|_| {},
            ));
            if let Ok(Completion { message, .. }) = followed.and_then(|()| assembly.finish()) {
                let ids: std::collections::BTreeSet<_> =
                    message.calls.iter().map(|call| call.id.clone()).collect();
                assert!(ids.len() == message.calls.len() && !ids.contains(""));
                let said = [Message::user("hi"), Message::Assistant(message)];
                assert!(
                    body_of(
                        model,
                        &said
                            .into_iter()
                            .chain(ids.iter().map(|id| result(id)))
                            .collect::<Vec<_>>()
                    )
                    .is_object()
                );
            }
        },
    );
}

#[test]
fn chat_completions() {
    let (model, delta) = (
        test_model("provider = 'minimax'"),
        |delta| json!({"choices": [{"index": 0, "delta": delta}]}),
    );
    let call = |index, id, name, arguments| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let usage = json!({"prompt_tokens": 90, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 60}});
    let examples = [
        json!([
            delta(json!({"reasoning_content": "plan", "reasoning_details": [{"text": "a"}]})), delta(json!({"content": "<think>a</think>你好"})),
            delta(call(0, "a", "t", "{\"k\"")), delta(call(0, "", "", ":1}")), delta(call(1, "b", "t", "{}")),
            {"choices": [{"finish_reason": "tool_calls"}]}, {"usage": usage},
        ]),
        json!([{"choices": [{"message": {"content": "whole"}, "finish_reason": "length"}]}, {"error": {"code": 429, "message": "m"}}]),
    ];
    stream(&model, &examples, || {
        chat_completions::Assembly::new(&model)
    });
}

#[test]
fn anthropic() {
    let model = test_model("provider = 'anthropic'");
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta =
        |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let examples = [
        json!([
            {"type": "message_start", "message": {"usage": {"input_tokens": 4, "cache_creation_input_tokens": 6, "cache_read_input_tokens": 7}}},
            start(0, json!({"type": "thinking", "thinking": ""})), delta(0, json!({"thinking": "plan"})), delta(0, json!({"signature": "s"})),
            start(1, json!({"type": "text", "text": "你"})), delta(1, json!({"text": "好"})),
            start(2, json!({"type": "tool_use", "id": "a", "name": "t", "input": {}})), delta(2, json!({"partial_json": "{\"k\":1}"})),
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 31}}, {"type": "message_stop"},
        ]),
        json!([{"type": "message", "content": [{"type": "text", "text": "whole"}], "stop_reason": "max_tokens"}, {"type": "error", "error": {"type": "overloaded_error"}}]),
    ];
    stream(&model, &examples, || {
        anthropic::Assembly::new(&model, String::new())
    });
}

#[test]
fn responses() {
    let (model, done) = (
        test_model("provider = 'openai'"),
        |item| json!({"type": "response.output_item.done", "item": item}),
    );
    let call = json!({"type": "function_call", "id": "fc", "call_id": "a", "name": "t", "arguments": "{}"});
    let usage = json!({"input_tokens": 90, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 9});
    let examples = [
        json!([
            {"type": "response.reasoning_summary_text.delta", "delta": "plan"},
            done(json!({"type": "reasoning", "id": "rs", "encrypted_content": "s", "summary": []})),
            {"type": "response.output_text.delta", "delta": "你好"}, done(json!({"type": "message", "content": [{"text": "你好"}]})),
            {"type": "response.output_item.added", "item": call}, done(call.clone()), {"type": "response.completed", "response": {"usage": usage}},
        ]),
        json!([{"type": "response.incomplete", "response": {"output": [call], "incomplete_details": {"reason": "max_output_tokens"}}}, {"type": "error", "code": "c"}]),
    ];
    stream(&model, &examples, || responses::Assembly::new(&model));
}
