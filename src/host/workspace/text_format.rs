//! Keeps what a model cannot see of a file that it rewrites: its line endings and its byte-order
//! mark.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

pub const BYTE_ORDER_MARK: char = '\u{feff}';
/// After this, fewer of the unchanged lines are recognised.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

pub fn is_mostly_crlf(text: &str) -> bool {
    text.matches("\r\n").count() * 2 > text.matches('\n').count()
}

/// `new` in the format of `old`. An unchanged line keeps its own ending, and any other gets the
/// file's usual one. Line endings that `new` spells out are taken to be meant.
pub fn like(old: &str, new: &str) -> String {
    let mut text = String::new();
    if old.starts_with(BYTE_ORDER_MARK) || new.starts_with(BYTE_ORDER_MARK) {
        text.push(BYTE_ORDER_MARK);
    }
    let old = old.strip_prefix(BYTE_ORDER_MARK).unwrap_or(old);
    let new = new.strip_prefix(BYTE_ORDER_MARK).unwrap_or(new);
    if !old.contains("\r\n") || new.contains("\r\n") {
        return text + new;
    }

    let usual_ending = if is_mostly_crlf(old) { "\r\n" } else { "\n" };
    let old_lines: Vec<_> = old.split_inclusive('\n').collect();
    let old_with_lf = old.replace("\r\n", "\n");
    let before: Vec<_> = old_with_lf.split_inclusive('\n').collect();
    let after: Vec<_> = new.split_inclusive('\n').collect();
    let diff = TextDiff::configure()
        .timeout(DIFF_TIMEOUT)
        .diff_slices(&before, &after);
    for change in diff.iter_all_changes() {
        match (change.tag(), change.old_index()) {
            (ChangeTag::Equal, Some(index)) => text += old_lines[index],
            (ChangeTag::Insert, _) => text += &change.value().replace('\n', usual_ending),
            _ => {}
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewrite_changes_only_the_lines_that_differ() {
        let cases = [
            ("a\nb\n", "a\nc\n", "a\nc\n"),
            ("\u{feff}a\r\nb\r\n", "x\nb\nc", "\u{feff}x\r\nb\r\nc"),
            ("\u{feff}a\n", "\u{feff}b\n", "\u{feff}b\n"),
            ("a\r\nb\nc\r\n", "a\nb\nx\nc\n", "a\r\nb\nx\r\nc\r\n"),
            ("a\r\nb\nc\n", "a\nx\nc\n", "a\r\nx\nc\n"),
            ("a\rb\r\n", "a\rb\nc\n", "a\rb\r\nc\r\n"),
            ("a\n", "a\r\n", "a\r\n"),
        ];
        for (old, new, expected) in cases {
            assert_eq!(like(old, new), expected, "{old:?}");
        }
    }
}
