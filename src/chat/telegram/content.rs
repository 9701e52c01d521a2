//! Turns what a Telegram message holds into [`Span`]s: its marked text, and its attachment.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::update::{Me, User};
use crate::chat::{File, FileKind, MessageId, Quote, Span};

/// The fields of a message that hold an attachment which bots cannot read.
const UNREADABLE_KINDS: [&str; 13] = [
    "animation",
    "video",
    "video_note",
    "audio",
    "venue",
    "location",
    "contact",
    "poll",
    "checklist",
    "story",
    "paid_media",
    "game",
    "rich_message",
];

/// A marked range of a message's text, such as a mention, a link or code.
#[derive(Deserialize)]
pub struct Entity {
    #[serde(rename = "type")]
    kind: String,
    offset: usize,
    length: usize,
    user: Option<User>,
    url: Option<String>,
    language: Option<String>,
}

/// Splits the text at its entities. One that overlaps an earlier span, or lies outside the
/// text, is skipped.
pub fn text_spans(text: &str, entities: &[Entity], me: &Me) -> Result<Vec<Span>, &'static str> {
    // Offsets count UTF-16 units.
    let units: Vec<u16> = text.encode_utf16().collect();
    let slice = |from: usize, to: usize| units.get(from..to).map(String::from_utf16_lossy);

    let mut spans = Vec::new();
    let mut position = 0;
    for entity in entities {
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

/// A document, a recording, or the largest size of a photo.
pub fn file(fields: &Map<String, Value>) -> Option<&Value> {
    let photo = || fields.get("photo")?.as_array()?.last();
    fields
        .get("document")
        .or(fields.get("voice"))
        .or_else(photo)
}

/// `fields` are those of the message with the id `message`, or of what that quotes.
pub fn attachment(fields: &Map<String, Value>, message: i64) -> Option<Span> {
    for kind in UNREADABLE_KINDS {
        if fields.contains_key(kind) {
            return Some(Span::Attachment(kind.into()));
        }
    }
    if fields.contains_key("sticker") {
        return Some(Span::Sticker);
    }

    let file = file(fields)?;
    let (name, kind) = if fields.contains_key("voice") {
        (Some("voice.ogg"), FileKind::Voice { transcript: None })
    } else if fields.contains_key("document") {
        (
            file["file_name"].as_str().or(Some("file")),
            FileKind::Upload,
        )
    } else {
        (None, FileKind::Upload)
    };
    Some(Span::File(File {
        message: message.to_string(),
        key: file["file_id"].as_str()?.into(),
        name: name.map(String::from),
        size: file["file_size"].as_u64(),
        kind,
    }))
}

/// Who first wrote a message that was forwarded, or quoted from another chat.
pub fn author(origin: &Value) -> String {
    let user = User::deserialize(&origin["sender_user"]).ok();
    let names = [
        &origin["sender_user_name"],
        &origin["sender_chat"]["title"],
        &origin["chat"]["title"],
    ];
    let other_name = names.into_iter().find_map(Value::as_str).map(String::from);
    let name = user.and_then(|user| user.person().name).or(other_name);
    name.unwrap_or("someone else".into())
}

/// The links of a message's buttons, each on a line of its own.
pub fn button_links(fields: &Map<String, Value>) -> String {
    let rows = fields
        .get("reply_markup")
        .map(|markup| &markup["inline_keyboard"]);
    let rows = rows.and_then(Value::as_array).into_iter().flatten();
    let mut links = String::new();
    for button in rows.filter_map(Value::as_array).flatten() {
        if let (Some(label), Some(url)) = (button["text"].as_str(), button["url"].as_str()) {
            links += &format!("\n[{label}]({url})");
        }
    }
    links
}

/// A quote of a message in another chat. Of its text, Telegram gives only the `selected` part.
pub fn external_quote(external: &Value, selected: Option<String>, reply: i64) -> Quote {
    let attachment = external
        .as_object()
        .and_then(|fields| attachment(fields, reply));
    let text = format!(
        "[from another chat, written by {}] {}{}",
        author(&external["origin"]),
        selected.unwrap_or_default(),
        attachment.iter().map(Span::to_string).collect::<String>()
    );
    Quote {
        text: Some(text),
        files: Span::files(attachment.as_slice()),
        // Its own number means another message in this chat.
        ..Quote::of(MessageId::shared(format!("external-{reply}")))
    }
}
