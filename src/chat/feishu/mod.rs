//! The [`Channel`] for one Feishu or Lark app.
//!
//! Events arrive over a WebSocket (`socket.rs`) or by webhook (`webhook.rs`). Both pass them to
//! `intake.rs`, which has `event.rs` parse them. Messages leave through the REST API (`api.rs`).

mod api;
mod card_text;
mod content;
mod documents;
mod event;
mod fetched;
mod frame;
#[cfg(test)]
mod fuzz;
pub mod inspect;
mod intake;
pub mod registration;
mod socket;
mod webhook;

use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::multipart::{Form, Part};
use reqwest::{Client, Method};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::api::Api;
use self::content::{array, field};
use super::cards::RenderedMessage;
use super::channel::{
    Channel, Disconnect, DocumentError, OutgoingMessage, RefusalKind, SendError, SendFuture,
};
use super::channel_context::ChannelContext;
use super::pacer::RateLimit;
use super::webhook::{WebhookRequest, WebhookResponse};
use super::{File, MessageId, Place, Span, image_type};
use crate::config::{Account, ChatId, PersonId};

// Rate windows have a margin, since two calls may travel at different speeds.
const SECOND_WINDOW: Duration = Duration::from_millis(1100);
const MINUTE_WINDOW: Duration = Duration::from_secs(61);
/// Shorter than the three seconds that Feishu waits for an event's acknowledgement.
const IDENTITY_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_IMAGE_BYTES: usize = 10_000_000;
const MAX_MEMBER_PAGES: usize = 10;

/// One custom app.
pub struct Feishu {
    api: Api,
    identity: OnceCell<Identity>,
}

/// How the app's bot appears in mentions.
struct Identity {
    open_id: String,
    name: String,
}

impl Feishu {
    pub fn new(account: &Account, client: Client) -> Self {
        Self {
            api: Api::new(account, client),
            identity: OnceCell::new(),
        }
    }

    /// The bot's identity, which is cached once it has been fetched. A failure is logged.
    async fn identity(&self) -> Option<&Identity> {
        let fetching = self.identity.get_or_try_init(|| self.fetch_identity());
        let error = match tokio::time::timeout(IDENTITY_TIMEOUT, fetching).await {
            Ok(Ok(identity)) => return Some(identity),
            Ok(Err(error)) => error,
            Err(_elapsed) => SendError::Unsent("timed out".into()),
        };
        let app = &self.api.app_id;
        tracing::warn!(app, %error, "cannot recognise mentions; is the app published?");
        None
    }

    async fn fetch_identity(&self) -> Result<Identity, SendError> {
        let reply = self.api.get("bot/v3/info", &[]).await?;
        let Some(open_id) = field(&reply["bot"], "open_id") else {
            return Err(SendError::Unsent("the app has no bot".into()));
        };
        Ok(Identity {
            open_id: open_id.into(),
            name: field(&reply["bot"], "app_name").unwrap_or_default().into(),
        })
    }

    async fn fetch_items(&self, message: &str) -> Result<Vec<Value>, SendError> {
        // Without this, a card comes back as a request to upgrade the client.
        let query = [("card_msg_content_type", "user_card_content")];
        let reply = self.api.get(&message_path(message), &query).await?;
        Ok(array(&reply["data"]["items"]).to_vec())
    }

    async fn post(
        &self,
        place: &Place,
        reply_to: Option<&MessageId>,
        in_thread: bool,
        idempotency_key: &str,
        message_type: &str,
        content: &str,
    ) -> Result<MessageId, SendError> {
        let mut body =
            json!({"msg_type": message_type, "content": content, "uuid": idempotency_key});
        // Replying to one of its messages is the only way into a topic.
        let root = place.topic.as_ref().map(|topic| &topic.root);
        let reply = if let Some(target) = reply_to.map(|message| &message.id).or(root) {
            body["reply_in_thread"] = (in_thread || root.is_some()).into();
            let path = format!("{}/reply", message_path(target));
            self.api.call(Method::POST, &path, &[], Some(&body)).await?
        } else {
            let receiver = place.address().raw();
            body["receive_id"] = receiver.into();
            let query = [("receive_id_type", id_type(receiver))];
            self.api
                .call(Method::POST, "im/v1/messages", &query, Some(&body))
                .await?
        };
        field(&reply["data"], "message_id")
            .map(MessageId::shared)
            .ok_or(SendError::Unknown("no message id".into()))
    }

    /// Uploads `bytes` as an image if possible, and else as a file. Returns the type and content of
    /// a message that shows the upload.
    async fn upload(&self, name: &str, bytes: &[u8]) -> Result<(&'static str, Value), SendError> {
        let part = || Part::bytes(bytes.to_vec()).file_name(name.to_owned());

        if image_type(bytes).is_some() && bytes.len() <= MAX_IMAGE_BYTES {
            let form = || {
                Form::new()
                    .text("image_type", "message")
                    .part("image", part())
            };
            match self.api.upload("im/v1/images", form).await {
                Ok(reply) => {
                    return Ok(("image", json!({"image_key": reply["data"]["image_key"]})));
                }
                // An image with too many pixels can still go as a file.
                Err(SendError::Refused(..)) => {}
                Err(error) => return Err(error),
            }
        }

        let form = || {
            Form::new()
                .text("file_type", "stream")
                .text("file_name", name.to_owned())
                .part("file", part())
        };
        let reply = self.api.upload("im/v1/files", form).await?;
        Ok(("file", json!({"file_key": reply["data"]["file_key"]})))
    }
}

/// The API's name for the kind of `id`, which its prefix reveals.
fn id_type(id: &str) -> &'static str {
    match id.split_once('_') {
        Some(("on", _)) => "union_id",
        Some(("ou", _)) => "open_id",
        _ => "chat_id",
    }
}

/// Ids come from events, so they are stripped of anything that could change a URL's path.
fn path_segment(id: &str) -> String {
    id.chars()
        .filter(|c| c.is_ascii_alphanumeric() || "_-".contains(*c))
        .collect()
}

fn message_path(id: &str) -> String {
    format!("im/v1/messages/{}", path_segment(id))
}

fn members_path(chat: &ChatId) -> String {
    format!("im/v1/chats/{}/members", path_segment(chat.raw()))
}

impl Channel for Feishu {
    fn listen<'a>(&'a self, context: &'a ChannelContext) -> BoxFuture<'a, Disconnect> {
        Box::pin(async {
            let Err(disconnect) = match context.account.webhook {
                Some(_) => webhook::listen(self, context).await,
                None => socket::listen(self, context).await,
            };
            disconnect
        })
    }

    fn handle_webhook<'a>(
        &'a self,
        context: &'a ChannelContext,
        request: WebhookRequest<'a>,
    ) -> BoxFuture<'a, WebhookResponse> {
        Box::pin(webhook::handle(self, context, request))
    }

    fn mention_name(&self) -> Option<&str> {
        self.identity.get().map(|identity| identity.name.as_str())
    }

    fn load_mention_name(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.identity().await;
        })
    }

    fn is_idempotent(&self) -> bool {
        true
    }

    fn rate_limits(&self, place: &Place) -> Vec<RateLimit> {
        let app = &self.api.app_id;
        vec![
            // Shared by all the bots in the chat.
            RateLimit {
                key: place.chat.to_string(),
                count: 5,
                window: SECOND_WINDOW,
            },
            RateLimit {
                key: format!("{app}/s"),
                count: 50,
                window: SECOND_WINDOW,
            },
            RateLimit {
                key: format!("{app}/min"),
                count: 1000,
                window: MINUTE_WINDOW,
            },
        ]
    }

    fn send<'a>(&'a self, message: OutgoingMessage<'a>) -> SendFuture<'a, MessageId> {
        let OutgoingMessage {
            place,
            reply_to,
            in_thread,
            content,
            idempotency_key,
        } = message;
        let (message_type, body) = if content.plain {
            ("text", json!({"text": content.body}).to_string())
        } else {
            ("interactive", content.body.clone())
        };
        Box::pin(async move {
            self.post(
                place,
                reply_to,
                in_thread,
                idempotency_key,
                message_type,
                &body,
            )
            .await
        })
    }

    fn edit<'a>(
        &'a self,
        _: &'a Place,
        message: &'a MessageId,
        content: &'a RenderedMessage,
    ) -> SendFuture<'a, ()> {
        Box::pin(async move {
            if content.plain {
                let reason = "a card cannot become text".into();
                return Err(SendError::Refused(RefusalKind::Other, reason));
            }
            let path = message_path(&message.id);
            let body = json!({"content": content.body});
            self.api
                .call(Method::PATCH, &path, &[], Some(&body))
                .await?;
            Ok(())
        })
    }

    fn delete<'a>(&'a self, _: &'a Place, message: &'a MessageId) -> SendFuture<'a, ()> {
        Box::pin(async move {
            let path = message_path(&message.id);
            self.api.call(Method::DELETE, &path, &[], None).await?;
            Ok(())
        })
    }

    fn send_file<'a>(
        &'a self,
        place: &'a Place,
        idempotency_key: &'a str,
        name: &'a str,
        bytes: Vec<u8>,
    ) -> SendFuture<'a, MessageId> {
        Box::pin(async move {
            let (message_type, content) = self.upload(name, &bytes).await?;
            self.post(
                place,
                None,
                false,
                idempotency_key,
                message_type,
                &content.to_string(),
            )
            .await
        })
    }

    fn download<'a>(&'a self, file: &'a File, max_bytes: usize) -> SendFuture<'a, Vec<u8>> {
        Box::pin(async move {
            let message = message_path(&file.message);
            let path = format!("{message}/resources/{}", path_segment(&file.key));
            let kind = if file.name.is_some() { "file" } else { "image" };
            self.api.download(&path, &[("type", kind)], max_bytes).await
        })
    }

    fn fetch_message<'a>(&'a self, message: &'a MessageId) -> SendFuture<'a, Option<Vec<Span>>> {
        Box::pin(async move {
            let items = self.fetch_items(&message.id).await?;
            Ok(fetched::to_spans(&message.id, &items))
        })
    }

    fn fetch_document<'a>(
        &'a self,
        file: &'a File,
    ) -> BoxFuture<'a, Result<String, DocumentError>> {
        Box::pin(documents::read(&self.api, file))
    }

    fn fetch_member_name<'a>(
        &'a self,
        chat: &'a ChatId,
        person: &'a PersonId,
    ) -> SendFuture<'a, Option<String>> {
        Box::pin(async move {
            let path = members_path(chat);
            let query = [("member_id_type", id_type(person.raw()))];
            let mut page_token = None;
            for _ in 0..MAX_MEMBER_PAGES {
                let page = self
                    .api
                    .get_page(&path, &query, page_token.as_deref())
                    .await?;
                let mut members = page.items.iter();
                if let Some(member) = members.find(|member| member["member_id"] == person.raw()) {
                    return Ok(field(member, "name").map(String::from));
                }
                page_token = page.next_token;
                if page_token.is_none() {
                    break;
                }
            }
            Ok(None)
        })
    }
}
