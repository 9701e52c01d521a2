//! Telegram's updates, as one bot sees them. The poll adds `update_id`.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::{BASIC_GROUP, OTHER_GROUP, SUPERGROUP, bot_id, id_shift};
use crate::support::{
    say::{LEAD, Person, Piece, Place, Say, person_named, since_epoch},
    wire::{Event, Post, Said, Wire},
};

pub fn chat_id(wire: &Wire, say: &Say) -> String {
    match say.place {
        Place::Group | Place::Topic(_) => wire.group.clone(),
        Place::OtherGroup => OTHER_GROUP.into(),
        Place::Direct => say.by.id.to_string(),
    }
}

pub fn message_update(wire: &Wire, account: usize, said: &Said) -> Value {
    let mut message = said_object(wire, account, said);
    if let Some(quoted) = said.say.quotes {
        let of_post = || {
            wire.post(quoted)
                .map(|post| post_object(wire, account, post))
        };
        let object = wire
            .said(quoted)
            .map(|said| said_object(wire, account, said))
            .or_else(of_post);
        message["reply_to_message"] = object.expect("the quoted message exists");
        // A supergroup gives any reply a thread id, which must not be sent back.
        if said.chat.starts_with("-100") && said.say.topic().is_none() {
            message["message_thread_id"] = quoted.into();
        }
    } else if let Some(topic) = said.say.topic() {
        let mut opening = head(account, topic, &said.chat, Some(topic), user(LEAD));
        opening["forum_topic_created"] = json!({"name": "A topic", "icon_color": 7_322_096});
        message["reply_to_message"] = opening;
    }
    json!({"message": message})
}

pub fn press_update(
    wire: &mut Wire,
    account: usize,
    by: Person,
    post: &Post,
    data: &Value,
) -> Value {
    let (id, message) = (
        wire.next_number().to_string(),
        post_object(wire, account, post),
    );
    json!({"callback_query": {"id": id, "from": user(by), "chat_instance": "1", "data": data, "message": message}})
}

/// Turns the group into a supergroup, and gives the service messages that tell each bot.
pub fn migrate(wire: &mut Wire) -> Vec<Event> {
    let old = std::mem::replace(&mut wire.group, SUPERGROUP.into());
    let mut events = Vec::new();
    for (chat, key, other) in [
        (&*old, "migrate_to_chat_id", SUPERGROUP),
        (SUPERGROUP, "migrate_from_chat_id", &old),
    ] {
        let number = wire.next_number();
        for account in 0..wire.accounts.len() {
            let mut message = head(account, number, chat, None, user(LEAD));
            message[key] = other.parse::<i64>().unwrap().into();
            events.push(Event {
                account,
                payload: json!({"message": message}),
                frames: 1,
            });
        }
    }
    wire.former_group = Some(old);
    events
}

pub(super) fn bot(wire: &Wire, account: usize) -> Value {
    let username = format!("team_{}_bot", wire.accounts[account].name);
    json!({"id": bot_id(account), "is_bot": true, "first_name": format!("Robot {account}"), "username": username})
}

pub(super) fn post_object(wire: &Wire, account: usize, post: &Post) -> Value {
    let sender = bot(wire, wire.account_named(post.account).unwrap());
    let mut message = head(account, post.number, &post.chat, post.topic, sender);
    message["text"] = post.content.text.clone().into();
    message
}

/// Only the date tells a basic group's equal texts apart, and a test repeats itself faster than a
/// person can. So there, each repeat is dated two seconds later. Other chats get the true date: a
/// `/resume` that is dated ahead would have the gateway skip the messages that follow it.
fn date_of(wire: &Wire, said: &Said) -> u64 {
    let date = since_epoch(said.say.at).as_secs();
    if said.chat != BASIC_GROUP {
        return date;
    }
    let repeats = wire
        .said
        .iter()
        .filter(|other| other.number < said.number && other.say.text == said.say.text)
        .count() as u64;
    date + 2 * repeats
}

fn said_object(wire: &Wire, account: usize, said: &Said) -> Value {
    let say = &said.say;
    let mut message = head(account, said.number, &said.chat, say.topic(), user(say.by));
    message["date"] = date_of(wire, said).into();

    let (mut text, mut entities) = (String::new(), Vec::new());
    for piece in say.pieces() {
        match piece {
            Piece::Text(words) => text += words,
            Piece::Mention(name) if wire.account_named(name).is_some() => {
                text += &format!("@team_{name}_bot")
            }
            Piece::Mention(name) => {
                let (offset, user) = (utf16(&text), user(person_named(name)));
                entities.push(json!({"type": "text_mention", "offset": offset, "length": utf16(name), "user": user}));
                text += name;
            }
        }
    }
    entities.extend(detect_entities(&text));
    entities.sort_by_key(|entity| entity["offset"].as_u64());
    let (words, marks) = if say.file.is_some() {
        ("caption", "caption_entities")
    } else {
        ("text", "entities")
    };
    message[words] = text.into();
    if !entities.is_empty() {
        message[marks] = entities.into();
    }
    if let Some(file) = &say.file {
        let (id, size) = (format!("file-{account}-{}", said.number), file.bytes.len());
        let unique = said.number.to_string();
        match &file.name {
            Some(name) => {
                message["document"] = json!({"file_id": id, "file_unique_id": unique, "file_size": size, "file_name": name})
            }
            None => {
                message["photo"] = json!([{"file_id": id, "file_unique_id": unique, "file_size": size, "width": 9, "height": 9}])
            }
        }
    }
    message
}

fn detect_entities(text: &str) -> Vec<Value> {
    let (mut offset, mut entities) = (0, Vec::new());
    for word in text.split_inclusive(char::is_whitespace) {
        let name = word
            .chars()
            .skip(1)
            .take_while(|&next| next.is_ascii_alphanumeric() || "_@".contains(next))
            .count();
        match word.chars().next() {
            Some('@') if name >= 5 => {
                entities.push(json!({"type": "mention", "offset": offset, "length": name + 1}))
            }
            Some('/') if name >= 1 => {
                entities.push(json!({"type": "bot_command", "offset": offset, "length": name + 1}))
            }
            _ => {}
        }
        offset += utf16(word);
    }
    entities
}

fn head(account: usize, number: u64, chat: &str, topic: Option<u64>, from: Value) -> Value {
    let id: i64 = chat.parse().unwrap();
    let object = match id {
        0.. => json!({"id": id, "type": "private", "first_name": "Someone"}),
        _ if chat.starts_with("-100") => {
            json!({"id": id, "type": "supergroup", "title": "Dev", "is_forum": true})
        }
        _ => json!({"id": id, "type": "group", "title": "Dev"}),
    };
    let date = since_epoch(SystemTime::now()).as_secs();
    let mut message = json!({"message_id": number + id_shift(account, chat), "date": date, "chat": object, "from": from});
    if let Some(topic) = topic {
        message["message_thread_id"] = topic.into();
        message["is_topic_message"] = true.into();
    }
    message
}

fn user(person: Person) -> Value {
    let username = format!("{}_dev", person.name.to_lowercase());
    json!({"id": person.id, "is_bot": false, "first_name": person.name, "username": username})
}

fn utf16(text: &str) -> usize {
    text.encode_utf16().count()
}
