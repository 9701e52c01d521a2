//! Helpers for text. Limits count characters, so that no cut falls inside one.

mod error_lines;
mod output;

pub use self::output::{ShortOutput, truncate_output};

/// How alike two names must be for one to be suggested for the other, from 0 to 1.
const MIN_SIMILARITY: f64 = 0.85;

/// At most `max_chars` characters from the start, the last being `…` if anything was left out.
pub fn truncate_end(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    text.chars()
        .take(max_chars.saturating_sub(1))
        .chain(['…'])
        .take(max_chars)
        .collect()
}

/// About `max_chars` characters from both ends, with a note of how many are left out between them.
pub fn truncate_middle(text: &str, max_chars: usize) -> String {
    let left_out = text.chars().count().saturating_sub(max_chars);
    if left_out == 0 {
        return text.into();
    }
    let start: String = text.chars().take(max_chars / 2).collect();
    let end: String = text.chars().skip(max_chars / 2 + left_out).collect();
    format!("{start}\n[{left_out} characters left out]\n{end}")
}

/// Appends `bytes` to `buffer`, and keeps only its last `max_bytes`.
pub fn append_keeping_tail(buffer: &mut Vec<u8>, bytes: &[u8], max_bytes: usize) {
    buffer.extend(bytes);
    buffer.drain(..buffer.len().saturating_sub(max_bytes));
}

/// Formats `items` as a Markdown list.
pub fn bullet_list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items
        .into_iter()
        .map(|item| format!("- {}\n", item.as_ref().trim().replace('\n', "\n  ")))
        .collect()
}

/// Replaces the control characters that a terminal would obey with `?`.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !"\n\t".contains(c), "?")
}

/// The candidate of which `typed` is most likely a misspelling.
pub fn closest_match<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    candidates
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&typed, name), name))
        .filter(|(score, _)| *score > MIN_SIMILARITY)
        .max_by(|(left, _), (right, _)| left.total_cmp(right))
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_limit_cuts_between_characters() {
        let cuts: Vec<_> = (0..=8)
            .map(|max_chars| truncate_end("修复登录超时🙂", max_chars))
            .collect();
        let whole = "修复登录超时🙂";
        assert_eq!(
            cuts,
            [
                "",
                "…",
                "修…",
                "修复…",
                "修复登…",
                "修复登录…",
                "修复登录超…",
                whole,
                whole
            ]
        );
    }

    #[test]
    fn truncating_the_middle_keeps_both_ends() {
        assert_eq!(
            [
                truncate_middle("修复登录超时🙂", 4),
                truncate_middle("修复", 2)
            ],
            ["修复\n[3 characters left out]\n时🙂", "修复"]
        );
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(
            closest_match("max_round", ["max_rounds", "max_messages"]),
            Some("max_rounds")
        );
        assert_eq!(closest_match("colour", ["chat", "bots"]), None);
    }
}
