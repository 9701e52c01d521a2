//! Reads a message as the REST API gives it. For a merged forward, that is a list of the wrapper
//! and of all the messages within it, each of which names its own wrapper.

use serde_json::{Value, json};

use super::content::{self, ContentContext, array, field};
use super::documents;
use crate::chat::{Person, Span};
use crate::config::{PersonId, Platform};

const MAX_DEPTH: usize = 5;

/// `None` if the message was recalled or is broken.
pub fn to_spans(id: &str, items: &[Value]) -> Option<Vec<Span>> {
    let item = items.iter().find(|item| item["message_id"] == id);
    let item = item.or(items.first())?;
    let mut spans = spans_of(item, id, items, 0)?;
    // What a bot links, or what was written elsewhere, no person has posted here.
    if item["sender"]["sender_type"] == "user" && item["msg_type"] != "merge_forward" {
        spans.extend(documents::linked_in(&spans, id));
    }
    Some(spans)
}

/// `outer_id` is the message in this chat, under which alone its files can be downloaded.
fn spans_of(item: &Value, outer_id: &str, items: &[Value], depth: usize) -> Option<Vec<Span>> {
    if item["deleted"] == true {
        return None;
    }
    let message_type = field(item, "msg_type")?;
    if message_type != "merge_forward" {
        let context = ContentContext {
            message: outer_id,
            mentions: array(&item["mentions"]),
            me: None,
        };
        return content::to_spans(message_type, field(&item["body"], "content")?, &context);
    }

    let id = field(item, "message_id")?;
    let mut children: Vec<_> = items.iter().collect();
    children.retain(|child| child["upper_message_id"] == id && child["message_id"] != id);
    children.sort_by_key(|child| field(child, "create_time"));
    if children.is_empty() || depth == MAX_DEPTH {
        return None;
    }

    let mut spans = Vec::new();
    for child in children {
        let unreadable = || vec![Span::Attachment("a message".into())];
        spans.push(Span::Data(format!("\n{}- ", "  ".repeat(depth))));
        spans.push(speaker(&child["sender"]));
        spans.push(Span::Data(": ".into()));
        spans.extend(spans_of(child, outer_id, items, depth + 1).unwrap_or_else(unreadable));
    }
    Some(spans)
}

fn speaker(sender: &Value) -> Span {
    let name = field(sender, "sender_name").map(String::from);
    match field(sender, "id") {
        Some(id) if sender["sender_type"] == "user" => Span::Person(Person {
            name,
            ..Person::new(PersonId::new(Platform::Feishu, id))
        }),
        _ => Span::Bot(name.unwrap_or("an app".into())),
    }
}

/// Copies the content of a fetched `item` into an event's `message` that came without any.
pub fn fill_in(message: &mut Value, item: &Value) {
    message["message_type"] = item["msg_type"].clone();
    message["content"] = item["body"]["content"].clone();
    if array(&message["mentions"]).is_empty() {
        let mentions = array(&item["mentions"]).iter().map(|mention| {
            json!({"key": mention["key"], "name": mention["name"], "id": {"open_id": mention["id"]}})
        });
        message["mentions"] = mentions.collect();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(id: &str, wrapper: &str, sender: &str, text: Option<&str>) -> Value {
        json!({
            "message_id": id, "upper_message_id": wrapper, "create_time": id,
            "msg_type": if text.is_some() { "text" } else { "merge_forward" },
            "sender": {"id": "ou_1", "sender_type": "user", "sender_name": sender},
            "body": {"content": json!({"text": text}).to_string()},
        })
    }

    #[test]
    fn a_forward_is_read_in_order_with_its_speakers_and_its_own_forwards() {
        let mut recalled = item("4", "0", "Li", Some("x"));
        recalled["deleted"] = true.into();
        let items = [
            item("0", "", "Me", None),
            item("2", "0", "Wu", None),
            item("1", "0", "Li", Some("https://a.feishu.cn/docx/A")),
            item("3", "2", "Xu", Some("mine")),
            recalled,
        ];
        let spans = to_spans("0", &items).unwrap();
        assert_eq!(
            spans.iter().map(Span::to_string).collect::<String>(),
            "\n- @Li: https://a.feishu.cn/docx/A\n- @Wu: \n  - @Xu: mine\
             \n- @Li: [attached, but not readable here: a message]"
        );
        assert_eq!(Span::files(&spans), []);
    }
}
