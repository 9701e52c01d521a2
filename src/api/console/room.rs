//! The routes of the console's room. What is typed there goes through the inbox like any other
//! message.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::paging::{PageQuery, page_json};
use super::{ApiError, Console, ConsoleState, JsonResult};
use crate::base::random;
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::chat::{Event, EventSink, File, Incoming, MessageId, Person, Place, Quote, Span};
use crate::config::Language;
use crate::jobs::affinity;
use crate::store::{self, Commit};

const MAX_FILES: usize = 10;
const SEARCH_PAGE_SIZE: usize = 20;
/// The fields of a message that people do not read.
const HIDDEN_FIELDS: [&str; 6] = ["kind", "layout", "tone", "color", "command", "key"];
const MAX_FILE_NAME_CHARS: usize = 100;

/// A message that is typed in the console, or the command of a button that is pressed there.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConsoleMessage {
    pub text: String,
    /// A button was pressed, so nothing shows as typed.
    pub is_press: bool,
    pub files: Vec<Upload>,
    /// The number of the message that it answers.
    pub reply_to: Option<u64>,
    /// A message that is sent again with the same key counts only once.
    pub key: Option<String>,
}

/// A file that was uploaded beforehand.
#[derive(Deserialize, Serialize)]
pub struct Upload {
    key: String,
    name: String,
}

impl Console {
    /// Shows the message in the room and passes it to the inbox. Returns the reason, if it was the
    /// press of a button and did nothing.
    pub async fn post_message(&self, message: ConsoleMessage) -> store::Result<Option<String>> {
        let key = match &message.key {
            Some(key) => random::fingerprint(key),
            None => random::id(),
        };
        let shown = self.show_in_room(&key, &message).await;
        if shown.is_ok() && !message.files.is_empty() {
            self.take_room_affinity().await?;
        }

        let receipt = match shown {
            Ok(id) => self.inbox.receive(self.event(key, id, message)).await?,
            // A stop must work even while nothing can be stored.
            Err(error) => {
                let event = self.event(key, None, message);
                self.inbox
                    .receive_if_a_stop(event)
                    .await
                    .unwrap_or(Err(error))?
            }
        };
        Ok(receipt.toast)
    }

    /// Returns the message's id. The press of a button is not shown, and has none.
    async fn show_in_room(
        &self,
        key: &str,
        message: &ConsoleMessage,
    ) -> store::Result<Option<MessageId>> {
        if message.is_press {
            return Ok(None);
        }
        let content = json!({
            "layout": "person",
            "text": redact(&message.text),
            "files": message.files,
            "reply_to": message.reply_to,
        });
        let number = self.channel.add_message(key, &content).await?;
        Ok(Some(MessageId::shared(number.to_string())))
    }

    /// Moves the room's turns to this gateway, because uploaded files are only on its disk.
    async fn take_room_affinity(&self) -> store::Result<()> {
        let mut commit = Commit::default();
        let room_affinity = affinity::of_chat(&Place::console().chat);
        affinity::claim(self.store(), &mut commit, &room_affinity);
        self.store().commit(commit).await
    }

    fn event(&self, key: String, id: Option<MessageId>, message: ConsoleMessage) -> Event {
        let mut spans = vec![Span::Text(message.text)];
        for upload in message.files {
            spans.push(Span::File(File {
                message: key.clone(),
                key: upload.key,
                name: Some(truncate_end(&upload.name, MAX_FILE_NAME_CHARS)),
                ..File::default()
            }));
        }
        let quoted = message.reply_to.map(|number| number.to_string());
        let is_chinese = self.inbox.config.get().language == Language::Chinese;
        let sender_name = if is_chinese {
            "控制台"
        } else {
            "the console"
        };

        let sender = Person::operator(sender_name);
        Event::Message(Box::new(Incoming {
            quote: quoted.map(MessageId::shared).map(Quote::of),
            ..Incoming::new(key, id, Place::console(), sender, spans)
        }))
    }
}

#[derive(Deserialize)]
pub(super) struct ListQuery {
    /// Without it, the latest messages are given.
    before: Option<u64>,
}

pub(super) async fn list(
    State(console): ConsoleState,
    Query(query): Query<ListQuery>,
) -> JsonResult {
    let (messages, earlier) = console.channel.messages_before(query.before).await?;
    Ok(Json(json!({"items": messages, "earlier": earlier})))
}

/// The newest first.
pub(super) async fn search(
    State(console): ConsoleState,
    Query(query): Query<PageQuery>,
) -> JsonResult {
    let is_wanted = |content: &Value| query.matches(&words_in(content));
    let mut numbers = console.channel.find_messages(is_wanted).await?;
    numbers.reverse();

    let range = query.range(numbers.len(), SEARCH_PAGE_SIZE);
    let mut messages = Vec::new();
    for number in &numbers[range.clone()] {
        messages.extend(console.channel.message(*number).await?);
    }
    Ok(Json(page_json(
        messages,
        &range,
        numbers.len(),
        SEARCH_PAGE_SIZE,
    )))
}

fn words_in(content: &Value) -> String {
    match content {
        Value::String(text) => format!("{text} "),
        Value::Array(items) => items.iter().map(words_in).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| !HIDDEN_FIELDS.contains(&name.as_str()))
            .map(|(_, value)| words_in(value))
            .collect(),
        _ => String::new(),
    }
}

pub(super) async fn post(
    State(console): ConsoleState,
    Json(message): Json<ConsoleMessage>,
) -> JsonResult {
    let is_empty = message.text.trim().is_empty() && message.files.is_empty();
    if is_empty || message.files.len() > MAX_FILES {
        return Err(ApiError::bad_request(MAX_FILES).named("too_many_files"));
    }
    match console.post_message(message).await? {
        Some(refusal) => Err(ApiError::new(StatusCode::CONFLICT, refusal)),
        None => Ok(Json(json!(null))),
    }
}

pub(super) async fn upload(State(console): ConsoleState, bytes: Bytes) -> JsonResult {
    let saved = console.channel.save_file(bytes.into()).await;
    let key = saved.map_err(ApiError::bad_request)?;
    Ok(Json(json!(key)))
}

pub(super) async fn download(
    State(console): ConsoleState,
    Path(key): Path<String>,
) -> Result<impl IntoResponse, ApiError> {
    let Some(bytes) = console.channel.read_file(&key).await else {
        return Err(ApiError::not_found());
    };
    Ok(as_download(bytes))
}

/// A bot may have made the file, so the browser must never show it as a page.
pub(super) fn as_download(bytes: Vec<u8>) -> impl IntoResponse {
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, "attachment"),
    ];
    (headers, bytes)
}
