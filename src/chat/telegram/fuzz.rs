//! Fuzzes the parser of updates with whatever Telegram may send.

use serde::Deserialize;
use serde_json::json;

use super::update::{Me, Update};
use crate::base::fuzz;
use crate::chat::{Event, Span};
use crate::config::{AccountId, Platform};

#[test]
fn updates() {
    let chat = json!({"id": -100, "type": "supergroup"});
    let from = json!({"id": 9, "first_name": "L", "username": "l"});
    let entity = |kind, offset, length| {
        json!({
            "type": kind, "offset": offset, "length": length, "user": from, "url": "u",
        })
    };
    let entities = [
        ("bot_command", 0, 11),
        ("mention", 15, 6),
        ("pre", 22, 4),
        ("text_mention", 27, 1),
        ("text_link", 29, 2),
    ];
    let message = json!({
        "message_id": 5, "date": 1, "chat": chat, "from": from,
        "text": "/stop@a_bot 😀 @a_bot code L 你好",
        "entities": entities.map(|(kind, offset, length)| entity(kind, offset, length)),
    });
    let with_more = json!({
        "message_id": 6, "date": 1, "chat": chat, "from": from, "caption": "c",
        "reply_to_message": message,
        "message_thread_id": 3, "is_topic_message": true,
        "photo": [{"file_id": "f", "file_size": 1}],
        "document": {"file_id": "f", "file_name": "n"}, "quote": {"text": "q"},
    });
    let examples = [
        json!({"message": message}),
        json!({"message": with_more}),
        json!({"message": {
            "message_id": 7, "chat": chat, "from": from, "text": "/halt", "forward_origin": {},
        }}),
        json!({"message": {"message_id": 8, "chat": chat, "migrate_to_chat_id": -200}}),
        json!({"callback_query": {"id": "1", "from": from, "message": message, "data": "/stop"}}),
    ];
    let me = Me {
        account: &AccountId::new(Platform::Telegram, 7),
        username: "a_bot",
    };
    fuzz::run(&examples.map(|update| update.to_string()), |input| {
        let update: serde_json::Value = serde_json::from_slice(input).unwrap_or_default();
        if let Ok(parsed) = Update::deserialize(&update)
            && let Ok(Event::Message(incoming)) = parsed.parse(&me)
        {
            let is_forwarded =
                !incoming.is_button_press() && update["message"].get("forward_origin").is_some();
            let has_own_words = incoming
                .spans
                .iter()
                .any(|span| matches!(span, Span::Text(_)));
            assert!(!(is_forwarded && has_own_words));
        }
    });
}
