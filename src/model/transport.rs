//! Sends one request to a provider and reads its streamed answer, within limits of time and size.
//! A [`StreamAssembler`] interprets the events of each wire format.

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;
use sse_stream::SseStream;
use tokio::time::{Instant, timeout, timeout_at};

use super::body::RequestBody;
use super::{Completion, DeltaHandler, Error, ModelErrorKind};
use crate::base::http::{HttpClients, describe_error, read_at_most};
use crate::base::time::MINUTE;
use crate::config::{Api, Model, Vendor};

/// How long a provider may make no progress. Keep-alive comments and pings do not count.
const IDLE_TIMEOUT: Duration = MINUTE.saturating_mul(5);
const CALL_TIMEOUT: Duration = MINUTE.saturating_mul(30);
/// After the finish reason only the usage is still to come.
const USAGE_TIMEOUT: Duration = Duration::from_secs(2);
/// After the last event the end of the body is awaited only so that the connection can be used
/// again.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(50);
const MAX_STREAM_BYTES: usize = 64 << 20;
const MAX_BODY_BYTES: usize = 1 << 20;

/// How far a stream has come.
#[derive(Clone, Copy, PartialEq)]
pub enum StreamStage {
    Answering,
    /// The answer is complete, but more events may follow, such as the usage.
    Answered,
    Ended,
}

/// Puts an answer together from the events of one wire format.
pub trait StreamAssembler {
    /// Takes one event, or a whole answer that was not streamed.
    fn add(&mut self, event: &Value, on_delta: DeltaHandler) -> Result<(), Error>;
    /// The stream has ended with `[DONE]`, and so was not cut off.
    fn mark_done(&mut self) {}
    fn stage(&self) -> StreamStage;
    fn finish(self) -> Result<Completion, Error>;
}

/// Sends `body` to `model`, and gives what comes back to `assembler`.
pub async fn exchange(
    clients: &HttpClients,
    model: &Model,
    body: RequestBody,
    mut assembler: impl StreamAssembler,
    on_delta: DeltaHandler<'_>,
) -> Result<Completion, Error> {
    let client = clients.get(&model.endpoint.proxy).map_err(network_error)?;
    let request = build_post(&client, model).json(&body).send();
    // With images the body is large, and the stream may last for minutes.
    drop(body);
    let response = timeout(IDLE_TIMEOUT, request)
        .await
        .map_err(|_| idle_error())?
        .map_err(network_error)?;

    let status = response.status();
    let headers = response.headers().clone();
    let is_json = headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    if status.is_success() && !is_json {
        read_stream(response, &mut assembler, on_delta).await?;
        return assembler.finish();
    }

    let body = timeout(IDLE_TIMEOUT, read_at_most(response, MAX_BODY_BYTES)).await;
    let body = body.map_err(|_| idle_error())?.map_err(network_error)?;
    let body = String::from_utf8_lossy(&body);
    if !status.is_success() {
        return Err(Error::from_response(status.as_u16(), &headers, &body));
    }
    assembler.add(&parse(&body)?, on_delta)?;
    assembler.finish()
}

fn build_post(client: &Client, model: &Model) -> RequestBuilder {
    let url = format!("{}{}", model.endpoint.base_url, model.api.path());
    let mut request = client.post(url).timeout(CALL_TIMEOUT);
    if model.api == Api::Anthropic {
        request = request.header("anthropic-version", "2023-06-01");
    }

    let Some(key) = model.api_key.as_ref().map(|key| key.expose()) else {
        return request;
    };
    match (model.api, model.vendor) {
        (Api::Anthropic, Vendor::Anthropic | Vendor::Other) => request.header("x-api-key", key),
        // Providers that copy the format differ in which of the two they read.
        (Api::Anthropic, _) => request.header("x-api-key", key).bearer_auth(key),
        _ => request.bearer_auth(key),
    }
}

/// Gives server-sent events to `assembler`. A stream that breaks off is no error here: the
/// assembler knows whether it has a complete answer.
pub(super) async fn read_stream(
    response: Response,
    assembler: &mut impl StreamAssembler,
    on_delta: DeltaHandler<'_>,
) -> Result<(), Error> {
    let mut received = 0;
    let bounded = response.bytes_stream().take_while(move |bytes| {
        received += bytes.as_ref().map_or(0, |bytes| bytes.len());
        std::future::ready(received <= MAX_STREAM_BYTES)
    });
    let mut events = std::pin::pin!(SseStream::from_bytes_stream(bounded));
    let mut last_progress = Instant::now();

    while assembler.stage() != StreamStage::Ended {
        let is_answering = assembler.stage() == StreamStage::Answering;
        let time_limit = if is_answering {
            IDLE_TIMEOUT
        } else {
            USAGE_TIMEOUT
        };
        let event = match timeout_at(last_progress + time_limit, events.next()).await {
            Ok(Some(Ok(event))) => event,
            Err(_) if is_answering => return Err(idle_error()),
            _ => return Ok(()),
        };
        let data = event.data.as_deref().unwrap_or_default().trim();
        if data == "[DONE]" {
            assembler.mark_done();
            break;
        }
        if data.is_empty() || event.event.as_deref() == Some("ping") {
            continue;
        }
        assembler.add(&parse(data)?, on_delta)?;
        last_progress = Instant::now();
    }
    // The answer stands whether or not the body ends in time.
    let _ = timeout(DRAIN_TIMEOUT, events.next()).await;
    Ok(())
}

fn parse(data: &str) -> Result<Value, Error> {
    serde_json::from_str(data)
        .map_err(|_| Error::new(ModelErrorKind::Unavailable, "the answer was garbled"))
}

pub(super) fn network_error(error: reqwest::Error) -> Error {
    Error::new(ModelErrorKind::Unavailable, &describe_error(&error))
}

fn idle_error() -> Error {
    Error::new(ModelErrorKind::Unavailable, "no progress for five minutes")
}
