//! The [`Channel`] for one Telegram bot.
//!
//! Updates arrive by long polling (`poll.rs`) or by webhook (`webhook.rs`). Both pass them to
//! `intake.rs`, which has `update.rs` parse them. Messages leave through the Bot API (`api.rs`).

mod api;
mod content;
mod disconnect;
#[cfg(test)]
mod fuzz;
pub mod inspect;
mod intake;
mod poll;
mod update;
mod webhook;

use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::multipart::{Form, Part};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use teloxide::{ApiError, Bot, RequestError};
use tokio::sync::OnceCell;

use self::api::{
    CallError, DeleteMessage, EditMessageText, GetFile, GetMe, Method, REQUEST_TIMEOUT,
    SendMessage, parse_response,
};
use super::cards::RenderedMessage;
use super::channel::{
    Channel, Disconnect, OutgoingMessage, SendError, SendFuture, TRANSFER_TIMEOUT,
};
use super::channel_context::ChannelContext;
use super::pacer::RateLimit;
use super::webhook::{WebhookRequest, WebhookResponse};
use super::{File, MessageId, Place};
use crate::base::http::read_at_most;
use crate::base::time::MINUTE;
use crate::config::{Account, AccountId, Webhook};

const MAX_RESPONSE_BYTES: usize = 1 << 20;

/// One bot account.
pub struct Telegram {
    bot: Bot,
    account: AccountId,
    username: OnceCell<String>,
    poll_state: Mutex<poll::PollState>,
}

impl Telegram {
    pub fn new(account: &Account, client: Client) -> Self {
        let url = account
            .endpoint
            .base_url
            .parse()
            .expect("the configuration has checked it");
        let bot = Bot::with_client(account.secret.expose(), client).set_api_url(url);
        Self {
            bot,
            account: account.id.clone(),
            username: OnceCell::new(),
            poll_state: Mutex::default(),
        }
    }

    async fn call<M: Method>(&self, arguments: Value) -> Result<M::Output, CallError> {
        api::call::<M>(&self.bot, arguments, REQUEST_TIMEOUT).await
    }

    /// The bot's identity. Its username is cached once it has been fetched.
    async fn me(&self) -> Result<update::Me<'_>, CallError> {
        let username = self
            .username
            .get_or_try_init(|| self.fetch_username())
            .await?;
        Ok(update::Me {
            account: &self.account,
            username,
        })
    }

    async fn fetch_username(&self) -> Result<String, CallError> {
        let user = self.call::<GetMe>(json!({})).await?;
        Ok(user.username.unwrap_or_default())
    }

    /// The URL holds the token, and must not be shown.
    fn url(&self, prefix: &str, path: &str) -> String {
        let api_url = self.bot.api_url();
        let base = api_url.as_str().trim_end_matches('/');
        format!("{base}/{prefix}bot{}/{path}", self.bot.token())
    }

    fn can_reply_to(&self, message: &MessageId) -> bool {
        message
            .only_for
            .as_ref()
            .is_none_or(|account| *account == self.account)
    }
}

/// Uploads or downloads a file without teloxide, which reads without a size limit, and whose typed
/// response fails on anything that Telegram has added since.
async fn transfer(
    request: RequestBuilder,
    max_bytes: usize,
) -> Result<(StatusCode, Vec<u8>), SendError> {
    let response = request
        .timeout(TRANSFER_TIMEOUT)
        .send()
        .await
        .map_err(|error| SendError::from_network(&error))?;
    let status = response.status();
    let body = read_at_most(response, max_bytes)
        .await
        .map_err(|error| SendError::from_network(&error))?;
    Ok((status, body))
}

/// Telegram's number for a chat, topic or message. Our id for a direct chat has `@<account>` after
/// the number.
fn numeric_id(id: &str) -> Option<i64> {
    id.split('@').next()?.parse().ok()
}

/// The arguments that sending and editing have in common.
fn content_arguments(place: &Place, content: &RenderedMessage) -> Value {
    let mut arguments = json!({
        "chat_id": numeric_id(place.address().raw()),
        "text": content.body,
        "link_preview_options": {"is_disabled": true},
    });
    if !content.plain {
        arguments["parse_mode"] = "HTML".into();
    }
    if !content.buttons.is_empty() {
        let row: Value = content
            .buttons
            .iter()
            .map(|button| json!({"text": button.label, "callback_data": button.command}))
            .collect();
        arguments["reply_markup"] = json!({"inline_keyboard": [row]});
    }
    arguments
}

impl Channel for Telegram {
    fn listen<'a>(&'a self, context: &'a ChannelContext) -> BoxFuture<'a, Disconnect> {
        Box::pin(async {
            let Err(disconnect) = match &context.account.webhook {
                Some(Webhook::Telegram { url }) => webhook::listen(self, context, url).await,
                _ => poll::listen(self, context).await,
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
        self.username.get().map(String::as_str)
    }

    fn load_mention_name(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            // After a failure the name stays unknown, and the next call asks again.
            let _ = self.me().await;
        })
    }

    fn is_idempotent(&self) -> bool {
        false
    }

    fn rate_limits(&self, place: &Place) -> Vec<RateLimit> {
        let account = self.account.raw();
        let chat = place.chat.raw();
        let mut limits = vec![
            RateLimit {
                key: format!("{account}/{chat}/s"),
                count: 1,
                window: Duration::from_secs(1),
            },
            RateLimit {
                key: format!("{account}/s"),
                count: 30,
                window: Duration::from_secs(1),
            },
        ];
        if !place.direct {
            limits.push(RateLimit {
                key: format!("{account}/{chat}/min"),
                count: 20,
                window: MINUTE,
            });
        }
        limits
    }

    fn send<'a>(&'a self, message: OutgoingMessage<'a>) -> SendFuture<'a, MessageId> {
        let mut arguments = content_arguments(message.place, message.content);
        if let Some(topic) = &message.place.topic {
            arguments["message_thread_id"] = numeric_id(&topic.id).into();
        }
        if let Some(target) = message.reply_to
            && self.can_reply_to(target)
        {
            arguments["reply_parameters"] =
                json!({"message_id": numeric_id(&target.id), "allow_sending_without_reply": true});
        }
        Box::pin(async move {
            let sent = self.call::<SendMessage>(arguments).await?;
            Ok(sent.id(&self.account))
        })
    }

    fn edit<'a>(
        &'a self,
        place: &'a Place,
        message: &'a MessageId,
        content: &'a RenderedMessage,
    ) -> SendFuture<'a, ()> {
        let mut arguments = content_arguments(place, content);
        arguments["message_id"] = numeric_id(&message.id).into();
        Box::pin(async move {
            match self.call::<EditMessageText>(arguments).await {
                Ok(_) => Ok(()),
                Err(CallError::Request(RequestError::Api(ApiError::MessageNotModified))) => Ok(()),
                Err(error) => Err(error.into()),
            }
        })
    }

    fn delete<'a>(&'a self, place: &'a Place, message: &'a MessageId) -> SendFuture<'a, ()> {
        let arguments = json!({
            "chat_id": numeric_id(place.address().raw()),
            "message_id": numeric_id(&message.id),
        });
        Box::pin(async move {
            self.call::<DeleteMessage>(arguments).await?;
            Ok(())
        })
    }

    fn send_file<'a>(
        &'a self,
        place: &'a Place,
        _idempotency_key: &'a str,
        name: &'a str,
        bytes: Vec<u8>,
    ) -> SendFuture<'a, MessageId> {
        let chat_id = numeric_id(place.address().raw()).unwrap_or_default();
        let mut form = Form::new().text("chat_id", chat_id.to_string());
        if let Some(topic) = &place.topic {
            form = form.text("message_thread_id", topic.id.clone());
        }
        let document = Part::bytes(bytes).file_name(name.replace('"', "'"));
        let form = form.percent_encode_noop().part("document", document);

        let url = self.url("", "sendDocument");
        let request = self.bot.client().post(url).multipart(form);
        Box::pin(async move {
            let (_, body) = transfer(request, MAX_RESPONSE_BYTES).await?;
            let sent: update::Message = parse_response(&body)?;
            Ok(sent.id(&self.account))
        })
    }

    fn download<'a>(&'a self, file: &'a File, max_bytes: usize) -> SendFuture<'a, Vec<u8>> {
        Box::pin(async move {
            let found = self.call::<GetFile>(json!({"file_id": file.key})).await?;
            let url = self.url("file/", found["file_path"].as_str().unwrap_or_default());
            let (status, bytes) = transfer(self.bot.client().get(url), max_bytes).await?;
            if !status.is_success() {
                return Err(SendError::Unsent(format!("HTTP {status}")));
            }
            Ok(bytes)
        })
    }
}
