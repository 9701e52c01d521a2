//! Telegram's HTML parser, which rejects a whole message for one fault.

use crate::support::{
    markup::unescape,
    platform_state::{Content, ContentForm},
};

const TAGS: &str =
    "b strong i em u ins s strike del code pre blockquote tg-spoiler tg-emoji tg-time a span";

pub fn read(raw: &str) -> Result<Content, String> {
    let mut content = Content {
        form: ContentForm::Rich,
        raw: raw.into(),
        ..Content::default()
    };
    let mut open = Vec::new();
    let mut parts = raw.split('<');
    content.text = unescape(parts.next().unwrap_or_default());
    for part in parts {
        let (tag, rest) = part.split_once('>').ok_or("Unclosed start tag")?;
        let name = tag.split(' ').next().unwrap_or_default();
        match name.strip_prefix('/') {
            Some(name) if open.pop() == Some(name) => {}
            Some(name) => return Err(format!("Unmatched end tag, found \"</{name}>\"")),
            None if TAGS.split(' ').any(|known| known == name) => open.push(name),
            None => return Err(format!("Unsupported start tag \"{name}\"")),
        }
        if let Some((_, id)) = tag.split_once("tg://user?id=") {
            content.pings.push(id.trim_end_matches('"').into());
        }
        let words = unescape(rest);
        content.text += &words;
        if open.iter().any(|&name| name == "pre" || name == "code") {
            content.code += &words;
        }
    }
    match open.pop() {
        Some(name) => Err(format!(
            "Can't find end tag corresponding to start tag \"{name}\""
        )),
        None => Ok(content),
    }
}
