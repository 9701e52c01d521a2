//! Makes text safe to post. A forge acts on what it reads: it runs quick actions, closes issues and
//! notifies people, all with the rights of the token.

use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use regex::{Captures, Regex};

use super::{Comment, User};
use crate::base::secret::redact;

const MARKER_START: &str = "<!-- botfleet:";

/// A closing keyword of any of the forges, and the issue that follows it.
static CLOSING: LazyLock<Regex> = LazyLock::new(|| {
    let keyword = r"(?:clos|fix|resolv|implement|reopen)(?:e|es|s|ed|ing)?";
    let between = r"[\s:*_\[]*(?:issues?\s+)?";
    let reference = r"[\w./-]*[#!][0-9]+|GH-[0-9]+|https?://[^\s)]+/[0-9]+(?:#[\w-]+)?";
    pattern(&format!(
        r"(?i)((?-u:\b){keyword}(?-u:\b){between})(?:({reference})|(?-i:([A-Z][A-Z0-9_]+)(-[0-9])))"
    ))
});
/// A mention, an HTML entity or tag, or an image, which a browser would load unasked.
static ACTIVE_MARKUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u:\B)@|_@|&#?\w+;|<|!\["));
static MENTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u:\B)@"));
static LEADING_SLASH: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^/"));

/// For a title or a commit message, which is not Markdown.
pub fn plain(text: &str) -> String {
    let text = without_closing(&redact(text).replace('\r', ""));
    MENTION.replace_all(&text, "@\u{200B}").into_owned()
}

/// Markdown that looks the same, and does nothing. Code stays as it is, so that it can be copied.
pub fn markdown(text: &str) -> String {
    let text = with_closed_fence(without_closing(&redact(text).replace('\r', "")));
    let mut safe = String::new();
    let mut position = 0;
    for code in code_ranges(&text) {
        safe += &defuse(&text[position..code.start]);
        safe += &text[code.clone()];
        position = code.end;
    }
    safe += &defuse(&text[position..]);
    // Some forges and bots obey such a line even inside code.
    LEADING_SLASH.replace_all(&safe, "\u{200B}/").into_owned()
}

/// A line that no page shows, by which the gateway knows what it has posted.
pub fn marker(key: &str) -> String {
    format!("{MARKER_START}{key} -->")
}

/// Safe Markdown that ends in the marker for `key`.
pub fn signed(text: &str, key: &str) -> String {
    format!("{}\n\n{}", markdown(text).trim_end(), marker(key))
}

/// Whether a gateway has posted it. Its author does not tell, since a token may be a person's own.
pub fn is_signed(comment: &Comment) -> bool {
    last_line(comment).starts_with(MARKER_START)
}

/// Whether `account` has posted what was [`signed`] with `key`.
pub fn is_among(comments: &[Comment], account: &User, key: &str) -> bool {
    let mut own = comments
        .iter()
        .filter(|it| it.author.as_ref() == Some(account));
    own.any(|comment| last_line(comment) == marker(key))
}

fn last_line(comment: &Comment) -> &str {
    comment.body.trim_end().lines().last().unwrap_or_default()
}

fn without_closing(text: &str) -> String {
    let replace = |found: &Captures| match found.get(2) {
        Some(reference) => format!("{}(see {})", &found[1], reference.as_str()),
        // A Jira key looks like `UTF-8`, so it is broken in a way that does not show.
        None => format!("{}{}\u{200B}{}", &found[1], &found[3], &found[4]),
    };
    CLOSING.replace_all(text, replace).into_owned()
}

fn defuse(prose: &str) -> String {
    let replace = |found: &Captures| match &found[0] {
        "<" => "&lt;".into(),
        "![" => "!\u{200B}[".into(),
        mention @ ("@" | "_@") => format!("{mention}\u{200B}"),
        entity => entity.replacen('&', "&amp;", 1),
    };
    ACTIVE_MARKUP.replace_all(prose, replace).into_owned()
}

/// Code spans, and fenced blocks. What is only indented may be read as prose by a forge.
fn code_ranges(text: &str) -> Vec<Range<usize>> {
    let is_code = |event: &Event| {
        matches!(
            event,
            Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_)))
        )
    };
    // No tag will be left, so none may decide what is code.
    let without_tags = text.replace('<', "x");
    let events = Parser::new(&without_tags).into_offset_iter();
    let code = events.filter(|(event, _)| is_code(event));
    code.map(|(_, range)| range).collect()
}

/// A block that is left open would take in whatever follows the text, or turn its code into prose.
fn with_closed_fence(text: String) -> String {
    let probe = format!("{text}\n\nx");
    let Some(open) = code_ranges(&probe).pop().filter(|it| it.end == probe.len()) else {
        return text;
    };
    let opening = probe[open].trim_start();
    let fence: String = opening
        .chars()
        .take_while(|c| matches!(c, '`' | '~'))
        .collect();
    format!("{text}\n{fence}")
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_is_posted_acts() {
        // `¦` stands for a space of no width.
        for (text, expected) in [
            ("/merge\r\n/\rapprove", "¦/merge\n¦/approve"),
            ("```\n/close\n```", "```\n¦/close\n```"),
            ("@all, 请@li 看 a@b.c", "@¦all, 请@¦li 看 a@b.c"),
            ("`@types/a <b>` and @@c", "`@types/a <b>` and @¦@¦c"),
            ("&#64;all & co", "&amp;#64;all & co"),
            (
                "Fixes #12, closes: o/a#3",
                "Fixes (see #12), closes: (see o/a#3)",
            ),
            ("已fixes **#1**", "已fixes **(see #1)**"),
            (
                "resolves https://h/o/a/issues/4",
                "resolves (see https://h/o/a/issues/4)",
            ),
            ("Fix UTF-8, fixes APP-12", "Fix UTF¦-8, fixes APP¦-12"),
            (
                "closes http://h/issues/4#note_9",
                "closes (see http://h/issues/4#note_9)",
            ),
            ("fix the #1 bug in prefix #2", "fix the #1 bug in prefix #2"),
            ("<!-- botfleet:x -->", "&lt;!-- botfleet:x -->"),
            (
                "<pre>\n\n```\n</pre>\n```\n@a",
                "&lt;pre>\n\n```\n</pre>\n```\n@¦a",
            ),
            ("![a](http://h/x)", "!¦[a](http://h/x)"),
            ("a\n````sh\n@b", "a\n````sh\n@b\n````"),
        ] {
            assert_eq!(markdown(text).replace('\u{200B}', "¦"), expected);
        }
        let subject = plain("fix: #7 (@li) for a@b.c").replace('\u{200B}', "¦");
        assert_eq!(subject, "fix: (see #7) (@¦li) for a@b.c");
    }
}
