//! Parses the Markdown dialect that models may write: CommonMark with tables, task lists and
//! `~~strike~~`, but without HTML, entities and link definitions.
//!
//! The parser cannot switch those three off. So a separator is put into the source wherever one of
//! them would begin, and is removed from the parser's output.

use std::ops::Range;

use pulldown_cmark::{CowStr, Event, Options, Parser, Tag, TagEnd};

/// A Unicode noncharacter, which no real text contains.
const SEPARATOR: char = '\u{FDD0}';
const MAX_LANGUAGE_BYTES: usize = 32;

/// An event of the parser, with its range in the source.
pub(super) type LocatedEvent = (Event<'static>, Range<usize>);

pub(super) fn events(source: &str) -> Vec<LocatedEvent> {
    let (input, separators) = insert_separators(source);
    let source_offset = |offset| {
        let separators_before = separators.partition_point(|&at| at < offset);
        offset - separators_before * SEPARATOR.len_utf8()
    };
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;

    let mut events = Vec::new();
    for (mut event, range) in Parser::new_ext(&input, options).into_offset_iter() {
        let range = source_offset(range.start)..source_offset(range.end);
        match &mut event {
            Event::Text(text) | Event::Code(text) => *text = without_separators(text),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                *dest_url = without_separators(dest_url);
            }
            Event::End(TagEnd::TableRow) => keep_surplus_cells(source, range.end, &mut events),
            _ => {}
        }
        events.push((event.into_static(), range));
    }
    events
}

fn without_separators(text: &str) -> CowStr<'static> {
    text.replace(SEPARATOR, "").into()
}

/// The parser drops the cells of a row that have no heading. This adds their text to the row's last
/// cell, whose end is the last of `events`.
fn keep_surplus_cells(source: &str, row_end: usize, events: &mut Vec<LocatedEvent>) {
    let cell_end = events.last().map_or(row_end, |(_, cell)| cell.end);
    let surplus = source.get(cell_end..row_end).unwrap_or_default();
    let surplus = surplus.trim_end().trim_end_matches('|');
    if !surplus.is_empty() {
        let text = Event::Text(without_separators(&format!(" {surplus}")));
        events.insert(events.len() - 1, (text, cell_end..row_end));
    }
}

/// Returns the text for the parser, and the offsets of the separators in it.
fn insert_separators(source: &str) -> (String, Vec<usize>) {
    let mut output = String::with_capacity(source.len());
    let mut separators = Vec::new();
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        // A token is a run of one delimiter, or any other single character.
        let length = match first {
            '*' | '~' => rest.len() - rest.trim_start_matches(first).len(),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        let previous = output.chars().next_back().unwrap_or(' ');
        let next = after.chars().next().unwrap_or(' ');

        let (separate_before, separate_after) = match token {
            "<" => (false, !is_web_address(after)),
            "&" | "~" => (false, true),
            // A link definition would vanish, and splitting could part it from its uses.
            "]" => (false, next == ':'),
            "**" | "***" | "~~" => (
                blocks_delimiter(previous, next),
                blocks_delimiter(next, previous),
            ),
            _ => (false, false),
        };
        if separate_before {
            separators.push(output.len());
            output.push(SEPARATOR);
        }
        output.push_str(token);
        if separate_after {
            separators.push(output.len());
            output.push(SEPARATOR);
        }
        rest = after;
    }
    (output, separators)
}

/// CommonMark ignores a delimiter between punctuation and a letter, as in `**注意：**内容`. That suits
/// only scripts with spaces, so it is overridden unless both characters are ASCII.
fn blocks_delimiter(punctuation: char, letter: char) -> bool {
    let is_punctuation =
        !punctuation.is_alphanumeric() && !punctuation.is_whitespace() && punctuation != '\\';
    let are_ascii = punctuation.is_ascii() && letter.is_ascii();
    is_punctuation && letter.is_alphanumeric() && !are_ascii
}

pub(super) fn is_web_address(text: &str) -> bool {
    ["http://", "https://"].iter().any(|scheme| {
        text.split_at_checked(scheme.len())
            .is_some_and(|(head, host)| {
                head.eq_ignore_ascii_case(scheme) && host.starts_with(char::is_alphanumeric)
            })
    })
}

/// The language that a fence's info string names, safe to write anywhere; empty if there is none.
pub(super) fn language(info: &str) -> &str {
    let name = info
        .split(|c: char| !c.is_ascii_alphanumeric() && !"+#-_.".contains(c))
        .next();
    name.filter(|name| name.len() <= MAX_LANGUAGE_BYTES)
        .unwrap_or_default()
}

/// The text in which an @mention counts: all but code, quotes and links, with white space in their
/// place.
pub fn mentionable_text(source: &str) -> String {
    let mut prose = String::new();
    let mut hidden_depth = 0;
    for (event, range) in events(source) {
        match event {
            Event::Start(
                Tag::CodeBlock(_) | Tag::BlockQuote(_) | Tag::Link { .. } | Tag::Image { .. },
            ) => {
                hidden_depth += 1;
            }
            Event::End(
                TagEnd::CodeBlock | TagEnd::BlockQuote(_) | TagEnd::Link | TagEnd::Image,
            ) => {
                hidden_depth -= 1;
                prose.push(' ');
            }
            event => {
                if hidden_depth == 0 {
                    push_prose(&mut prose, &event, source.get(range).unwrap_or_default());
                }
            }
        }
    }
    prose
}

/// `markup` is the part of the source that `event` stands for.
fn push_prose(prose: &mut String, event: &Event, markup: &str) {
    match event {
        Event::Text(text) => prose.push_str(text),
        Event::Code(_) => prose.push(' '),
        // A change of style ends a name, as in `**@coder**please`. Underscores never touch a word
        // from outside, and may be part of an address such as `https://host/__init__/@x`, which
        // must stay in one piece.
        Event::Start(Tag::Strong | Tag::Emphasis | Tag::Strikethrough)
        | Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough) => {
            if !markup.starts_with('_') {
                prose.push(' ');
            }
        }
        _ => {
            if !prose.is_empty() && !prose.ends_with('\n') {
                prose.push('\n');
            }
        }
    }
}
