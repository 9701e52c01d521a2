//! Streamable HTTP on the gateway's own client, so that it shares the proxy and certificate
//! settings.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use rmcp::model::ClientJsonRpcMessage;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransport,
    StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse as Reply,
};
use sse_stream::{Sse, SseStream};

use super::link::{Link, MAX_MESSAGE_BYTES, TOO_LARGE};
use crate::base::http::{self, Clients, Proxy};
use crate::base::secret::Secret;

const SESSION: &str = "mcp-session-id";
const MAX_ERROR_BYTES: usize = 4096;

type Error = StreamableHttpError<io::Error>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone)]
pub struct Http {
    client: Client,
    headers: HeaderMap,
    link: Arc<Link>,
}

pub fn open(
    clients: &Clients,
    url: &Secret,
    headers: &[(String, Secret)],
    proxy: &Option<Proxy>,
    link: Arc<Link>,
) -> Result<StreamableHttpClientTransport<Http>, String> {
    let client = clients.get(proxy).map_err(|error| http::explain(&error))?;
    let header =
        |(name, value): &(String, Secret)| Some((name.parse().ok()?, value.expose().parse().ok()?));
    let headers = headers
        .iter()
        .map(header)
        .collect::<Option<Vec<(HeaderName, _)>>>()
        .ok_or("a header is invalid")?;
    let config = StreamableHttpClientTransportConfig::with_uri(url.expose());
    Ok(StreamableHttpClientTransport::with_client(
        Http {
            client,
            headers: HeaderMap::from_iter(headers),
            link,
        },
        config,
    ))
}

fn failure(problem: impl Into<String>) -> Error {
    Error::Client(io::Error::other(problem.into()))
}

fn is_event_stream(response: &Response) -> bool {
    response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

async fn refusal(response: Response) -> Error {
    let status = response.status();
    let body = http::read_at_most(response, MAX_ERROR_BYTES)
        .await
        .unwrap_or_default();
    failure(format!("HTTP {status} {}", String::from_utf8_lossy(&body)).trim())
}

impl Http {
    async fn send(
        &self,
        request: RequestBuilder,
        session: Option<&str>,
        more: Headers,
    ) -> Result<Response, Error> {
        let mut request = request.header(ACCEPT, "application/json, text/event-stream");
        request = request
            .headers(self.headers.clone())
            .headers(more.into_iter().collect());
        if let Some(session) = session {
            request = request.header(SESSION, session);
        }
        request
            .send()
            .await
            .map_err(|error| failure(http::explain(&error)))
    }

    fn events(&self, response: Response) -> Events {
        let since_event = Arc::new(AtomicUsize::new(0));
        let (counter, link) = (since_event.clone(), self.link.clone());
        let bytes = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(|error| io::Error::other(http::explain(&error)))?;
            if counter.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_MESSAGE_BYTES {
                return Err(io::Error::other(link.fail(TOO_LARGE)));
            }
            Ok(chunk)
        });
        SseStream::from_bytes_stream(bytes)
            .inspect(move |_| since_event.store(0, Ordering::Relaxed))
            .boxed()
    }
}

impl StreamableHttpClient for Http {
    type Error = io::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Reply, Error> {
        let response = self
            .send(
                self.client.post(&*uri).json(&message),
                session.as_deref(),
                headers,
            )
            .await?;
        let new_session = response
            .headers()
            .get(SESSION)
            .and_then(|id| id.to_str().ok())
            .map(String::from);
        match response.status() {
            // The server did not act on it, so the SDK may send it again in a new session.
            StatusCode::NOT_FOUND if session.is_some() => Err(Error::SessionExpired),
            status if !status.is_success() => Err(refusal(response).await),
            StatusCode::ACCEPTED => Ok(Reply::Accepted),
            _ if !matches!(message, ClientJsonRpcMessage::Request(_)) => Ok(Reply::Accepted),
            _ if is_event_stream(&response) => Ok(Reply::Sse(self.events(response), new_session)),
            _ => {
                let body = http::read_at_most(response, MAX_MESSAGE_BYTES).await;
                let body = body.map_err(|error| failure(http::explain(&error)))?;
                if body.len() > MAX_MESSAGE_BYTES {
                    return Err(failure(TOO_LARGE));
                }
                let message =
                    serde_json::from_slice(&body).map_err(|_| failure("its answer is not MCP"))?;
                Ok(Reply::Json(message, new_session))
            }
        }
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<Events, Error> {
        let mut request = self.client.get(&*uri);
        if let Some(id) = last_event {
            request = request.header("last-event-id", id);
        }
        let response = self.send(request, session.as_deref(), headers).await?;
        match response.status() {
            StatusCode::NOT_FOUND if session.is_some() => Err(Error::SessionExpired),
            status if status.is_success() && is_event_stream(&response) => {
                Ok(self.events(response))
            }
            status if status.is_server_error() => Err(refusal(response).await),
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
            .await
            .map(drop)
    }
}
