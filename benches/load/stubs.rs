//! A Telegram and a model that do the least that the gateway accepts. The tests' fakes check and
//! keep every request, which would cost more than what is measured.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use futures_util::stream;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::sync::{Notify, oneshot, watch};

/// The last of these in a request says what the model does: answer, write for ever, or run
/// [`COMMAND`].
pub const PING: &str = "cue-ping";
pub const PONDER: &str = "cue-ponder";
pub const SLEEP: &str = "cue-sleep";
pub const COMMAND: &str = "sleep 599.25";
const TOKEN_INTERVAL: Duration = Duration::from_millis(250);

/// One server that plays both Telegram and the model.
#[derive(Clone)]
pub struct Stubs {
    pub url: String,
    record: Arc<Mutex<Record>>,
    new_update: Arc<Notify>,
    pub polls: watch::Sender<u64>,
    /// The endless streams that are open.
    pub streams: watch::Sender<usize>,
}

#[derive(Default)]
struct Record {
    updates: VecDeque<Value>,
    last_number: i64,
    calls: u32,
    /// By chat: the words that are waited for there.
    awaited: HashMap<i64, (&'static str, oneshot::Sender<()>)>,
    last_request: Option<ModelRequest>,
}

/// When a request reached the model, and how large it was.
#[derive(Clone, Copy)]
pub struct ModelRequest {
    pub at: Instant,
    pub bytes: usize,
}

impl Stubs {
    pub fn start() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let listener = socket
            .listen(4096)
            .unwrap()
            .tap_io(|stream| stream.set_nodelay(true).unwrap());

        let stubs = Self {
            url,
            record: Arc::default(),
            new_update: Arc::default(),
            polls: watch::Sender::default(),
            streams: watch::Sender::default(),
        };
        let router = Router::new()
            .route("/v1/chat/completions", post(model))
            .route("/{bot}/{method}", post(telegram));
        tokio::spawn(axum::serve(listener, router.with_state(stubs.clone())).into_future());
        stubs
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    /// A chat with a negative id is a group.
    pub fn say(&self, chat: i64, person: i64, text: &str) {
        let mut record = self.record();
        record.last_number += 1;
        let number = record.last_number;
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let chat = json!({"id": chat, "type": if chat < 0 { "supergroup" } else { "private" }});
        let from = json!({"id": person, "is_bot": false, "first_name": "Lena"});
        let message =
            json!({"message_id": number, "date": date, "chat": chat, "from": from, "text": text});
        record
            .updates
            .push_back(json!({"update_id": number, "message": message}));
        self.new_update.notify_waiters();
    }

    /// How long it takes until the chat is shown `words`.
    pub async fn ask(&self, chat: i64, person: i64, text: &str, words: &'static str) -> Duration {
        let began = Instant::now();
        let (sender, shown) = oneshot::channel();
        self.record().awaited.insert(chat, (words, sender));
        self.say(chat, person, text);
        let shown = tokio::time::timeout(Duration::from_secs(300), shown).await;
        shown
            .unwrap_or_else(|_| panic!("{text:?} in {chat} never got {words:?}"))
            .unwrap();
        began.elapsed()
    }

    /// The model's latest request.
    pub fn last_request(&self) -> ModelRequest {
        self.record().last_request.unwrap()
    }

    /// How many calls Telegram has had, apart from `getMe` and the polls.
    pub fn calls(&self) -> u32 {
        self.record().calls
    }

    async fn updates_from(&self, offset: i64) -> Value {
        self.polls.send_modify(|polls| *polls += 1);
        loop {
            let new_update = self.new_update.notified();
            {
                let updates = &mut self.record().updates;
                let confirmed =
                    updates.partition_point(|update| update["update_id"].as_i64() < Some(offset));
                updates.drain(..confirmed);
                if !updates.is_empty() {
                    return updates.iter().take(100).cloned().collect();
                }
            }
            if tokio::time::timeout(Duration::from_secs(50), new_update)
                .await
                .is_err()
            {
                return json!([]);
            }
        }
    }

    fn show(&self, call: &Value) -> Value {
        let mut record = self.record();
        record.last_number += 1;
        record.calls += 1;

        let chat = call["chat_id"].as_i64().unwrap_or_default();
        let text = call["text"].as_str().unwrap_or_default();
        if record
            .awaited
            .get(&chat)
            .is_some_and(|(words, _)| text.contains(words))
        {
            record.awaited.remove(&chat).unwrap().1.send(()).unwrap();
        }
        json!({
            "message_id": record.last_number,
            "date": 0,
            "chat": {"id": chat, "type": "private"},
        })
    }
}

async fn telegram(
    State(stubs): State<Stubs>,
    Path((_, method)): Path<(String, String)>,
    Json(call): Json<Value>,
) -> Json<Value> {
    let result = match method.to_lowercase().as_str() {
        "getme" => json!({"id": 7, "is_bot": true, "first_name": "Fleet", "username": "fleet_bot"}),
        "getupdates" => stubs.updates_from(call["offset"].as_i64().unwrap()).await,
        _ => stubs.show(&call),
    };
    Json(json!({"ok": true, "result": result}))
}

async fn model(State(stubs): State<Stubs>, request: String) -> Response {
    stubs.record().last_request = Some(ModelRequest {
        at: Instant::now(),
        bytes: request.len(),
    });
    let whole = |delta, finish| Body::from(event(&delta, Some(finish)) + "data: [DONE]\n\n");
    let call = |name: &str, arguments: Value| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        whole(
            json!({"tool_calls": [{"index": 0, "id": "call_1", "function": function}]}),
            "tool_calls",
        )
    };
    let cue = request
        .rmatch_indices("cue-")
        .next()
        .map_or("", |(at, _)| request.split_at(at).1);
    let body = if request.contains(r#""name":"task_complete""#) {
        call("task_complete", json!({"summary": "Finished."}))
    } else if cue.starts_with(SLEEP) {
        call("terminal", json!({"command": COMMAND}))
    } else if cue.starts_with(PONDER) {
        stubs.streams.send_modify(|open| *open += 1);
        Body::from_stream(stream::unfold(OpenStream(stubs), |open| async {
            tokio::time::sleep(TOKEN_INTERVAL).await;
            Some((
                Ok::<_, Infallible>(event(&json!({"content": "hm "}), None)),
                open,
            ))
        }))
    } else {
        whole(json!({"content": "pong"}), "stop")
    };
    ([("content-type", "text/event-stream")], body).into_response()
}

fn event(delta: &Value, finish: Option<&str>) -> String {
    let usage = finish.map(|_| json!({"prompt_tokens": 90, "completion_tokens": 9}));
    format!(
        "data: {}\n\n",
        json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], "usage": usage})
    )
}

/// Counts as an open stream until it is dropped, which happens when the gateway hangs up.
struct OpenStream(Stubs);

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.0.streams.send_modify(|open| *open -= 1);
    }
}
