//! The body of a request, with only those thinking blocks that are still valid.

use serde::Serialize;
use serde_json::{Value, json};

use super::PREFIX;
use crate::base::random::fingerprint;
use crate::model::history::{Adapted, Body, Entry, Said};
use crate::model::parts::{self, Part};
use crate::model::{Schema, raw};

/// The format demands a limit.
const DEFAULT_MAX_OUTPUT: usize = 32_000;

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a Schema,
}

/// The messages so far, and the fingerprint of all that a thinking block at their end is bound to.
struct Wire {
    messages: Vec<Value>,
    prefix: String,
}

impl Wire {
    /// The server joins neighbours of one role. Doing it here would change a message that was
    /// already sent.
    fn push(&mut self, role: &str, content: Vec<Value>) {
        let message = json!({"role": role, "content": content});
        self.prefix = fingerprint(&format!("{}{message}", self.prefix));
        self.messages.push(message);
    }

    /// A model speaks only after a user.
    fn prompt(&mut self) {
        if self
            .messages
            .last()
            .is_none_or(|last| last["role"] != "user")
        {
            self.push("user", vec![text("Continue.")]);
        }
    }

    fn push_answer(&mut self, said: &Said) {
        self.prompt();
        let is_bound_here = said
            .opaque
            .and_then(|opaque| opaque.get(PREFIX))
            .is_some_and(|it| *it == self.prefix);
        let blocks = parts::split(said).into_iter().filter_map(|part| match part {
            Part::Thought(block) => is_bound_here.then_some(block),
            Part::Text(words, _) => Some(text(&words)),
            Part::Call(call, _) => {
                let input: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
                Some(json!({"type": "tool_use", "id": call.id, "name": call.name, "input": input}))
            }
        });
        self.push("assistant", blocks.collect());
        let results = said.calls.iter().zip(&said.results).map(|(call, result)| {
            json!({"type": "tool_result", "tool_use_id": call.id, "content": result.text, "is_error": result.failed})
        });
        if !said.calls.is_empty() {
            self.push("user", results.collect());
        }
    }
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

/// Also gives the fingerprint to store with the answer.
pub fn body(history: &Adapted) -> (Body, String) {
    let model = history.model;
    let tools = history.tools.iter();
    let tools: Vec<_> = tools
        .map(|it| Tool {
            name: &it.name,
            description: &it.description,
            input_schema: &it.parameters,
        })
        .collect();

    let mut wire = Wire {
        messages: Vec::new(),
        prefix: fingerprint(raw(&(history.system, &tools)).get()),
    };
    for entry in &history.entries {
        match entry {
            Entry::User {
                text: words,
                pictures,
            } => {
                let images = pictures.iter().map(|it| {
                    json!({"type": "image", "source": {"type": "base64", "media_type": it.media_type, "data": it.base64}})
                });
                wire.push("user", images.chain([text(words)]).collect());
            }
            Entry::Assistant(said) => wire.push_answer(said),
        }
    }
    wire.prompt();

    let max_tokens = model
        .max_output
        .map_or(DEFAULT_MAX_OUTPUT.min(model.context / 4), |tokens| {
            tokens as usize
        });
    let mut body = json!({"model": model.model, "stream": true, "max_tokens": max_tokens});
    let mut system = text(history.system);
    if model.cache {
        // At the top level the mark follows the conversation's end, with no message rewritten to
        // move it.
        body["cache_control"] = json!({"type": "ephemeral"});
        // This one outlives a compaction. A longer-lived mark may not follow a shorter, so both are
        // alike.
        system["cache_control"] = model
            .extra
            .get("cache_control")
            .unwrap_or(&body["cache_control"])
            .clone();
    }
    if !history.system.trim().is_empty() {
        body["system"] = json!([system]);
    }
    (
        history.close(body, &tools, "messages", wire.messages),
        wire.prefix,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::test_model;
    use crate::model::images::Pictures;
    use crate::model::tests::{body_of, calling, result};
    use crate::model::{Message, Request, ToolSpec, answer};

    #[test]
    fn thinking_goes_back_only_while_all_before_it_is_unchanged() {
        let (model, pictures) = (test_model("provider = 'anthropic'"), Pictures::default());
        let build = |system, tools: &[&ToolSpec], messages: &[Message]| {
            let (body, prefix) = body(&Adapted::new(
                &model,
                &Request {
                    system,
                    messages,
                    tools,
                },
                &pictures,
            ));
            (raw(&body).get().matches("signature").count(), prefix)
        };
        let go_on = |system, messages: &mut Vec<Message>| {
            let parts = vec![
                Part::Thought(json!({"signature": "s"})),
                Part::Text("hi".into(), Value::Null),
            ];
            let mut said = parts::join(answer::blank(&model), parts);
            said.opaque
                .insert(PREFIX.into(), build(system, &[], messages).1.into());
            messages.extend([Message::Assistant(said), Message::user("more")]);
        };
        let mut messages = vec![Message::user("first")];
        go_on("S", &mut messages);
        go_on("S", &mut messages);
        let tool = ToolSpec {
            name: "t".into(),
            description: String::new(),
            parameters: json!({}).into(),
        };
        assert_eq!(build("S", &[], &messages).0, 2);
        assert_eq!(build("S", &[&tool], &messages).0, 0);
        assert_eq!(build("S", &[], &messages[2..]).0, 0);
        assert_eq!(build("reloaded", &[], &messages).0, 0);
        go_on("reloaded", &mut messages);
        assert_eq!(build("reloaded", &[], &messages).0, 1);
    }

    #[test]
    fn a_history_from_another_provider_is_made_acceptable() {
        let mut said = calling(
            &test_model("provider = 'minimax'"),
            "functions.t:0",
            r#"{"a":1}"#,
        );
        said.text = "<think>hm</think>\n".into();
        let said = Message::Assistant(said);
        let messages = [
            said.clone(),
            Message::user(""),
            result("functions.t:0"),
            said,
        ];
        let body = body_of(&test_model("provider = 'anthropic'"), &messages);
        let id = |index: usize| {
            body["messages"][index]["content"][0]["id"]
                .as_str()
                .unwrap()
        };
        let call = |id| json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "t", "input": {"a": 1}}]});
        let user = |block| json!({"role": "user", "content": [block]});
        let answer = |id, text, failed| {
            user(
                json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": failed}),
            )
        };
        let expected = [
            user(text("Continue.")),
            call(id(1)),
            answer(id(1), "done", false),
            user(text("(empty)")),
            call(id(4)),
            answer(id(4), "This call has no result.", true),
        ];
        assert_eq!(body["messages"], json!(expected));
        assert!(id(1) != id(4) && !id(1).contains(':'));
    }
}
