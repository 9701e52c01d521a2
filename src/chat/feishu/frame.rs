//! The protobuf frames of Feishu's WebSocket (`pbbp2.Frame`), and the reassembly of events that
//! come split across several frames.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::time::Instant;

pub const MAX_EVENT_BYTES: usize = 16 << 20;
const MAX_PARTS: usize = 4096;
const MAX_PARTIAL_EVENTS: usize = 16;
const REASSEMBLY_TIMEOUT: Duration = Duration::from_secs(10);
const CONTROL_METHOD: i32 = 0;

/// Fields 1 to 4 are `required` so that they are written even when zero, which the server insists
/// on.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Frame {
    #[prost(uint64, required, tag = 1)]
    seq_id: u64,
    #[prost(uint64, required, tag = 2)]
    log_id: u64,
    #[prost(int32, required, tag = 3)]
    service: i32,
    #[prost(int32, required, tag = 4)]
    method: i32,
    #[prost(message, repeated, tag = 5)]
    headers: Vec<Header>,
    #[prost(string, optional, tag = 6)]
    payload_encoding: Option<String>,
    #[prost(string, optional, tag = 7)]
    payload_type: Option<String>,
    #[prost(bytes, optional, tag = 8)]
    pub payload: Option<Vec<u8>>,
    #[prost(string, optional, tag = 9)]
    log_id_new: Option<String>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Header {
    #[prost(string, required, tag = 1)]
    key: String,
    #[prost(string, required, tag = 2)]
    value: String,
}

/// How an event is acknowledged to Feishu.
pub enum Ack {
    Stored,
    /// Stored, with the answer to a button press.
    Answered(Value),
    /// Asks for the event again.
    Failed,
}

impl Frame {
    pub fn ping(service: i32) -> Self {
        let headers = vec![Header {
            key: "type".into(),
            value: "ping".into(),
        }];
        Self {
            service,
            method: CONTROL_METHOD,
            headers,
            ..Self::default()
        }
    }

    /// A control frame is a ping or a pong. All others carry events.
    pub fn is_control(&self) -> bool {
        self.method == CONTROL_METHOD
    }

    pub fn header(&self, key: &str) -> Option<&str> {
        self.headers
            .iter()
            .find(|header| header.key == key)
            .map(|header| header.value.as_str())
    }

    /// An acknowledgement is the frame itself, with another payload.
    pub fn acknowledge(mut self, ack: &Ack, elapsed: Duration) -> Self {
        let payload = match ack {
            Ack::Stored => json!({"code": 200}),
            Ack::Answered(answer) => {
                json!({"code": 200, "data": BASE64_STANDARD.encode(answer.to_string())})
            }
            Ack::Failed => json!({"code": 500}),
        };
        self.headers.push(Header {
            key: "biz_rt".into(),
            value: elapsed.as_millis().to_string(),
        });
        self.payload = Some(payload.to_string().into_bytes());
        self
    }
}

/// Collects the parts of split events. When it holds too much, it drops the stalest event.
#[derive(Default)]
pub struct Reassembler {
    events: VecDeque<PartialEvent>,
}

struct PartialEvent {
    id: String,
    began: Instant,
    parts: BTreeMap<usize, Vec<u8>>,
}

impl Reassembler {
    /// Takes the frame's payload, and returns the whole event if this part completes it.
    pub fn add(&mut self, frame: &mut Frame, now: Instant) -> Option<Vec<u8>> {
        let number = |key| frame.header(key)?.parse::<usize>().ok();
        let part_count = number("sum").unwrap_or(1);
        let index = number("seq").unwrap_or(0);
        let part = frame.payload.take().unwrap_or_default();
        if part_count <= 1 {
            return Some(part);
        }
        if part_count > MAX_PARTS || index >= part_count {
            return None;
        }
        let id = frame.header("message_id")?;

        self.events
            .retain(|event| now - event.began < REASSEMBLY_TIMEOUT);
        let mut event = self.take_event(id).unwrap_or_else(|| PartialEvent {
            id: id.into(),
            began: now,
            parts: BTreeMap::new(),
        });
        event.parts.insert(index, part);
        if event.parts.keys().copied().eq(0..part_count) {
            return Some(event.parts.into_values().flatten().collect());
        }

        self.events.push_back(event);
        while self.events.len() > MAX_PARTIAL_EVENTS || self.held_bytes() > MAX_EVENT_BYTES {
            self.events.pop_front();
        }
        None
    }

    fn take_event(&mut self, id: &str) -> Option<PartialEvent> {
        let position = self.events.iter().position(|event| event.id == id)?;
        self.events.remove(position)
    }

    fn held_bytes(&self) -> usize {
        let parts = self.events.iter().flat_map(|event| event.parts.values());
        parts.map(Vec::len).sum()
    }
}

#[cfg(test)]
pub mod tests {
    use prost::Message;

    use super::*;

    fn vectors() -> Value {
        serde_json::from_str(include_str!("frame_vectors.json")).unwrap()
    }

    fn bytes(hex: &Value) -> Vec<u8> {
        let pairs = hex.as_str().unwrap().as_bytes().chunks(2);
        pairs
            .map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap())
            .collect()
    }

    pub fn all_vectors() -> Vec<Frame> {
        vectors()["frames"]
            .as_array()
            .unwrap()
            .iter()
            .map(|frame| Frame::decode(&bytes(&frame["hex"])[..]).unwrap())
            .collect()
    }

    pub fn vector(name: &str) -> Frame {
        let vectors = vectors();
        let found = vectors["frames"]
            .as_array()
            .unwrap()
            .iter()
            .find(|frame| frame["name"] == name)
            .unwrap();
        Frame::decode(&bytes(&found["hex"])[..]).unwrap()
    }

    #[test]
    fn every_vector_decodes_to_its_fields_and_encodes_to_its_bytes() {
        let vectors = vectors();
        let frames = vectors["frames"].as_array().unwrap();
        assert_eq!(frames.len(), 11);
        for vector in frames {
            let wire = bytes(&vector["hex"]);
            let fields = &vector["fields"];
            let frame = Frame::decode(&wire[..]).unwrap();
            let headers: Vec<_> = frame
                .headers
                .iter()
                .map(|header| [&header.key, &header.value])
                .collect();
            let decoded = json!([
                frame.seq_id.to_string(),
                frame.log_id.to_string(),
                frame.service,
                frame.method,
                headers
            ]);
            assert_eq!(
                decoded,
                json!(["SeqID", "LogID", "service", "method", "headers"].map(|key| &fields[key]))
            );
            let text = fields["payload_utf8"]
                .as_str()
                .map(|text| text.as_bytes().to_vec());
            assert_eq!(frame.payload, fields.get("payload_hex").map(bytes).or(text));
            assert_eq!(frame.encode_to_vec(), wire);
        }
    }

    #[test]
    fn pings_and_acknowledgements_match_the_official_client() {
        assert_eq!(Frame::ping(33_554_678), vector("ping"));
        let parsed = |mut frame: Frame| {
            let mut payload: Value =
                serde_json::from_slice(&frame.payload.take().unwrap()).unwrap();
            let answer = payload["data"]
                .take()
                .as_str()
                .map(|data| BASE64_STANDARD.decode(data).unwrap());
            (
                frame,
                payload,
                answer.map(|answer| serde_json::from_slice::<Value>(&answer).unwrap()),
            )
        };
        let toast = json!({"toast": {"type": "success", "content": "Allowed"}});
        let cases = [
            ("event", Ack::Stored, 0, "event_ack"),
            ("multipart_1", Ack::Stored, 1, "multipart_ack"),
            ("card_action", Ack::Answered(toast), 1, "card_action_ack"),
        ];
        for (event, ack, elapsed, expected) in cases {
            assert_eq!(
                parsed(vector(event).acknowledge(&ack, Duration::from_millis(elapsed))),
                parsed(vector(expected))
            );
        }
        assert_eq!(
            parsed(vector("event").acknowledge(&Ack::Failed, Duration::ZERO)).1,
            parsed(vector("failure_ack")).1
        );
    }

    #[test]
    fn parts_are_joined_as_bytes_in_any_order_unless_they_come_too_late() {
        let multipart = &vectors()["multipart"];
        let start = Instant::now();
        let deliver = |gap: Duration| {
            let mut reassembler = Reassembler::default();
            let mut results = Vec::new();
            for (index, name) in (0..).zip(multipart["delivery_order"].as_array().unwrap()) {
                let mut frame = vector(name.as_str().unwrap());
                results.push(reassembler.add(&mut frame, start + gap * index));
            }
            results
        };
        let whole = multipart["payload_utf8"]
            .as_str()
            .unwrap()
            .as_bytes()
            .to_vec();
        assert_eq!(deliver(Duration::ZERO), [None, None, Some(whole)]);
        assert_eq!(deliver(REASSEMBLY_TIMEOUT), [None, None, None]);
    }

    #[test]
    fn unfinished_events_are_bounded() {
        let mut reassembler = Reassembler::default();
        for number in 0..100 {
            let mut frame = vector("multipart_0");
            frame.headers.insert(
                0,
                Header {
                    key: "message_id".into(),
                    value: number.to_string(),
                },
            );
            reassembler.add(&mut frame, Instant::now());
        }
        assert_eq!(reassembler.events.len(), MAX_PARTIAL_EVENTS);
    }
}
