//! Feishu's events, as one app sees them.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::{OTHER_GROUP, app_id, app_name, open_id};
use crate::support::{
    platform_state::{PlatformState, Post, Said},
    say::{Form, Person, Piece, Place, Say, person_named, since_epoch},
};

pub fn chat_id(state: &PlatformState, say: &Say) -> String {
    match say.place {
        Place::Group | Place::Topic(_) => state.group.clone(),
        Place::OtherGroup => OTHER_GROUP.into(),
        Place::Direct => format!("oc_direct_{}", say.by.id),
    }
}

/// The socket adds `event_id`, which is new for each delivery.
pub fn envelope(account: usize, kind: &str, event: Value) -> Value {
    let header = json!({
        "event_type": kind,
        "create_time": millis(SystemTime::now()),
        "token": "",
        "app_id": app_id(account),
        "tenant_key": "tenant",
    });
    json!({"schema": "2.0", "header": header, "event": event})
}

pub fn message_event(state: &PlatformState, account: usize, said: &Said) -> Value {
    let say = &said.say;
    let (message_type, content, mentions) = content_and_mentions(state, account, said);
    let mut message = json!({
        "message_id": format!("om_{}", said.number),
        "create_time": millis(say.at),
        "update_time": millis(say.at),
        "chat_id": said.chat,
        "chat_type": if say.place == Place::Direct { "p2p" } else { "group" },
        "message_type": message_type,
        "content": content,
    });
    if !mentions.is_empty() {
        message["mentions"] = mentions.into();
    }
    // In a topic, both ids name its first message, whatever was quoted.
    if let Some(parent) = say.topic().or(say.quotes) {
        message["root_id"] = format!("om_{parent}").into();
        message["parent_id"] = format!("om_{parent}").into();
    }
    if let Some(topic) = say.topic() {
        message["thread_id"] = format!("omt_{topic}").into();
    }
    let sender = json!({
        "sender_id": person_ids(account, say.by),
        "sender_type": "user",
        "tenant_key": "tenant",
    });
    envelope(
        account,
        "im.message.receive_v1",
        json!({"sender": sender, "message": message}),
    )
}

/// It names neither the sender nor the text.
pub fn recall_event(account: usize, said: &Said) -> Value {
    let event = json!({
        "message_id": format!("om_{}", said.number),
        "chat_id": said.chat,
        "recall_time": millis(SystemTime::now()),
        "recall_type": "message_owner",
    });
    envelope(account, "im.message.recalled_v1", event)
}

pub fn press_event(account: usize, by: Person, post: &Post, value: &Value) -> Value {
    let event = json!({
        "operator": person_ids(account, by),
        "token": "c-1",
        "host": "im_message",
        "action": {"tag": "button", "value": value},
        "context": {"open_message_id": format!("om_{}", post.number), "open_chat_id": post.chat},
    });
    let mut envelope = envelope(account, "card.action.trigger", event);
    envelope["header"]["create_time"] = since_epoch(SystemTime::now())
        .as_micros()
        .to_string()
        .into();
    envelope
}

pub(super) fn content_and_mentions(
    state: &PlatformState,
    account: usize,
    said: &Said,
) -> (&'static str, String, Vec<Value>) {
    let say = &said.say;
    let mut text = String::new();
    let mut mentions = Vec::new();
    for piece in say.pieces() {
        match piece {
            Piece::Text(words) => text += words,
            Piece::Mention(name) => {
                let key = format!("@_user_{}", mentions.len() + 1);
                let (kind, shown, id) = match state.account_named(name) {
                    Some(bot) => (
                        "bot",
                        app_name(bot),
                        ids(account, name, &format!("bot{bot}")),
                    ),
                    None => ("user", name.into(), person_ids(account, person_named(name))),
                };
                text += &key;
                mentions.push(json!({"key": key, "id": id, "mentioned_type": kind, "name": shown}));
            }
        }
    }
    let key = format!("key_{}", said.number);
    if say.form == Form::Voice {
        let mut content = json!({"file_key": key, "duration": 2000});
        if !text.is_empty() {
            content["speech_to_text"] = text.into();
        }
        return ("audio", content.to_string(), Vec::new());
    }
    if let Form::ForwardOf(_) = say.form {
        let content = "Merged and Forwarded Message".into();
        return ("merge_forward", content, Vec::new());
    }
    match say.file.as_ref().map(|file| &file.name) {
        None => ("text", json!({"text": text}).to_string(), mentions),
        Some(Some(name)) => (
            "file",
            json!({"file_key": key, "file_name": name}).to_string(),
            Vec::new(),
        ),
        Some(None) => {
            let rows = json!([[{"tag": "text", "text": text}], [{"tag": "img", "image_key": key}]]);
            (
                "post",
                json!({"title": "", "content": rows}).to_string(),
                mentions,
            )
        }
    }
}

pub(super) fn millis(time: SystemTime) -> String {
    since_epoch(time).as_millis().to_string()
}

fn person_ids(account: usize, person: Person) -> Value {
    ids(account, person.name, &person.id.to_string())
}

fn ids(account: usize, name: &str, union: &str) -> Value {
    json!({"open_id": open_id(account, name), "union_id": format!("on_{union}"), "user_id": ""})
}
