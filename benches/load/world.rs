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
const BETWEEN_TOKENS: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct World {
    pub url: String,
    record: Arc<Mutex<Record>>,
    news: Arc<Notify>,
    pub polls: watch::Sender<u64>,
    /// The endless streams that are open.
    pub streams: watch::Sender<usize>,
}

#[derive(Default)]
struct Record {
    updates: VecDeque<Value>,
    numbers: i64,
    calls: u32,
    /// By chat: the words that are waited for there.
    awaited: HashMap<i64, (&'static str, oneshot::Sender<()>)>,
    asked: Option<Asked>,
}

#[derive(Clone, Copy)]
pub struct Asked {
    pub at: Instant,
    pub bytes: usize,
}

impl World {
    pub fn start() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let listener = socket
            .listen(4096)
            .unwrap()
            .tap_io(|stream| stream.set_nodelay(true).unwrap());
        let (polls, streams) = Default::default();
        let world = Self {
            url,
            record: Arc::default(),
            news: Arc::default(),
            polls,
            streams,
        };
        let router = Router::new()
            .route("/v1/chat/completions", post(model))
            .route("/{bot}/{method}", post(telegram));
        tokio::spawn(axum::serve(listener, router.with_state(world.clone())).into_future());
        world
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    /// A chat with a negative id is a group.
    pub fn say(&self, chat: i64, person: i64, text: &str) {
        let mut record = self.record();
        record.numbers += 1;
        let (number, date) = (
            record.numbers,
            SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs(),
        );
        let chat = json!({"id": chat, "type": if chat < 0 { "supergroup" } else { "private" }});
        let from = json!({"id": person, "is_bot": false, "first_name": "Lena"});
        let message =
            json!({"message_id": number, "date": date, "chat": chat, "from": from, "text": text});
        record
            .updates
            .push_back(json!({"update_id": number, "message": message}));
        self.news.notify_waiters();
    }

    /// How long it takes until the chat is shown `words`.
    pub async fn ask(&self, chat: i64, person: i64, text: &str, words: &'static str) -> Duration {
        let (began, (tell, shown)) = (Instant::now(), oneshot::channel());
        self.record().awaited.insert(chat, (words, tell));
        self.say(chat, person, text);
        let shown = tokio::time::timeout(Duration::from_secs(300), shown).await;
        shown
            .unwrap_or_else(|_| panic!("{text:?} in {chat} never got {words:?}"))
            .unwrap();
        began.elapsed()
    }

    /// The model's latest request.
    pub fn asked(&self) -> Asked {
        self.record().asked.unwrap()
    }

    /// All but the polls.
    pub fn calls(&self) -> u32 {
        self.record().calls
    }

    async fn updates_from(&self, offset: i64) -> Value {
        self.polls.send_modify(|polls| *polls += 1);
        loop {
            let news = self.news.notified();
            {
                let updates = &mut self.record().updates;
                updates.drain(
                    ..updates.partition_point(|update| update["update_id"].as_i64() < Some(offset)),
                );
                if !updates.is_empty() {
                    return updates.iter().take(100).cloned().collect();
                }
            }
            if tokio::time::timeout(Duration::from_secs(50), news)
                .await
                .is_err()
            {
                return json!([]);
            }
        }
    }

    fn show(&self, call: &Value) -> Value {
        let (mut record, chat) = (self.record(), call["chat_id"].as_i64().unwrap_or_default());
        (record.numbers, record.calls) = (record.numbers + 1, record.calls + 1);
        let text = call["text"].as_str().unwrap_or_default();
        if record
            .awaited
            .get(&chat)
            .is_some_and(|(words, _)| text.contains(words))
        {
            record.awaited.remove(&chat).unwrap().1.send(()).unwrap();
        }
        json!({"message_id": record.numbers, "date": 0, "chat": {"id": chat, "type": "private"}})
    }
}

async fn telegram(
    State(world): State<World>,
    Path((_, method)): Path<(String, String)>,
    Json(call): Json<Value>,
) -> Json<Value> {
    let result = match method.to_lowercase().as_str() {
        "getme" => json!({"id": 7, "is_bot": true, "first_name": "Fleet", "username": "fleet_bot"}),
        "getupdates" => world.updates_from(call["offset"].as_i64().unwrap()).await,
        _ => world.show(&call),
    };
    Json(json!({"ok": true, "result": result}))
}

async fn model(State(world): State<World>, request: String) -> Response {
    world.record().asked = Some(Asked {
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
        world.streams.send_modify(|open| *open += 1);
        Body::from_stream(stream::unfold(Open(world), |open| async {
            tokio::time::sleep(BETWEEN_TOKENS).await;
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

/// Dropped when the gateway hangs up.
struct Open(World);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.streams.send_modify(|open| *open -= 1);
    }
}
