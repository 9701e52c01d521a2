//! Telegram: one bot account.

mod api;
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
    DeleteMessage, EditMessageText, Failure, GetFile, GetMe, SendMessage, TIMEOUT, call,
    read_answer,
};
use super::cards::Rendered;
use super::channel::{Channel, Disconnect, Post, SendError, Sending, TRANSFER_TIMEOUT};
use super::connection::Link;
use super::pacer::Limit;
use super::webhook::{Answer, Delivery};
use super::{File, MessageId, Place};
use crate::base::http::read_at_most;
use crate::base::time::MINUTE;
use crate::config::{Account, AccountId, Webhook};

const LARGEST_ANSWER: usize = 1 << 20;

pub struct Telegram {
    bot: Bot,
    account: AccountId,
    username: OnceCell<String>,
    position: Mutex<poll::Position>,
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
            position: Mutex::default(),
        }
    }

    /// Asked for until it is known, and then never again.
    async fn me(&self) -> Result<update::Me<'_>, Failure> {
        let ask = async || {
            Ok(call::<GetMe>(&self.bot, json!({}), TIMEOUT)
                .await?
                .username
                .unwrap_or_default())
        };
        Ok(update::Me {
            account: &self.account,
            username: self.username.get_or_try_init(ask).await?,
        })
    }

    /// It holds the token, and must not be shown.
    fn url(&self, prefix: &str, path: &str) -> String {
        format!(
            "{}/{prefix}bot{}/{path}",
            self.bot.api_url().as_str().trim_end_matches('/'),
            self.bot.token()
        )
    }
}

/// Files go past teloxide, which reads without a bound and whose typed answer would fail on
/// anything newer than it.
async fn transfer(
    request: RequestBuilder,
    most: usize,
) -> Result<(StatusCode, Vec<u8>), SendError> {
    let response = request
        .timeout(TRANSFER_TIMEOUT)
        .send()
        .await
        .map_err(|error| SendError::from_network(&error))?;
    Ok((
        response.status(),
        read_at_most(response, most)
            .await
            .map_err(|error| SendError::from_network(&error))?,
    ))
}

/// The id at the start of a chat's, topic's or message's name.
fn number(id: &str) -> Option<i64> {
    id.split('@').next()?.parse().ok()
}

/// What sending and editing have in common.
fn arguments(place: &Place, content: &Rendered) -> Value {
    let chat = number(&place.address().1);
    let mut arguments = json!({"chat_id": chat, "text": content.body, "link_preview_options": {"is_disabled": true}});
    if !content.plain {
        arguments["parse_mode"] = "HTML".into();
    }
    if !content.buttons.is_empty() {
        let row = content
            .buttons
            .iter()
            .map(|button| json!({"text": button.label, "callback_data": button.command}));
        arguments["reply_markup"] = json!({"inline_keyboard": [row.collect::<Value>()]});
    }
    arguments
}

impl Channel for Telegram {
    fn listen<'a>(&'a self, link: &'a Link) -> BoxFuture<'a, Disconnect> {
        Box::pin(async {
            let Err(ended) = match &link.connection.account.webhook {
                Some(Webhook::Telegram { url }) => webhook::listen(self, link, url).await,
                _ => poll::listen(self, link).await,
            };
            ended
        })
    }

    fn accept<'a>(&'a self, link: &'a Link, delivery: Delivery<'a>) -> BoxFuture<'a, Answer> {
        Box::pin(webhook::accept(self, link, delivery))
    }

    fn name(&self) -> Option<&str> {
        self.username.get().map(String::as_str)
    }

    fn learn_name(&self) -> BoxFuture<'_, ()> {
        Box::pin(async { drop(self.me().await) })
    }

    fn is_idempotent(&self) -> bool {
        false
    }

    fn limits(&self, place: &Place) -> Vec<Limit> {
        let (account, chat, second) = (&self.account.1, &place.chat.1, Duration::from_secs(1));
        let mut limits = vec![
            Limit {
                key: format!("{account}/{chat}/s"),
                count: 1,
                window: second,
            },
            Limit {
                key: format!("{account}/s"),
                count: 30,
                window: second,
            },
        ];
        limits.extend((!place.direct).then(|| Limit {
            key: format!("{account}/{chat}/min"),
            count: 20,
            window: MINUTE,
        }));
        limits
    }

    fn send<'a>(
        &'a self,
        Post {
            place,
            reply_to,
            content,
            ..
        }: Post<'a>,
    ) -> Sending<'a, MessageId> {
        let mut arguments = arguments(place, content);
        if let Some(topic) = &place.topic {
            arguments["message_thread_id"] = number(&topic.id).into();
        }
        if let Some(target) = reply_to.filter(|target| {
            target
                .only_for
                .as_ref()
                .is_none_or(|only| *only == self.account)
        }) {
            arguments["reply_parameters"] =
                json!({"message_id": number(&target.id), "allow_sending_without_reply": true});
        }
        Box::pin(async move {
            Ok(call::<SendMessage>(&self.bot, arguments, TIMEOUT)
                .await?
                .id(&self.account))
        })
    }

    fn send_file<'a>(
        &'a self,
        place: &'a Place,
        _: &'a str,
        name: &'a str,
        bytes: Vec<u8>,
    ) -> Sending<'a, MessageId> {
        let mut form = Form::new().text(
            "chat_id",
            number(&place.address().1).unwrap_or_default().to_string(),
        );
        if let Some(topic) = &place.topic {
            form = form.text("message_thread_id", topic.id.clone());
        }
        let form = form.percent_encode_noop().part(
            "document",
            Part::bytes(bytes).file_name(name.replace('"', "'")),
        );
        let request = self
            .bot
            .client()
            .post(self.url("", "sendDocument"))
            .multipart(form);
        Box::pin(async move {
            let (_, body) = transfer(request, LARGEST_ANSWER).await?;
            Ok(read_answer::<update::Message>(&body)?.id(&self.account))
        })
    }

    fn download<'a>(&'a self, file: &'a File, most: usize) -> Sending<'a, Vec<u8>> {
        Box::pin(async move {
            let found = call::<GetFile>(&self.bot, json!({"file_id": file.key}), TIMEOUT).await?;
            let url = self.url("file/", found["file_path"].as_str().unwrap_or_default());
            match transfer(self.bot.client().get(url), most).await? {
                (status, bytes) if status.is_success() => Ok(bytes),
                (status, _) => Err(SendError::Unsent(format!("HTTP {status}"))),
            }
        })
    }

    fn edit<'a>(
        &'a self,
        place: &'a Place,
        message: &'a MessageId,
        content: &'a Rendered,
    ) -> Sending<'a, ()> {
        let mut arguments = arguments(place, content);
        arguments["message_id"] = number(&message.id).into();
        Box::pin(async move {
            match call::<EditMessageText>(&self.bot, arguments, TIMEOUT).await {
                Ok(_) | Err(Failure::Request(RequestError::Api(ApiError::MessageNotModified))) => {
                    Ok(())
                }
                Err(failure) => Err(failure.into()),
            }
        })
    }

    fn delete<'a>(&'a self, place: &'a Place, message: &'a MessageId) -> Sending<'a, ()> {
        let arguments =
            json!({"chat_id": number(&place.address().1), "message_id": number(&message.id)});
        Box::pin(async move {
            Ok(call::<DeleteMessage>(&self.bot, arguments, TIMEOUT)
                .await
                .map(drop)?)
        })
    }
}
