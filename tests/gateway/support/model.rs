//! A scripted Chat Completions server.

use std::{convert::Infallible, sync::Arc, time::Instant};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::reply::{Reply, Step};
use super::{body, home::MODEL_KEY, server, watched::Watched};

/// Decides what the fake model answers to each request.
pub trait Script: Fn(&Request) -> Reply + Send + Sync + 'static {}
impl<F: Fn(&Request) -> Reply + Send + Sync + 'static> Script for F {}

/// A request that the fake model received.
#[derive(Clone, Debug)]
pub struct Request {
    /// The request's `model`. A test home gives each bot a model of its own name.
    pub bot: String,
    /// How many requests this bot made before.
    pub nth: usize,
    pub body: Value,
    pub at: Instant,
    pub ending: Option<Ending>,
}

/// How the model's response to a request ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Finished,
    /// The client hung up before the stream's end.
    Dropped,
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().map_or(&[], Vec::as_slice)
    }

    pub fn prompt(&self) -> String {
        text_of(self.messages())
    }

    /// What the bot was told since it last spoke.
    pub fn new_input(&self) -> String {
        let old = |message: &Value| message["role"] == "assistant" || message["role"] == "system";
        text_of(self.messages().rsplit(old).next().unwrap_or_default())
    }

    pub fn follows_tool(&self) -> bool {
        self.messages()
            .last()
            .is_some_and(|message| message["role"] == "tool")
    }

    pub fn tools(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|tool| tool["function"]["name"].as_str())
            .collect()
    }

    pub fn results(&self) -> Vec<&str> {
        self.messages()
            .iter()
            .filter(|message| message["role"] == "tool")
            .filter_map(|result| result["content"].as_str())
            .collect()
    }

    /// Asserts that the prompt has all of `present` and none of `absent`.
    #[track_caller]
    pub fn assert_prompt(&self, present: &[&str], absent: &[&str]) {
        let prompt = self.prompt();
        for needle in present {
            assert!(
                prompt.contains(needle),
                "{needle:?} is missing from {}'s prompt:\n{prompt}",
                self.bot
            );
        }
        for needle in absent {
            assert!(
                !prompt.contains(needle),
                "{needle:?} leaked into {}'s prompt:\n{prompt}",
                self.bot
            );
        }
    }
}

fn text_of(messages: &[Value]) -> String {
    let texts = messages
        .iter()
        .flat_map(|message| match &message["content"] {
            Value::Array(parts) => parts.iter().map(|part| &part["text"]).collect(),
            whole => vec![whole],
        });
    texts
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join("\n")
}

#[derive(Default)]
struct Record {
    requests: Vec<Request>,
    refusals: Vec<String>,
    thinking: bool,
    transcriptions: usize,
}

/// A running fake model, which records every request.
#[derive(Clone)]
pub struct Model {
    pub url: String,
    script: Arc<dyn Script>,
    record: Watched<Record>,
}

impl Model {
    pub async fn start(script: impl Script) -> Self {
        let (listener, address) = server::listen().await;
        let model = Self {
            url: format!("http://{address}/v1"),
            script: Arc::new(script),
            record: Watched::default(),
        };
        let router = Router::new()
            .route("/v1/chat/completions", post(complete))
            .route("/v1/audio/transcriptions", post(transcribe))
            .layer(DefaultBodyLimit::disable());
        server::serve(listener, router.with_state(model.clone()));
        model
    }

    /// Acts as a thinking model, which wants its reasoning back with each tool call.
    pub fn demand_reasoning(&self) {
        self.record.update(|record| record.thinking = true);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.record.read(|record| record.requests.clone())
    }

    /// The tool results in the latest request.
    pub fn results(&self) -> Vec<String> {
        self.record.read(|record| {
            record
                .requests
                .last()
                .unwrap()
                .results()
                .into_iter()
                .map(String::from)
                .collect()
        })
    }

    /// The bot behind each request so far.
    pub fn speakers(&self) -> Vec<String> {
        self.requests()
            .into_iter()
            .map(|request| request.bot)
            .collect()
    }

    /// Waits for a bot's request, counted from 0.
    pub async fn request(&self, bot: &str, nth: usize) -> Request {
        let find = |record: &Record| {
            record
                .requests
                .iter()
                .find(|it| it.bot == bot && it.nth == nth)
                .cloned()
        };
        self.record
            .until(&format!("request {nth} of {bot}"), find)
            .await
    }

    pub async fn request_where(
        &self,
        what: &str,
        nth: usize,
        wanted: impl Fn(&Request) -> bool,
    ) -> Request {
        let find = |record: &Record| {
            record
                .requests
                .iter()
                .filter(|request| wanted(request))
                .nth(nth)
                .cloned()
        };
        self.record
            .until(&format!("request {nth} of {what}"), find)
            .await
    }

    pub async fn ending(&self, bot: &str, nth: usize) -> Ending {
        let find = |record: &Record| {
            record
                .requests
                .iter()
                .find(|it| it.bot == bot && it.nth == nth)?
                .ending
        };
        self.record
            .until(&format!("the end of stream {nth} of {bot}"), find)
            .await
    }

    pub fn transcriptions(&self) -> usize {
        self.record.read(|record| record.transcriptions)
    }

    pub fn take_refusals(&self) -> Vec<String> {
        self.record
            .update(|record| std::mem::take(&mut record.refusals))
    }
}

/// Notes how a response ended, when the server lets go of it.
struct EndingRecorder {
    record: Watched<Record>,
    index: usize,
    steps_left: usize,
}

impl EndingRecorder {
    fn count_step(&mut self) {
        self.steps_left -= 1;
    }
}

impl Drop for EndingRecorder {
    fn drop(&mut self) {
        let ending = if self.steps_left == 0 {
            Ending::Finished
        } else {
            Ending::Dropped
        };
        self.record
            .update(|record| record.requests[self.index].ending = Some(ending));
    }
}

async fn complete(
    State(model): State<Model>,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let (index, request, refusal) = model.record.update(|record| {
        let bot = body["model"].as_str().unwrap_or_default().to_owned();
        let nth = record
            .requests
            .iter()
            .filter(|request| request.bot == bot)
            .count();
        let request = Request {
            bot,
            nth,
            body,
            at: Instant::now(),
            ending: None,
        };
        let refusal = check(&request, &headers, record.thinking).err();
        if let Some(refusal) = refusal {
            record.refusals.push(refusal.into());
        }
        record.requests.push(request.clone());
        (record.requests.len() - 1, request, refusal)
    });
    let reply = match refusal {
        Some(refusal) => Reply::error(400, "invalid_request", refusal),
        None => (model.script)(&request),
    };

    let mut recorder = EndingRecorder {
        record: model.record,
        index,
        steps_left: 0,
    };
    if let Some((status, error)) = reply.failure {
        let wait = reply
            .retry_after
            .map(|seconds| [("retry-after", seconds.to_string())]);
        return (StatusCode::from_u16(status).unwrap(), wait, Json(error)).into_response();
    }

    let steps = reply.into_steps();
    recorder.steps_left = steps.len();
    let chunks = stream::iter(steps).then(move |step| {
        recorder.count_step();
        async move {
            Ok::<_, Infallible>(match step {
                Step::Send(text) => text.replace("call_REQUEST", &format!("call_{index}")),
                Step::Wait(gate) => {
                    gate.0
                        .when(|open| open.then(|| ": keep-alive\n\n".into()))
                        .await
                }
            })
        }
    });
    (
        [("content-type", "text/event-stream")],
        Body::from_stream(chunks),
    )
        .into_response()
}

/// A test's recording holds its words as they are. Servers judge a file by its extension.
async fn transcribe(State(model): State<Model>, headers: HeaderMap, form: body::Body) -> Response {
    model.record.update(|record| record.transcriptions += 1);
    let is_allowed = headers["authorization"] == format!("Bearer {MODEL_KEY}");
    let Some((field, file)) = form.file else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let name = file.name.unwrap_or_default();
    let is_audio = field == "file" && (name.ends_with(".ogg") || name.ends_with(".wav"));
    if !is_allowed || !is_audio || !form.fields["model"].is_string() {
        return StatusCode::BAD_REQUEST.into_response();
    }
    Json(json!({"text": String::from_utf8_lossy(&file.bytes)})).into_response()
}

/// Refuses a request that a real server would refuse.
fn check(request: &Request, headers: &HeaderMap, thinking: bool) -> Result<(), &'static str> {
    const UNPAIRED: &str = "An assistant message with 'tool_calls' must be followed by tool \
                            messages responding to each 'tool_call_id'.";
    if headers
        .get("authorization")
        .is_none_or(|given| *given != format!("Bearer {MODEL_KEY}"))
    {
        return Err("Incorrect API key provided");
    }
    if request.body["stream"] != true
        || request.body["tools"] == json!([])
        || request.messages().is_empty()
    {
        return Err("A request must stream, hold messages, and leave out an empty list of tools.");
    }
    let mut unanswered_calls: Vec<&Value> = Vec::new();
    for message in request.messages() {
        if message["role"] == "tool" {
            let call = unanswered_calls
                .iter()
                .position(|&id| *id == message["tool_call_id"]);
            let position =
                call.ok_or("A tool message must answer a preceding message with 'tool_calls'.")?;
            unanswered_calls.remove(position);
            continue;
        }
        if !unanswered_calls.is_empty() {
            return Err(UNPAIRED);
        }
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            if !call["function"]["arguments"].is_string() {
                return Err("A tool call's 'arguments' must be a string.");
            }
            if thinking && !message["reasoning_content"].is_string() {
                return Err(
                    "The `reasoning_content` in the thinking mode must be passed back to the API.",
                );
            }
            unanswered_calls.push(&call["id"]);
        }
    }
    if unanswered_calls.is_empty() {
        Ok(())
    } else {
        Err(UNPAIRED)
    }
}
