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
/// The marks that are no tags with a name.
const LITERAL_MARKS: [(&str, Mark); 14] = [
    ("◁think▷", Mark::OpensReasoning),
    ("◁/think▷", Mark::ClosesReasoning),
    ("[THINK]", Mark::OpensReasoning),
    ("[/THINK]", Mark::ClosesReasoning),
    ("<|begin_of_thought|>", Mark::OpensReasoning),
    ("<|end_of_thought|>", Mark::ClosesReasoning),
    ("<|channel>thought", Mark::OpensReasoning),
    ("<channel|>", Mark::ClosesReasoning),
    ("<|channel|>analysis", Mark::OpensReasoning),
    ("<|channel|>final<|message|>", Mark::ClosesReasoning),
    ("<|channel|>commentary to=", Mark::OpensCall),
    ("<function=", Mark::OpensCall),
    ("[TOOL_CALLS]", Mark::OpensCall),
    ("[TOOL_CALL]", Mark::OpensCall),
];
const MARK_STARTS: [char; 3] = ['<', '[', '◁'];
const MAX_TAG_BYTES: usize = 120;
const MIN_FENCE_CHARS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    OpensReasoning,
    ClosesReasoning,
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

        match mark_at(markup) {
            Some((Mark::OpensReasoning, inside)) => {
                if let Some(after) = after_reasoning(inside) {
                    rest = after;
                    has_reasoned = true;
                    continue;
                }
                // In a finished output, an unclosed tag within a line is only being talked about.
                if starts_line || is_partial {
                    return reading;
                }
            }
            Some((Mark::ClosesReasoning, after)) if !has_reasoned => {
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

/// The mark that `text` starts with, and what follows it.
fn mark_at(text: &str) -> Option<(Mark, &str)> {
    for (literal, mark) in LITERAL_MARKS {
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

    let mark = match (is_closing, name.as_str()) {
        (false, name) if REASONING_TAGS.contains(&name) => Mark::OpensReasoning,
        (true, name) if REASONING_TAGS.contains(&name) => Mark::ClosesReasoning,
        (false, name) if CALL_TAGS.contains(&name) => Mark::OpensCall,
        _ => return None,
    };
    // A path or an address in angle brackets may end in such a name too.
    let is_path = full_name.trim_start_matches('/').contains('/');
    (!is_path).then_some((mark, after))
}

/// What follows the end of the reasoning that `inside` begins with.
fn after_reasoning(inside: &str) -> Option<&str> {
    inside.match_indices(MARK_STARTS).find_map(|(index, _)| {
        let (mark, after) = mark_at(inside.get(index..)?)?;
        (mark == Mark::ClosesReasoning).then_some(after)
    })
}

/// Whether what follows a call's mark within a line is a call, and not a sentence about the mark.
fn is_call(inside: &str) -> bool {
    let after_name = inside
        .trim_start_matches(' ')
        .trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_.-".contains(c));
    let is_sentence_end = inside.starts_with('.');
    !is_sentence_end && after_name.starts_with(['{', '<', '>', '[', '(', '\n'])
}

/// Whether `text`, which is the end of the output, is the beginning of a mark.
fn may_become_a_mark(text: &str) -> bool {
    let mut literals = LITERAL_MARKS.iter().map(|(literal, _)| literal);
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
