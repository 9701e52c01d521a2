//! Finds the part of a model's output that is meant for people, by removing its markup and the
//! marker with which it passes.

use serde_json::Value;

use crate::model::markup;

/// What a bot replies when it has nothing to say.
pub const PASS: &str = "(pass)";
const PASS_MARKERS: [&str; 2] = [PASS, "（pass）"];

/// What a finished output says, or `None` for a pass.
pub fn from_complete(output: &str) -> Option<String> {
    strip_pass_marker(&markup::read(output).speech)
}

/// What is safe to show of an output that is still growing.
pub fn from_partial(output: &str) -> Option<String> {
    let speech = markup::read_partial(output).speech;
    let may_be_a_call = without_fence(&speech).starts_with('{');
    if may_be_a_call {
        return None;
    }
    strip_pass_marker(strip_unfinished_marker(&speech))
}

/// Whether the model wrote a tool call as text: in a server's markup, or as nothing but JSON.
pub fn is_written_call(output: &str, is_tool: impl Fn(&str) -> bool) -> bool {
    let reading = markup::read(output);
    let json: Value = serde_json::from_str(without_fence(&reading.speech)).unwrap_or_default();
    let call = json.get(0).unwrap_or(&json);
    let has_arguments = call.get("arguments").or(call.get("parameters")).is_some();
    reading.has_written_call || (has_arguments && call["name"].as_str().is_some_and(is_tool))
}

fn without_fence(text: &str) -> &str {
    let text = text.trim().trim_matches('`');
    text.trim_start_matches("json").trim()
}

/// Holds back an ending of `text` that may yet grow into a pass marker.
fn strip_unfinished_marker(text: &str) -> &str {
    for marker in PASS_MARKERS {
        for (end, _) in marker.char_indices().skip(1) {
            if let Some(beginning) = marker.get(..end)
                && let Some(rest) = strip_suffix_ignoring_case(text, beginning)
            {
                return rest;
            }
        }
    }
    text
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
    fn text_that_only_mentions_the_marker_is_kept() {
        let outputs = [
            "pass",
            "A bot stays silent by writing (pass).",
            "Write `(pass)`",
            "login (pass)\nlogout (pass)",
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

    #[test]
    fn bare_json_is_a_call_only_if_it_names_a_tool() {
        let cases = [
            (r#"{"name": "terminal", "arguments": {}}"#, true),
            (
                "```json\n[{\"name\": \"terminal\", \"parameters\": {}}]\n```",
                true,
            ),
            (r#"{"name": "Li", "arguments": {}}"#, false),
            (r#"{"name": "terminal"}"#, false),
            (r#"It takes {"name": "terminal", "arguments": {}}"#, false),
        ];
        for (output, expected) in cases {
            let is_call = is_written_call(output, |name| name == "terminal");
            assert_eq!(is_call, expected, "{output}");
        }
    }
}
