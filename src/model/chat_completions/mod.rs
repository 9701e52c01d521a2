//! OpenAI's Chat Completions, streamed.

mod request;
mod stream;

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::header::CONTENT_TYPE;
use sse_stream::SseStream;
use tokio::time::timeout;

use self::stream::Assembly;
use super::{Completion, Error, Kind, Request, Watcher};
use crate::base::http::{Clients, explain, read_at_most};
use crate::base::time::MINUTE;
use crate::config::Model;

/// Keep-alive comments do not count as progress.
const LONGEST_SILENCE: Duration = MINUTE.saturating_mul(5);
const LONGEST_CALL: Duration = MINUTE.saturating_mul(30);
/// After the finish reason only the usage is still to come.
const LONGEST_EPILOGUE: Duration = Duration::from_secs(2);
/// After `[DONE]` the end of the body is awaited only so that the connection can be used again.
const LONGEST_GOODBYE: Duration = Duration::from_millis(50);
const LARGEST_STREAM: usize = 64 << 20;
const LARGEST_BODY: usize = 1 << 20;

pub async fn complete(
    clients: &Clients,
    model: &Model,
    request: &Request<'_>,
    watch: Watcher<'_>,
) -> Result<Completion, Error> {
    let unreachable = |error: reqwest::Error| Error::new(Kind::Unavailable, &explain(&error));
    let silent = |_| Error::new(Kind::Unavailable, "no progress for five minutes");

    let client = clients.get(&model.endpoint.proxy).map_err(unreachable)?;
    let mut call = client.post(format!("{}/chat/completions", model.endpoint.base_url)).timeout(LONGEST_CALL);
    if let Some(key) = &model.api_key {
        call = call.bearer_auth(key.expose());
    }
    let call = call.json(&request::body(model, request)).send();
    let response = timeout(LONGEST_SILENCE, call).await.map_err(silent)?.map_err(unreachable)?;

    let mut assembly = Assembly::new(model);
    let (status, headers) = (response.status(), response.headers().clone());
    if !status.is_success()
        || headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"))
    {
        let body = timeout(LONGEST_SILENCE, read_at_most(response, LARGEST_BODY))
            .await
            .map_err(silent)?
            .map_err(unreachable)?;
        let body = String::from_utf8_lossy(&body);
        if !status.is_success() {
            return Err(Error::from_response(status.as_u16(), &headers, &body));
        }
        assembly.add(&body, watch)?;
        return assembly.finish();
    }

    let mut received = 0;
    let bounded = response.bytes_stream().take_while(move |bytes| {
        received += bytes.as_ref().map_or(0, |bytes| bytes.len());
        std::future::ready(received <= LARGEST_STREAM)
    });
    let mut events = std::pin::pin!(SseStream::from_bytes_stream(bounded));
    loop {
        let patience = if assembly.has_finished() { LONGEST_EPILOGUE } else { LONGEST_SILENCE };
        match timeout(patience, events.next()).await {
            Ok(Some(Ok(event))) => match event.data.as_deref().unwrap_or_default().trim() {
                "" => {}
                "[DONE]" => break drop(timeout(LONGEST_GOODBYE, events.next()).await),
                data => assembly.add(data, watch)?,
            },
            Err(elapsed) if !assembly.has_finished() => return Err(silent(elapsed)),
            _ => break,
        }
    }
    assembly.finish()
}
