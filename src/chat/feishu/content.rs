//! Turns the `content` of a Feishu message, whatever its type, into [`Span`]s.

use serde_json::Value;

use super::card_text;
use crate::base::secret::redact;
use crate::chat::{File, FileKind, Person, Span};
use crate::config::{PersonId, Platform};

/// What is needed, besides a message's content, to understand it.
pub struct ContentContext<'a> {
    /// The message's id.
    pub message: &'a str,
    /// The message's `mentions`, which the content refers to by placeholders such as `@_user_1`.
    pub mentions: &'a [Value],
    /// The receiving bot's open id, and the span that a mention of it becomes.
    pub me: Option<(&'a str, Span)>,
}

/// A string field. Feishu uses absent, null and empty alike, so all three give `None`.
pub fn field<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object[key].as_str().filter(|text| !text.is_empty())
}

/// The items of an array, or none if `value` is something else.
pub fn array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// People are known by their union id, which all of a developer's apps share.
pub fn person(ids: &Value) -> Option<Person> {
    let id = |key| field(ids, key).map(|id| PersonId::new(Platform::Feishu, id));
    let open_id = id("open_id");
    let person = Person::new(id("union_id").or(open_id.clone())?);
    Some(Person {
        local_id: open_id,
        ..person
    })
}

impl ContentContext<'_> {
    /// `object` has either a `file_key` and a name, or an `image_key`.
    fn file_span(&self, object: &Value) -> Option<Span> {
        let (key, name) = match field(object, "file_key") {
            Some(key) => (key, Some(field(object, "file_name").unwrap_or("file"))),
            None => (field(object, "image_key")?, None),
        };
        Some(Span::File(File {
            message: self.message.into(),
            key: key.into(),
            name: name.map(String::from),
            ..File::default()
        }))
    }

    fn voice_span(&self, content: &Value) -> Option<Span> {
        let transcript = field(content, "speech_to_text").map(|text| redact(text).into_owned());
        Some(Span::File(File {
            message: self.message.into(),
            key: field(content, "file_key")?.into(),
            name: Some("voice.ogg".into()),
            size: None,
            kind: FileKind::Voice { transcript },
        }))
    }

    fn mention_span(&self, placeholder: &str) -> Option<Span> {
        if matches!(placeholder, "@_all" | "all") {
            return Some(Span::Everyone);
        }
        let mention = self
            .mentions
            .iter()
            .find(|mention| mention["key"] == placeholder)?;
        if let Some((own_open_id, span)) = &self.me
            && field(&mention["id"], "open_id") == Some(own_open_id)
        {
            return Some(span.clone());
        }

        let name = field(mention, "name").unwrap_or("someone").to_owned();
        if mention["mentioned_type"] == "bot" {
            return Some(Span::Bot(name));
        }
        Some(match person(&mention["id"]) {
            Some(person) => Span::Person(Person {
                name: Some(name),
                ..person
            }),
            None => Span::Data(format!("@{name}")),
        })
    }

    /// For a message whose content is missing or broken. Whom it mentions is still known.
    pub fn spans_without_content(&self) -> Vec<Span> {
        let keys = self.mentions.iter().filter_map(|one| field(one, "key"));
        let mut spans: Vec<_> = keys.filter_map(|key| self.mention_span(key)).collect();
        spans.push(Span::Attachment(
            "content that Feishu did not deliver".into(),
        ));
        spans
    }

    /// Adds `text` to `spans`, with its placeholders turned into mentions. A placeholder takes all
    /// the digits that follow, since `@_user_1` is a prefix of `@_user_10`.
    fn push_text(&self, mut text: &str, spans: &mut Vec<Span>) {
        let mut words = String::new();
        while let Some((before, after)) = text.split_once("@_") {
            words.push_str(before);
            let rest = match after.strip_prefix("user_") {
                Some(number) => number.trim_start_matches(|c: char| c.is_ascii_digit()),
                None => after.strip_prefix("all").unwrap_or(after),
            };
            let placeholder = format!("@_{}", after.strip_suffix(rest).unwrap_or_default());
            if let Some(mention) = self.mention_span(&placeholder) {
                spans.push(Span::Text(std::mem::take(&mut words)));
                spans.push(mention);
            } else {
                words.push_str(&placeholder);
            }
            text = rest;
        }
        spans.push(Span::Text(words + text));
    }
}

/// Returns `None` if the content is missing or broken.
pub fn to_spans(message_type: &str, content: &str, context: &ContentContext) -> Option<Vec<Span>> {
    let parsed = || serde_json::from_str::<Value>(content).ok();
    let mut spans = Vec::new();
    match message_type {
        "text" => context.push_text(parsed()?["text"].as_str()?, &mut spans),
        "post" => push_post(&parsed()?, context, &mut spans),
        "image" | "file" => spans.push(context.file_span(&parsed()?)?),
        "sticker" => spans.push(Span::Sticker),
        "audio" => spans.push(context.voice_span(&parsed()?)?),
        "interactive" => spans.push(Span::Forwarded(card_text::of(&parsed()?))),
        "merge_forward" => spans.push(Span::File(File {
            message: context.message.into(),
            kind: FileKind::Forward,
            ..File::default()
        })),
        "media" => spans.push(Span::Attachment("video".into())),
        other => {
            let content = parsed().unwrap_or_default();
            spans.push(Span::Attachment(match field(&content, "file_name") {
                Some(name) => format!("{other} {name}"),
                None => other.into(),
            }));
        }
    }
    spans.retain(|span| *span != Span::Text(String::new()));
    Some(spans)
}

/// Adds the spans of a "post", which is Feishu's rich text: a title, and lines of elements.
fn push_post(content: &Value, context: &ContentContext, spans: &mut Vec<Span>) {
    // A received post is bare, and a sent one is wrapped in its locale.
    let post = content
        .as_object()
        .and_then(|locales| locales.values().find(|body| body["content"].is_array()))
        .unwrap_or(content);
    // `content_v2` is the second choice, since its mentions, code and images may be mere Markdown.
    let mut lines = array(&post["content"]);
    if lines.is_empty() {
        lines = array(&post["content_v2"]);
    }

    if let Some(title) = field(post, "title") {
        spans.push(Span::Text(format!("{title}\n")));
    }
    for (index, line) in lines.iter().enumerate() {
        if index > 0 {
            spans.push(Span::Text("\n".into()));
        }
        for element in array(line) {
            push_post_element(element, context, spans);
        }
    }

    // A file with a caption, or several files at once, also arrive as a post.
    for file in array(post.get("files").unwrap_or(&content["files"])) {
        if file["is_folder"] == true {
            spans.push(Span::Attachment("folder".into()));
        } else if let Some(span) = context.file_span(file) {
            spans.push(span);
        }
    }
}

fn push_post_element(element: &Value, context: &ContentContext, spans: &mut Vec<Span>) {
    let value = |key| field(element, key).unwrap_or_default();
    let text = value("text");
    match value("tag") {
        "text" | "md" => context.push_text(text, spans),
        "at" => {
            let mention = context.mention_span(value("user_id"));
            spans.push(mention.unwrap_or(Span::Bot(value("user_name").into())));
        }
        "a" => spans.push(Span::Data(format!("[{text}]({})", value("href")))),
        "code_block" => {
            let language = value("language").to_lowercase();
            let code = text.trim_end();
            spans.push(Span::Data(format!("```{language}\n{code}\n```")));
        }
        "img" => {
            if let Some(image) = context.file_span(element) {
                spans.push(image);
            }
        }
        "media" => spans.push(Span::Attachment("video".into())),
        "emotion" => spans.push(Span::Data(format!("[{}]", value("emoji_type")))),
        _ => spans.push(Span::Data(text.into())),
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
            json!({
                "key": "@_user_10",
                "id": {"open_id": "ou_x"},
                "name": "Other",
                "mentioned_type": "bot",
            }),
        ];
        let context = ContentContext {
            message: "om_1",
            mentions: &list,
            me: Some(("ou_me", me.clone())),
        };
        let text = |text: &str| Span::Text(text.into());
        let data = |text: &str| Span::Data(text.into());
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
        let card = json!({
            "header": {"title": {"content": "H"}},
            "body": {"elements": [{"content": "B"}]},
        });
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
                json!({
                    "content": [[{"tag": "text", "text": "see"}]],
                    "files": [{"file_key": "k", "file_name": "a.pdf"}],
                }),
                Some(vec![
                    text("see"),
                    Span::File(File {
                        message: "om_1".into(),
                        key: "k".into(),
                        name: Some("a.pdf".into()),
                        ..File::default()
                    }),
                ]),
            ),
            (
                "interactive",
                card,
                Some(vec![Span::Forwarded("H\nB".into())]),
            ),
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
                    ..File::default()
                })]),
            ),
            ("text", json!({}), None),
        ];
        for (kind, content, expected) in cases {
            assert_eq!(
                to_spans(kind, &content.to_string(), &context),
                expected,
                "{content}"
            );
        }
    }
}
