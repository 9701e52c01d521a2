//! Splits a text into pieces that each fit in one message.
//!
//! A cut falls between blocks if it can, and else after a line, a sentence or a word. A code block
//! or table that is cut is closed in the piece and opened again in the rest.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};

use super::parse::{self, LocatedEvent};
use super::tree;

/// Only this much of a text is looked at, so the work for one piece does not grow with the text.
const MAX_PIECE_BYTES: usize = 64 * 1024;
/// What a piece should end with if it cannot end with a block, the best kind first.
const ENDINGS: [&[&str]; 3] = [
    &["\n"],
    &[". ", "! ", "? ", "。", "！", "？"],
    &[" ", "，", "；", "、"],
];

/// The first piece of Markdown and the rest, which is empty when all fits. Both render on their
/// own.
///
/// The rest is always shorter than `source`: when nothing fits, the piece is one character.
pub fn split_first(source: &str, fits: impl Fn(&str) -> bool) -> (String, String) {
    if source.len() <= MAX_PIECE_BYTES && fits(source) {
        return (source.into(), String::new());
    }
    let first_char = &source[..source.ceil_char_boundary(1)];
    if !fits(first_char) {
        return split_at(source, 0);
    }

    let outline = Outline::of(window(source));
    let at = outline.best_cut(|at| fits(&outline.piece(at)));
    let mut rest = outline.rest(source, at);
    if at == 0 || rest.len() >= source.len() {
        return split_first_plain(source, fits);
    }
    if rest.trim().is_empty() {
        rest.clear();
    }
    (outline.piece(at), rest)
}

/// Like [`split_first`] for text that is no Markdown: piece and rest add up to `text`.
pub fn split_first_plain(text: &str, fits: impl Fn(&str) -> bool) -> (String, String) {
    if text.len() <= MAX_PIECE_BYTES && fits(text) {
        return (text.into(), String::new());
    }
    let window = window(text);
    let block_starts = window
        .match_indices("\n\n")
        .map(|(at, gap)| at + gap.len())
        .collect();
    let outline = Outline {
        text: window,
        block_starts,
        ..Outline::default()
    };
    split_at(text, outline.best_cut(|at| fits(&window[..at])))
}

fn window(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_PIECE_BYTES)]
}

/// The piece gets at least one character.
fn split_at(text: &str, at: usize) -> (String, String) {
    let (piece, rest) = text.split_at(text.ceil_char_boundary(at.max(1)));
    (piece.into(), rest.into())
}

/// The structure of a text, as far as it matters for cutting. All positions are byte offsets.
#[derive(Default)]
struct Outline<'a> {
    text: &'a str,
    block_starts: Vec<usize>,
    /// Ranges that should stay in one piece, such as a link or a table's row.
    unbreakable: Vec<Range<usize>>,
    containers: Vec<Container<'a>>,
}

/// A code block or table, which a cut inside its `body` closes and opens again.
struct Container<'a> {
    body: Range<usize>,
    /// What the lists and quotes around it put before each line. It is `None` for indented code,
    /// which must keep its indent.
    margin: Option<String>,
    /// The opening fence, or the table's header.
    opening: String,
    closing: &'a str,
}

impl<'a> Outline<'a> {
    fn of(text: &'a str) -> Self {
        let mut outline = Self {
            text,
            ..Self::default()
        };
        let events = parse::events(text);
        for (index, (event, range)) in events.iter().enumerate() {
            let start = range.end - text[range.clone()].trim_start().len();
            match event {
                Event::Code(_) => outline.unbreakable.push(range.clone()),
                Event::Start(tag) if tree::is_span(tag.to_end()) => {
                    outline.unbreakable.push(range.clone());
                }
                Event::Start(Tag::TableRow) => {
                    outline.unbreakable.push(line_start(text, start)..range.end);
                }
                Event::Start(Tag::TableHead | Tag::TableCell) => {}
                Event::Start(tag) => outline.add_block(tag, start..range.end, &events[index + 1..]),
                _ => {}
            }
        }
        outline
    }

    /// `following` are the events after the block's start.
    fn add_block(&mut self, tag: &Tag, block: Range<usize>, following: &[LocatedEvent]) {
        self.block_starts.push(line_start(self.text, block.start));
        if let Tag::CodeBlock(kind) = tag {
            let code_end = following
                .iter()
                .take_while(|(event, _)| matches!(event, Event::Text(_)))
                .last()
                .map_or(block.start, |(_, text)| text.end);
            self.add_code(kind, block, code_end);
        } else if let Tag::Table(_) = tag
            && let Some(first_row) = first_body_row(following)
        {
            self.add_table(block, first_row);
        }
    }

    fn add_code(&mut self, kind: &CodeBlockKind, block: Range<usize>, code_end: usize) {
        let first_line = line_start(self.text, block.start);
        let CodeBlockKind::Fenced(info) = kind else {
            self.containers.push(Container {
                body: first_line..code_end,
                margin: None,
                opening: String::new(),
                closing: "",
            });
            return;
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
        self.containers.push(Container {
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
        self.containers.push(Container {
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

    /// The container that a cut at `at` must close and open again. An opening that fills more than
    /// three quarters of the piece is not worth repeating.
    fn container_at(&self, at: usize) -> Option<&Container<'a>> {
        self.containers
            .iter()
            .find(|container| container.body.contains(&at) && container.opening.len() * 4 <= at * 3)
    }

    /// The text before a cut at `at`, with a closing fence if it needs one.
    fn piece(&self, at: usize) -> String {
        let piece = &self.text[..at];
        if let Some(container) = self.container_at(at)
            && let Some(margin) = &container.margin
            && !container.closing.is_empty()
        {
            let code = piece.strip_suffix('\n').unwrap_or(piece);
            return format!("{code}\n{margin}{}", container.closing);
        }
        piece.into()
    }

    /// The text after a cut at `at`, with whatever it needs in front to render on its own.
    fn rest(&self, source: &str, at: usize) -> String {
        let line = &source[line_start(source, at)..];
        let line_margin = &line[..line.len() - line.trim_start_matches([' ', '\t', '>']).len()];
        let rest = &source[at..];
        let is_mid_line = line.len() > rest.len();
        let rest_with = |margin: &str| {
            if is_mid_line {
                format!("{margin}{rest}")
            } else {
                rest.to_owned()
            }
        };

        let Some(container) = self.container_at(at) else {
            return outdent(&rest_with(line_margin), line_margin);
        };
        let Some(margin) = &container.margin else {
            return rest_with(line_margin);
        };
        let reopened = format!("{margin}{}{}", container.opening, rest_with(margin));
        outdent(&reopened, margin)
    }

    /// The best offset at which the piece fits, or 0.
    fn best_cut(&self, fits: impl Fn(usize) -> bool) -> usize {
        let longest = self.longest_fitting(&fits);
        let limit = self.step_out_of_unbreakable(longest);
        let allowed = self.allowed_cuts(limit);

        // A good place to cut is not worth losing half of the piece.
        let is_candidate = |&at: &usize| at > longest / 2 && allowed.get(at) == Some(&true);
        let between_blocks = self.block_starts.iter().copied().filter(is_candidate).max();
        let after_endings = ENDINGS.into_iter().filter_map(|endings| {
            let mut candidates = (longest / 2..=limit).rev().filter(is_candidate);
            candidates.find(|&at| self.has_ending_at(at, endings))
        });
        let mut choices = between_blocks
            .into_iter()
            .chain(after_endings)
            .chain([limit]);

        // A shorter piece can render longer, as when a cut turns markup into text.
        choices.find(|&at| fits(at)).unwrap_or(longest)
    }

    /// Finds by binary search how long the piece can be.
    fn longest_fitting(&self, fits: impl Fn(usize) -> bool) -> usize {
        let mut low = 0;
        let mut high = self.text.len();
        while low + 1 < high {
            let middle = low.midpoint(high);
            if fits(self.text.floor_char_boundary(middle)) {
                low = middle;
            } else {
                high = middle;
            }
        }
        self.text.floor_char_boundary(low)
    }

    /// Moves `at` back out of the unbreakable ranges around it, unless that leaves nothing to show.
    fn step_out_of_unbreakable(&self, at: usize) -> usize {
        let first_word = self.text.find(char::is_alphanumeric).unwrap_or(0);
        self.unbreakable
            .iter()
            .filter(|range| first_word < range.start && range.start < at && at < range.end)
            .map(|range| self.text.floor_char_boundary(range.start))
            .min()
            .unwrap_or(at)
    }

    /// For each offset up to `limit`, whether no unbreakable range that ends by then covers it.
    fn allowed_cuts(&self, limit: usize) -> Vec<bool> {
        let mut allowed = vec![true; limit + 1];
        for range in &self.unbreakable {
            if range.start < range.end && range.end <= limit {
                allowed[range.start + 1..range.end].fill(false);
            }
        }
        allowed
    }

    fn has_ending_at(&self, at: usize, endings: &[&str]) -> bool {
        let Some(piece) = self.text.get(..at) else {
            return false;
        };
        endings.iter().any(|ending| piece.ends_with(ending))
    }
}

/// The range of the row below a table's header, given the events after the table's start.
fn first_body_row(events: &[LocatedEvent]) -> Option<&Range<usize>> {
    let header_end = events
        .iter()
        .position(|(event, _)| *event == Event::End(TagEnd::TableHead))?;
    match events.get(header_end + 1)? {
        (Event::Start(Tag::TableRow), range) => Some(range),
        _ => None,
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
        outdented.push_str(prefix[..quotes_end].trim_start());
        outdented.push_str(content);
        if !content.trim().is_empty() {
            margin = &margin[..shared];
        }
    }
    outdented.extend(lines);
    outdented
}
