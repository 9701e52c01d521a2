//! Feishu and Lark: one custom app.

mod api;
mod content;
mod event;
mod frame;
mod socket;

use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::{Client, Method};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::api::Api;
use self::content::{Mentions, array, field};
pub use self::event::button_value;
use super::cards::Rendered;
use super::channel::{Channel, Disconnect, Post, Refusal, SendError, Sending};
use super::connection::Link;
use super::pacer::Limit;
use super::{MessageId, Place};
use crate::config::{Account, ChatId, PersonId};

/// A second, and a margin for two calls that travel at different speeds.
const SECOND: Duration = Duration::from_millis(1100);
/// Within the three seconds that an acknowledgement may take.
const IDENTITY_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_MEMBER_PAGES: usize = 10;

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
        Self { api: Api::new(account, client), identity: OnceCell::new() }
    }

    /// Asked for until it is known, and then never again.
    async fn identity(&self) -> Option<&Identity> {
        let fetch = self.identity.get_or_try_init(async || {
            let reply = self.api.call(Method::GET, "bot/v3/info", &[], None).await?;
            let value = |key| field(&reply["bot"], key).map(String::from);
            let open_id = value("open_id").ok_or(SendError::Unsent("the app has no bot".into()))?;
            Ok::<_, SendError>(Identity { open_id, name: value("app_name").unwrap_or_default() })
        });
        let fetched = tokio::time::timeout(IDENTITY_TIMEOUT, fetch).await;
        let fetched = fetched.unwrap_or_else(|_| Err(SendError::Unsent("timed out".into())));
        let app = &self.api.app_id;
        fetched
            .inspect_err(|error| tracing::warn!(app, %error, "cannot recognise mentions; is the app published?"))
            .ok()
    }

    async fn post(&self, path: &str, query: &[(&str, &str)], body: &Value) -> Result<MessageId, SendError> {
        let reply = self.api.call(Method::POST, path, query, Some(body)).await?;
        field(&reply["data"], "message_id").map(MessageId::shared).ok_or(SendError::Unknown("no message id".into()))
    }
}

/// Ids come from events, and must stay one segment of a path.
fn segment(id: &str) -> String {
    id.chars().filter(|c| c.is_ascii_alphanumeric() || "_-".contains(*c)).collect()
}

fn message_path(id: &str) -> String {
    format!("im/v1/messages/{}", segment(id))
}

impl Channel for Feishu {
    fn listen<'a>(&'a self, link: &'a Link) -> BoxFuture<'a, Disconnect> {
        Box::pin(async {
            let Err(ended) = socket::listen(self, link).await;
            ended
        })
    }

    fn name(&self) -> Option<&str> {
        self.identity.get().map(|identity| identity.name.as_str())
    }

    fn is_idempotent(&self) -> bool {
        true
    }

    fn limits(&self, place: &Place) -> Vec<Limit> {
        let app = &self.api.app_id;
        vec![
            // Shared by all the bots in the chat.
            Limit { key: place.chat.to_string(), count: 5, window: SECOND },
            Limit { key: format!("{app}/s"), count: 50, window: SECOND },
            Limit { key: format!("{app}/min"), count: 1000, window: Duration::from_secs(61) },
        ]
    }

    fn send<'a>(&'a self, Post { place, reply_to, content, key }: Post<'a>) -> Sending<'a, MessageId> {
        Box::pin(async move {
            let mut body = match content.plain {
                true => json!({"msg_type": "text", "content": json!({"text": content.body}).to_string(), "uuid": key}),
                false => json!({"msg_type": "interactive", "content": content.body, "uuid": key}),
            };
            // Replying to one of its messages is the only way into a topic.
            let root = place.topic.as_ref().map(|topic| &topic.root);
            if let Some(target) = reply_to.map(|message| &message.id).or(root) {
                body["reply_in_thread"] = root.is_some().into();
                return self.post(&format!("{}/reply", message_path(target)), &[], &body).await;
            }
            body["receive_id"] = (*place.address().1).into();
            self.post("im/v1/messages", &[("receive_id_type", "chat_id")], &body).await
        })
    }

    fn edit<'a>(&'a self, _: &'a Place, message: &'a MessageId, content: &'a Rendered) -> Sending<'a, ()> {
        Box::pin(async move {
            if content.plain {
                return Err(SendError::Refused(Refusal::Other, "a card cannot become text".into()));
            }
            let body = json!({"content": content.body});
            self.api.call(Method::PATCH, &message_path(&message.id), &[], Some(&body)).await.map(drop)
        })
    }

    fn delete<'a>(&'a self, _: &'a Place, message: &'a MessageId) -> Sending<'a, ()> {
        Box::pin(async move { self.api.call(Method::DELETE, &message_path(&message.id), &[], None).await.map(drop) })
    }

    fn fetch<'a>(&'a self, message: &'a MessageId) -> Sending<'a, Option<String>> {
        Box::pin(async move {
            // Without this, a card comes back as a plea to upgrade the client.
            let query = [("card_msg_content_type", "user_card_content")];
            let reply = self.api.call(Method::GET, &message_path(&message.id), &query, None).await?;
            let texts =
                array(&reply["data"]["items"]).iter().filter(|item| item["deleted"] != true).filter_map(|item| {
                    let mentions = Mentions { list: array(&item["mentions"]), me: None };
                    let spans = content::spans(field(item, "msg_type")?, field(&item["body"], "content")?, &mentions)?;
                    Some(spans.iter().map(ToString::to_string).collect::<String>())
                });
            Ok(Some(texts.collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty()))
        })
    }

    fn name_of<'a>(&'a self, chat: &'a ChatId, person: &'a PersonId) -> Sending<'a, Option<String>> {
        Box::pin(async move {
            let kind = if person.1.starts_with("ou_") { "open_id" } else { "union_id" };
            let (path, mut token) = (format!("im/v1/chats/{}/members", segment(&chat.1)), String::new());
            for _ in 0..MOST_MEMBER_PAGES {
                let mut query = vec![("member_id_type", kind), ("page_size", "100")];
                query.extend((!token.is_empty()).then_some(("page_token", token.as_str())));
                let page = &self.api.call(Method::GET, &path, &query, None).await?["data"];
                let member = array(&page["items"]).iter().find(|member| member["member_id"] == *person.1);
                match field(page, "page_token").filter(|_| member.is_none() && page["has_more"] == true) {
                    Some(next) => token = next.into(),
                    None => return Ok(member.and_then(|member| field(member, "name")).map(String::from)),
                }
            }
            Ok(None)
        })
    }
}
