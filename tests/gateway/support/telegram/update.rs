//! Telegram's updates, as one bot sees them. The poll adds `update_id`.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::{BASIC_GROUP, OTHER_GROUP, SUPERGROUP, bot_id, id_shift};
use crate::support::{
    platform_state::{Event, PlatformState, Post, Said},
    say::{Form, LEAD, Person, Piece, Place, Say, person_named, since_epoch},
};

pub fn chat_id(state: &PlatformState, say: &Say) -> String {
    match say.place {
        Place::Group | Place::Topic(_) => state.group.clone(),
        Place::OtherGroup => OTHER_GROUP.into(),
        Place::Direct => say.by.id.to_string(),
    }
}

pub fn message_update(state: &PlatformState, account: usize, said: &Said) -> Value {
    let mut message = said_object(state, account, said);
    if let Some(quoted) = said.say.quotes {
        let of_post = || {
            state
                .post(quoted)
                .map(|post| post_object(state, account, post))
        };
        let object = state
            .said(quoted)
            .map(|said| said_object(state, account, said))
            .or_else(of_post);
        message["reply_to_message"] = object.expect("the quoted message exists");
        // A supergroup gives any reply a thread id, which must not be sent back.
        if said.chat.starts_with("-100") && said.say.topic().is_none() {
            message["message_thread_id"] = quoted.into();
        }
    } else if let Some(topic) = said.say.topic() {
        let mut opening = base_message(account, topic, &said.chat, Some(topic), user(LEAD));
        opening["forum_topic_created"] = json!({"name": "A topic", "icon_color": 7_322_096});
        message["reply_to_message"] = opening;
    }
    json!({"message": message})
}

/// The whole message again, as it reads now.
pub fn edit_update(state: &PlatformState, account: usize, said: &Said) -> Value {
    let mut message = message_update(state, account, said)["message"].take();
    message["edit_date"] = since_epoch(SystemTime::now()).as_secs().into();
    json!({"edited_message": message})
}

pub fn press_update(
    state: &mut PlatformState,
    account: usize,
    by: Person,
    post: &Post,
    data: &Value,
) -> Value {
    let id = state.next_number().to_string();
    let message = post_object(state, account, post);
    json!({
        "callback_query": {
            "id": id,
            "from": user(by),
            "chat_instance": "1",
            "data": data,
            "message": message,
        },
    })
}

/// Turns the group into a supergroup, and gives the service messages that tell each bot.
pub fn migrate(state: &mut PlatformState) -> Vec<Event> {
    let old = std::mem::replace(&mut state.group, SUPERGROUP.into());
    let mut events = Vec::new();
    for (chat, key, other) in [
        (&*old, "migrate_to_chat_id", SUPERGROUP),
        (SUPERGROUP, "migrate_from_chat_id", &old),
    ] {
        let number = state.next_number();
        for account in 0..state.accounts.len() {
            let mut message = base_message(account, number, chat, None, user(LEAD));
            message[key] = other.parse::<i64>().unwrap().into();
            events.push(Event {
                account,
                payload: json!({"message": message}),
                frames: 1,
            });
        }
    }
    state.former_group = Some(old);
    events
}

pub(super) fn bot(state: &PlatformState, account: usize) -> Value {
    let username = format!("team_{}_bot", state.accounts[account].name);
    json!({
        "id": bot_id(account),
        "is_bot": true,
        "first_name": format!("Robot {account}"),
        "username": username,
    })
}

pub(super) fn post_object(state: &PlatformState, account: usize, post: &Post) -> Value {
    let sender = bot(state, state.account_named(post.account).unwrap());
    let mut message = base_message(account, post.number, &post.chat, post.topic, sender);
    message["text"] = post.content.text.clone().into();
    message
}

/// Only the date tells a basic group's equal texts apart, and a test repeats itself faster than a
/// person can. So there, each repeat is dated two seconds later. Other chats get the true date: a
/// `/resume` that is dated ahead would have the gateway skip the messages that follow it.
fn date_of(state: &PlatformState, said: &Said) -> u64 {
    let date = since_epoch(said.say.at).as_secs();
    if said.chat != BASIC_GROUP {
        return date;
    }
    let repeats = state
        .said
        .iter()
        .filter(|other| other.number < said.number && other.say.text == said.say.text)
        .count() as u64;
    date + 2 * repeats
}

fn said_object(state: &PlatformState, account: usize, said: &Said) -> Value {
    let say = &said.say;
    let mut message = base_message(account, said.number, &said.chat, say.topic(), user(say.by));
    message["date"] = date_of(state, said).into();

    let mut text = String::new();
    let mut entities = Vec::new();
    for piece in say.pieces() {
        match piece {
            Piece::Text(words) => text += words,
            Piece::Mention(name) if state.account_named(name).is_some() => {
                text += &format!("@team_{name}_bot")
            }
            Piece::Mention(name) => {
                let offset = utf16_len(&text);
                let user = user(person_named(name));
                entities.push(json!({
                    "type": "text_mention",
                    "offset": offset,
                    "length": utf16_len(name),
                    "user": user,
                }));
                text += name;
            }
        }
    }
    entities.extend(detect_entities(&text));
    entities.sort_by_key(|entity| entity["offset"].as_u64());
    let (text_key, entities_key) = if say.file.is_some() {
        ("caption", "caption_entities")
    } else {
        ("text", "entities")
    };
    if !text.is_empty() {
        message[text_key] = text.into();
    }
    if !entities.is_empty() {
        message[entities_key] = entities.into();
    }
    match say.form {
        Form::Typed | Form::Voice => {}
        Form::InAlbum => message["media_group_id"] = "13579".into(),
        Form::ForwardOf(author) => {
            message["forward_origin"] =
                json!({"type": "user", "date": 1_700_000_000, "sender_user": user(author)});
        }
        Form::Anonymous => {
            message["sender_chat"] = message["chat"].clone();
            message["from"] = json!({
                "id": 1_087_968_824,
                "is_bot": true,
                "first_name": "Group",
                "username": "GroupAnonymousBot",
            });
        }
    }
    if let Some(file) = &say.file {
        let id = format!("file-{account}-{}", said.number);
        let size = file.bytes.len();
        let unique = said.number.to_string();
        match &file.name {
            Some(_) if say.form == Form::Voice => {
                message["voice"] = json!({
                    "file_id": id,
                    "file_unique_id": unique,
                    "file_size": size,
                    "duration": 2,
                    "mime_type": "audio/ogg",
                })
            }
            Some(name) => {
                message["document"] = json!({
                    "file_id": id,
                    "file_unique_id": unique,
                    "file_size": size,
                    "file_name": name,
                })
            }
            None => {
                message["photo"] = json!([{
                    "file_id": id,
                    "file_unique_id": unique,
                    "file_size": size,
                    "width": 9,
                    "height": 9,
                }])
            }
        }
    }
    message
}

fn detect_entities(text: &str) -> Vec<Value> {
    let mut offset = 0;
    let mut entities = Vec::new();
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
        offset += utf16_len(word);
    }
    entities
}

fn base_message(account: usize, number: u64, chat: &str, topic: Option<u64>, from: Value) -> Value {
    let id: i64 = chat.parse().unwrap();
    let object = if id >= 0 {
        json!({"id": id, "type": "private", "first_name": "Someone"})
    } else if chat.starts_with("-100") {
        json!({"id": id, "type": "supergroup", "title": "Dev", "is_forum": true})
    } else {
        json!({"id": id, "type": "group", "title": "Dev"})
    };
    let date = since_epoch(SystemTime::now()).as_secs();
    let mut message = json!({
        "message_id": number + id_shift(account, chat),
        "date": date,
        "chat": object,
        "from": from,
    });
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

fn utf16_len(text: &str) -> usize {
    text.encode_utf16().count()
}
