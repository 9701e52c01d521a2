//! Tests of what must hold in every wire format, and helpers for the tests of each.

use std::sync::Mutex;

use serde_json::json;

use super::adapt::AdaptedRequest;
use super::images::EncodedImages;
use super::transport::StreamAssembler;
use super::*;
use crate::base::lock;
use crate::config::{Api, test_model};

const FORMATS: [&str; 3] = [
    "provider = 'qwen'",
    "provider = 'openai'",
    "provider = 'anthropic'",
];

/// What the deltas of a call added up to.
#[derive(Default)]
pub struct SeenDeltas {
    pub text: String,
    pub hidden: String,
    pub usage: Usage,
}

pub fn assemble_events(
    mut assembler: impl StreamAssembler,
    events: &[Value],
) -> (Result<Completion, ModelErrorKind>, SeenDeltas) {
    let seen = Mutex::new(SeenDeltas::default());
    let on_delta = |delta: Delta| match delta {
        Delta::Begin(_) => {}
        Delta::Text(text) => lock(&seen).text.push_str(text),
        Delta::Hidden(text) => lock(&seen).hidden.push_str(text),
        Delta::Usage(usage) => lock(&seen).usage = usage,
    };
    let outcome = events
        .iter()
        .try_for_each(|event| assembler.add(event, &on_delta))
        .and_then(|()| assembler.finish());
    (
        outcome.map_err(|error| error.kind),
        seen.into_inner().unwrap(),
    )
}

pub fn request_body(model: &Model, messages: &[Message]) -> Value {
    let tool = ToolSpec {
        name: "t".into(),
        description: "T".into(),
        parameters: json!({"type": "object"}).into(),
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let images = runtime.block_on(EncodedImages::read(model, messages));
    let tools = [&tool];
    let request = Request {
        system: "S",
        messages,
        tools: &tools,
    };
    let request = AdaptedRequest::new(model, &request, &images);
    json!(match model.api {
        Api::ChatCompletions => chat_completions::body(&request),
        Api::Responses => responses::body(&request),
        Api::Anthropic => anthropic::body(&request).0,
    })
}

pub fn answer_with_call(model: &Model, id: &str, arguments: &str) -> AssistantMessage {
    let call = ToolCall::new(id.into(), "t".into(), arguments.into());
    AssistantMessage {
        calls: vec![call],
        ..answer::empty(model)
    }
}

pub fn tool_result(call: &str) -> Message {
    Message::ToolResult {
        call: call.into(),
        text: "done".into(),
        failed: false,
    }
}

#[test]
fn each_request_begins_with_the_bytes_of_the_one_before() {
    for model in FORMATS.map(test_model) {
        let mut with_reasoning = answer_with_call(&model, "b", "{}");
        with_reasoning
            .opaque
            .insert("reasoning_content".into(), "plan".into());
        let foreign = Message::Assistant(answer_with_call(
            &test_model("provider = 'kimi'"),
            "t:0",
            "{}",
        ));
        let steps = [
            vec![Message::user("one")],
            vec![Message::user("two")],
            vec![foreign.clone(), tool_result("t:0")],
            vec![Message::Assistant(with_reasoning), tool_result("b")],
            vec![Message::user("three")],
            vec![foreign, tool_result("t:0")],
        ];
        let mut messages = Vec::new();
        let mut before = String::new();
        for step in steps {
            messages.extend(step);
            let body = request_body(&model, &messages).to_string();
            assert!(body.starts_with(&before), "{before}\n{body}");
            before = body.strip_suffix("]}").unwrap().into();
        }
    }
}

#[test]
fn an_image_is_sent_or_its_absence_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    let image = |name: &str, size: Option<u64>, media_type: &str| {
        let file = folder.path().join(name);
        if let Some(size) = size {
            std::fs::File::create(&file).unwrap().set_len(size).unwrap();
        }
        [Message::User {
            text: "look".into(),
            images: vec![Image {
                file,
                media_type: media_type.into(),
            }],
        }]
    };
    let good = image("a.png", Some(3), "image/png");
    assert!(good[0].estimate_tokens() > IMAGE_TOKENS);
    let sent = [
        r#"{"url":"data:image/png;base64,AAAA"}"#,
        r#""image_url":"data:image/png;base64,AAAA""#,
        r#""data":"AAAA""#,
    ];
    for (format, sent) in FORMATS.into_iter().zip(sent) {
        let cases = [
            ("", &good, sent),
            (
                "images = false",
                &good,
                "a.png is not shown: this model cannot see",
            ),
            (
                "",
                &image("gone.png", None, "image/png"),
                "its file is missing",
            ),
            (
                "",
                &image("big.png", Some(1 << 30), "image/png"),
                "too large",
            ),
            ("", &image("a.svg", Some(3), "image/svg+xml"), "not a JPEG"),
        ];
        for (setting, messages, expected) in cases {
            let body =
                request_body(&test_model(&format!("{format}\n{setting}")), messages).to_string();
            assert!(body.contains(expected), "{body}");
        }
    }
}
