//! Parses the JSON envelope of a Feishu event into an [`Event`]: a message, its recall or a
//! button press.

use serde::Deserialize;
use serde_json::Value;

use super::content::{self, ContentContext, array, field};
use super::documents;
use crate::base::random;
use crate::base::time::Timestamp;
use crate::chat::cards::button_value::ButtonValue;
use crate::chat::{Event, Incoming, MessageId, Place, Quote, Span, Topic};
use crate::config::{AccountId, ChatId, Platform};

const MESSAGE_EVENT: &str = "im.message.receive_v1";
pub const RECALL_EVENT: &str = "im.message.recalled_v1";
const PRESS_EVENT: &str = "card.action.trigger";
const MALFORMED: &str = "malformed event";

pub fn has_mentions(envelope: &Value) -> bool {
    !array(&envelope["event"]["message"]["mentions"]).is_empty()
}

/// The id of a person's message that came without its content.
pub fn without_content(envelope: &Value) -> Option<&str> {
    let message = &envelope["event"]["message"];
    let is_empty = envelope["header"]["event_type"] == MESSAGE_EVENT
        && envelope["event"]["sender"]["sender_type"] == "user"
        && field(message, "content").is_none_or(|content| content == "{}");
    field(message, "message_id").filter(|_| is_empty)
}

pub fn is_press(envelope: &Value) -> bool {
    envelope["header"]["event_type"] == PRESS_EVENT
}

/// The error is the reason for ignoring the event.
pub fn parse(
    envelope: &Value,
    account: &AccountId,
    own_open_id: &str,
) -> Result<Event, &'static str> {
    let event = &envelope["event"];
    let incoming = match field(&envelope["header"], "event_type").ok_or(MALFORMED)? {
        PRESS_EVENT => parse_press(envelope, account),
        RECALL_EVENT => return parse_recall(event).ok_or(MALFORMED),
        MESSAGE_EVENT => {
            if field(&event["sender"], "sender_type").is_some_and(|kind| kind != "user") {
                return Err("from a bot");
            }
            parse_message(event, account, own_open_id)
        }
        _ => return Err("not a message"),
    };
    let incoming = incoming.ok_or(MALFORMED)?;
    Ok(Event::Message(Box::new(incoming)))
}

fn place(chat: &str, account: &AccountId) -> Place {
    Place::new(ChatId::new(Platform::Feishu, chat), account.clone())
}

fn parse_recall(event: &Value) -> Option<Event> {
    Some(Event::Recalled {
        chat: ChatId::new(Platform::Feishu, field(event, "chat_id")?),
        key: field(event, "message_id")?.into(),
    })
}

fn parse_message(event: &Value, account: &AccountId, own_open_id: &str) -> Option<Incoming> {
    let message = &event["message"];
    let id = field(message, "message_id")?;
    let root = field(message, "root_id").unwrap_or(id);
    let topic = field(message, "thread_id").map(|thread| Topic {
        id: thread.into(),
        root: root.into(),
    });
    let opening = Some(root).filter(|root| topic.is_some() && *root != id);
    let quote = field(message, "parent_id").or(opening).map(|parent| Quote {
        is_root: Some(parent) == opening,
        ..Quote::of(MessageId::shared(parent))
    });
    let context = ContentContext {
        message: id,
        mentions: array(&message["mentions"]),
        me: Some((own_open_id, Span::Account(account.clone()))),
    };
    let message_type = field(message, "message_type").unwrap_or_default();
    let content = field(message, "content").unwrap_or_default();
    let mut spans = content::to_spans(message_type, content, &context)
        .unwrap_or_else(|| context.spans_without_content());
    spans.extend(documents::linked_in(&spans, id));

    let place = Place {
        topic,
        direct: message["chat_type"] == "p2p",
        ..place(field(message, "chat_id")?, account)
    };
    let sender = content::person(&event["sender"]["sender_id"])?;
    Some(Incoming {
        sent: field(message, "create_time")
            .and_then(|time| time.parse().ok())
            .map_or_else(Timestamp::now, Timestamp),
        quote,
        ..Incoming::new(id.into(), Some(MessageId::shared(id)), place, sender, spans)
    })
}

fn parse_press(envelope: &Value, account: &AccountId) -> Option<Incoming> {
    let event = &envelope["event"];
    let ButtonValue {
        command,
        topic,
        direct,
    } = ButtonValue::deserialize(&event["action"]["value"]).ok()?;
    let key = field(&envelope["header"], "event_id").map_or_else(random::id, String::from);
    let place = Place {
        topic,
        direct,
        ..place(field(&event["context"], "open_chat_id")?, account)
    };
    let sender = content::person(&event["operator"])?;
    // Feishu never delivers a press late, so it counts as made now.
    Some(Incoming::new(
        key,
        None,
        place,
        sender,
        vec![Span::Text(command)],
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::cards::button_value::button_value;
    use crate::chat::feishu::frame::tests::vector;

    fn parsed(envelope: &Value) -> Result<Incoming, &'static str> {
        match parse(
            envelope,
            &AccountId::new(Platform::Feishu, "cli_1"),
            "ou_leadbot",
        )? {
            Event::Message(incoming) => Ok(*incoming),
            moved => panic!("{moved:?}"),
        }
    }

    fn envelope(name: &str) -> Value {
        serde_json::from_slice(&vector(name).payload.unwrap()).unwrap()
    }

    #[test]
    fn the_official_event_is_a_mention_from_a_union_id() {
        let incoming = parsed(&envelope("event")).unwrap();
        assert_eq!(incoming.sender.id.to_string(), "feishu:on_alice");
        assert_eq!(
            incoming.spans,
            [
                Span::Account(incoming.place.via),
                Span::Text(" 你好, plan this".into())
            ]
        );
        assert_eq!(
            (incoming.key.as_str(), incoming.sent),
            ("om_0001", Timestamp(1_767_225_600_000))
        );
    }

    #[test]
    fn a_press_has_the_place_of_its_card() {
        let mut press = envelope("card_action");
        assert_eq!(
            parsed(&press).unwrap_err(),
            MALFORMED,
            "that button is not ours"
        );
        let topic = Some(Topic {
            id: "omt_1".into(),
            root: "om_1".into(),
        });
        let place = Place {
            topic,
            ..place("oc_team", &AccountId::new(Platform::Feishu, "cli_1"))
        };
        press["event"]["action"]["value"] = button_value("/stop", &place);
        let incoming = parsed(&press).unwrap();
        assert_eq!(
            (incoming.place, incoming.spans),
            (place, vec![Span::Text("/stop".into())])
        );
    }
}
