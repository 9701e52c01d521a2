//! One streamed exchange with a provider, bounded in time and size, whatever its format.

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;
use sse_stream::SseStream;
use tokio::time::{Instant, timeout, timeout_at};

use super::history::Body;
use super::{Completion, Error, Kind, Watcher};
use crate::base::http::{Clients, explain, read_at_most};
use crate::base::time::MINUTE;
use crate::config::{Api, Model, Vendor};

/// Keep-alive comments and pings do not count as progress.
const LONGEST_SILENCE: Duration = MINUTE.saturating_mul(5);
const LONGEST_CALL: Duration = MINUTE.saturating_mul(30);
/// After the finish reason only the usage is still to come.
const LONGEST_EPILOGUE: Duration = Duration::from_secs(2);
/// After the last event the end of the body is awaited only so that the connection can be used
/// again.
const LONGEST_GOODBYE: Duration = Duration::from_millis(50);
const LARGEST_STREAM: usize = 64 << 20;
const LARGEST_BODY: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Open,
    /// The answer is whole, but more events may follow.
    Epilogue,
    Over,
}

/// Puts the events of one format together.
pub trait Assemble {
    /// Takes one event, or a whole answer that was not streamed.
    fn add(&mut self, event: &Value, watch: Watcher) -> Result<(), Error>;
    fn stage(&self) -> Stage;
    fn finish(self) -> Result<Completion, Error>;
}

pub async fn exchange(
    clients: &Clients,
    model: &Model,
    body: Body,
    mut assembly: impl Assemble,
    watch: Watcher<'_>,
) -> Result<Completion, Error> {
    let call = post(
        &clients.get(&model.endpoint.proxy).map_err(unreachable)?,
        model,
    )
    .json(&body)
    .send();
    // With images it is large, and the stream may last for minutes.
    drop(body);
    let response = timeout(LONGEST_SILENCE, call)
        .await
        .map_err(|_| silent())?
        .map_err(unreachable)?;

    let (status, headers) = (response.status(), response.headers().clone());
    let is_whole = headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    if status.is_success() && !is_whole {
        follow(response, &mut assembly, watch).await?;
        return assembly.finish();
    }
    let body = timeout(LONGEST_SILENCE, read_at_most(response, LARGEST_BODY)).await;
    let body = body.map_err(|_| silent())?.map_err(unreachable)?;
    let body = String::from_utf8_lossy(&body);
    if !status.is_success() {
        return Err(Error::from_response(status.as_u16(), &headers, &body));
    }
    assembly.add(&parse(&body)?, watch)?;
    assembly.finish()
}

fn post(client: &Client, model: &Model) -> RequestBuilder {
    let call = client
        .post(format!("{}{}", model.endpoint.base_url, model.api.path()))
        .timeout(LONGEST_CALL);
    let call = if model.api == Api::Anthropic {
        call.header("anthropic-version", "2023-06-01")
    } else {
        call
    };
    let Some(key) = model.api_key.as_ref().map(|key| key.expose()) else {
        return call;
    };
    match (model.api, model.vendor) {
        (Api::Anthropic, Vendor::Anthropic | Vendor::Other) => call.header("x-api-key", key),
        // Providers that copy the format differ in which of the two they read.
        (Api::Anthropic, _) => call.header("x-api-key", key).bearer_auth(key),
        _ => call.bearer_auth(key),
    }
}

pub(super) async fn follow(
    response: Response,
    assembly: &mut impl Assemble,
    watch: Watcher<'_>,
) -> Result<(), Error> {
    let mut received = 0;
    let bounded = response.bytes_stream().take_while(move |bytes| {
        received += bytes.as_ref().map_or(0, |bytes| bytes.len());
        std::future::ready(received <= LARGEST_STREAM)
    });
    let mut events = std::pin::pin!(SseStream::from_bytes_stream(bounded));
    let mut progress = Instant::now();
    while assembly.stage() != Stage::Over {
        let is_open = assembly.stage() == Stage::Open;
        let patience = if is_open {
            LONGEST_SILENCE
        } else {
            LONGEST_EPILOGUE
        };
        let event = match timeout_at(progress + patience, events.next()).await {
            Ok(Some(Ok(event))) => event,
            Err(_) if is_open => return Err(silent()),
            _ => return Ok(()),
        };
        match event.data.as_deref().unwrap_or_default().trim() {
            "" => {}
            "[DONE]" => break,
            _ if event.event.as_deref() == Some("ping") => {}
            data => {
                assembly.add(&parse(data)?, watch)?;
                progress = Instant::now();
            }
        }
    }
    drop(timeout(LONGEST_GOODBYE, events.next()).await);
    Ok(())
}

fn parse(data: &str) -> Result<Value, Error> {
    serde_json::from_str(data).map_err(|_| Error::new(Kind::Unavailable, "the answer was garbled"))
}

fn unreachable(error: reqwest::Error) -> Error {
    Error::new(Kind::Unavailable, &explain(&error))
}

fn silent() -> Error {
    Error::new(Kind::Unavailable, "no progress for five minutes")
}
