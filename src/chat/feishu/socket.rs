//! The long connection: dialling, pings, and an acknowledgement for each event once it is stored.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use prost::Message as _;
use reqwest::{StatusCode, Upgraded, Url};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use super::api::{Api, BAD_CREDENTIALS, TIMEOUT, exchange};
use super::frame::{Frame, Joiner, LARGEST_EVENT};
use super::{Feishu, intake};
use crate::base::http::explain;
use crate::chat::channel::Disconnect;
use crate::chat::connection::Link;

const DEFAULT_PING_INTERVAL: Duration = Duration::from_secs(120);
const MAX_IN_A_BATCH: usize = 100;

type Socket = WebSocketStream<Upgraded>;

fn lost(reason: impl ToString) -> Disconnect {
    Disconnect::Lost(reason.to_string())
}

pub async fn listen(feishu: &Feishu, link: &Link) -> Result<Infallible, Disconnect> {
    let (url, settings) = bootstrap(&feishu.api).await?;
    // The console accepts long connections only once one is up, so an unpublished app must connect
    // too.
    feishu.identity().await;
    let service = url
        .query_pairs()
        .find(|(key, _)| key == "service_id")
        .and_then(|(_, id)| id.parse().ok())
        .unwrap_or(0);
    let mut socket = dial(&feishu.api, url).await?.ready_chunks(MAX_IN_A_BATCH);
    link.connected();

    let mut interval = ping_interval(&settings).unwrap_or(DEFAULT_PING_INTERVAL);
    let (mut next_ping, mut heard, mut joiner) =
        (Instant::now(), Instant::now(), Joiner::default());
    loop {
        let messages = tokio::select! {
            biased;
            () = sleep_until(next_ping) => {
                next_ping = Instant::now() + interval;
                send(socket.get_mut(), vec![Frame::ping(service)]).await?;
                continue;
            }
            messages = socket.next() => messages.ok_or_else(|| lost("Feishu closed the connection"))?,
            () = sleep_until(heard + 2 * interval) => return Err(lost("the connection answers no pings")),
        };
        heard = Instant::now();
        let (mut events, mut broken) = (Vec::new(), None);
        for message in messages {
            match message.map(|message| decode(&message)) {
                Ok(Some(frame)) if frame.is_control() => {
                    let settings =
                        serde_json::from_slice(frame.payload.as_deref().unwrap_or_default());
                    interval = settings
                        .ok()
                        .as_ref()
                        .and_then(ping_interval)
                        .unwrap_or(interval);
                    next_ping = next_ping.min(heard + interval);
                }
                Ok(Some(mut frame)) => {
                    let envelope = joiner
                        .add(&mut frame, heard)
                        .map(|payload| serde_json::from_slice(&payload).unwrap_or_default());
                    events.extend(envelope.map(|envelope| (frame, envelope)));
                }
                Ok(None) => {}
                Err(error) => broken = Some(error),
            }
        }
        let acks = intake::store(feishu, link, events).await;
        send(
            socket.get_mut(),
            acks.into_iter()
                .map(|(frame, ack)| frame.acknowledge(&ack, heard.elapsed()))
                .collect(),
        )
        .await?;
        broken.map_or(Ok(()), |error| Err(lost(error)))?;
    }
}

fn decode(message: &Message) -> Option<Frame> {
    let Message::Binary(bytes) = message else {
        return None;
    };
    Frame::decode(&bytes[..])
        .inspect_err(|_| tracing::warn!(reason = "malformed frame", "ignored"))
        .ok()
}

fn ping_interval(settings: &Value) -> Option<Duration> {
    settings["PingInterval"]
        .as_u64()
        .map(|seconds| Duration::from_secs(seconds.clamp(1, 600)))
}

async fn send(socket: &mut Socket, frames: Vec<Frame>) -> Result<(), Disconnect> {
    let mut messages =
        futures_util::stream::iter(frames).map(|frame| Ok(Message::binary(frame.encode_to_vec())));
    timeout(TIMEOUT, socket.send_all(&mut messages))
        .await
        .map_err(|_| lost("the connection takes no data"))?
        .map_err(lost)
}

/// Asks where to connect. The URL's query is a credential.
async fn bootstrap(api: &Api) -> Result<(Url, Value), Disconnect> {
    let request = api
        .client
        .post(format!("{}/callback/ws/endpoint", api.base_url))
        .header("locale", "zh");
    let login = json!({"AppID": api.app_id, "AppSecret": api.secret.expose()});
    let reply = exchange(request, Some(&login)).await.map_err(lost)?;
    let refused = |key, fix: &str| {
        Err(Disconnect::Refused {
            key,
            problem: format!("refused ({}). {fix}", reply.reason()),
        })
    };
    match reply.code() {
        Some(0) => {}
        Some(code) if code == 1000040345 || BAD_CREDENTIALS.contains(&code) => {
            return refused(
                "app_secret",
                "Copy the App ID and App Secret again from the app's Credentials page",
            );
        }
        Some(1000040351) => {
            return refused(
                "base_url",
                "Use https://open.feishu.cn for a Feishu app and https://open.larksuite.com for \
                 Lark",
            );
        }
        Some(1 | 1000040343) | None => return Err(lost(reply.reason())),
        Some(_) if reply.status != StatusCode::OK => return Err(lost(reply.reason())),
        Some(_) => {
            return refused(
                "app_id",
                "Check in the developer console that the app is enabled and has a bot",
            );
        }
    }
    let address = reply.body["data"]["URL"]
        .as_str()
        .and_then(|url| url.strip_prefix("ws"));
    let url = address.and_then(|rest| Url::parse(&format!("http{rest}")).ok());
    Ok((
        url.ok_or_else(|| lost("Feishu gave no address to connect to"))?,
        reply.body["data"]["ClientConfig"].clone(),
    ))
}

/// Dials with the account's HTTP client, so that its proxy and certificates apply to the socket
/// too.
async fn dial(api: &Api, url: Url) -> Result<Socket, Disconnect> {
    let request = api
        .client
        .get(url)
        .header("Connection", "Upgrade")
        .header("Upgrade", "websocket");
    let request = request
        .header("Sec-WebSocket-Version", "13")
        .header("Sec-WebSocket-Key", generate_key());
    let response = timeout(TIMEOUT, request.send())
        .await
        .map_err(|_| lost("timed out"))?;
    let response = response.map_err(|error| lost(explain(&error)))?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        let header = |name| {
            response
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        let refused = |problem: &str| Disconnect::Refused {
            key: "app_id",
            problem: problem.into(),
        };
        return Err(
            match (header("handshake-status"), header("handshake-autherrcode")) {
                (Some("403"), _) => refused(
                    "Feishu forbids this app's long connection. Check that the app is enabled",
                ),
                (Some("514"), Some("1000040350")) => {
                    refused("the app has too many connections. End the other processes that use it")
                }
                _ => lost(format!(
                    "the upgrade was answered with HTTP {}",
                    response.status()
                )),
            },
        );
    }
    let stream = response
        .upgrade()
        .await
        .map_err(|error| lost(explain(&error)))?;
    let settings = WebSocketConfig::default()
        .read_buffer_size(8 << 10)
        .max_message_size(Some(LARGEST_EVENT));
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(settings)).await)
}
