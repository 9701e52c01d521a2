//! Parses a Telegram update into an [`Event`].
//!
//! The wire types are our own, because teloxide's drop the text of a message that has a kind of
//! entity which teloxide does not know.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::content::{self, Entity};
use crate::base::random;
use crate::base::time::Timestamp;
use crate::chat::{Event, Incoming, MessageId, Person, Place, Quote, Sequel, Span, Topic};
use crate::config::{AccountId, ChatId, PersonId, Platform};

/// Clients split a longer text, at a line's end in the second half if there is one.
const MAX_TEXT_UNITS: usize = 4096;

/// One event, as Telegram sends it.
#[derive(Deserialize)]
pub struct Update {
    #[serde(alias = "edited_message")]
    message: Option<Message>,
    pub callback_query: Option<Press>,
}

/// A press of a button, which Telegram calls a callback query.
#[derive(Deserialize)]
pub struct Press {
    pub id: String,
    from: User,
    message: Message,
    data: String,
}

/// A message that was received or sent.
#[derive(Deserialize)]
pub struct Message {
    message_id: i64,
    #[serde(default)]
    date: i64,
    edit_date: Option<i64>,
    chat: Chat,
    from: Option<User>,
    #[serde(default, alias = "caption")]
    text: String,
    #[serde(default, alias = "caption_entities")]
    entities: Vec<Entity>,
    message_thread_id: Option<i64>,
    #[serde(default)]
    is_topic_message: bool,
    reply_to_message: Option<Box<Message>>,
    migrate_to_chat_id: Option<i64>,
    migrate_from_chat_id: Option<i64>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Deserialize)]
struct Chat {
    id: i64,
    #[serde(rename = "type")]
    kind: String,
}

/// A person or a bot.
#[derive(Deserialize)]
pub struct User {
    id: i64,
    #[serde(default)]
    is_bot: bool,
    first_name: Option<String>,
    last_name: Option<String>,
    pub username: Option<String>,
}

/// The account that received an update.
pub struct Me<'a> {
    pub account: &'a AccountId,
    pub username: &'a str,
}

impl Update {
    /// The error is the reason for ignoring the update.
    pub fn parse(&self, me: &Me) -> Result<Event, &'static str> {
        if let Some(press) = &self.callback_query {
            // Telegram does not say when a button was pressed.
            return Ok(Event::Message(Box::new(Incoming::new(
                format!("press-{}", press.id),
                None,
                press.message.place(me.account),
                press.from.person(),
                vec![Span::Text(press.data.clone())],
            ))));
        }
        self.message.as_ref().ok_or("not a message")?.parse(me)
    }
}

fn non_empty(text: String) -> Option<String> {
    if text.is_empty() { None } else { Some(text) }
}

impl User {
    pub fn person(&self) -> Person {
        let names = [self.first_name.as_deref(), self.last_name.as_deref()];
        let name = names.into_iter().flatten().collect::<Vec<_>>().join(" ");
        Person {
            handle: self.username.as_ref().map(|name| name.to_lowercase()),
            name: non_empty(name),
            ..Person::new(PersonId::new(Platform::Telegram, self.id))
        }
    }
}

impl Message {
    /// Only a supergroup numbers its messages the same for every account.
    pub fn id(&self, account: &AccountId) -> MessageId {
        let is_shared = self.chat.kind == "supergroup";
        MessageId {
            id: self.message_id.to_string(),
            only_for: if is_shared {
                None
            } else {
                Some(account.clone())
            },
        }
    }

    fn place(&self, account: &AccountId) -> Place {
        let direct = self.chat.kind == "private";
        // A person's private chat has the same id with every account.
        let chat = if direct {
            format!("{}@{}", self.chat.id, account.raw())
        } else {
            self.chat.id.to_string()
        };
        // Replies outside topics carry a thread id too, which Telegram refuses in a sent message.
        let topic = match self.message_thread_id {
            Some(id) if self.is_topic_message => Some(Topic {
                id: id.to_string(),
                root: id.to_string(),
            }),
            _ => None,
        };
        Place {
            topic,
            direct,
            ..Place::new(ChatId::new(Platform::Telegram, chat), account.clone())
        }
    }

    fn parse(&self, me: &Me) -> Result<Event, &'static str> {
        if let Some(to) = self.migrate_to_chat_id {
            return Ok(chat_moved(self.chat.id, to));
        }
        if let Some(from) = self.migrate_from_chat_id {
            return Ok(chat_moved(from, self.chat.id));
        }

        let is_anonymous = self.others.contains_key("sender_chat");
        let sender = self.from.as_ref().ok_or("no sender")?;
        // A linked channel's posts are copied into the group by Telegram itself.
        if (sender.is_bot && !is_anonymous) || self.others.contains_key("is_automatic_forward") {
            return Err("from a bot");
        }
        let spans = self.spans(me)?;
        if spans.is_empty() {
            return Err("not a message");
        }

        let key = self.deduplication_key(sender, me.account);
        let id = Some(self.id(me.account));
        let incoming = Box::new(Incoming {
            sent: to_timestamp(self.date),
            quote: self.quote(me),
            sequel: self.sequel(),
            edited: self.edit_date.map(to_timestamp),
            ..Incoming::new(key, id, self.place(me.account), sender.person(), spans)
        });
        if is_anonymous {
            return Ok(Event::Anonymous(incoming));
        }
        Ok(Event::Message(incoming))
    }

    fn sequel(&self) -> Option<Sequel> {
        if self.others.contains_key("media_group_id") {
            return Some(Sequel::Album);
        }
        let units = self.text.encode_utf16().count();
        if units >= MAX_TEXT_UNITS {
            return Some(Sequel::SameLine);
        }
        (units >= MAX_TEXT_UNITS / 2).then_some(Sequel::NextLine)
    }

    /// The same for each account's copy of the message. In a basic group every account numbers
    /// messages differently, so there the key is a fingerprint of the message itself.
    fn deduplication_key(&self, sender: &User, account: &AccountId) -> String {
        let id = self.message_id.to_string();
        if self.chat.kind != "group" {
            return id;
        }
        if self.edit_date.is_some() {
            return Incoming::local_key(account, &id);
        }
        let file = content::file(&self.others)
            .and_then(|file| file["file_unique_id"].as_str())
            .unwrap_or_default();
        let attachment = self.attachment().map(|span| span.to_string());
        let text = attachment.unwrap_or_default() + &self.text;
        random::fingerprint(&format!("{} {} {file} {text}", sender.id, self.date))
    }

    fn quote(&self, me: &Me) -> Option<Quote> {
        let selected = self.others.get("quote").map(|quote| &quote["text"]);
        let selected = selected.and_then(Value::as_str).map(String::from);
        if let Some(external) = self.others.get("external_reply") {
            return Some(content::external_quote(external, selected, self.message_id));
        }

        let quoted = self.reply_to_message.as_ref()?;
        // In a topic, a message that replies to nothing arrives as a reply to the topic's creation.
        if quoted.others.contains_key("forum_topic_created") {
            return None;
        }
        Some(Quote {
            author: quoted.from.as_ref().map(User::person),
            text: non_empty(quoted.as_data(me) + &quoted.attachment_text()),
            files: Span::files(quoted.attachment().as_slice()),
            highlight: selected,
            ..Quote::of(quoted.id(me.account))
        })
    }

    fn attachment(&self) -> Option<Span> {
        content::attachment(&self.others, self.message_id)
    }

    fn attachment_text(&self) -> String {
        self.attachment().iter().map(Span::to_string).collect()
    }

    /// The text with its links and its true author, for somebody else's message.
    fn as_data(&self, me: &Me) -> String {
        let mut text = String::new();
        if let Some(origin) = self.others.get("forward_origin") {
            text += &format!("[forwarded, written by {}] ", content::author(origin));
        }
        match content::text_spans(&self.text, &self.entities, me) {
            Ok(spans) => {
                for span in spans {
                    match span {
                        Span::Account(_) => text += &format!("@{}", me.username),
                        other => text += &other.to_string(),
                    }
                }
            }
            Err(_) => text += &self.text,
        }
        text + &content::button_links(&self.others)
    }

    fn spans(&self, me: &Me) -> Result<Vec<Span>, &'static str> {
        let mut spans = if self.others.contains_key("forward_origin") {
            vec![Span::Forwarded(self.as_data(me))]
        } else {
            content::text_spans(&self.text, &self.entities, me)?
        };
        spans.extend(self.attachment());
        Ok(spans)
    }
}

fn to_timestamp(seconds: i64) -> Timestamp {
    Timestamp(seconds.saturating_mul(1000))
}

fn chat_moved(from: i64, to: i64) -> Event {
    Event::ChatMoved {
        from: ChatId::new(Platform::Telegram, from),
        to: ChatId::new(Platform::Telegram, to),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(fields: Value) -> Result<Incoming, &'static str> {
        let mut message = json!({
            "message_id": 5, "date": 1, "chat": {"id": -100, "type": "supergroup"},
            "from": {"id": 9},
        });
        message
            .as_object_mut()
            .unwrap()
            .extend(fields.as_object().unwrap().clone());
        let me = Me {
            account: &AccountId::new(Platform::Telegram, 7),
            username: "a_bot",
        };
        match serde_json::from_value::<Update>(json!({"message": message}))
            .unwrap()
            .parse(&me)?
        {
            Event::Message(incoming) => Ok(*incoming),
            Event::Anonymous(_) => Err("anonymous sender"),
            other => panic!("{other:?}"),
        }
    }

    fn entity(kind: &str, offset: u64, length: u64) -> Value {
        json!({"type": kind, "offset": offset, "length": length})
    }

    #[test]
    fn entities_become_spans() {
        let text = |text: &str| Span::Text(text.into());
        let me = Span::Account(AccountId::new(Platform::Telegram, 7));
        let cases = [
            (
                "😀你好 @A_bot",
                vec![entity("bold", 0, 11), entity("mention", 5, 6)],
                Ok(vec![text("😀你好 "), me]),
            ),
            (
                "/stop@a_bot x",
                vec![entity("bot_command", 0, 11)],
                Ok(vec![text("/stop"), text(" x")]),
            ),
            (
                "/stop@other",
                vec![entity("bot_command", 0, 11)],
                Err("a command for another account"),
            ),
            (
                "@a_bot",
                vec![entity("code", 0, 6), entity("mention", 0, 6)],
                Ok(vec![Span::Data("`@a_bot`".into())]),
            ),
            (
                "noon",
                vec![entity("date_time", 0, 4), entity("mention", 2, u64::MAX)],
                Ok(vec![text("noon")]),
            ),
        ];
        for (words, entities, expected) in cases {
            assert_eq!(
                parse(json!({"text": words, "entities": entities})).map(|incoming| incoming.spans),
                expected
            );
        }
    }

    #[test]
    fn forwarded_text_and_anonymous_senders_cannot_give_commands() {
        let forwarded = parse(json!({"text": "/halt", "forward_origin": {}})).unwrap();
        assert!(matches!(forwarded.spans[..], [Span::Forwarded(_)]));
        assert_eq!(
            parse(json!({"text": "/halt", "sender_chat": {}})).unwrap_err(),
            "anonymous sender"
        );
    }

    #[test]
    fn a_message_in_a_topic_quotes_nothing_and_a_reply_thread_is_no_topic() {
        let opening = json!({
            "message_id": 3, "chat": {"id": -100, "type": "supergroup"}, "forum_topic_created": {},
        });
        let in_topic = json!({
            "text": "x", "message_thread_id": 3, "is_topic_message": true,
            "reply_to_message": opening,
        });
        let in_topic = parse(in_topic).unwrap();
        assert_eq!(
            (in_topic.place.conversation().as_str(), in_topic.quote),
            ("telegram:-100/3", None)
        );
        assert_eq!(
            parse(json!({"text": "x", "message_thread_id": 3}))
                .unwrap()
                .place
                .topic,
            None
        );
    }

    #[test]
    fn a_forward_keeps_its_author_and_its_links() {
        let origins = [
            json!({"type": "user", "sender_user": {"id": 1, "first_name": "Ops"}}),
            json!({"type": "hidden_user", "sender_user_name": "Ops"}),
            json!({"type": "channel", "chat": {"title": "Ops"}}),
        ];
        for origin in origins {
            let link = json!({"type": "text_link", "offset": 4, "length": 4, "url": "http://a"});
            let forward = parse(json!({
                "text": "see this", "entities": [link], "forward_origin": origin,
                "reply_markup": {"inline_keyboard": [[{"text": "Logs", "url": "http://b"}]]},
            }));
            let text = "[forwarded, written by Ops] see [this](http://a)\n[Logs](http://b)";
            assert_eq!(forward.unwrap().spans, [Span::Forwarded(text.into())]);
        }
    }

    #[test]
    fn a_quote_from_another_chat_has_its_text_and_its_file() {
        let external = json!({
            "origin": {"sender_user_name": "Ops"}, "message_id": 4, "photo": [{"file_id": "p"}],
        });
        let reply = json!({"text": "why?", "external_reply": external, "quote": {"text": "down"}});
        let quote = parse(reply).unwrap().quote.unwrap();
        assert_eq!(
            quote.text.unwrap(),
            "[from another chat, written by Ops] down[image]"
        );
        assert_eq!((quote.files.len(), quote.message.id != "4"), (1, true));
    }
}
