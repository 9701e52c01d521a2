//! Carries MCP messages over streamable HTTP. It uses the gateway's own HTTP client, so that the
//! proxy and certificate settings apply.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransport,
    StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
};
use sse_stream::{Sse, SseStream};

use super::connection::{ConnectionSignals, MAX_MESSAGE_BYTES, MESSAGE_TOO_LARGE};
use crate::base::http::{self, HttpClients, HttpProxy};
use crate::base::secret::Secret;

const SESSION_HEADER: &str = "mcp-session-id";
const MAX_ERROR_BYTES: usize = 4096;

type Error = StreamableHttpError<io::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type EventStream = BoxStream<'static, Result<Sse, SseError>>;

/// Makes the requests that the SDK's transport asks for.
#[derive(Clone)]
pub struct McpHttpClient {
    client: Client,
    headers: HeaderMap,
    signals: Arc<ConnectionSignals>,
}

pub fn open(
    clients: &HttpClients,
    url: &Secret,
    headers: &[(String, Secret)],
    proxy: &Option<HttpProxy>,
    signals: Arc<ConnectionSignals>,
) -> Result<StreamableHttpClientTransport<McpHttpClient>, String> {
    let client = clients
        .get(proxy)
        .map_err(|error| http::describe_error(&error))?;
    let mut header_map = HeaderMap::new();
    for (name, value) in headers {
        let (name, value) = parse_header(name, value).ok_or("a header is invalid")?;
        header_map.append(name, value);
    }

    let client = McpHttpClient {
        client,
        headers: header_map,
        signals,
    };
    let config = StreamableHttpClientTransportConfig::with_uri(url.expose());
    Ok(StreamableHttpClientTransport::with_client(client, config))
}

fn parse_header(name: &str, value: &Secret) -> Option<(HeaderName, HeaderValue)> {
    Some((name.parse().ok()?, value.expose().parse().ok()?))
}

fn client_error(problem: impl Into<String>) -> Error {
    Error::Client(io::Error::other(problem.into()))
}

fn is_event_stream(response: &Response) -> bool {
    response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

async fn status_error(response: Response) -> Error {
    let status = response.status();
    let body = http::read_at_most(response, MAX_ERROR_BYTES)
        .await
        .unwrap_or_default();
    client_error(format!("HTTP {status} {}", String::from_utf8_lossy(&body)).trim())
}

async fn read_json(response: Response) -> Result<ServerJsonRpcMessage, Error> {
    let body = http::read_at_most(response, MAX_MESSAGE_BYTES)
        .await
        .map_err(|error| client_error(http::describe_error(&error)))?;
    if body.len() > MAX_MESSAGE_BYTES {
        return Err(client_error(MESSAGE_TOO_LARGE));
    }
    serde_json::from_slice(&body).map_err(|_| client_error("its answer is not MCP"))
}

impl McpHttpClient {
    async fn send(
        &self,
        request: RequestBuilder,
        session: Option<&str>,
        extra_headers: Headers,
    ) -> Result<Response, Error> {
        let mut request = request
            .header(ACCEPT, "application/json, text/event-stream")
            .headers(self.headers.clone())
            .headers(extra_headers.into_iter().collect());
        if let Some(session) = session {
            request = request.header(SESSION_HEADER, session);
        }
        request
            .send()
            .await
            .map_err(|error| client_error(http::describe_error(&error)))
    }

    /// The response's server-sent events. One that is too large fails the connection.
    fn event_stream(&self, response: Response) -> EventStream {
        let bytes_since_event = Arc::new(AtomicUsize::new(0));
        let counter = bytes_since_event.clone();
        let signals = self.signals.clone();
        let bytes = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(http::describe_error(&error)))?;
            let buffered = counter.fetch_add(chunk.len(), Ordering::Relaxed);
            if buffered > MAX_MESSAGE_BYTES {
                return Err(io::Error::other(signals.fail(MESSAGE_TOO_LARGE)));
            }
            Ok(chunk)
        });

        let events = SseStream::from_bytes_stream(bytes).map(move |event| {
            bytes_since_event.store(0, Ordering::Relaxed);
            event
        });
        events.boxed()
    }
}

impl StreamableHttpClient for McpHttpClient {
    type Error = io::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let request = self.client.post(&*uri).json(&message);
        let response = self.send(request, session.as_deref(), headers).await?;

        let status = response.status();
        if status == StatusCode::NOT_FOUND && session.is_some() {
            // The server did not act on the message, so the SDK may send it again in a new session.
            return Err(Error::SessionExpired);
        }
        if !status.is_success() {
            return Err(status_error(response).await);
        }
        let expects_answer = matches!(message, ClientJsonRpcMessage::Request(_));
        if status == StatusCode::ACCEPTED || !expects_answer {
            return Ok(StreamableHttpPostResponse::Accepted);
        }

        let new_session = response
            .headers()
            .get(SESSION_HEADER)
            .and_then(|id| id.to_str().ok())
            .map(String::from);
        if is_event_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(
                self.event_stream(response),
                new_session,
            ));
        }
        let answer = read_json(response).await?;
        Ok(StreamableHttpPostResponse::Json(answer, new_session))
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<EventStream, Error> {
        let mut request = self.client.get(&*uri);
        if let Some(id) = last_event {
            request = request.header("last-event-id", id);
        }
        let response = self.send(request, session.as_deref(), headers).await?;
        match response.status() {
            StatusCode::NOT_FOUND if session.is_some() => Err(Error::SessionExpired),
            status if status.is_success() && is_event_stream(&response) => {
                Ok(self.event_stream(response))
            }
            status if status.is_server_error() => Err(status_error(response).await),
            _ => Err(Error::ServerDoesNotSupportSse),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.send(self.client.delete(&*uri), Some(&session), headers)
            .await?;
        Ok(())
    }
}
