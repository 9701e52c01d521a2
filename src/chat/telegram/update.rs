//! Telegram's updates, as the gateway's own events.
//!
//! They are read into types of our own, because teloxide's drop the text of a message with an
//! entity newer than it.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::base::random;
use crate::base::time::Timestamp;
use crate::chat::{Event, File, Incoming, MessageId, Person, Place, Quote, Span, Topic};
use crate::config::{AccountId, ChatId, PersonId, Platform};

const UNREADABLE: [&str; 9] = [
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

#[derive(Deserialize)]
pub struct Update {
    message: Option<Message>,
    pub callback_query: Option<Press>,
}

#[derive(Deserialize)]
pub struct Press {
    pub id: String,
    from: User,
    message: Message,
    data: String,
}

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

#[derive(Deserialize)]
pub struct User {
    id: i64,
    #[serde(default)]
    is_bot: bool,
    first_name: Option<String>,
    last_name: Option<String>,
    pub username: Option<String>,
}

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
    /// The error is why the update is ignored.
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

impl User {
    fn person(&self) -> Person {
        let name = self
            .first_name
            .iter()
            .chain(&self.last_name)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(" ");
        Person {
            handle: self.username.as_ref().map(|name| name.to_lowercase()),
            name: Some(name).filter(|name| !name.is_empty()),
            ..Person::new(PersonId::new(Platform::Telegram, self.id))
        }
    }
}

impl Message {
    /// Only a supergroup numbers its messages the same for every account.
    pub fn id(&self, account: &AccountId) -> MessageId {
        MessageId {
            id: self.message_id.to_string(),
            only_for: (self.chat.kind != "supergroup").then(|| account.clone()),
        }
    }

    fn place(&self, account: &AccountId) -> Place {
        let direct = self.chat.kind == "private";
        // A person's private chat has the same id with every account.
        let chat = if direct {
            format!("{}@{}", self.chat.id, account.1)
        } else {
            self.chat.id.to_string()
        };
        // Replies outside topics carry a thread id too, which Telegram would refuse to take back.
        let thread = self.message_thread_id.filter(|_| self.is_topic_message);
        let topic = thread.map(|id| Topic {
            id: id.to_string(),
            root: id.to_string(),
        });
        Place {
            topic,
            direct,
            ..Place::new(ChatId::new(Platform::Telegram, chat), account.clone())
        }
    }

    fn parse(&self, me: &Me) -> Result<Event, &'static str> {
        let moved = self.migrate_to_chat_id.map(|to| (self.chat.id, to));
        if let Some((from, to)) =
            moved.or(self.migrate_from_chat_id.map(|from| (from, self.chat.id)))
        {
            let [from, to] = [from, to].map(|id| ChatId::new(Platform::Telegram, id));
            return Ok(Event::ChatMoved { from, to });
        }
        let sender = self
            .from
            .as_ref()
            .filter(|_| !self.others.contains_key("sender_chat"))
            .ok_or("anonymous sender")?;
        if sender.is_bot {
            return Err("from a bot");
        }
        let spans = self.spans(me)?;
        if spans.is_empty() {
            return Err("not a message");
        }
        // Nothing that all accounts share names a basic group's message, so it is known by what it
        // is.
        let key = match self.chat.kind.as_str() {
            "group" => {
                let file = self
                    .file()
                    .and_then(|file| file["file_unique_id"].as_str())
                    .unwrap_or_default();
                random::fingerprint(&format!(
                    "{} {} {file} {}",
                    sender.id,
                    self.date,
                    self.plain_text()
                ))
            }
            _ => self.message_id.to_string(),
        };
        // In a topic, a message that replies to nothing is shown as a reply to the topic's
        // creation.
        let quoted = self
            .reply_to_message
            .as_ref()
            .filter(|quoted| !quoted.others.contains_key("forum_topic_created"));
        Ok(Event::Message(Box::new(Incoming {
            key,
            message: Some(self.id(me.account)),
            place: self.place(me.account),
            sender: sender.person(),
            sent: Timestamp(self.date.saturating_mul(1000)),
            spans,
            quote: quoted.map(|quoted| Quote {
                message: quoted.id(me.account),
                author: quoted.from.as_ref().map(User::person),
                text: Some(quoted.plain_text()).filter(|text| !text.is_empty()),
                files: Span::files(quoted.attachment().as_slice()),
                is_root: false,
            }),
        })))
    }

    /// A document, or the largest size of a photo.
    fn file(&self) -> Option<&Value> {
        self.others
            .get("document")
            .or_else(|| self.others.get("photo")?.as_array()?.last())
    }

    fn attachment(&self) -> Option<Span> {
        let unreadable = UNREADABLE
            .into_iter()
            .find(|kind| self.others.contains_key(*kind));
        let file = self.file().and_then(|file| {
            let name = self
                .others
                .get("document")
                .map(|_| file["file_name"].as_str().unwrap_or("file").to_owned());
            let (message, key) = (
                self.message_id.to_string(),
                file["file_id"].as_str()?.to_owned(),
            );
            Some(Span::File(File {
                message,
                key,
                name,
                size: file["file_size"].as_u64(),
            }))
        });
        unreadable
            .map(|kind| Span::Attachment(kind.into()))
            .or(file)
            .or(self.others.get("sticker").map(|_| Span::Sticker))
    }

    fn plain_text(&self) -> String {
        self.attachment()
            .iter()
            .map(ToString::to_string)
            .chain([self.text.clone()])
            .collect()
    }

    fn spans(&self, me: &Me) -> Result<Vec<Span>, &'static str> {
        if self.others.contains_key("forward_origin") {
            let text = Span::Data(format!(
                "[forwarded, written by someone else] {}",
                self.text
            ));
            return Ok([text].into_iter().chain(self.attachment()).collect());
        }
        // Offsets count UTF-16 units.
        let units: Vec<u16> = self.text.encode_utf16().collect();
        let slice = |from: usize, to: usize| units.get(from..to).map(String::from_utf16_lossy);
        let (mut spans, mut done) = (Vec::new(), 0);
        for entity in &self.entities {
            let end = entity.offset.saturating_add(entity.length);
            let Some((before, covered)) = slice(done, entity.offset).zip(slice(entity.offset, end))
            else {
                continue;
            };
            if let Some(span) = entity.span(covered, me)? {
                spans.extend([Span::Text(before), span]);
                done = end;
            }
        }
        spans.extend(slice(done, units.len()).map(Span::Text));
        spans.retain(|span| *span != Span::Text(String::new()));
        spans.extend(self.attachment());
        Ok(spans)
    }
}

impl Entity {
    /// `None` for mere styling.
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
        let mut message = json!({"message_id": 5, "date": 1, "chat": {"id": -100, "type": "supergroup"}, "from": {"id": 9}});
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

    #[test]
    fn entities_become_spans() {
        let entity = |kind: &str, offset: u64, length: u64| json!({"type": kind, "offset": offset, "length": length});
        let (text, me) = (
            |text: &str| Span::Text(text.into()),
            Span::Account(AccountId::new(Platform::Telegram, 7)),
        );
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
    fn borrowed_words_and_hidden_senders_have_no_authority() {
        let forwarded = parse(json!({"text": "/halt", "forward_origin": {}})).unwrap();
        assert!(matches!(forwarded.spans[..], [Span::Data(_)]));
        assert_eq!(
            parse(json!({"text": "/halt", "sender_chat": {}})).unwrap_err(),
            "anonymous sender"
        );
    }

    #[test]
    fn a_topic_is_neither_every_thread_nor_a_reply() {
        let opening = json!({"message_id": 3, "chat": {"id": -100, "type": "supergroup"}, "forum_topic_created": {}});
        let in_topic = json!({"text": "x", "message_thread_id": 3, "is_topic_message": true, "reply_to_message": opening});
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
