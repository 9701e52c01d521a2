//! The console's room. What is typed there goes through the inbox like any other message.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Answer, Console, Refused, Shared};
use crate::base::random;
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::base::time::Timestamp;
use crate::chat::{Event, File, Inbox, Incoming, MessageId, Person, Place, Quote, Span};
use crate::config::Language;
use crate::jobs::affinity;
use crate::store;

const MAX_FILES: usize = 6;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Words {
    pub text: String,
    /// A button was pressed, so nothing shows as typed.
    pub is_press: bool,
    pub files: Vec<Upload>,
    /// The number of the message that it answers.
    pub reply_to: Option<u64>,
    /// Sent again under the same key, it counts once.
    pub key: Option<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Upload {
    key: String,
    name: String,
}

impl Console {
    /// Returns why a press did nothing.
    pub async fn say(
        &self,
        Words {
            text,
            is_press,
            files,
            reply_to,
            key,
        }: Words,
    ) -> store::Result<Option<String>> {
        let (key, mut message) = (
            key.map_or_else(random::id, |key| random::fingerprint(&key)),
            None,
        );
        let mut not_shown = None;
        if !is_press {
            let content = json!({"layout": "person", "text": redact(&text), "files": files, "reply_to": reply_to});
            match self.web.add_message(&key, &content).await {
                Ok(number) => message = Some(MessageId::shared(number.to_string())),
                Err(error) => not_shown = Some(error),
            }
        }
        if !files.is_empty() && not_shown.is_none() {
            let mut commit = store::Commit::default();
            affinity::take(
                self.store(),
                &mut commit,
                &affinity::of_chat(&Place::console().chat),
            );
            self.store().commit(commit).await?;
        }
        let files = files.into_iter().map(|it| {
            Span::File(File {
                message: key.clone(),
                key: it.key,
                name: Some(truncate_end(&it.name, 100)),
                size: None,
            })
        });
        let quote = |number: u64| Quote {
            message: MessageId::shared(number.to_string()),
            author: None,
            text: None,
            files: Vec::new(),
            is_root: false,
        };
        let incoming = Incoming {
            spans: [Span::Text(text)].into_iter().chain(files).collect(),
            message,
            place: Place::console(),
            sender: Person::operator(if self.inbox.config.get().language == Language::Chinese {
                "控制台"
            } else {
                "the console"
            }),
            sent: Timestamp::now(),
            quote: reply_to.map(quote),
            key,
        };
        let event = Event::Message(Box::new(incoming));
        let receipt = match not_shown {
            None => self.inbox.receive(event).await,
            Some(error) => self
                .inbox
                .receive_if_a_stop(event)
                .await
                .unwrap_or(Err(error)),
        };
        receipt.map(|receipt| receipt.toast)
    }
}

pub(super) async fn posts(State(console): Shared) -> Answer {
    Ok(Json(json!(console.web.recent_messages().await?)))
}

pub(super) async fn say(State(console): Shared, Json(words): Json<Words>) -> Answer {
    if words.text.trim().is_empty() && words.files.is_empty() || words.files.len() > MAX_FILES {
        return Err(Refused::bad(format!(
            "Write something, or attach up to {MAX_FILES} files."
        )));
    }
    console
        .say(words)
        .await?
        .map_or(Ok(Json(json!(null))), |refusal| {
            Err(Refused(StatusCode::CONFLICT, refusal))
        })
}

pub(super) async fn upload(State(console): Shared, bytes: Bytes) -> Answer {
    Ok(Json(json!(
        console
            .web
            .save_file(bytes.into())
            .await
            .map_err(Refused::bad)?
    )))
}

/// A bot may have made it, so the browser is never to show it as a page.
pub(super) async fn download(
    State(console): Shared,
    Path(key): Path<String>,
) -> Result<impl IntoResponse, Refused> {
    let bytes = console
        .web
        .read_file(&key)
        .await
        .ok_or_else(Refused::missing)?;
    Ok((
        [
            (header::CONTENT_TYPE, "application/octet-stream"),
            (header::CONTENT_DISPOSITION, "attachment"),
        ],
        bytes,
    ))
}
