//! Receives events over a WebSocket, which Feishu calls the long connection. It connects, sends
//! pings, and acknowledges each event once it is stored.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use prost::Message as _;
use reqwest::{Response, StatusCode, Upgraded, Url};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::api::{Api, BAD_CREDENTIALS, BAD_CREDENTIALS_FIX, REQUEST_TIMEOUT, Reply, send_json};
use super::frame::{Frame, MAX_EVENT_BYTES, Reassembler};
use super::{Feishu, intake};
use crate::base::http::describe_error;
use crate::chat::channel::Disconnect;
use crate::chat::channel_context::ChannelContext;

const DEFAULT_PING_INTERVAL: Duration = Duration::from_secs(120);
const MAX_PING_INTERVAL_SECONDS: u64 = 600;
const MAX_BATCH_MESSAGES: usize = 100;
const READ_BUFFER_BYTES: usize = 8 << 10;

// Codes in the reply to the request for an endpoint.
const SERVER_BUSY: i64 = 1;
const INTERNAL_ERROR: i64 = 1000040343;
const WRONG_SECRET: i64 = 1000040345;
const WRONG_DOMAIN: i64 = 1000040351;

type Socket = WebSocketStream<Upgraded>;

/// Where and how to connect.
struct Endpoint {
    /// Its query is a credential.
    url: Url,
    /// The id that pings must carry.
    service: i32,
    ping_interval: Duration,
}

fn lost(reason: impl ToString) -> Disconnect {
    Disconnect::Lost(reason.to_string())
}

pub async fn listen(feishu: &Feishu, context: &ChannelContext) -> Result<Infallible, Disconnect> {
    let endpoint = request_endpoint(&feishu.api).await?;
    // An unpublished app has no identity yet, and must connect all the same: Feishu's developer
    // console lets people choose the long connection only while one is up.
    feishu.identity().await;
    let mut socket = connect(&feishu.api, endpoint.url)
        .await?
        .ready_chunks(MAX_BATCH_MESSAGES);
    context.report_connected();

    let mut interval = endpoint.ping_interval;
    let mut next_ping = Instant::now();
    let mut last_heard = Instant::now();
    let mut reassembler = Reassembler::default();
    loop {
        let batch = tokio::select! {
            biased;
            () = sleep_until(next_ping) => {
                next_ping = Instant::now() + interval;
                send(socket.get_mut(), vec![Frame::ping(endpoint.service)]).await?;
                continue;
            }
            batch = socket.next() => batch.ok_or_else(|| lost("Feishu closed the connection"))?,
            () = sleep_until(last_heard + 2 * interval) => {
                return Err(lost("the connection answers no pings"));
            }
        };
        last_heard = Instant::now();

        // The events that came before an error are still handled and acknowledged.
        let (frames, socket_error) = decode_batch(batch);
        let mut envelopes = Vec::new();
        for mut frame in frames {
            if frame.is_control() {
                let payload = frame.payload.unwrap_or_default();
                let settings: Value = serde_json::from_slice(&payload).unwrap_or_default();
                interval = ping_interval(&settings).unwrap_or(interval);
                next_ping = next_ping.min(last_heard + interval);
            } else if let Some(payload) = reassembler.add(&mut frame, last_heard) {
                let envelope = serde_json::from_slice(&payload).unwrap_or_default();
                envelopes.push((frame, envelope));
            }
        }

        let acks = intake::receive(feishu, context, envelopes).await;
        let ack_frames = acks
            .into_iter()
            .map(|(frame, ack)| frame.acknowledge(&ack, last_heard.elapsed()))
            .collect();
        send(socket.get_mut(), ack_frames).await?;
        if let Some(error) = socket_error {
            return Err(lost(error));
        }
    }
}

/// Returns the batch's well-formed frames, and its last error.
fn decode_batch<E>(batch: Vec<Result<Message, E>>) -> (Vec<Frame>, Option<E>) {
    let mut frames = Vec::new();
    let mut last_error = None;
    for message in batch {
        match message {
            Ok(Message::Binary(bytes)) => match Frame::decode(&bytes[..]) {
                Ok(frame) => frames.push(frame),
                Err(_) => tracing::warn!(reason = "malformed frame", "ignored"),
            },
            Ok(_) => {}
            Err(error) => last_error = Some(error),
        }
    }
    (frames, last_error)
}

fn ping_interval(settings: &Value) -> Option<Duration> {
    let seconds = settings["PingInterval"].as_u64()?;
    Some(Duration::from_secs(
        seconds.clamp(1, MAX_PING_INTERVAL_SECONDS),
    ))
}

async fn send(socket: &mut Socket, frames: Vec<Frame>) -> Result<(), Disconnect> {
    let mut messages =
        futures_util::stream::iter(frames).map(|frame| Ok(Message::binary(frame.encode_to_vec())));
    timeout(REQUEST_TIMEOUT, socket.send_all(&mut messages))
        .await
        .map_err(|_| lost("the connection takes no data"))?
        .map_err(lost)
}

async fn request_endpoint(api: &Api) -> Result<Endpoint, Disconnect> {
    let request = api
        .client
        .post(format!("{}/callback/ws/endpoint", api.base_url))
        .header("locale", "zh");
    let login = json!({"AppID": api.app_id, "AppSecret": api.secret.expose()});
    let reply = send_json(request, &login).await.map_err(lost)?;
    if reply.code() != Some(0) {
        return Err(endpoint_failure(&reply));
    }

    let data = &reply.body["data"];
    let url = http_url(&data["URL"]).ok_or_else(|| lost("Feishu gave no address to connect to"))?;
    let service = url
        .query_pairs()
        .find(|(key, _)| key == "service_id")
        .and_then(|(_, id)| id.parse().ok())
        .unwrap_or(0);
    Ok(Endpoint {
        url,
        service,
        ping_interval: ping_interval(&data["ClientConfig"]).unwrap_or(DEFAULT_PING_INTERVAL),
    })
}

/// Turns `ws://` into `http://` and `wss://` into `https://`, as the HTTP client needs.
fn http_url(websocket_url: &Value) -> Option<Url> {
    let rest = websocket_url.as_str()?.strip_prefix("ws")?;
    Url::parse(&format!("http{rest}")).ok()
}

fn endpoint_failure(reply: &Reply) -> Disconnect {
    let refused = |key, fix: &str| Disconnect::Refused {
        key,
        problem: format!("refused ({}). {fix}", reply.reason()),
    };
    match reply.code() {
        Some(code) if code == WRONG_SECRET || BAD_CREDENTIALS.contains(&code) => {
            refused("app_secret", BAD_CREDENTIALS_FIX)
        }
        Some(WRONG_DOMAIN) => refused(
            "base_url",
            "Use https://open.feishu.cn for a Feishu app and https://open.larksuite.com for Lark",
        ),
        Some(SERVER_BUSY | INTERNAL_ERROR) | None => lost(reply.reason()),
        Some(_) if reply.status != StatusCode::OK => lost(reply.reason()),
        Some(_) => refused(
            "app_id",
            "Check in the developer console that the app is enabled and has a bot",
        ),
    }
}

/// Connects with the account's HTTP client, so that its proxy and certificates apply to the socket
/// too.
async fn connect(api: &Api, url: Url) -> Result<Socket, Disconnect> {
    let request = api
        .client
        .get(url)
        .header("Connection", "Upgrade")
        .header("Upgrade", "websocket")
        .header("Sec-WebSocket-Version", "13")
        .header("Sec-WebSocket-Key", generate_key());
    let response = timeout(REQUEST_TIMEOUT, request.send())
        .await
        .map_err(|_| lost("timed out"))?
        .map_err(|error| lost(describe_error(&error)))?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Err(handshake_failure(&response));
    }

    let stream = response
        .upgrade()
        .await
        .map_err(|error| lost(describe_error(&error)))?;
    let settings = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_message_size(Some(MAX_EVENT_BYTES));
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(settings)).await)
}

fn handshake_failure(response: &Response) -> Disconnect {
    let header = |name| response.headers().get(name)?.to_str().ok();
    let problem = match (header("handshake-status"), header("handshake-autherrcode")) {
        (Some("403"), _) => {
            "Feishu forbids this app's long connection. Check that the app is enabled"
        }
        (Some("514"), Some("1000040350")) => {
            "the app has too many connections. End the other processes that use it"
        }
        _ => {
            let status = response.status();
            return lost(format!("the upgrade was answered with HTTP {status}"));
        }
    };
    Disconnect::Refused {
        key: "app_id",
        problem: problem.into(),
    }
}
