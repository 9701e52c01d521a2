//! Feishu's long connection: protobuf frames over a WebSocket.

use std::collections::HashMap;

use axum::{
    extract::{
        Query, State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    http::StatusCode,
    response::{IntoResponse, Response},
};
use prost::Message as _;
use serde_json::Value;

use super::client_config;
use crate::support::{
    platform_state::{Delivery, PlatformState},
    watched::Watched,
};

const SERVICE: i32 = 33_554_678;
const CONTROL: i32 = 0;
const DATA: i32 = 1;
/// Real log ids do not fit a double.
const LOG_ID: u64 = (1 << 60) + 1;

/// The first four fields are required. They are optional here so that a missing one can be told
/// from a zero.
#[derive(Clone, PartialEq, prost::Message)]
struct Frame {
    #[prost(uint64, optional, tag = "1")]
    seq_id: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    log_id: Option<u64>,
    #[prost(int32, optional, tag = "3")]
    service: Option<i32>,
    #[prost(int32, optional, tag = "4")]
    method: Option<i32>,
    #[prost(message, repeated, tag = "5")]
    headers: Vec<Header>,
    #[prost(bytes = "vec", optional, tag = "8")]
    payload: Option<Vec<u8>>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Header {
    #[prost(string, required, tag = "1")]
    key: String,
    #[prost(string, required, tag = "2")]
    value: String,
}

impl Frame {
    fn new(method: i32, seq_id: usize, headers: &[(&str, &str)], payload: &[u8]) -> Self {
        Self {
            seq_id: Some(seq_id as u64),
            log_id: Some(LOG_ID),
            service: Some(SERVICE),
            method: Some(method),
            headers: headers
                .iter()
                .map(|&(key, value)| Header {
                    key: key.into(),
                    value: value.into(),
                })
                .collect(),
            payload: Some(payload.to_vec()),
        }
    }

    fn header(&self, key: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|header| header.key == key)
            .map(|header| header.value.as_str())
    }
}

pub fn url(state: &PlatformState, account: usize) -> String {
    format!(
        "ws://{}/ws/v2?device_id=1&service_id={SERVICE}&ticket=socket-ticket-{account}",
        state.address
    )
}

pub async fn upgrade(
    State(state): State<Watched<PlatformState>>,
    Query(query): Query<HashMap<String, String>>,
    upgrade: WebSocketUpgrade,
) -> Response {
    match query
        .get("ticket")
        .and_then(|ticket| ticket.strip_prefix("socket-ticket-")?.parse().ok())
    {
        Some(account) => upgrade.on_upgrade(move |socket| run(state, account, socket)),
        None => (StatusCode::BAD_REQUEST, [("Handshake-Status", "403")]).into_response(),
    }
}

async fn run(state: Watched<PlatformState>, account: usize, mut socket: WebSocket) {
    let connection = state.update(|state| {
        state.accounts[account].connections += 1;
        state.accounts[account].connections
    });
    let is_silent =
        |state: &PlatformState| state.accounts[account].silent_connection == Some(connection);
    let is_due = |sent: &Delivery| {
        sent.event.account == account && sent.ack.is_none() && sent.sent_on != Some(connection)
    };
    let next_delivery = |state: &PlatformState| {
        let is_latest = state.accounts[account].connections == connection;
        if !is_latest || is_silent(state) {
            return None;
        }
        state.deliveries.iter().position(is_due)
    };

    loop {
        let frames = tokio::select! {
            index = state.when(next_delivery) => state.update(|state| {
                state.deliveries[index].sent_on = Some(connection);
                event_frames(index, &state.deliveries[index])
            }),
            message = socket.recv() => match message {
                None | Some(Err(_)) => return,
                Some(Ok(Message::Binary(bytes))) if !state.read(is_silent) => state.update(|state| {
                    receive(state, account, &bytes).unwrap_or_else(|fault| {
                        state.refusals.push(fault.into());
                        Vec::new()
                    })
                }),
                Some(Ok(_)) => continue,
            },
        };
        for frame in frames {
            if socket
                .send(Message::binary(frame.encode_to_vec()))
                .await
                .is_err()
            {
                return;
            }
        }
    }
}

/// Cuts an event into frames. To test the client, they are in reverse order, and a cut may fall
/// inside a character.
fn event_frames(index: usize, delivery: &Delivery) -> Vec<Frame> {
    let bytes = match delivery.event.payload.clone() {
        Value::String(garbage) => garbage.into_bytes(),
        mut envelope => {
            envelope["header"]["event_id"] = format!("event-{index}").into();
            envelope.to_string().into_bytes()
        }
    };
    let parts = bytes.chunks(bytes.len().div_ceil(delivery.event.frames));
    let id = format!("frame-{index}");
    let sum = parts.len().to_string();
    let frame = |(seq, part): (usize, _)| {
        let seq = seq.to_string();
        let headers = [
            ("type", "event"),
            ("message_id", &id),
            ("sum", &sum),
            ("seq", &seq),
            ("trace_id", "t"),
            ("instance_id", "i"),
        ];
        Frame::new(DATA, index, &headers, part)
    };
    parts.enumerate().rev().map(frame).collect()
}

/// Takes a ping or an acknowledgement, and returns the frames that answer it.
fn receive(
    state: &mut PlatformState,
    account: usize,
    bytes: &[u8],
) -> Result<Vec<Frame>, &'static str> {
    let frame = Frame::decode(bytes).or(Err("a frame does not decode"))?;
    let (Some(seq_id), Some(log_id), Some(SERVICE), Some(method)) =
        (frame.seq_id, frame.log_id, frame.service, frame.method)
    else {
        return Err("a frame lacks a required field, or names another service");
    };
    if method == CONTROL && frame.header("type") == Some("ping") {
        state.accounts[account].pings += 1;
        return Ok(vec![Frame::new(
            CONTROL,
            0,
            &[("type", "pong")],
            client_config(state).to_string().as_bytes(),
        )]);
    }
    let echoed = frame.header("message_id") == Some(&format!("frame-{seq_id}"))
        && frame.header("instance_id").is_some();
    if method != DATA || log_id != LOG_ID || !echoed || frame.header("biz_rt").is_none() {
        return Err("an acknowledgement must echo its frame and add biz_rt");
    }
    let ack: Value =
        serde_json::from_slice(frame.payload()).or(Err("an acknowledgement is not JSON"))?;
    if ack["code"] != 200 {
        return Err("an event was acknowledged as failed, which invites redelivery");
    }
    state.deliveries[seq_id as usize].ack = Some(ack);
    Ok(Vec::new())
}
