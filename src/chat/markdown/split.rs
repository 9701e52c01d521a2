//! Cutting a text into pieces that each fit in one message.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::{parse, tree};

/// No piece is longer, so the work for one piece does not grow with the text.
const WINDOW_BYTES: usize = 64 * 1024;

/// The first piece of Markdown and the rest, which is empty when all fits. Both render on their
/// own.
///
/// The rest is always shorter than `source`: when nothing fits, the piece is one character.
pub fn take(source: &str, fits: impl Fn(&str) -> bool) -> (String, String) {
    if source.len() <= WINDOW_BYTES && fits(source) {
        return (source.into(), String::new());
    }
    if !fits(&source[..source.ceil_char_boundary(1)]) {
        return split_at(source, 0);
    }
    let layout = Layout::of(window(source));
    let at = layout.best_cut(|at| fits(&layout.piece(at)));
    let rest = layout.rest(source, at);
    if at == 0 || rest.len() >= source.len() {
        return take_plain(source, fits);
    }
    (
        layout.piece(at),
        if rest.trim().is_empty() {
            String::new()
        } else {
            rest
        },
    )
}

/// Like [`take`] for text that is no Markdown: piece and rest add up to `text`.
pub fn take_plain(text: &str, fits: impl Fn(&str) -> bool) -> (String, String) {
    if text.len() <= WINDOW_BYTES && fits(text) {
        return (text.into(), String::new());
    }
    let window = window(text);
    let block_starts = window
        .match_indices("\n\n")
        .map(|(at, gap)| at + gap.len())
        .collect();
    let layout = Layout {
        text: window,
        block_starts,
        ..Layout::default()
    };
    split_at(text, layout.best_cut(|at| fits(&window[..at])))
}

fn window(text: &str) -> &str {
    &text[..text.floor_char_boundary(WINDOW_BYTES)]
}

/// Takes at least one character.
fn split_at(text: &str, at: usize) -> (String, String) {
    let (piece, rest) = text.split_at(text.ceil_char_boundary(at.max(1)));
    (piece.into(), rest.into())
}

/// Where a text may be cut, and what a cut must mend.
#[derive(Default)]
struct Layout<'a> {
    text: &'a str,
    block_starts: Vec<usize>,
    unbreakable: Vec<Range<usize>>,
    frames: Vec<Frame<'a>>,
}

/// A code block or table, which a cut inside its `body` closes and opens again.
struct Frame<'a> {
    body: Range<usize>,
    /// What the lists and quotes around it put before each line; none for indented code, which
    /// needs its indent.
    margin: Option<String>,
    opening: String,
    closing: &'a str,
}

impl<'a> Layout<'a> {
    fn of(text: &'a str) -> Self {
        let mut layout = Self {
            text,
            ..Self::default()
        };
        let events = parse::events(text);
        for (index, (event, range)) in events.iter().enumerate() {
            let mut later = events.iter().skip(index + 1);
            let start = range.end - text[range.clone()].trim_start().len();
            match event {
                Event::Code(_) => layout.unbreakable.push(range.clone()),
                Event::Start(tag) if tree::is_span(tag.to_end()) => {
                    layout.unbreakable.push(range.clone())
                }
                Event::Start(Tag::TableRow) => {
                    layout.unbreakable.push(line_start(text, start)..range.end)
                }
                Event::Start(Tag::TableHead | Tag::TableCell) => {}
                Event::Start(tag) => {
                    layout.block_starts.push(line_start(text, start));
                    if let Tag::CodeBlock(kind) = tag {
                        let last_text = later
                            .take_while(|(event, _)| matches!(event, Event::Text(_)))
                            .last();
                        layout.add_code(
                            kind,
                            start..range.end,
                            last_text.map_or(start, |(_, text)| text.end),
                        );
                    } else if let Tag::Table(_) = tag
                        && later.any(|(event, _)| *event == Event::End(TagEnd::TableHead))
                        && let Some((Event::Start(Tag::TableRow), first_row)) = later.next()
                    {
                        layout.add_table(start..range.end, first_row);
                    }
                }
                _ => {}
            }
        }
        layout
    }

    fn add_code(&mut self, kind: &CodeBlockKind, block: Range<usize>, code_end: usize) {
        let first_line = line_start(self.text, block.start);
        let CodeBlockKind::Fenced(info) = kind else {
            return self.frames.push(Frame {
                body: first_line..code_end,
                margin: None,
                opening: String::new(),
                closing: "",
            });
        };
        let text = &self.text[block.clone()];
        let mark = if text.starts_with('~') { '~' } else { '`' };
        let fence = &text[..text.len() - text.trim_start_matches(mark).len()];
        let code_start = text.find('\n').map_or(block.end, |at| block.start + at + 1);
        // Each fence keeps some code with it, or a piece would show an empty block.
        self.unbreakable.extend([
            first_line..code_start + 1,
            code_end.saturating_sub(2)..block.end + 1,
        ]);
        let opening = format!("{fence}{}\n", parse::language(info));
        self.frames.push(Frame {
            body: code_start..code_end,
            margin: Some(self.margin(block.start)),
            opening,
            closing: fence,
        });
    }

    fn add_table(&mut self, block: Range<usize>, first_row: &Range<usize>) {
        let rows_start = line_start(self.text, first_row.start).max(block.start);
        self.unbreakable
            .push(line_start(self.text, block.start)..first_row.end);
        let opening = self.text[block.start..rows_start].into();
        self.frames.push(Frame {
            body: rows_start..block.end,
            margin: Some(self.margin(block.start)),
            opening,
            closing: "",
        });
    }

    /// The line up to `at`, with its list markers blanked.
    fn margin(&self, at: usize) -> String {
        self.text[line_start(self.text, at)..at].replace(|c| c != '>' && c != '\t', " ")
    }

    /// The frame that a cut here must mend. An opening that fills most of a piece is not worth
    /// repeating.
    fn frame(&self, at: usize) -> Option<&Frame<'a>> {
        self.frames
            .iter()
            .find(|frame| frame.body.contains(&at) && frame.opening.len() * 4 <= at * 3)
    }

    fn piece(&self, at: usize) -> String {
        let piece = &self.text[..at];
        match self.frame(at) {
            Some(Frame {
                margin: Some(margin),
                closing,
                ..
            }) if !closing.is_empty() => {
                format!(
                    "{}\n{margin}{closing}",
                    piece.strip_suffix('\n').unwrap_or(piece)
                )
            }
            _ => piece.into(),
        }
    }

    fn rest(&self, source: &str, at: usize) -> String {
        let (line, rest) = (&source[line_start(source, at)..], &source[at..]);
        let line_margin = &line[..line.len() - line.trim_start_matches([' ', '\t', '>']).len()];
        let resumed = |margin: &str| {
            format!(
                "{}{rest}",
                if line.len() > rest.len() { margin } else { "" }
            )
        };
        match self.frame(at) {
            Some(Frame {
                margin: Some(margin),
                opening,
                ..
            }) => outdent(&format!("{margin}{opening}{}", resumed(margin)), margin),
            Some(_) => resumed(line_margin),
            None => outdent(&resumed(line_margin), line_margin),
        }
    }

    /// The best offset at which the piece fits, or 0.
    fn best_cut(&self, fits: impl Fn(usize) -> bool) -> usize {
        let text = self.text;
        let (mut low, mut high) = (0, text.len());
        while low + 1 < high {
            let middle = low.midpoint(high);
            if fits(text.floor_char_boundary(middle)) {
                low = middle
            } else {
                high = middle
            }
        }
        let longest = text.floor_char_boundary(low);

        // Step back out of what should stay whole, unless that leaves nothing to show.
        let first_word = text.find(char::is_alphanumeric).unwrap_or(0);
        let is_inside = |span: &Range<usize>, at| span.start < at && at < span.end;
        let around = self
            .unbreakable
            .iter()
            .filter(|span| is_inside(span, longest) && span.start > first_word);
        let limit = around
            .map(|span| text.floor_char_boundary(span.start))
            .min()
            .unwrap_or(longest);
        let mut allowed = vec![true; limit + 1];
        for span in self
            .unbreakable
            .iter()
            .filter(|span| span.start < span.end && span.end <= limit)
        {
            allowed[span.start + 1..span.end].fill(false);
        }

        let is_candidate = |&at: &usize| at > longest / 2 && allowed.get(at) == Some(&true);
        let after = |ends: &[&str]| {
            let is_end = |&at: &usize| {
                text.get(..at)
                    .is_some_and(|piece| ends.iter().any(|end| piece.ends_with(end)))
            };
            (longest / 2..=limit)
                .rev()
                .filter(is_candidate)
                .find(is_end)
        };
        let between_blocks = self.block_starts.iter().copied().filter(is_candidate).max();
        let endings: [&[&str]; 3] = [
            &["\n"],
            &[". ", "! ", "? ", "。", "！", "？"],
            &[" ", "，", "；", "、"],
        ];
        let choices = between_blocks
            .into_iter()
            .chain(endings.into_iter().filter_map(after));
        // A shorter piece can render longer, as when a cut turns markup into text.
        choices
            .chain([limit])
            .find(|&at| fits(at))
            .unwrap_or(longest)
    }
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |newline| newline + 1)
}

/// Removes the indent of lists that began in an earlier piece, which would now read as code. Quote
/// marks stay.
fn outdent(text: &str, mut margin: &str) -> String {
    let mut outdented = String::with_capacity(text.len());
    let mut lines = text.split_inclusive('\n');
    while !margin.is_empty()
        && let Some(line) = lines.next()
    {
        let shared = line
            .bytes()
            .zip(margin.bytes())
            .take_while(|(ours, theirs)| ours == theirs)
            .count();
        let (prefix, content) = line.split_at(shared);
        let quotes_end = prefix
            .rfind('>')
            .map_or(0, |last| shared.min(last + "> ".len()));
        outdented.extend([prefix[..quotes_end].trim_start(), content]);
        if !content.trim().is_empty() {
            margin = &margin[..shared];
        }
    }
    outdented.extend(lines);
    outdented
}
