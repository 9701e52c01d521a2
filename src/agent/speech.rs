//! The part of a model's output that is meant for people: no reasoning, and no pass marker. Pure.

pub const PASS: &str = "(pass)";
const MARKERS: [&str; 2] = [PASS, "（pass）"];
const REASONING_TAGS: [(&str, &str); 2] = [("<think>", "</think>"), ("<thinking>", "</thinking>")];

/// What a finished output says, or `None` for a pass.
pub fn of_whole(output: &str) -> Option<String> {
    without_marker(&without_reasoning(output, false))
}

/// What is safe to show of an output that is still growing.
pub fn so_far(output: &str) -> Option<String> {
    let text = without_reasoning(output, true);
    // An ending that may yet become a tag or the marker is held back.
    let words = MARKERS.iter().chain(
        REASONING_TAGS
            .iter()
            .flat_map(|(open, close)| [open, close]),
    );
    let beginnings = words.flat_map(|word| {
        word.char_indices()
            .skip(1)
            .filter_map(|(end, _)| word.get(..end))
    });
    let certain = beginnings
        .filter_map(|beginning| strip_ending(&text, beginning))
        .min_by_key(|rest| rest.len());
    without_marker(certain.unwrap_or(&text))
}

/// Whether reasoning ends in `output` without having been opened there.
pub fn has_bare_closing_tag(output: &str) -> bool {
    let whole = |(open, close): &(&str, &str)| {
        output
            .split_once(close)
            .is_some_and(|(before, _)| !before.contains(open) && !before.ends_with('`'))
    };
    REASONING_TAGS.iter().any(whole)
}

fn strip_ending<'a>(text: &'a str, ending: &str) -> Option<&'a str> {
    let (rest, end) = text.split_at_checked(text.len().checked_sub(ending.len())?)?;
    end.eq_ignore_ascii_case(ending).then_some(rest)
}

fn without_marker(text: &str) -> Option<String> {
    let is_marker = |line: &str| {
        let bare = line.trim_matches(|c: char| c.is_whitespace() || "*_`.。".contains(c));
        MARKERS
            .iter()
            .any(|marker| marker.eq_ignore_ascii_case(bare))
    };
    let mut text = text.trim();
    if let Some((_, rest)) = text.split_once('\n').filter(|(first, _)| is_marker(first)) {
        text = rest.trim_start();
    }
    let (before, last) = text.rsplit_once('\n').unwrap_or(("", text));
    if is_marker(last) {
        text = before;
    } else if let Some(rest) = MARKERS.iter().find_map(|marker| strip_ending(text, marker)) {
        // One that occurs earlier too is part of the text, as in a list of test results.
        text = if rest.to_lowercase().contains(PASS) {
            text
        } else {
            rest
        };
    }
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

/// Scans once from the left, since reasoning may hold stray backticks that would mislead a Markdown
/// parser.
fn without_reasoning(output: &str, growing: bool) -> String {
    let (mut said, mut rest, mut has_reasoned) = (String::new(), output, false);
    while let Some((before, from)) = rest
        .find(['<', '`', '~'])
        .and_then(|at| rest.split_at_checked(at))
    {
        said.push_str(before);
        let starts_line = said
            .trim_end_matches([' ', '\t'])
            .chars()
            .next_back()
            .is_none_or(|c| c == '\n');
        let opened = REASONING_TAGS
            .iter()
            .find_map(|(open, close)| Some((from.strip_prefix(open)?, close)));
        let closed = REASONING_TAGS
            .iter()
            .find_map(|(_, close)| from.strip_prefix(close));
        match (
            opened.map(|(inside, close)| inside.split_once(close)),
            closed,
        ) {
            (Some(Some((_, after))), _) => (rest, has_reasoned) = (after, true),
            (Some(None), _) if starts_line || growing => return said,
            // Some servers put the opening tag in the prompt, so only the closing one arrives.
            (None, Some(after)) if !has_reasoned => {
                (said, rest, has_reasoned) = (String::new(), after, true)
            }
            _ => {
                rest = after_literal(from, starts_line);
                said.push_str(from.strip_suffix(rest).unwrap_or_default());
            }
        }
    }
    said + rest
}

/// Skips one code span or fenced block, or else the marks that `text` starts with.
fn after_literal(text: &str, starts_line: bool) -> &str {
    let Some(mark) = text.chars().next().filter(|mark| *mark != '<') else {
        return text.strip_prefix('<').unwrap_or("");
    };
    let inside = text.trim_start_matches(mark);
    let fence = text.strip_suffix(inside).unwrap_or_default();
    match inside.split_once(fence) {
        found if starts_line && fence.len() >= 3 => found.map_or("", |(_, after)| after),
        Some((code, after)) if mark == '`' && !code.contains('\n') => after,
        _ => inside,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasoning_and_the_marker_never_show() {
        let cases = [
            (" (Pass).\n", None),
            ("**（pass）**", None),
            ("<think>plan</think>\n(pass)", None),
            ("<think>never closed @b_coder", None),
            ("", None),
            ("<think>a ` tick</think>answer", Some("answer")),
            ("one<thinking>plan</thinking> two", Some("one two")),
            ("answer\n<think>never closed", Some("answer")),
            ("plan</think>answer", Some("answer")),
            ("Yes, ship it.\n\n(pass)", Some("Yes, ship it.")),
            ("可以发布。(pass)", Some("可以发布。")),
            (
                "(pass)\nOn second thoughts, no.",
                Some("On second thoughts, no."),
            ),
        ];
        for (output, speech) in cases {
            assert_eq!(of_whole(output).as_deref(), speech, "{output:?}");
        }
    }

    #[test]
    fn talk_about_them_is_left_whole() {
        let outputs = [
            "pass",
            "A bot stays silent by writing (pass).",
            "Write `(pass)`",
            "login (pass)\nlogout (pass)",
            "Strip `<think>plan</think>` first, in 3~5 lines",
            "```\n<think>plan</think>\n```\ndone",
            "Models open with <think> and go on.",
        ];
        for output in outputs {
            assert_eq!(of_whole(output).as_deref(), Some(output));
        }
    }

    #[test]
    fn no_moment_of_a_stream_shows_a_fragment() {
        for (output, speech) in [
            ("<think>计划</think> (pass)", ""),
            ("<think>x</think>好的 <think>y</think>(pass)", "好的"),
        ] {
            for (end, _) in output.char_indices() {
                let shown = so_far(output.get(..end).unwrap()).unwrap_or_default();
                assert!(speech.starts_with(&shown), "{shown:?} showed");
            }
        }
    }
}
