//! Writes tokens in a form that is the same before and after a formatter has run.

use std::collections::HashSet;
use std::ops::Range;

use super::language::Language;
use super::tokens::{Kind, Source};

const MAX_PATTERN_TOKENS: usize = 40;

pub fn normalize(source: &Source, range: Range<usize>) -> String {
    let mut words: Vec<String> = Vec::new();
    let mut dropped = HashSet::new();
    let mut indents = Vec::new();
    let mut group_end = 0;
    for index in range.clone() {
        // In Python, how deep a statement is decides whether it runs.
        if source.language == Language::Python && index >= group_end {
            group_end = source.next(index);
            if source.starts_line(index) || index == range.start {
                let indent = source.indent(index).len();
                indents.truncate(indents.partition_point(|&outer| outer < indent));
                indents.push(indent);
                words.push(format!("\n{}", indents.len()));
            }
        }
        if is_optional_bracket(source, index) {
            dropped.insert(source.next(index) - 1);
            continue;
        }
        if is_tuple_of_one(source, index) {
            words.push("tuple".into());
        }
        let text = source.at(index);
        let is_optional_comma = text == ","
            && (matches!(source.at(index + 1), ")" | "]" | "}" | ">" | "{")
                || source.before(index) == "}"
                || source.language == Language::Rust && ends_arm(source, index));
        if is_optional_comma || text == ";" || source.is(index, Kind::Doc) || dropped.remove(&index)
        {
            continue;
        }
        if source.is(index, Kind::String) {
            words.push(normalize_string(source.language, text));
        } else {
            words.push(text.into());
        }
    }
    words.join(" ")
}

/// Whether a `match` arm follows this comma, which rustfmt drops when it puts braces before it.
fn ends_arm(source: &Source, comma: usize) -> bool {
    let pattern = source.siblings(comma + 1..source.tokens.len());
    for index in pattern.take(MAX_PATTERN_TOKENS) {
        if matches!(source.at(index), "," | ";" | ")" | "]" | "}" | "=") {
            return source.reads(index, &["=", ">"]);
        }
    }
    false
}

/// Whether this opens a pair of brackets that formatters add and remove as lines wrap.
fn is_optional_bracket(source: &Source, index: usize) -> bool {
    let before = source.before(index);
    let after = source.next(index);
    match (source.language, source.at(index)) {
        (Language::Rust, "{") => {
            before == "|" || source.reads(index.saturating_sub(2), &["=", ">"])
        }
        (Language::JavaScript, "(") if source.reads(after, &["=", ">"]) => true,
        (Language::Python | Language::JavaScript, "(") => {
            let starts_value = matches!(before, "assert" | "return" | "=" | "," | "if" | "in");
            let ends_value =
                source.starts_line(after) || matches!(source.at(after), "," | ":" | ";");
            let inside = source.inside(index);
            starts_value
                && ends_value
                && !inside.is_empty()
                && source.find(inside, &[","]).is_none()
        }
        _ => false,
    }
}

/// `(1,)` is not `(1)`, although `f(1,)` is `f(1)`.
fn is_tuple_of_one(source: &Source, index: usize) -> bool {
    if source.at(index) != "(" || !matches!(source.before(index), "=" | "," | "(" | "[") {
        return false;
    }
    let inside = source.inside(index);
    source.find(inside.clone(), &[","]) == Some(inside.end - 1)
}

/// A string's text, without its quotes and the backslashes that only the kind of quote needs.
pub fn unquote(literal: &str) -> String {
    let is_triple = literal.starts_with("\"\"\"") || literal.starts_with("'''");
    let width = if is_triple { 3 } else { 1 };
    let content = literal.get(width..literal.len().saturating_sub(width));
    content
        .unwrap_or(literal)
        .replace("\\'", "'")
        .replace("\\\"", "\"")
}

fn normalize_string(language: Language, literal: &str) -> String {
    let keeps_quotes = language == Language::Rust || literal.starts_with('/');
    let content: String = if keeps_quotes {
        literal.into()
    } else {
        unquote(literal)
    };
    let content = join_continued_lines(language, &content);
    // A string of several lines moves sideways with the code around it.
    let (first, rest) = content.split_once('\n').unwrap_or((&content, ""));
    let ending = if content.contains('\n') { "\n" } else { "" };
    format!("\"{}{ending}{}\"", first, dedent(rest))
}

/// In Rust, a backslash at the end of a line hides the line end and the blanks after it.
fn join_continued_lines(language: Language, content: &str) -> String {
    let content = content.replace("\r\n", "\n");
    if language != Language::Rust || !content.starts_with('"') {
        return content;
    }
    content.split("\\\n").map(str::trim_start).collect()
}

/// `text` without the indentation that all its lines share.
pub fn dedent(text: &str) -> String {
    let filled = text.lines().filter(|line| !line.trim().is_empty());
    let indents = filled.map(|line| line.len() - line.trim_start_matches([' ', '\t']).len());
    let shared = indents.min().unwrap_or(text.len());
    let mut lines = Vec::new();
    for line in text.split('\n') {
        let is_blank = line.trim().is_empty();
        lines.push(if is_blank {
            ""
        } else {
            line[shared..].trim_end_matches('\r')
        });
    }
    lines.join("\n")
}
