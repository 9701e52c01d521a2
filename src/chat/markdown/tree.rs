//! The document as the renderers need it: of bounded depth, with only web links, and no style
//! inside itself.

use std::iter::Peekable;
use std::vec::IntoIter;

use pulldown_cmark::{Alignment, CodeBlockKind, Event, Tag, TagEnd};
use serde::Serialize;

use super::parse;

/// Lists and quotes below this depth are flattened, which bounds both recursion and indentation.
const MAX_DEPTH: usize = 6;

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
        rows: Vec<Vec<Vec<Inline>>>,
    },
    Rule,
}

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

struct Reader(Peekable<IntoIter<Event<'static>>>);

impl Reader {
    /// Reads through the end of the enclosing container.
    fn blocks(&mut self, depth: usize) -> Vec<Block> {
        let mut blocks = Vec::new();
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
                Some(Event::Start(tag)) => blocks.extend(self.block(tag, depth)),
                Some(Event::Rule) => blocks.push(Block::Rule),
                Some(_) => {}
            }
        }
    }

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

    fn children<T>(&mut self, read: impl Fn(&mut Self) -> T) -> Vec<T> {
        std::iter::from_fn(|| matches!(self.0.next(), Some(Event::Start(_))).then(|| read(self)))
            .collect()
    }

    fn leaf(&mut self) -> Vec<Inline> {
        let inlines = self.inlines(&[], false);
        self.0.next();
        inlines
    }

    /// Reads through the end of the enclosing span, or up to the next block event.
    fn inlines(&mut self, styles: &[Style], in_link: bool) -> Vec<Inline> {
        let mut inlines = Vec::new();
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
                        let mut label = self.inlines(styles, true);
                        if plain_text(&label).trim().is_empty() {
                            label = vec![Inline::Text(dest_url.to_string())];
                        }
                        inlines.push(Inline::Link {
                            url: encode_url(&dest_url),
                            label,
                        });
                    } else {
                        flattened += 1;
                        if !in_link && matches!(self.0.peek(), Some(Event::End(_))) {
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
                        inlines.push(Inline::Styled(
                            style,
                            self.inlines(&[styles, &[style]].concat(), in_link),
                        ));
                    }
                }
                Event::End(_) if flattened > 0 => flattened -= 1,
                Event::End(_) => break,
                _ => push_text(&mut inlines, "\n"),
            }
        }
        inlines
    }
}

fn is_inline(event: &Event) -> bool {
    match event {
        Event::Start(tag) => is_span(tag.to_end()),
        Event::End(tag) => is_span(*tag),
        other => *other != Event::Rule,
    }
}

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
    let is_unsafe = |c: char| c.is_ascii_control() || " <>()\"`\\|".contains(c);
    url.chars()
        .map(|c| {
            if is_unsafe(c) {
                format!("%{:02X}", u32::from(c))
            } else {
                c.into()
            }
        })
        .collect()
}

/// The text without styles; a link is followed by its address.
pub(super) fn plain_text(inlines: &[Inline]) -> String {
    let plain = |inline: &Inline| match inline {
        Inline::Text(text) | Inline::Code(text) => text.clone(),
        Inline::Styled(_, inner) => plain_text(inner),
        Inline::Link { url, label } => match plain_text(label) {
            label if label == *url => label,
            label => format!("{label} ({url})"),
        },
    };
    inlines.iter().map(plain).collect()
}
