//! Scripted servers for Anthropic's Messages and OpenAI's Responses. Both formats sign the model's
//! reasoning and want it back unchanged, so every answer here starts with some.

mod anthropic;
mod for_agents;
mod responses;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};

pub use self::for_agents::{AgentModel, ToolUse};
use super::{server, watched::Watched};

/// The API that a provider speaks.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Anthropic,
    Responses,
}

impl Format {
    /// Its name in `fleet.toml`.
    pub fn api(self) -> &'static str {
        if self == Self::Anthropic {
            "anthropic"
        } else {
            "openai-responses"
        }
    }

    /// Says whether a real server would take a request.
    pub fn check(self, headers: &HeaderMap, body: &Value) -> Result<(), &'static str> {
        if self == Self::Anthropic {
            anthropic::check(headers, body)
        } else {
            responses::check(headers, body)
        }
    }
}

/// What the provider does with one request.
#[derive(Clone, Copy)]
pub enum ProviderReply {
    Text(&'static str),
    /// A hand-off to this bot, with this message.
    HandOff(&'static str, &'static str),
    /// A hand-off whose stream ends halfway through the arguments.
    Cut,
    /// Refuses the signature of earlier reasoning, as happens after a change of account.
    RefuseReasoning,
}

#[derive(Default)]
struct Record {
    bodies: Vec<String>,
    refusals: Vec<&'static str>,
}

/// A running fake provider.
#[derive(Clone)]
pub struct Provider {
    pub url: String,
    format: Format,
    answers: Arc<[ProviderReply]>,
    record: Watched<Record>,
}

impl Provider {
    /// Gives the answers in order, and then repeats the last.
    pub async fn start(format: Format, answers: &[ProviderReply]) -> Self {
        let (listener, address) = server::listen().await;
        let url = format!("http://{address}/v1");
        let provider = Self {
            url,
            format,
            answers: answers.into(),
            record: Watched::default(),
        };
        let path = if format == Format::Anthropic {
            "/v1/messages"
        } else {
            "/v1/responses"
        };
        server::serve(
            listener,
            Router::new()
                .route(path, post(respond))
                .with_state(provider.clone()),
        );
        provider
    }

    /// The requests as they were sent. Fails the test if one was refused.
    pub fn bodies(&self) -> Vec<String> {
        self.record.read(|record| {
            assert!(
                record.refusals.is_empty(),
                "the real service would refuse: {:?}",
                record.refusals
            );
            record.bodies.clone()
        })
    }
}

async fn respond(State(provider): State<Provider>, headers: HeaderMap, text: String) -> Response {
    let body: Value = serde_json::from_str(&text).unwrap();
    let format = provider.format;
    let refusal = format.check(&headers, &body).err();
    let nth = provider.record.update(|record| {
        if let Some(refusal) = refusal {
            record.refusals.push(refusal);
        }
        record.bodies.push(text);
        record.bodies.len() - 1
    });
    let answer = provider.answers[nth.min(provider.answers.len() - 1)];
    if let Some(message) = refusal {
        return bad_request(message);
    }
    if matches!(answer, ProviderReply::RefuseReasoning) {
        return bad_request(match format {
            Format::Anthropic => anthropic::BAD_SIGNATURE,
            Format::Responses => responses::BAD_SIGNATURE,
        });
    }

    let hand_off = |target, message| {
        Output::Call(
            "message_agent".into(),
            json!({"target": target, "message": message}).to_string(),
        )
    };
    let output = match answer {
        ProviderReply::Text(text) => Output::Text(text),
        ProviderReply::HandOff(target, message) => hand_off(target, message),
        _ => hand_off("b_coder", "half-a-call"),
    };
    let mut events = if format == Format::Anthropic {
        anthropic::events(&body, nth, &output)
    } else {
        responses::events(&body, nth, &output)
    };
    if matches!(answer, ProviderReply::Cut) {
        let second_half = events
            .iter()
            .position(|event| event.to_string().contains("a-call"));
        events.truncate(second_half.unwrap());
    }
    stream(&events)
}

fn bad_request(message: &str) -> Response {
    let error = json!({"type": "invalid_request_error", "message": message});
    let body = json!({"type": "error", "error": error});
    (StatusCode::BAD_REQUEST, Json(body)).into_response()
}

fn stream(events: &[Value]) -> Response {
    let events = events.iter().map(|event| {
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap()
        )
    });
    (
        [("content-type", "text/event-stream")],
        events.collect::<String>(),
    )
        .into_response()
}

enum Output {
    Text(&'static str),
    /// A tool and its arguments.
    Call(String, String),
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2))
        .into()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A signature that is valid only for `bound_to`.
fn sign(bound_to: &Value) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bound_to.to_string().as_bytes());
    digest
        .as_ref()
        .iter()
        .fold("sealed-".into(), |text, byte| format!("{text}{byte:02x}"))
}

fn require(condition: bool, refusal: &'static str) -> Result<(), &'static str> {
    if condition { Ok(()) } else { Err(refusal) }
}
