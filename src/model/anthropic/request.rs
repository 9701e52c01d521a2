//! Builds the body of a request, with only those thinking blocks that are still valid.

use serde::Serialize;
use serde_json::{Value, json};

use super::PREFIX_FIELD;
use crate::base::random::fingerprint;
use crate::model::adapt::{AdaptedAnswer, AdaptedMessage, AdaptedRequest, CallResult};
use crate::model::body::RequestBody;
use crate::model::images::EncodedImage;
use crate::model::parts::{self, Part};
use crate::model::{Schema, ToolCall, to_raw_json};

/// The format demands a limit.
const DEFAULT_MAX_OUTPUT_TOKENS: usize = 32_000;

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Schema,
}

/// The messages so far, and the fingerprint of all that a thinking block at their end is bound to.
struct Conversation {
    messages: Vec<Value>,
    prefix: String,
    /// The server wants thinking in every answer, and binds none to what came before it.
    needs_thinking: bool,
}

impl Conversation {
    /// Consecutive messages of one role are left for the server to join. Joining them here would
    /// change a message that was already sent.
    fn push(&mut self, role: &str, content: Vec<Value>) {
        let message = json!({"role": role, "content": content});
        self.prefix = fingerprint(&format!("{}{message}", self.prefix));
        self.messages.push(message);
    }

    /// The format lets a model speak only after a user's message.
    fn ensure_user_is_last(&mut self) {
        if self
            .messages
            .last()
            .is_none_or(|last| last["role"] != "user")
        {
            self.push("user", vec![text_block("Continue.")]);
        }
    }

    fn push_answer(&mut self, answer: &AdaptedAnswer) {
        self.ensure_user_is_last();
        let stored_prefix = answer.opaque.and_then(|opaque| opaque.get(PREFIX_FIELD));
        let is_thinking_valid =
            self.needs_thinking || stored_prefix.is_some_and(|prefix| *prefix == self.prefix);
        let mut parts = parts::split(answer);
        let has_thinking = parts.iter().any(|part| matches!(part, Part::Thought(_)));
        if self.needs_thinking && !has_thinking {
            let placeholder = json!({"type": "thinking", "thinking": " ", "signature": ""});
            parts.insert(0, Part::Thought(placeholder));
        }
        let blocks = parts.into_iter().filter_map(|part| match part {
            Part::Thought(block) => is_thinking_valid.then_some(block),
            Part::Text(text, _) => Some(text_block(&text)),
            Part::Call(call, _) => Some(tool_use_block(&call)),
        });
        self.push("assistant", blocks.collect());

        if !answer.calls.is_empty() {
            let results = answer
                .calls
                .iter()
                .zip(&answer.results)
                .map(|(call, result)| tool_result_block(call, result));
            self.push("user", results.collect());
        }
    }
}

fn tool_use_block(call: &ToolCall) -> Value {
    let input: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input})
}

fn tool_result_block(call: &ToolCall, result: &CallResult) -> Value {
    json!({
        "type": "tool_result",
        "tool_use_id": call.id,
        "content": result.text,
        "is_error": result.failed,
    })
}

fn image_block(image: &EncodedImage) -> Value {
    let source = json!({"type": "base64", "media_type": image.media_type, "data": image.base64});
    json!({"type": "image", "source": source})
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// Returns the body, and the fingerprint to store with the answer.
pub fn body(request: &AdaptedRequest) -> (RequestBody, String) {
    let specs = request.tools();
    let tools: Vec<_> = specs
        .iter()
        .map(|spec| Tool {
            name: &spec.name,
            description: &spec.description,
            input_schema: &spec.parameters,
        })
        .collect();

    let mut conversation = Conversation {
        messages: Vec::new(),
        prefix: fingerprint(to_raw_json(&(request.system, &tools)).get()),
        needs_thinking: request.quirks.needs_reasoning,
    };
    for message in &request.messages {
        match message {
            AdaptedMessage::User { text, images } => {
                let mut blocks: Vec<_> = images.iter().map(image_block).collect();
                blocks.push(text_block(text));
                conversation.push("user", blocks);
            }
            AdaptedMessage::Assistant(answer) => conversation.push_answer(answer),
        }
    }
    conversation.ensure_user_is_last();

    let body = request.finish_body(settings(request), &tools, "messages", conversation.messages);
    (body, conversation.prefix)
}

fn settings(request: &AdaptedRequest) -> Value {
    let model = request.model;
    let max_tokens = match model.max_output {
        Some(tokens) => tokens as usize,
        None => DEFAULT_MAX_OUTPUT_TOKENS.min(model.context / 4),
    };
    let mut settings = json!({"model": model.model, "stream": true, "max_tokens": max_tokens});

    let mut system = text_block(request.system);
    if model.cache {
        // A cache mark at the top level follows the conversation's end, so no message has to be
        // rewritten to move it.
        let default_mark = json!({"type": "ephemeral"});
        settings["cache_control"] = default_mark.clone();
        // The system prompt's mark outlives a compaction. A longer-lived mark may not follow a
        // shorter-lived one, so a configured mark applies to both.
        let configured_mark = model.extra.get("cache_control").cloned();
        system["cache_control"] = configured_mark.unwrap_or(default_mark);
    }
    if !request.system.trim().is_empty() {
        settings["system"] = json!([system]);
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::test_model;
    use crate::model::images::EncodedImages;
    use crate::model::tests::{answer_with_call, request_body, tool_result};
    use crate::model::{Message, Request, ToolSpec, answer};

    #[test]
    fn thinking_goes_back_only_while_all_before_it_is_unchanged() {
        let model = test_model("provider = 'anthropic'");
        let images = EncodedImages::default();
        // Gives the number of thinking blocks in the body, and its fingerprint.
        let build = |system, tools: &[&ToolSpec], messages: &[Message]| {
            let request = Request {
                system,
                messages,
                tools,
            };
            let (body, prefix) = body(&AdaptedRequest::new(&model, &request, &images));
            (
                to_raw_json(&body).get().matches("signature").count(),
                prefix,
            )
        };
        let add_answer = |system, messages: &mut Vec<Message>| {
            let parts = vec![
                Part::Thought(json!({"signature": "s"})),
                Part::Text("hi".into(), Value::Null),
            ];
            let mut answer = parts::join(answer::empty(&model), parts);
            answer
                .opaque
                .insert(PREFIX_FIELD.into(), build(system, &[], messages).1.into());
            messages.extend([Message::Assistant(answer), Message::user("more")]);
        };
        let mut messages = vec![Message::user("first")];
        add_answer("S", &mut messages);
        add_answer("S", &mut messages);
        let tool = ToolSpec {
            name: "t".into(),
            description: String::new(),
            parameters: json!({}).into(),
        };
        assert_eq!(build("S", &[], &messages).0, 2);
        assert_eq!(build("S", &[&tool], &messages).0, 0);
        assert_eq!(build("S", &[], &messages[2..]).0, 0);
        assert_eq!(build("reloaded", &[], &messages).0, 0);
        add_answer("reloaded", &mut messages);
        assert_eq!(build("reloaded", &[], &messages).0, 1);
    }

    #[test]
    fn a_history_from_another_provider_is_made_acceptable() {
        let mut answer = answer_with_call(
            &test_model("provider = 'minimax'"),
            "functions.t:0",
            r#"{"a":1}"#,
        );
        answer.text = "<think>hm</think>\n".into();
        let answer = Message::Assistant(answer);
        let messages = [
            answer.clone(),
            Message::user(""),
            tool_result("functions.t:0"),
            answer,
        ];
        let body = request_body(&test_model("provider = 'anthropic'"), &messages);
        let id = |index: usize| {
            body["messages"][index]["content"][0]["id"]
                .as_str()
                .unwrap()
        };
        let call = |id| {
            let block = json!({"type": "tool_use", "id": id, "name": "t", "input": {"a": 1}});
            json!({"role": "assistant", "content": [block]})
        };
        let user = |block| json!({"role": "user", "content": [block]});
        let result = |id, text, failed| {
            user(json!({
                "type": "tool_result",
                "tool_use_id": id,
                "content": text,
                "is_error": failed,
            }))
        };
        let expected = [
            user(text_block("Continue.")),
            call(id(1)),
            result(id(1), "done", false),
            user(text_block("(empty)")),
            call(id(4)),
            result(id(4), "This call has no result.", true),
        ];
        assert_eq!(body["messages"], json!(expected));
        assert!(id(1) != id(4) && !id(1).contains(':'));
    }

    #[test]
    fn deepseek_and_kimi_get_thinking_in_every_answer_even_after_a_compaction() {
        for provider in ["deepseek", "kimi"] {
            let model = test_model(&format!("provider = '{provider}'\napi = 'anthropic'"));
            let thought = json!({"type": "thinking", "thinking": "plan", "signature": "s"});
            let parts = vec![
                Part::Thought(thought.clone()),
                Part::Text("hi".into(), Value::Null),
            ];
            let mut own = parts::join(answer::empty(&model), parts);
            own.opaque.insert(PREFIX_FIELD.into(), "outdated".into());
            let foreign = answer_with_call(&test_model("provider = 'qwen'"), "a", "{}");
            let messages = [
                Message::user("summary"),
                Message::Assistant(own),
                Message::user("more"),
                Message::Assistant(foreign),
            ];

            let sent = &request_body(&model, &messages)["messages"];
            assert_eq!(sent[1]["content"][0], thought);
            assert_eq!(sent[3]["content"][0]["type"], "thinking");
        }
    }
}
