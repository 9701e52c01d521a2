//! Builds the tree that all renderers work from. It is safe by construction: its depth is bounded,
//! its links are web addresses, and no style is nested inside itself.

use std::iter::Peekable;
use std::vec::IntoIter;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, Tag, TagEnd};
use serde::Serialize;

use super::parse;

/// Lists and quotes below this depth are flattened, which bounds both recursion and indentation.
const MAX_DEPTH: usize = 6;

/// The cells of one row of a table.
pub(super) type Row = Vec<Vec<Inline>>;

/// A part of a document that starts on a line of its own.
#[derive(Serialize)]
#[serde(tag = "kind", content = "of", rename_all = "snake_case")]
pub(super) enum Block {
    Paragraph(Vec<Inline>),
    Heading(usize, Vec<Inline>),
    Code {
        language: String,
        code: String,
    },
    Quote(Vec<Block>),
    List {
        first_number: Option<u64>,
        items: Vec<Vec<Block>>,
    },
    Table {
        #[serde(skip)]
        alignments: Vec<Alignment>,
        rows: Vec<Row>,
    },
    Rule,
}

/// A part of a paragraph, a heading or a table's cell.
#[derive(Serialize)]
#[serde(tag = "kind", content = "of", rename_all = "snake_case")]
pub(super) enum Inline {
    /// A newline in it is a line break.
    Text(String),
    Code(String),
    Styled(Style, Vec<Inline>),
    Link {
        url: String,
        label: Vec<Inline>,
    },
}

/// A kind of emphasis.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Style {
    Bold,
    Italic,
    Strike,
}

pub(super) fn document(source: &str) -> Vec<Block> {
    let events: Vec<_> = parse::events(source)
        .into_iter()
        .map(|(event, _)| event)
        .collect();
    Reader(events.into_iter().peekable()).blocks(0)
}

/// A recursive-descent reader of the parser's events.
struct Reader(Peekable<IntoIter<Event<'static>>>);

impl Reader {
    /// Reads through the end of the enclosing container.
    fn blocks(&mut self, depth: usize) -> Vec<Block> {
        let mut blocks = Vec::new();
        // The number of open tags that are ignored, whose ends must be ignored too.
        let mut flattened = 0;
        loop {
            // Tight list items have no paragraph events, so any run of text is a paragraph.
            let text = self.inlines(&[], false);
            if !text.is_empty() {
                blocks.push(Block::Paragraph(text));
            }
            match self.0.next() {
                Some(Event::Start(Tag::BlockQuote(_) | Tag::List(_) | Tag::Item))
                    if depth == MAX_DEPTH =>
                {
                    flattened += 1
                }
                Some(Event::End(TagEnd::BlockQuote(_) | TagEnd::List(_) | TagEnd::Item))
                    if flattened > 0 =>
                {
                    flattened -= 1
                }
                Some(Event::End(TagEnd::BlockQuote(_) | TagEnd::Item)) | None => return blocks,
                Some(Event::Start(tag)) => {
                    if let Some(block) = self.block(tag, depth) {
                        blocks.push(block);
                    }
                }
                Some(Event::Rule) => blocks.push(Block::Rule),
                Some(_) => {}
            }
        }
    }

    /// Reads the block that `tag` starts. A paragraph gives `None`, and is left to the caller.
    fn block(&mut self, tag: Tag, depth: usize) -> Option<Block> {
        Some(match tag {
            Tag::Heading { level, .. } => Block::Heading(level as usize, self.leaf()),
            Tag::CodeBlock(kind) => {
                let language = if let CodeBlockKind::Fenced(info) = &kind {
                    parse::language(info)
                } else {
                    ""
                };
                let text = plain_text(&self.leaf());
                Block::Code {
                    language: language.into(),
                    code: text.strip_suffix('\n').unwrap_or(&text).into(),
                }
            }
            Tag::BlockQuote(_) => Block::Quote(self.blocks(depth + 1)),
            Tag::List(first_number) => Block::List {
                first_number,
                items: self.children(|item| item.blocks(depth + 1)),
            },
            Tag::Table(alignments) => Block::Table {
                alignments,
                rows: self.children(|row| row.children(Self::leaf)),
            },
            _ => return None,
        })
    }

    /// Reads each child with `read`, through the end of their parent.
    fn children<T>(&mut self, read: impl Fn(&mut Self) -> T) -> Vec<T> {
        let mut children = Vec::new();
        while let Some(Event::Start(_)) = self.0.next() {
            children.push(read(self));
        }
        children
    }

    /// Reads through the end of a block that holds only inlines.
    fn leaf(&mut self) -> Vec<Inline> {
        let inlines = self.inlines(&[], false);
        self.0.next();
        inlines
    }

    /// Reads through the end of the enclosing span, or up to the next block event.
    fn inlines(&mut self, styles: &[Style], in_link: bool) -> Vec<Inline> {
        let mut inlines = Vec::new();
        // The number of open tags that are ignored, whose ends must be ignored too.
        let mut flattened = 0;
        while let Some(event) = self.0.next_if(is_inline) {
            match event {
                Event::Text(text) => push_text(&mut inlines, &text),
                Event::Code(code) => inlines.push(Inline::Code(code.into_string())),
                Event::TaskListMarker(done) => {
                    push_text(&mut inlines, if done { "☑ " } else { "☐ " })
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    if !in_link && parse::is_web_address(&dest_url) {
                        inlines.push(self.link(&dest_url, styles));
                    } else {
                        flattened += 1;
                        let has_no_label = matches!(self.0.peek(), Some(Event::End(_)));
                        if !in_link && has_no_label {
                            push_text(&mut inlines, &dest_url);
                        }
                    }
                }
                Event::Start(tag) => {
                    let style = match tag {
                        Tag::Strong => Style::Bold,
                        Tag::Emphasis => Style::Italic,
                        _ => Style::Strike,
                    };
                    if styles.contains(&style) {
                        flattened += 1;
                    } else {
                        let styles = [styles, &[style]].concat();
                        inlines.push(Inline::Styled(style, self.inlines(&styles, in_link)));
                    }
                }
                Event::End(_) if flattened > 0 => flattened -= 1,
                Event::End(_) => break,
                _ => push_text(&mut inlines, "\n"),
            }
        }
        inlines
    }

    /// Reads through the end of a link. One without a label shows its address.
    fn link(&mut self, url: &str, styles: &[Style]) -> Inline {
        let mut label = self.inlines(styles, true);
        if plain_text(&label).trim().is_empty() {
            label = vec![Inline::Text(url.into())];
        }
        Inline::Link {
            url: encode_url(url),
            label,
        }
    }
}

fn is_inline(event: &Event) -> bool {
    match event {
        Event::Start(tag) => is_span(tag.to_end()),
        Event::End(tag) => is_span(*tag),
        other => *other != Event::Rule,
    }
}

/// Whether the tag marks up a part of a line, and is no block.
pub(super) fn is_span(tag: TagEnd) -> bool {
    matches!(
        tag,
        TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough | TagEnd::Link | TagEnd::Image
    )
}

/// Neighbouring texts are joined, so that escaping sees what the reader will see.
fn push_text(inlines: &mut Vec<Inline>, text: &str) {
    match inlines.last_mut() {
        Some(Inline::Text(last)) => last.push_str(text),
        _ => inlines.push(Inline::Text(text.into())),
    }
}

/// Percent-encodes whatever could end a link, an attribute or a table cell.
fn encode_url(url: &str) -> String {
    let mut encoded = String::with_capacity(url.len());
    for c in url.chars() {
        if c.is_ascii_control() || " <>()\"`\\|".contains(c) {
            encoded.push_str(&format!("%{:02X}", u32::from(c)));
        } else {
            encoded.push(c);
        }
    }
    encoded
}

/// The text without styles; a link is followed by its address.
pub(super) fn plain_text(inlines: &[Inline]) -> String {
    let mut plain = String::new();
    for inline in inlines {
        match inline {
            Inline::Text(text) | Inline::Code(text) => plain.push_str(text),
            Inline::Styled(_, inner) => plain.push_str(&plain_text(inner)),
            Inline::Link { url, label } => {
                let label = plain_text(label);
                plain.push_str(&label);
                if label != *url {
                    plain.push_str(&format!(" ({url})"));
                }
            }
        }
    }
    plain
}
