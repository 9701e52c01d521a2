//! Converts HTML to Markdown-like text. It works on tokens and builds no tree, so deep nesting
//! costs nothing.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use reqwest::Url;

/// Elements whose content is left out. Each needs its end tag, so it is safe to skip to that.
const SKIPPED_TAGS: [&str; 8] = [
    "script", "style", "noscript", "template", "svg", "iframe", "select", "nav",
];
/// Elements that are set off by a blank line.
const PARAGRAPH_TAGS: [&str; 10] = [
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
/// Elements that start a new line.
const LINE_TAGS: [&str; 11] = [
    "div", "br", "tr", "li", "dt", "dd", "header", "footer", "aside", "summary", "caption",
];
const MAX_LIST_INDENT: usize = 6;
const MAX_EMPTY_CELLS: usize = 20;
const MAX_LINK_BYTES: usize = 500;
/// Links grow when they are made absolute, so the limit on the source does not bound the text.
const MAX_TEXT_BYTES: usize = 8_000_000;

/// Builds the text. Separators stay pending until a word follows, so empty elements leave none.
#[derive(Default)]
struct MarkdownWriter {
    text: String,
    pending_breaks: usize,
    /// It only counts if no line break is pending.
    has_pending_space: bool,
    /// A marker such as `- ` or `## `.
    pending_prefix: String,
    link: Option<OpenLink>,
    /// For each open list, the last number if it is numbered.
    lists: Vec<Option<usize>>,
    /// How many `<pre>` elements are open.
    pre_depth: usize,
}

struct OpenLink {
    url: Url,
    /// Whether its `[` has been written.
    has_text: bool,
}

/// An open element that is one of [`SKIPPED_TAGS`].
struct SkippedElement {
    name: String,
    /// How many elements of that name are open.
    depth: usize,
}

impl SkippedElement {
    fn skip(&mut self, token: &Token) {
        let name = self.name.as_bytes();
        match token {
            Token::StartTag(tag) if **tag.name == *name && !tag.self_closing => self.depth += 1,
            Token::EndTag(tag) if **tag.name == *name => self.depth -= 1,
            _ => {}
        }
    }
}

/// Links are resolved against `url`, the page's address.
pub fn to_text(html: &str, url: &Url) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut writer = MarkdownWriter::default();
    let mut base = url.clone();
    let mut skipped: Option<SkippedElement> = None;

    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        if let Some(element) = &mut skipped {
            element.skip(&token);
            if element.depth == 0 {
                skipped = None;
            }
            continue;
        }

        match token {
            Token::StartTag(tag) => match &*String::from_utf8_lossy(&tag.name) {
                name if SKIPPED_TAGS.contains(&name) && !tag.self_closing => {
                    skipped = Some(SkippedElement {
                        name: name.into(),
                        depth: 1,
                    });
                }
                "base" => base = link_target(&tag, &base).unwrap_or(base),
                name => writer.open(name, &tag, &base),
            },
            Token::EndTag(tag) => writer.close(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) => writer.write_words(&String::from_utf8_lossy(&text)),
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

/// The absolute URL of the tag's `href`, if it is worth showing.
fn link_target(tag: &StartTag<()>, base: &Url) -> Option<Url> {
    let href = attribute(tag, "href")?;
    if href.starts_with('#') {
        return None;
    }
    let url = base.join(&href).ok()?;
    let has_known_scheme = ["http", "https", "mailto"].contains(&url.scheme());
    (has_known_scheme && url.as_str().len() <= MAX_LINK_BYTES).then_some(url)
}

fn heading_level(name: &str) -> Option<usize> {
    name.strip_prefix('h')?
        .parse()
        .ok()
        .filter(|level| (1..=6).contains(level))
}

impl MarkdownWriter {
    fn open(&mut self, name: &str, tag: &StartTag<()>, base: &Url) {
        self.request_breaks(name);
        match name {
            "a" if self.pre_depth == 0 => {
                self.end_link();
                self.link = link_target(tag, base).map(|url| OpenLink {
                    url,
                    has_text: false,
                });
            }
            "ul" | "ol" => self.lists.push((name == "ol").then_some(0)),
            "li" => {
                let indent = self.lists.len().saturating_sub(1).min(MAX_LIST_INDENT);
                self.pending_prefix = "  ".repeat(indent);
                match self.lists.last_mut() {
                    Some(Some(number)) => {
                        *number += 1;
                        self.pending_prefix += &format!("{number}. ");
                    }
                    _ => self.pending_prefix += "- ",
                }
            }
            "td" | "th" => {
                let empty_cells = self
                    .pending_prefix
                    .matches('|')
                    .count()
                    .min(MAX_EMPTY_CELLS);
                self.pending_prefix = "| ".repeat(empty_cells + 1);
                self.has_pending_space = true;
            }
            "pre" => {
                if self.pre_depth == 0 {
                    self.write("```");
                    self.pending_breaks = 1;
                }
                self.pre_depth += 1;
            }
            "code" if self.pre_depth == 0 => self.write("`"),
            "img" => {
                if let Some(alt) = attribute(tag, "alt").filter(|alt| !alt.is_empty()) {
                    self.write_words(&format!(" (image: {alt}) "));
                }
            }
            _ => {
                if let Some(level) = heading_level(name) {
                    self.pending_prefix = "#".repeat(level) + " ";
                }
            }
        }
    }

    fn close(&mut self, name: &str) {
        match name {
            "a" => self.end_link(),
            "ul" | "ol" => {
                self.lists.pop();
            }
            "pre" if self.pre_depth > 0 => {
                self.pre_depth -= 1;
                if self.pre_depth == 0 {
                    self.pending_breaks = 1;
                    self.write("```");
                }
            }
            "code" if self.pre_depth == 0 => self.text.push('`'),
            "li" | "tr" => self.pending_prefix.clear(),
            _ => {
                if heading_level(name).is_some() {
                    self.pending_prefix.clear();
                }
            }
        }
        self.request_breaks(name);
    }

    /// Notes the line breaks that belong at the start or end of the element `name`.
    fn request_breaks(&mut self, name: &str) {
        let is_list = ["ul", "ol"].contains(&name);
        if PARAGRAPH_TAGS.contains(&name)
            || name == "pre"
            || heading_level(name).is_some()
            || (is_list && self.lists.is_empty())
        {
            self.pending_breaks = 2;
        } else if LINE_TAGS.contains(&name) || is_list {
            self.pending_breaks = self.pending_breaks.max(1);
        }
    }

    fn write_words(&mut self, text: &str) {
        if self.pre_depth > 0 {
            return self.write(text);
        }
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            self.has_pending_space |= index > 0;
            if !word.is_empty() {
                self.write(word);
            }
        }
    }

    /// Writes whatever is pending, and then `word`.
    fn write(&mut self, word: &str) {
        if !self.text.is_empty() {
            let last_chars = self.text.chars().rev().take(2);
            let existing_breaks = last_chars.take_while(|c| *c == '\n').count();
            self.text += &"\n".repeat(self.pending_breaks.saturating_sub(existing_breaks));
            if self.pending_breaks == 0 && self.has_pending_space {
                self.text.push(' ');
            }
        }
        self.pending_breaks = 0;
        self.has_pending_space = false;
        self.text += &std::mem::take(&mut self.pending_prefix);

        if let Some(link) = &mut self.link
            && !link.has_text
        {
            link.has_text = true;
            self.text.push('[');
        }
        self.text += word;
    }

    fn end_link(&mut self) {
        let link = self.link.take();
        if let Some(OpenLink {
            url,
            has_text: true,
        }) = link
        {
            self.text += &format!("]({url})");
        }
    }
}
