//! Turns a stream of terminal bytes into plain text, wherever the chunks happen to end.

use anstream::adapter::StripBytes;
use encoding_rs::{Decoder, UTF_8};

/// Removes ANSI escape sequences and control characters, and replaces invalid UTF-8.
///
/// A carriage return ends a line, so each state of a progress bar gets a line of its own.
pub struct AnsiStripper {
    /// Holds the start of a character whose end is in the next chunk.
    decoder: Decoder,
    escapes: StripBytes,
    /// Whether the last character was `\r`, so that `\r\n` or `\r\r` ends only one line.
    is_after_return: bool,
}

impl Default for AnsiStripper {
    fn default() -> Self {
        Self {
            decoder: UTF_8.new_decoder_without_bom_handling(),
            escapes: StripBytes::new(),
            is_after_return: false,
        }
    }
}

impl AnsiStripper {
    /// Appends the plain text of the next chunk to `text`.
    pub fn push(&mut self, bytes: &[u8], text: &mut String) {
        let decoded = self.decode(bytes, false);
        self.strip(&decoded, text);
    }

    /// Ends the stream, after which nothing may be pushed. An unfinished character becomes U+FFFD.
    pub fn finish(&mut self, text: &mut String) {
        let decoded = self.decode(&[], true);
        self.strip(&decoded, text);
    }

    /// Decoding comes first, because `anstream` would drop invalid bytes without a trace.
    fn decode(&mut self, bytes: &[u8], is_last: bool) -> String {
        let capacity = self
            .decoder
            .max_utf8_buffer_length(bytes.len())
            .expect("a chunk is far smaller than the address space");
        let mut decoded = String::with_capacity(capacity);
        // With that capacity, all of the input is consumed.
        let _ = self.decoder.decode_to_string(bytes, &mut decoded, is_last);
        decoded
    }

    fn strip(&mut self, decoded: &str, text: &mut String) {
        for segment in decoded.split_inclusive(['\r', '\n']) {
            let content = segment.trim_end_matches(['\r', '\n']);
            if !content.is_empty() {
                self.is_after_return = false;
                self.strip_within_line(content, text);
            }

            let line_end = &segment[content.len()..];
            if !line_end.is_empty() {
                if !self.is_after_return {
                    text.push('\n');
                }
                self.is_after_return = line_end == "\r";
                // An unterminated escape sequence must not swallow the rest of the output.
                self.escapes = StripBytes::new();
            }
        }
    }

    fn strip_within_line(&mut self, content: &str, text: &mut String) {
        for printable in self.escapes.strip_next(content.as_bytes()) {
            // `anstream` lets form feeds and the control characters beyond ASCII through.
            let printable = String::from_utf8_lossy(printable);
            text.extend(printable.chars().filter(|c| *c == '\t' || !c.is_control()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(bytes: &[u8], expected: &str) {
        for chunk_size in 1..=bytes.len() {
            let mut stripper = AnsiStripper::default();
            let mut text = String::new();
            for chunk in bytes.chunks(chunk_size) {
                stripper.push(chunk, &mut text);
            }
            stripper.finish(&mut text);
            assert_eq!(text, expected, "in chunks of {chunk_size}");
        }
    }

    #[test]
    fn escapes_and_invalid_bytes_are_handled_at_any_chunk_boundary() {
        let valid = "\x1b[1;31m红\x1b(B\x1b[m\r\n1%\r2%\0\x1b]0;title\x07\t\x1b]stray\nok";
        let bytes = [valid.as_bytes(), b"\xff!\xe4"].concat();
        check(&bytes, "红\n1%\n2%\t\nok\u{fffd}!\u{fffd}");
    }

    #[test]
    fn links_titles_and_control_characters_are_removed() {
        check(b"\x1b]8;;https://a.test\x1b\\link\x1b]8;;\x1b\\", "link");
        check("\x1b]0;本地\x07好".as_bytes(), "好");
        check("a\x0c\x7f\u{9b}\x08b".as_bytes(), "ab");
    }

    #[test]
    fn carriage_returns_end_one_line() {
        check(b"a\r\r\nb\n\nc\r\x1b[Kd", "a\nb\n\nc\nd");
    }
}
