//! Finds the part of a model's output that is meant for people, by removing its reasoning and the
//! marker with which it passes.

/// What a bot replies when it has nothing to say.
pub const PASS: &str = "(pass)";
const PASS_MARKERS: [&str; 2] = [PASS, "（pass）"];
const REASONING_TAGS: [(&str, &str); 2] = [("<think>", "</think>"), ("<thinking>", "</thinking>")];
const MIN_FENCE_CHARS: usize = 3;

/// What a finished output says, or `None` for a pass.
pub fn from_complete(output: &str) -> Option<String> {
    strip_pass_marker(&strip_reasoning(output, false))
}

/// What is safe to show of an output that is still growing.
pub fn from_partial(output: &str) -> Option<String> {
    let text = strip_reasoning(output, true);
    strip_pass_marker(strip_unfinished_markup(&text))
}

/// Whether reasoning ends in `output` without having been opened there.
pub fn has_bare_closing_tag(output: &str) -> bool {
    for (open, close) in REASONING_TAGS {
        if let Some((before, _)) = output.split_once(close)
            && !before.contains(open)
            && !before.ends_with('`')
        {
            return true;
        }
    }
    false
}

/// Holds back the longest ending of `text` that may yet grow into a tag or a pass marker.
fn strip_unfinished_markup(text: &str) -> &str {
    let tags = REASONING_TAGS
        .into_iter()
        .flat_map(|(open, close)| [open, close]);
    let mut shortest = text;
    for markup in PASS_MARKERS.into_iter().chain(tags) {
        for (end, _) in markup.char_indices().skip(1) {
            if let Some(beginning) = markup.get(..end)
                && let Some(rest) = strip_suffix_ignoring_case(text, beginning)
                && rest.len() < shortest.len()
            {
                shortest = rest;
            }
        }
    }
    shortest
}

fn strip_suffix_ignoring_case<'a>(text: &'a str, suffix: &str) -> Option<&'a str> {
    let suffix_start = text.len().checked_sub(suffix.len())?;
    let (rest, end) = text.split_at_checked(suffix_start)?;
    end.eq_ignore_ascii_case(suffix).then_some(rest)
}

/// Removes a pass marker from the first line and from the end. Returns `None` if nothing is left.
fn strip_pass_marker(text: &str) -> Option<String> {
    let mut text = text.trim();
    if let Some((first_line, rest)) = text.split_once('\n')
        && is_pass_marker(first_line)
    {
        text = rest.trim_start();
    }

    let (earlier_lines, last_line) = text.rsplit_once('\n').unwrap_or(("", text));
    let before_final_marker = PASS_MARKERS
        .iter()
        .find_map(|marker| strip_suffix_ignoring_case(text, marker));
    if is_pass_marker(last_line) {
        text = earlier_lines;
    } else if let Some(rest) = before_final_marker {
        // A marker that occurs earlier too is part of the text, as in a list of test results.
        if !rest.to_lowercase().contains(PASS) {
            text = rest;
        }
    }

    let text = text.trim();
    if text.is_empty() {
        return None;
    }
    Some(text.to_owned())
}

/// Whether `line` is a pass marker, apart from emphasis and full stops.
fn is_pass_marker(line: &str) -> bool {
    let bare = line.trim_matches(|c: char| c.is_whitespace() || "*_`.。".contains(c));
    PASS_MARKERS
        .iter()
        .any(|marker| marker.eq_ignore_ascii_case(bare))
}

/// Removes reasoning, but leaves tags that are quoted as code. It scans once from the left, since
/// reasoning may hold stray backticks that would mislead a Markdown parser.
fn strip_reasoning(output: &str, is_partial: bool) -> String {
    let mut visible = String::new();
    let mut rest = output;
    let mut has_reasoned = false;

    while let Some(index) = rest.find(['<', '`', '~']) {
        let (plain, markup) = rest.split_at(index);
        visible.push_str(plain);
        let unindented = visible.trim_end_matches([' ', '\t']);
        let starts_line = unindented.is_empty() || unindented.ends_with('\n');

        if let Some((inside, close)) = strip_opening_tag(markup) {
            if let Some((_, after)) = inside.split_once(close) {
                rest = after;
                has_reasoned = true;
                continue;
            }
            // In a finished output, an unclosed tag within a line is only being talked about.
            if starts_line || is_partial {
                return visible;
            }
        } else if !has_reasoned && let Some(after) = strip_closing_tag(markup) {
            // Some servers put the opening tag in the prompt, so only the closing one arrives.
            visible.clear();
            rest = after;
            has_reasoned = true;
            continue;
        }

        rest = skip_literal(markup, starts_line);
        visible.push_str(markup.strip_suffix(rest).unwrap_or_default());
    }
    visible + rest
}

/// If `text` starts with an opening tag, returns what follows it and the tag that would close it.
fn strip_opening_tag(text: &str) -> Option<(&str, &'static str)> {
    for (open, close) in REASONING_TAGS {
        if let Some(inside) = text.strip_prefix(open) {
            return Some((inside, close));
        }
    }
    None
}

fn strip_closing_tag(text: &str) -> Option<&str> {
    REASONING_TAGS
        .iter()
        .find_map(|(_, close)| text.strip_prefix(close))
}

/// Skips one code span or fenced block, or else only the marks that `text` starts with.
fn skip_literal(text: &str, starts_line: bool) -> &str {
    if let Some(after) = text.strip_prefix('<') {
        return after;
    }
    let Some(mark) = text.chars().next() else {
        return text;
    };
    let inside = text.trim_start_matches(mark);
    let fence = text.strip_suffix(inside).unwrap_or_default();
    let closed = inside.split_once(fence);

    if starts_line && fence.len() >= MIN_FENCE_CHARS {
        // A block that is never closed runs to the end.
        return closed.map_or("", |(_, after)| after);
    }
    match closed {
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
        for (output, expected) in cases {
            assert_eq!(from_complete(output).as_deref(), expected, "{output:?}");
        }
    }

    #[test]
    fn text_that_only_mentions_a_tag_or_the_marker_is_kept() {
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
            assert_eq!(from_complete(output).as_deref(), Some(output));
        }
    }

    #[test]
    fn a_partial_output_never_shows_part_of_a_tag_or_marker() {
        for (output, expected) in [
            ("<think>计划</think> (pass)", ""),
            ("<think>x</think>好的 <think>y</think>(pass)", "好的"),
        ] {
            for (end, _) in output.char_indices() {
                let shown = from_partial(output.get(..end).unwrap()).unwrap_or_default();
                assert!(expected.starts_with(&shown), "{shown:?} showed");
            }
        }
    }
}
