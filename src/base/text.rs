//! Shortening text by characters, so that no cut falls inside one.

/// At most `most` characters from the start, the last being `…` if anything was left out.
pub fn head(text: &str, most: usize) -> String {
    if text.chars().nth(most).is_none() {
        return text.to_owned();
    }
    text.chars()
        .take(most.saturating_sub(1))
        .chain(['…'])
        .take(most)
        .collect()
}

/// About `most` characters from both ends, with a note of how many are left out between them.
pub fn ends(text: &str, most: usize) -> String {
    let Some(left_out) = text
        .chars()
        .count()
        .checked_sub(most)
        .filter(|over| *over > 0)
    else {
        return text.into();
    };
    let (start, end) = (
        text.chars().take(most / 2),
        text.chars().skip(most / 2 + left_out),
    );
    format!(
        "{}\n[{left_out} characters left out]\n{}",
        start.collect::<String>(),
        end.collect::<String>()
    )
}

/// Adds `more`, and keeps the last `most` bytes.
pub fn keep_tail(kept: &mut Vec<u8>, more: &[u8], most: usize) {
    kept.extend(more);
    kept.drain(..kept.len().saturating_sub(most));
}

/// A list in Markdown.
pub fn bullets(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items
        .into_iter()
        .map(|item| format!("- {}\n", item.as_ref().trim().replace('\n', "\n  ")))
        .collect()
}

/// Without the control characters that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && !"\n\t".contains(c), "?")
}

/// The candidate that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&typed.to_lowercase(), name), name));
    scored
        .filter(|(score, _)| *score > 0.85)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_limit_cuts_between_characters() {
        let cuts: Vec<_> = (0..=8).map(|most| head("修复登录超时🙂", most)).collect();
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
    fn the_middle_goes_first() {
        assert_eq!(
            [ends("修复登录超时🙂", 4), ends("修复", 2)],
            ["修复\n[3 characters left out]\n时🙂", "修复"]
        );
    }

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(
            nearest("max_round", ["max_rounds", "max_messages"]),
            Some("max_rounds")
        );
        assert_eq!(nearest("colour", ["chat", "bots"]), None);
    }
}
