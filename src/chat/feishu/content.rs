//! A message's `content`, of any type, as spans.

use serde_json::Value;

use crate::chat::{File, Person, Span};
use crate::config::{PersonId, Platform};

/// What a message's content refers to, as the app with the open id `me` sees it.
pub struct References<'a> {
    pub message: &'a str,
    pub mentions: &'a [Value],
    pub me: Option<(&'a str, Span)>,
}

/// Absent, null and empty are all the same to Feishu.
pub fn field<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object[key].as_str().filter(|text| !text.is_empty())
}

pub fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// People are known by their union id, which all of a developer's apps share.
pub fn person(ids: &Value) -> Option<Person> {
    let id = |key| field(ids, key).map(|id| PersonId::new(Platform::Feishu, id));
    Some(Person {
        local_id: id("open_id"),
        ..Person::new(id("union_id").or(id("open_id"))?)
    })
}

impl References<'_> {
    /// `object` holds its key and, unless it is a picture, its name.
    fn file(&self, object: &Value) -> Option<Span> {
        let name = field(object, "file_key")
            .map(|_| field(object, "file_name").unwrap_or("file").to_owned());
        let key = field(object, "file_key")
            .or(field(object, "image_key"))?
            .to_owned();
        Some(Span::File(File {
            message: self.message.into(),
            key,
            name,
            size: None,
        }))
    }

    fn resolve(&self, key: &str) -> Option<Span> {
        if matches!(key, "@_all" | "all") {
            return Some(Span::Everyone);
        }
        let mention = self.mentions.iter().find(|mention| mention["key"] == key)?;
        let name = field(mention, "name").unwrap_or("someone").to_owned();
        Some(match (&self.me, person(&mention["id"])) {
            (Some((me, span)), _) if field(&mention["id"], "open_id") == Some(me) => span.clone(),
            _ if mention["mentioned_type"] == "bot" => Span::Bot(name),
            (_, Some(person)) => Span::Person(Person {
                name: Some(name),
                ..person
            }),
            (_, None) => Span::Data(format!("@{name}")),
        })
    }

    /// Replaces each placeholder in one pass, taking all its digits: `@_user_1` is a prefix of
    /// `@_user_10`.
    fn split(&self, mut text: &str, spans: &mut Vec<Span>) {
        let mut words = String::new();
        while let Some((before, after)) = text.split_once("@_") {
            words.push_str(before);
            let rest = match after.strip_prefix("user_") {
                Some(number) => number.trim_start_matches(|c: char| c.is_ascii_digit()),
                None => after.strip_prefix("all").unwrap_or(after),
            };
            let key = format!("@_{}", after.strip_suffix(rest).unwrap_or_default());
            match self.resolve(&key) {
                Some(span) => spans.extend([Span::Text(std::mem::take(&mut words)), span]),
                None => words.push_str(&key),
            }
            text = rest;
        }
        spans.push(Span::Text(words + text));
    }
}

/// `None` if the content is missing or broken.
pub fn spans(kind: &str, content: &str, references: &References) -> Option<Vec<Span>> {
    let parsed = || serde_json::from_str::<Value>(content).ok();
    let mut spans = Vec::new();
    match kind {
        "text" => references.split(parsed()?["text"].as_str()?, &mut spans),
        "post" => post(&parsed()?, references, &mut spans),
        "image" | "file" => spans.push(references.file(&parsed()?)?),
        "sticker" => spans.push(Span::Sticker),
        "interactive" => {
            let (card, mut lines) = (parsed()?, Vec::new());
            card_text(&card, &mut lines);
            spans.push(Span::Data(lines.join("\n")));
        }
        "merge_forward" => spans.push(Span::Attachment("forwarded messages".into())),
        "media" => spans.push(Span::Attachment("video".into())),
        _ => {
            let name =
                parsed().and_then(|content| Some(format!(" {}", field(&content, "file_name")?)));
            spans.push(Span::Attachment(format!(
                "{kind}{}",
                name.unwrap_or_default()
            )));
        }
    }
    spans.retain(|span| *span != Span::Text(String::new()));
    Some(spans)
}

fn post(post: &Value, references: &References, spans: &mut Vec<Span>) {
    // A received post is bare, and a sent one is wrapped in its locale.
    let wrapped = post
        .as_object()
        .and_then(|locales| locales.values().find(|body| body["content"].is_array()));
    let (post, outer) = (wrapped.unwrap_or(post), post);
    // In `content_v2`, mentions, code and pictures may be mere Markdown.
    let lines = Some(array(&post["content"]))
        .filter(|lines| !lines.is_empty())
        .unwrap_or(array(&post["content_v2"]));
    spans.extend(field(post, "title").map(|title| Span::Text(format!("{title}\n"))));
    for (index, line) in lines.iter().enumerate() {
        spans.extend((index > 0).then(|| Span::Text("\n".into())));
        for element in array(line) {
            let value = |key| field(element, key).unwrap_or_default();
            match value("tag") {
                "text" | "md" => references.split(value("text"), spans),
                "at" => spans.push(
                    references
                        .resolve(value("user_id"))
                        .unwrap_or(Span::Bot(value("user_name").into())),
                ),
                "a" => spans.push(Span::Data(format!(
                    "[{}]({})",
                    value("text"),
                    value("href")
                ))),
                "code_block" => {
                    let (language, code) =
                        (value("language").to_lowercase(), value("text").trim_end());
                    spans.push(Span::Data(format!("```{language}\n{code}\n```")));
                }
                "img" => spans.extend(references.file(element)),
                "media" => spans.push(Span::Attachment("video".into())),
                "emotion" => spans.push(Span::Data(format!("[{}]", value("emoji_type")))),
                _ => spans.push(Span::Data(value("text").into())),
            }
        }
    }
    // So come files that have a caption, and several at once.
    for file in array(post.get("files").unwrap_or(&outer["files"])) {
        spans.extend(if file["is_folder"] == true {
            Some(Span::Attachment("folder".into()))
        } else {
            references.file(file)
        });
    }
}

/// The words of a card, whatever its layout. The JSON parser has bounded the depth.
fn card_text<'a>(node: &'a Value, lines: &mut Vec<&'a str>) {
    array(node).iter().for_each(|item| card_text(item, lines));
    for (key, value) in node.as_object().into_iter().flatten() {
        match (key.as_str(), value.as_str()) {
            ("title" | "content" | "text", Some(text)) => lines.push(text),
            ("config" | "behaviors" | "value", _) => {}
            _ => card_text(value, lines),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::AccountId;

    #[test]
    fn each_kind_of_content_becomes_spans() {
        let me = Span::Account(AccountId::new(Platform::Feishu, "cli_1"));
        let list = [
            json!({"key": "@_user_1", "id": {"open_id": "ou_me"}}),
            json!({"key": "@_user_10", "id": {"open_id": "ou_x"}, "name": "Other", "mentioned_type": "bot"}),
        ];
        let references = References {
            message: "om_1",
            mentions: &list,
            me: Some(("ou_me", me.clone())),
        };
        let (text, data) = (
            |text: &str| Span::Text(text.into()),
            |text: &str| Span::Data(text.into()),
        );
        let post = json!({"title": "T", "content": [
            [{"tag": "at", "user_id": "@_user_1"}, {"tag": "a", "text": "@b", "href": "http://h"}],
            [{"tag": "code_block", "language": "RUST", "text": "/halt\n"}]]});
        let in_post = vec![
            text("T\n"),
            me.clone(),
            data("[@b](http://h)"),
            text("\n"),
            data("```rust\n/halt\n```"),
        ];
        let card = json!({"header": {"title": {"content": "H"}}, "body": {"elements": [{"content": "B"}]}});
        let cases = [
            (
                "text",
                json!({"text": "@_user_10@_user_1看 @_user_2 @_ @_all"}),
                Some(vec![
                    Span::Bot("Other".into()),
                    me,
                    text("看 @_user_2 @_ "),
                    Span::Everyone,
                ]),
            ),
            ("post", json!({"zh_cn": post}), Some(in_post.clone())),
            ("post", post, Some(in_post)),
            (
                "post",
                json!({"content": [[{"tag": "text", "text": "see"}]], "files": [{"file_key": "k", "file_name": "a.pdf"}]}),
                Some(vec![
                    text("see"),
                    Span::File(File {
                        message: "om_1".into(),
                        key: "k".into(),
                        name: Some("a.pdf".into()),
                        size: None,
                    }),
                ]),
            ),
            ("interactive", card, Some(vec![data("H\nB")])),
            (
                "folder",
                json!({"file_name": "logs"}),
                Some(vec![Span::Attachment("folder logs".into())]),
            ),
            (
                "image",
                json!({"image_key": "k"}),
                Some(vec![Span::File(File {
                    message: "om_1".into(),
                    key: "k".into(),
                    name: None,
                    size: None,
                })]),
            ),
            ("text", json!({}), None),
        ];
        for (kind, content, expected) in cases {
            assert_eq!(
                spans(kind, &content.to_string(), &references),
                expected,
                "{content}"
            );
        }
    }
}
