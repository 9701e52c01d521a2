//! Parses a Telegram update into an [`Event`].
//!
//! The wire types are our own, because teloxide's drop the text of a message that has a kind of
//! entity which teloxide does not know.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::base::random;
use crate::base::time::Timestamp;
use crate::chat::{Event, File, Incoming, MessageId, Person, Place, Quote, Span, Topic};
use crate::config::{AccountId, ChatId, PersonId, Platform};

/// The fields of a message that hold an attachment which bots cannot read.
const UNREADABLE_KINDS: [&str; 9] = [
    "animation",
    "video",
    "video_note",
    "voice",
    "audio",
    "location",
    "contact",
    "poll",
    "rich_message",
];

/// One event, as Telegram sends it.
#[derive(Deserialize)]
pub struct Update {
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

/// A marked range of a message's text, such as a mention, a link or code.
#[derive(Deserialize)]
struct Entity {
    #[serde(rename = "type")]
    kind: String,
    offset: usize,
    length: usize,
    user: Option<User>,
    url: Option<String>,
    language: Option<String>,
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
            return Ok(Event::Message(Box::new(Incoming {
                key: format!("press-{}", press.id),
                message: None,
                place: press.message.place(me.account),
                sender: press.from.person(),
                // Telegram does not say when a button was pressed.
                sent: Timestamp::now(),
                spans: vec![Span::Text(press.data.clone())],
                quote: None,
            })));
        }
        self.message.as_ref().ok_or("not a message")?.parse(me)
    }
}

fn non_empty(text: String) -> Option<String> {
    if text.is_empty() { None } else { Some(text) }
}

impl User {
    fn person(&self) -> Person {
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

        let sender = match &self.from {
            Some(sender) if !self.others.contains_key("sender_chat") => sender,
            _ => return Err("anonymous sender"),
        };
        if sender.is_bot {
            return Err("from a bot");
        }
        let spans = self.spans(me)?;
        if spans.is_empty() {
            return Err("not a message");
        }

        Ok(Event::Message(Box::new(Incoming {
            key: self.deduplication_key(sender),
            message: Some(self.id(me.account)),
            place: self.place(me.account),
            sender: sender.person(),
            sent: Timestamp(self.date.saturating_mul(1000)),
            spans,
            quote: self.quote(me.account),
        })))
    }

    /// The same for each account's copy of the message. In a basic group every account numbers
    /// messages differently, so there the key is a fingerprint of the message itself.
    fn deduplication_key(&self, sender: &User) -> String {
        if self.chat.kind != "group" {
            return self.message_id.to_string();
        }
        let file = self
            .file()
            .and_then(|file| file["file_unique_id"].as_str())
            .unwrap_or_default();
        let text = self.plain_text();
        random::fingerprint(&format!("{} {} {file} {text}", sender.id, self.date))
    }

    fn quote(&self, account: &AccountId) -> Option<Quote> {
        let quoted = self.reply_to_message.as_ref()?;
        // In a topic, a message that replies to nothing arrives as a reply to the topic's creation.
        if quoted.others.contains_key("forum_topic_created") {
            return None;
        }
        Some(Quote {
            message: quoted.id(account),
            author: quoted.from.as_ref().map(User::person),
            text: non_empty(quoted.plain_text()),
            files: Span::files(quoted.attachment().as_slice()),
            is_root: false,
        })
    }

    /// A document, or the largest size of a photo.
    fn file(&self) -> Option<&Value> {
        self.others
            .get("document")
            .or_else(|| self.others.get("photo")?.as_array()?.last())
    }

    fn attachment(&self) -> Option<Span> {
        for kind in UNREADABLE_KINDS {
            if self.others.contains_key(kind) {
                return Some(Span::Attachment(kind.into()));
            }
        }
        if let Some(file) = self.file()
            && let Some(file_id) = file["file_id"].as_str()
        {
            let name = if self.others.contains_key("document") {
                Some(file["file_name"].as_str().unwrap_or("file").to_owned())
            } else {
                None
            };
            return Some(Span::File(File {
                message: self.message_id.to_string(),
                key: file_id.into(),
                name,
                size: file["file_size"].as_u64(),
            }));
        }
        if self.others.contains_key("sticker") {
            return Some(Span::Sticker);
        }
        None
    }

    fn plain_text(&self) -> String {
        match self.attachment() {
            Some(attachment) => format!("{attachment}{}", self.text),
            None => self.text.clone(),
        }
    }

    fn spans(&self, me: &Me) -> Result<Vec<Span>, &'static str> {
        let mut spans = if self.others.contains_key("forward_origin") {
            let text = format!("[forwarded, written by someone else] {}", self.text);
            vec![Span::Data(text)]
        } else {
            self.text_spans(me)?
        };
        if let Some(attachment) = self.attachment() {
            spans.push(attachment);
        }
        Ok(spans)
    }

    /// Splits the text at its entities. One that overlaps an earlier span, or lies outside the
    /// text, is skipped.
    fn text_spans(&self, me: &Me) -> Result<Vec<Span>, &'static str> {
        // Offsets count UTF-16 units.
        let units: Vec<u16> = self.text.encode_utf16().collect();
        let slice = |from: usize, to: usize| units.get(from..to).map(String::from_utf16_lossy);

        let mut spans = Vec::new();
        let mut position = 0;
        for entity in &self.entities {
            let end = entity.offset.saturating_add(entity.length);
            if let Some(before) = slice(position, entity.offset)
                && let Some(covered) = slice(entity.offset, end)
                && let Some(span) = entity.span(covered, me)?
            {
                spans.push(Span::Text(before));
                spans.push(span);
                position = end;
            }
        }
        if let Some(rest) = slice(position, units.len()) {
            spans.push(Span::Text(rest));
        }
        spans.retain(|span| *span != Span::Text(String::new()));
        Ok(spans)
    }
}

fn chat_moved(from: i64, to: i64) -> Event {
    Event::ChatMoved {
        from: ChatId::new(Platform::Telegram, from),
        to: ChatId::new(Platform::Telegram, to),
    }
}

impl Entity {
    /// The span for the `text` that the entity covers, or `None` if it stays ordinary text. The
    /// error is a reason for ignoring the whole message.
    fn span(&self, text: String, me: &Me) -> Result<Option<Span>, &'static str> {
        let is_me = |name: &str| name.eq_ignore_ascii_case(me.username);
        Ok(Some(match self.kind.as_str() {
            "mention" => match text.trim_start_matches('@') {
                name if is_me(name) => Span::Account(me.account.clone()),
                name => Span::Handle(name.into()),
            },
            "text_mention" => {
                return Ok(self.user.as_ref().map(|user| Span::Person(user.person())));
            }
            "bot_command" if self.offset == 0 => match text.split_once('@') {
                Some((command, name)) if is_me(name) => Span::Text(command.into()),
                // If that account is one of ours, it gets a copy of its own.
                Some(_) => return Err("a command for another account"),
                None => return Ok(None),
            },
            "code" => Span::Data(format!("`{text}`")),
            "pre" => Span::Data(format!(
                "\n```{}\n{text}\n```\n",
                self.language.as_deref().unwrap_or_default()
            )),
            "blockquote" | "expandable_blockquote" => {
                Span::Data(format!("> {}\n", text.replace('\n', "\n> ")))
            }
            "text_link" => Span::Data(format!(
                "[{text}]({})",
                self.url.as_deref().unwrap_or_default()
            )),
            "url" | "email" => Span::Data(text),
            _ => return Ok(None),
        }))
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
            moved => panic!("{moved:?}"),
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
        assert!(matches!(forwarded.spans[..], [Span::Data(_)]));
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
}
