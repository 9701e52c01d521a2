//! Text from elsewhere, as a block of a card.

/// A code block that shows `text` as it is, with nothing that could hide or reorder a part of it.
pub fn as_code(text: &str) -> String {
    let hides = |c: char| {
        c.is_control() && !"\n\t".contains(c)
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
    };
    let visible: String = text
        .chars()
        .map(|c| {
            if hides(c) {
                c.escape_default().to_string()
            } else {
                c.into()
            }
        })
        .collect();
    let fence = "`".repeat(
        visible
            .split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or(0)
            .max(2)
            + 1,
    );
    format!("{fence}\n{}\n{fence}", visible.trim_end())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_command_cannot_break_out_of_its_block_or_hide_a_part() {
        assert_eq!(
            super::as_code("ls\r\n```\nrm \u{202e}x"),
            "````\nls\\r\n```\nrm \\u{202e}x\n````"
        );
    }
}
