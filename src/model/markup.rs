//! Tells a model's speech from the markup that servers leave in its text: reasoning, and tool calls
//! that were never parsed.
//!
//! It scans once from the left, since reasoning may hold stray backticks that would mislead a
//! Markdown parser. A tag that is quoted as code is speech.

const REASONING_TAGS: [&str; 10] = [
    "think",
    "thinking",
    "thought",
    "thoughts",
    "reasoning",
    "reflection",
    "scratchpad",
    "reasoning_scratchpad",
    "thinking_process",
    "inner_monologue",
];
const CALL_TAGS: [&str; 10] = [
    "tool_call",
    "tool_calls",
    "tool_use",
    "tool_code",
    "function_call",
    "function_calls",
    "invoke",
    "tool_call_begin",
    "tool_calls_begin",
    "tool_calls_section_begin",
];
/// The marks around reasoning that are no tags with a name.
const LITERAL_PAIRS: [(&str, &str); 5] = [
    ("◁think▷", "◁/think▷"),
    ("[THINK]", "[/THINK]"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
];
const LITERAL_CALL_MARKS: [&str; 4] = [
    "<|channel|>commentary to=",
    "<function=",
    "[TOOL_CALLS]",
    "[TOOL_CALL]",
];
const MARK_STARTS: [char; 3] = ['<', '[', '◁'];
const MAX_TAG_BYTES: usize = 120;
const MIN_FENCE_CHARS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    /// Each holds a name that the two marks of a pair share.
    OpensReasoning(&'static str),
    ClosesReasoning(&'static str),
    OpensCall,
}

/// What a model's text comes to.
#[derive(Default)]
pub struct Reading {
    pub speech: String,
    /// A tool call was written as text. The speech is what came before it.
    pub has_written_call: bool,
    /// Reasoning ended without having been opened, as where the opening tag is in the prompt.
    pub has_bare_closing_tag: bool,
}

pub fn read(output: &str) -> Reading {
    scan(output, false)
}

/// For an output that is still growing. Whatever may yet turn out to be markup is held back.
pub fn read_partial(output: &str) -> Reading {
    scan(output, true)
}

fn scan(output: &str, is_partial: bool) -> Reading {
    let mut reading = Reading::default();
    let mut rest = output;
    let mut has_reasoned = false;

    while let Some(index) = rest.find(|c| MARK_STARTS.contains(&c) || "`~".contains(c)) {
        let (plain, markup) = rest.split_at(index);
        reading.speech.push_str(plain);
        let unindented = reading.speech.trim_end_matches([' ', '\t']);
        let starts_line = unindented.is_empty() || unindented.ends_with('\n');
        let follows_word = !starts_line && reading.speech.ends_with(' ');

        match mark_at(markup) {
            // A mark that stands in a sentence like a word is being talked about.
            Some((Mark::OpensReasoning(_) | Mark::ClosesReasoning(_), after))
                if follows_word && after.starts_with([' ', '.', ',', ')']) => {}
            Some((Mark::OpensReasoning(name), inside)) => {
                if let Some(after) = after_reasoning(inside, name) {
                    rest = after;
                    has_reasoned = true;
                    continue;
                }
                // In a finished output, an unclosed tag within a line is only being talked about.
                if starts_line || is_partial {
                    return reading;
                }
            }
            Some((Mark::ClosesReasoning(name), after)) if !has_reasoned && may_be_bare(name) => {
                reading.speech.clear();
                reading.has_bare_closing_tag = true;
                rest = after;
                has_reasoned = true;
                continue;
            }
            Some((Mark::OpensCall, inside)) if starts_line || is_partial || is_call(inside) => {
                reading.has_written_call = true;
                return reading;
            }
            None if is_partial && may_become_a_mark(markup) => return reading,
            _ => {}
        }

        rest = skip_literal(markup, starts_line);
        let skipped = markup.strip_suffix(rest).unwrap_or_default();
        reading.speech.push_str(skipped);
    }
    reading.speech.push_str(rest);
    reading
}

/// Only these are opened by a chat template. The other names are ordinary in prompts and in XML.
fn may_be_bare(name: &str) -> bool {
    name == "think" || !REASONING_TAGS.contains(&name)
}

fn literal_marks() -> impl Iterator<Item = (&'static str, Mark)> {
    let pairs = LITERAL_PAIRS.into_iter().flat_map(|(opening, closing)| {
        [
            (opening, Mark::OpensReasoning(opening)),
            (closing, Mark::ClosesReasoning(opening)),
        ]
    });
    pairs.chain(LITERAL_CALL_MARKS.map(|literal| (literal, Mark::OpensCall)))
}

/// The mark that `text` starts with, and what follows it.
fn mark_at(text: &str) -> Option<(Mark, &str)> {
    for (literal, mark) in literal_marks() {
        if let Some(after) = text.strip_prefix(literal) {
            return Some((mark, after));
        }
    }

    let inside = text.strip_prefix('<')?;
    let length = inside
        .bytes()
        .take(MAX_TAG_BYTES)
        .position(|byte| byte == b'>')?;
    let (tag, after) = inside.split_at(length);
    let after = after.strip_prefix('>')?;
    let is_closing = tag.starts_with('/');
    // As in `<mm:think>`, `<｜DSML｜invoke name="x">` and `<｜tool▁calls▁begin｜>`.
    let full_name = tag.split(char::is_whitespace).next()?;
    let mut names = full_name.rsplit(['/', ':', '|', '｜']);
    let name = names.find(|name| !name.is_empty())?;
    let name = name.to_lowercase().replace(['▁', '-'], "_");

    let reasoning = REASONING_TAGS.into_iter().find(|tag| *tag == name);
    let mark = match (is_closing, reasoning) {
        (false, Some(name)) => Mark::OpensReasoning(name),
        (true, Some(name)) => Mark::ClosesReasoning(name),
        (false, None) if CALL_TAGS.contains(&name.as_str()) => Mark::OpensCall,
        _ => return None,
    };
    // A path or an address in angle brackets may end in such a name too.
    let is_path = full_name.trim_start_matches('/').contains('/');
    (!is_path).then_some((mark, after))
}

/// What follows the end of the reasoning that `inside` begins with.
fn after_reasoning<'a>(inside: &'a str, name: &'static str) -> Option<&'a str> {
    inside.match_indices(MARK_STARTS).find_map(|(index, _)| {
        let (before, markup) = inside.split_at(index);
        let (mark, after) = mark_at(markup)?;
        let is_quoted = before.ends_with('`') && !before.ends_with("``") && after.starts_with('`');
        (mark == Mark::ClosesReasoning(name) && !is_quoted).then_some(after)
    })
}

/// Whether what follows a call's mark within a line is a call, and not a sentence about the mark.
fn is_call(inside: &str) -> bool {
    let after_name =
        inside.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_.-".contains(c));
    let has_name = inside.starts_with(|c: char| c.is_ascii_alphabetic());
    let arguments = if has_name { after_name } else { inside }.trim_start();
    arguments.starts_with(['{', '<'])
        || arguments.starts_with("[{")
        || (has_name && after_name.starts_with(['>', '[', '(', '\n']))
}

/// Whether `text`, which is the end of the output, is the beginning of a mark.
fn may_become_a_mark(text: &str) -> bool {
    let mut literals = literal_marks().map(|(literal, _)| literal);
    let is_open_tag = text.starts_with('<')
        && text.len() <= MAX_TAG_BYTES
        && !text.starts_with("< ")
        && !text.contains(['>', '\n']);
    is_open_tag || literals.any(|literal| literal.starts_with(text))
}

/// Skips one code span or fenced block, or else only the marks that `text` starts with.
fn skip_literal(text: &str, starts_line: bool) -> &str {
    if let Some(after) = text.strip_prefix(MARK_STARTS) {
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

    const REASONINGS: [&str; 11] = [
        "<think>a ` tick</think>",
        "<thought>@b_coder</thought>",
        "<Reasoning effort=\"low\">x</reasoning>",
        "<mm:think>x</mm:think>",
        "<seed:think>x <tool_call>{}</seed:think>",
        "<REASONING_SCRATCHPAD>x</REASONING_SCRATCHPAD>",
        "◁think▷x◁/think▷",
        "[THINK]x[/THINK]",
        "<|begin_of_thought|>x<|end_of_thought|>",
        "<|channel>thought\nx<channel|>",
        "<|channel|>analysis<|message|>x<|end|><|channel|>final<|message|>",
    ];
    const CALLS: [&str; 10] = [
        "<tool_call>\n{\"name\": \"terminal\"}\n</tool_call>",
        "<tool_call>terminal<arg_key>command</arg_key>",
        "<｜DSML｜tool_calls>\n<｜DSML｜invoke name=\"terminal\">",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>terminal",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.terminal:0",
        "<minimax:tool_call>\n<invoke name=\"terminal\">",
        "<function_calls>\n<invoke name=\"terminal\">",
        "<function=terminal><parameter=command>ls",
        "[TOOL_CALLS]terminal[ARGS]{}",
        "<invoke name=\"terminal\"><parameter name=\"command\">",
    ];

    #[test]
    fn reasoning_is_never_speech_wherever_the_stream_has_got_to() {
        for reasoning in REASONINGS {
            let output = format!("{reasoning}Use a queue.");
            assert_eq!(read(&output).speech, "Use a queue.", "{output}");
            for (end, _) in output.char_indices() {
                let shown = read_partial(output.get(..end).unwrap()).speech;
                assert!("Use a queue.".starts_with(&shown), "{shown:?} showed");
            }
        }
        for output in [
            "<thinking>a <reflection>b</reflection> @b_coder</thinking>answer",
            "<think>it ends in `</think>`, so</think>answer",
        ] {
            assert_eq!(read(output).speech, "answer");
        }
        let reading = read("plan</seed:think>answer");
        assert!(reading.has_bare_closing_tag && reading.speech == "answer");
    }

    #[test]
    fn a_written_call_is_noticed_and_never_shows() {
        for call in CALLS {
            for before in ["", "Let me look. ", "Let me look.\n"] {
                let output = format!("{before}{call}");
                let reading = read(&output);
                assert!(reading.has_written_call, "{output}");
                assert_eq!(reading.speech, before);
                for (end, _) in output.char_indices() {
                    let shown = read_partial(output.get(..end).unwrap()).speech;
                    assert!(before.starts_with(&shown), "{shown:?} showed");
                }
            }
        }
    }

    #[test]
    fn text_that_only_resembles_markup_is_speech() {
        let outputs = [
            "Strip `<think>plan</think>` first, in 3~5 lines",
            "```\n<tool_call>{}</tool_call>\n```\ndone",
            "Models open with <think> and go on.",
            "Qwen writes <tool_call> before a call, or <invoke>.",
            "Do NOT deploy. The stream has a stray </think> in it.",
            "Write it in <reasoning> tags.\n\nNever run it twice.\n\nClose with</reasoning>.",
            "Qwen wraps calls in <tool_call> (Hermes style), or in <invoke>\nThen restart.",
            "<https://host/invoke>\n<https://host/thought>",
            "a < b, Vec<String>, <div>x</div> and [a link](http://h)",
        ];
        for output in outputs {
            let reading = read(output);
            assert_eq!(reading.speech, output);
            assert!(!reading.has_written_call, "{output}");
        }
    }
}
