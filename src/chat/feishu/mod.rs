//! Feishu and Lark: one custom app.

mod api;
mod content;
mod event;
mod frame;
#[cfg(test)]
mod fuzz;
pub mod inspect;
mod intake;
pub mod registration;
mod socket;
mod webhook;

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reqwest::multipart::{Form, Part};
use reqwest::{Client, Method};
use serde_json::json;
use tokio::sync::OnceCell;

use self::api::Api;
use self::content::{References, array, field};
pub use self::event::button_value;
use super::cards::Rendered;
use super::channel::{Channel, Disconnect, Post, Refusal, SendError, Sending};
use super::connection::Link;
use super::pacer::Limit;
use super::webhook::{Answer, Delivery};
use super::{File, MessageId, Place, Span, image_type};
use crate::config::{Account, ChatId, PersonId};

/// A second, and a margin for two calls that travel at different speeds.
const SECOND: Duration = Duration::from_millis(1100);
/// Within the three seconds that an acknowledgement may take.
const IDENTITY_TIMEOUT: Duration = Duration::from_secs(2);
const LARGEST_PICTURE: usize = 10_000_000;
const MAX_MEMBER_PAGES: usize = 10;

pub struct Feishu {
    api: Api,
    identity: OnceCell<Identity>,
}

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

    /// Asked for until it is known, and then never again.
    async fn identity(&self) -> Option<&Identity> {
        let fetch = self.identity.get_or_try_init(async || {
            let reply = self.api.call(Method::GET, "bot/v3/info", &[], None).await?;
            let value = |key| field(&reply["bot"], key).map(String::from);
            let open_id = value("open_id").ok_or(SendError::Unsent("the app has no bot".into()))?;
            Ok::<_, SendError>(Identity {
                open_id,
                name: value("app_name").unwrap_or_default(),
            })
        });
        let fetched = tokio::time::timeout(IDENTITY_TIMEOUT, fetch).await;
        let fetched = fetched.unwrap_or_else(|_| Err(SendError::Unsent("timed out".into())));
        let app = &self.api.app_id;
        fetched
            .inspect_err(|error| tracing::warn!(app, %error, "cannot recognise mentions; is the app published?"))
            .ok()
    }

    async fn post(
        &self,
        place: &Place,
        reply_to: Option<&MessageId>,
        key: &str,
        kind: &str,
        content: &str,
    ) -> Result<MessageId, SendError> {
        let mut body = json!({"msg_type": kind, "content": content, "uuid": key});
        // Replying to one of its messages is the only way into a topic.
        let root = place.topic.as_ref().map(|topic| &topic.root);
        let reply = if let Some(target) = reply_to.map(|message| &message.id).or(root) {
            body["reply_in_thread"] = root.is_some().into();
            self.api
                .call(
                    Method::POST,
                    &format!("{}/reply", message_path(target)),
                    &[],
                    Some(&body),
                )
                .await?
        } else {
            let receiver = &*place.address().1;
            body["receive_id"] = receiver.into();
            self.api
                .call(
                    Method::POST,
                    "im/v1/messages",
                    &[("receive_id_type", id_type(receiver))],
                    Some(&body),
                )
                .await?
        };
        field(&reply["data"], "message_id")
            .map(MessageId::shared)
            .ok_or(SendError::Unknown("no message id".into()))
    }
}

fn id_type(id: &str) -> &'static str {
    match id.split_once('_') {
        Some(("on", _)) => "union_id",
        Some(("ou", _)) => "open_id",
        _ => "chat_id",
    }
}

/// Ids come from events, and must stay one segment of a path.
fn segment(id: &str) -> String {
    id.chars()
        .filter(|c| c.is_ascii_alphanumeric() || "_-".contains(*c))
        .collect()
}

fn message_path(id: &str) -> String {
    format!("im/v1/messages/{}", segment(id))
}

impl Channel for Feishu {
    fn listen<'a>(&'a self, link: &'a Link) -> BoxFuture<'a, Disconnect> {
        Box::pin(async {
            let Err(ended) = match link.connection.account.webhook {
                Some(_) => webhook::listen(self, link).await,
                None => socket::listen(self, link).await,
            };
            ended
        })
    }

    fn accept<'a>(&'a self, link: &'a Link, delivery: Delivery<'a>) -> BoxFuture<'a, Answer> {
        Box::pin(webhook::accept(self, link, delivery))
    }

    fn name(&self) -> Option<&str> {
        self.identity.get().map(|identity| identity.name.as_str())
    }

    fn learn_name(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.identity().map(drop))
    }

    fn is_idempotent(&self) -> bool {
        true
    }

    fn limits(&self, place: &Place) -> Vec<Limit> {
        let app = &self.api.app_id;
        vec![
            // Shared by all the bots in the chat.
            Limit {
                key: place.chat.to_string(),
                count: 5,
                window: SECOND,
            },
            Limit {
                key: format!("{app}/s"),
                count: 50,
                window: SECOND,
            },
            Limit {
                key: format!("{app}/min"),
                count: 1000,
                window: Duration::from_secs(61),
            },
        ]
    }

    fn send<'a>(
        &'a self,
        Post {
            place,
            reply_to,
            content,
            key,
        }: Post<'a>,
    ) -> Sending<'a, MessageId> {
        Box::pin(async move {
            match content.plain {
                true => {
                    self.post(
                        place,
                        reply_to,
                        key,
                        "text",
                        &json!({"text": content.body}).to_string(),
                    )
                    .await
                }
                false => {
                    self.post(place, reply_to, key, "interactive", &content.body)
                        .await
                }
            }
        })
    }

    fn send_file<'a>(
        &'a self,
        place: &'a Place,
        key: &'a str,
        name: &'a str,
        bytes: Vec<u8>,
    ) -> Sending<'a, MessageId> {
        Box::pin(async move {
            let is_picture = image_type(&bytes).is_some() && bytes.len() <= LARGEST_PICTURE;
            let bytes = &bytes;
            let upload = |kind: &'static str, fields: Vec<(&'static str, &'a str)>| async move {
                let form = || {
                    let fields = fields.iter().fold(Form::new(), |form, (field, value)| {
                        form.text(*field, (*value).to_owned())
                    });
                    fields.part(kind, Part::bytes(bytes.clone()).file_name(name.to_owned()))
                };
                self.api
                    .upload(&format!("im/v1/{kind}s"), form)
                    .await
                    .map(|uploaded| (kind, uploaded))
            };
            let as_picture = if is_picture {
                Some(upload("image", vec![("image_type", "message")]).await)
            } else {
                None
            };
            let (kind, uploaded) = match as_picture {
                // A picture with too many pixels can still go as a file.
                None | Some(Err(SendError::Refused(..))) => {
                    upload("file", vec![("file_type", "stream"), ("file_name", name)]).await?
                }
                Some(uploaded) => uploaded?,
            };
            let handle = format!("{kind}_key");
            self.post(
                place,
                None,
                key,
                kind,
                &json!({&handle: uploaded["data"][&handle]}).to_string(),
            )
            .await
        })
    }

    fn download<'a>(&'a self, file: &'a File, most: usize) -> Sending<'a, Vec<u8>> {
        Box::pin(async move {
            let path = format!(
                "{}/resources/{}",
                message_path(&file.message),
                segment(&file.key)
            );
            self.api
                .download(
                    &path,
                    &[("type", if file.name.is_some() { "file" } else { "image" })],
                    most,
                )
                .await
        })
    }

    fn edit<'a>(
        &'a self,
        _: &'a Place,
        message: &'a MessageId,
        content: &'a Rendered,
    ) -> Sending<'a, ()> {
        Box::pin(async move {
            if content.plain {
                return Err(SendError::Refused(
                    Refusal::Other,
                    "a card cannot become text".into(),
                ));
            }
            let body = json!({"content": content.body});
            self.api
                .call(Method::PATCH, &message_path(&message.id), &[], Some(&body))
                .await
                .map(drop)
        })
    }

    fn delete<'a>(&'a self, _: &'a Place, message: &'a MessageId) -> Sending<'a, ()> {
        Box::pin(async move {
            self.api
                .call(Method::DELETE, &message_path(&message.id), &[], None)
                .await
                .map(drop)
        })
    }

    fn fetch<'a>(&'a self, message: &'a MessageId) -> Sending<'a, Option<Vec<Span>>> {
        Box::pin(async move {
            // Without this, a card comes back as a plea to upgrade the client.
            let query = [("card_msg_content_type", "user_card_content")];
            let reply = self
                .api
                .call(Method::GET, &message_path(&message.id), &query, None)
                .await?;
            let items = array(&reply["data"]["items"])
                .iter()
                .filter(|item| item["deleted"] != true)
                .filter_map(|item| {
                    let references = References {
                        message: &message.id,
                        mentions: array(&item["mentions"]),
                        me: None,
                    };
                    content::spans(
                        field(item, "msg_type")?,
                        field(&item["body"], "content")?,
                        &references,
                    )
                });
            Ok(
                Some(items.collect::<Vec<_>>().join(&Span::Data("\n".into())))
                    .filter(|spans| !spans.is_empty()),
            )
        })
    }

    fn name_of<'a>(
        &'a self,
        chat: &'a ChatId,
        person: &'a PersonId,
    ) -> Sending<'a, Option<String>> {
        Box::pin(async move {
            let (path, mut token) = (
                format!("im/v1/chats/{}/members", segment(&chat.1)),
                String::new(),
            );
            for _ in 0..MAX_MEMBER_PAGES {
                let mut query = vec![("member_id_type", id_type(&person.1)), ("page_size", "100")];
                query.extend((!token.is_empty()).then_some(("page_token", token.as_str())));
                let page = &self.api.call(Method::GET, &path, &query, None).await?["data"];
                let member = array(&page["items"])
                    .iter()
                    .find(|member| member["member_id"] == *person.1);
                match field(page, "page_token")
                    .filter(|_| member.is_none() && page["has_more"] == true)
                {
                    Some(next) => token = next.into(),
                    None => {
                        return Ok(member
                            .and_then(|member| field(member, "name"))
                            .map(String::from));
                    }
                }
            }
            Ok(None)
        })
    }
}
