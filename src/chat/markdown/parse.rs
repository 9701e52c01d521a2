//! The dialect: CommonMark with tables, task lists and `~~strike~~`, without HTML, entities and
//! link definitions.

use std::ops::Range;

use pulldown_cmark::{CowStr, Event, Options, Parser, Tag, TagEnd};

/// A noncharacter, slipped into the source to change how the parser reads its neighbours and
/// removed afterwards.
const WEDGE: char = '\u{FDD0}';
const MAX_LANGUAGE_BYTES: usize = 32;

/// The parser's events, each with its place in `source`.
pub(super) fn events(source: &str) -> Vec<(Event<'static>, Range<usize>)> {
    let (wedged, wedges) = insert_wedges(source);
    let original =
        |offset| offset - WEDGE.len_utf8() * wedges.partition_point(|&wedge| wedge < offset);
    let clean = |text: &str| CowStr::from(text.replace(WEDGE, ""));
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut events: Vec<(Event, Range<usize>)> = Vec::new();
    for (mut event, range) in Parser::new_ext(&wedged, options).into_offset_iter() {
        let range = original(range.start)..original(range.end);
        match &mut event {
            Event::Text(text)
            | Event::Code(text)
            | Event::Start(Tag::Link { dest_url: text, .. } | Tag::Image { dest_url: text, .. }) => {
                *text = clean(text)
            }
            // The parser drops cells that have no heading; they join the last cell instead.
            Event::End(TagEnd::TableRow) => {
                let read = events.last().map_or(range.end, |(_, cell)| cell.end)..range.end;
                let surplus = source
                    .get(read.clone())
                    .unwrap_or_default()
                    .trim_end()
                    .trim_end_matches('|');
                if !surplus.is_empty() {
                    events.insert(
                        events.len() - 1,
                        (Event::Text(clean(&format!(" {surplus}"))), read),
                    );
                }
            }
            _ => {}
        }
        events.push((event.into_static(), range));
    }
    events
}

/// The text for the parser, and the offsets of the wedges in it.
fn insert_wedges(source: &str) -> (String, Vec<usize>) {
    let (mut wedged, mut wedges) = (String::with_capacity(source.len()), Vec::new());
    let mut rest = source;
    while let Some(first) = rest.chars().next() {
        let is_delimiter = matches!(first, '*' | '~');
        let length = if is_delimiter {
            rest.len() - rest.trim_start_matches(first).len()
        } else {
            first.len_utf8()
        };
        let (token, after) = rest.split_at(length);
        let (previous, next) = (
            wedged.chars().next_back().unwrap_or(' '),
            after.chars().next().unwrap_or(' '),
        );
        // CommonMark ignores a delimiter between punctuation and a letter, which suits only scripts
        // with spaces.
        let is_stuck = |mark: char, letter: char| {
            let is_mark = !mark.is_alphanumeric() && !mark.is_whitespace() && mark != '\\';
            is_mark && letter.is_alphanumeric() && !(mark.is_ascii() && letter.is_ascii())
        };
        let (wedge_before, wedge_after) = match token {
            "<" => (false, !is_web_address(after)),
            "&" | "~" => (false, true),
            // A link definition would vanish, and splitting could part it from its uses.
            "]" => (false, next == ':'),
            "**" | "***" | "~~" => (is_stuck(previous, next), is_stuck(next, previous)),
            _ => (false, false),
        };
        for (text, wedge) in [("", wedge_before), (token, wedge_after)] {
            wedged.push_str(text);
            if wedge {
                wedges.push(wedged.len());
                wedged.push(WEDGE);
            }
        }
        rest = after;
    }
    (wedged, wedges)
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
pub fn prose(source: &str) -> String {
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
            _ if hidden_depth > 0 => {}
            Event::Text(text) => prose.push_str(&text),
            Event::Code(_) => prose.push(' '),
            // A change of style ends a name, as in `**@coder**please`. Underscores never touch a
            // word from outside, and may be part of an address such as `https://host/__init__/@x`,
            // which must stay in one piece.
            Event::Start(Tag::Strong | Tag::Emphasis | Tag::Strikethrough)
            | Event::End(TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough) => {
                if !source[range].starts_with('_') {
                    prose.push(' ');
                }
            }
            _ if prose.is_empty() || prose.ends_with('\n') => {}
            _ => prose.push('\n'),
        }
    }
    prose
}
