//! Puts untrusted text, such as a command or its output, safely into a Markdown code block.

/// A code block that shows `text` as it is, with nothing that could hide or reorder a part of it.
pub fn code_block(text: &str) -> String {
    let mut visible = String::with_capacity(text.len());
    for c in text.chars() {
        if can_hide_text(c) {
            visible.extend(c.escape_default());
        } else {
            visible.push(c);
        }
    }
    let fence = backticks_around(&visible, 3);
    format!("{fence}\n{}\n{fence}", visible.trim_end())
}

/// Control characters, zero-width characters and those that change the direction of text.
fn can_hide_text(c: char) -> bool {
    match c {
        '\n' | '\t' => false,
        '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' => true,
        _ => c.is_control(),
    }
}

/// A run of at least `min_length` backticks that is longer than any in `code`.
pub(super) fn backticks_around(code: &str, min_length: usize) -> String {
    let longest_run = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(min_length.max(longest_run + 1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_cannot_break_out_of_its_block_or_hide_a_part() {
        assert_eq!(
            super::code_block("ls\r\n```\nrm \u{202e}x"),
            "````\nls\\r\n```\nrm \\u{202e}x\n````"
        );
    }
}
