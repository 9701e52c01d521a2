//! HTML as text in the manner of Markdown. It works on tokens and builds no tree, so deep nesting
//! costs nothing.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use reqwest::Url;

/// Each of these needs its end tag, so skipping to that is safe.
const UNREAD: [&str; 8] = [
    "script", "style", "noscript", "template", "svg", "iframe", "select", "nav",
];
const PARAGRAPHS: [&str; 10] = [
    "p",
    "title",
    "table",
    "blockquote",
    "section",
    "article",
    "main",
    "figure",
    "dl",
    "hr",
];
const ROWS: [&str; 11] = [
    "div", "br", "tr", "li", "dt", "dd", "header", "footer", "aside", "summary", "caption",
];
const DEEPEST_INDENT: usize = 6;
const LONGEST_LINK: usize = 500;
/// Links grow when they are made absolute, so the text is bounded apart from its source.
const MAX_TEXT_BYTES: usize = 8_000_000;

#[derive(Default)]
struct Writer {
    text: String,
    /// What is owed before the next word: line ends, or else a space, and then marks such as `- `.
    breaks: usize,
    space: bool,
    marks: String,
    /// The target of the open link, and whether its `[` is written.
    link: Option<(Url, bool)>,
    /// For each open list, the last number if it is numbered.
    lists: Vec<Option<usize>>,
    preformatted: usize,
}

pub fn to_text(html: &str, url: &Url) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let (mut writer, mut base) = (Writer::default(), url.clone());
    let mut unread: Option<(String, usize)> = None;
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        match (token, &mut unread) {
            (Token::StartTag(tag), Some((name, depth)))
                if **tag.name == *name.as_bytes() && !tag.self_closing =>
            {
                *depth += 1;
            }
            (Token::EndTag(tag), Some((name, depth))) if **tag.name == *name.as_bytes() => {
                *depth -= 1;
                unread.take_if(|(_, depth)| *depth == 0);
            }
            (Token::StartTag(tag), None) => match &*String::from_utf8_lossy(&tag.name) {
                name if UNREAD.contains(&name) && !tag.self_closing => {
                    unread = Some((name.into(), 1))
                }
                "base" => base = target(&tag, &base).unwrap_or(base),
                name => writer.open(name, &tag, &base),
            },
            (Token::EndTag(tag), None) => writer.close(&String::from_utf8_lossy(&tag.name)),
            (Token::String(text), None) => writer.words(&String::from_utf8_lossy(&text)),
            _ => {}
        }
        if writer.text.len() > MAX_TEXT_BYTES {
            writer.text += "\n[The rest of the page is left out.]";
            break;
        }
    }
    writer.end_link();
    writer.text
}

fn attribute(tag: &StartTag<()>, name: &str) -> Option<String> {
    tag.attributes
        .get(name.as_bytes())
        .map(|value| String::from_utf8_lossy(value).trim().to_owned())
}

fn target(tag: &StartTag<()>, base: &Url) -> Option<Url> {
    let url = base
        .join(&attribute(tag, "href").filter(|href| !href.starts_with('#'))?)
        .ok()?;
    (["http", "https", "mailto"].contains(&url.scheme()) && url.as_str().len() <= LONGEST_LINK)
        .then_some(url)
}

fn heading(name: &str) -> Option<usize> {
    name.strip_prefix('h')?
        .parse()
        .ok()
        .filter(|level| (1..=6).contains(level))
}

impl Writer {
    fn open(&mut self, name: &str, tag: &StartTag<()>, base: &Url) {
        self.separate(name);
        match name {
            "a" if self.preformatted == 0 => {
                self.end_link();
                self.link = target(tag, base).map(|url| (url, false));
            }
            "ul" | "ol" => self.lists.push((name == "ol").then_some(0)),
            "li" => {
                self.marks = "  ".repeat(self.lists.len().saturating_sub(1).min(DEEPEST_INDENT));
                match self.lists.last_mut() {
                    Some(Some(number)) => {
                        *number += 1;
                        self.marks += &format!("{number}. ");
                    }
                    _ => self.marks += "- ",
                }
            }
            "td" | "th" => {
                (self.space, self.marks) = (
                    true,
                    "| ".repeat(self.marks.matches('|').count().min(20) + 1),
                )
            }
            "pre" => {
                if self.preformatted == 0 {
                    self.write("```");
                    self.breaks = 1;
                }
                self.preformatted += 1;
            }
            "code" if self.preformatted == 0 => self.write("`"),
            "img" => {
                if let Some(alt) = attribute(tag, "alt").filter(|alt| !alt.is_empty()) {
                    self.words(&format!(" (image: {alt}) "));
                }
            }
            _ => {
                if let Some(level) = heading(name) {
                    self.marks = "#".repeat(level) + " ";
                }
            }
        }
    }

    fn close(&mut self, name: &str) {
        match name {
            "a" => self.end_link(),
            "ul" | "ol" => drop(self.lists.pop()),
            "pre" if self.preformatted > 0 => {
                self.preformatted -= 1;
                if self.preformatted == 0 {
                    self.breaks = 1;
                    self.write("```");
                }
            }
            "code" if self.preformatted == 0 => self.text.push('`'),
            _ if ["li", "tr"].contains(&name) || heading(name).is_some() => self.marks.clear(),
            _ => {}
        }
        self.separate(name);
    }

    fn separate(&mut self, name: &str) {
        let is_list = ["ul", "ol"].contains(&name);
        if PARAGRAPHS.contains(&name)
            || name == "pre"
            || heading(name).is_some()
            || (is_list && self.lists.is_empty())
        {
            self.breaks = 2;
        } else if ROWS.contains(&name) || is_list {
            self.breaks = self.breaks.max(1);
        }
    }

    fn words(&mut self, text: &str) {
        if self.preformatted > 0 {
            return self.write(text);
        }
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            self.space |= index > 0;
            if !word.is_empty() {
                self.write(word);
            }
        }
    }

    fn write(&mut self, word: &str) {
        if !self.text.is_empty() {
            let ended = self
                .text
                .chars()
                .rev()
                .take(2)
                .take_while(|c| *c == '\n')
                .count();
            self.text += &"\n".repeat(self.breaks.saturating_sub(ended));
            if self.breaks == 0 && self.space {
                self.text.push(' ');
            }
        }
        (self.breaks, self.space) = (0, false);
        self.text += &std::mem::take(&mut self.marks);
        if let Some((_, begun @ false)) = &mut self.link {
            *begun = true;
            self.text.push('[');
        }
        self.text += word;
    }

    fn end_link(&mut self) {
        if let Some((url, true)) = self.link.take() {
            self.text += &format!("]({url})");
        }
    }
}
