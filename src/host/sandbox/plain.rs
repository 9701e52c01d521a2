//! Turns a stream of terminal bytes into plain text, wherever the chunks happen to end.

#[derive(Default)]
pub struct Plain {
    /// The start of a character whose end has yet to come.
    partial: Vec<u8>,
    state: State,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Text,
    AfterReturn,
    Escape,
    /// A colour or a cursor movement.
    Control,
    /// A title or a link.
    Label,
}

impl Plain {
    pub fn push(&mut self, bytes: &[u8], text: &mut String) {
        let mut all = std::mem::take(&mut self.partial);
        all.extend(bytes);
        let mut chunks = all.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            chunk
                .valid()
                .chars()
                .for_each(|character| self.take(character, text));
            if chunks.peek().is_none() {
                self.partial = chunk.invalid().into();
            } else {
                self.take(char::REPLACEMENT_CHARACTER, text);
            }
        }
    }

    pub fn finish(&mut self, text: &mut String) {
        if !std::mem::take(&mut self.partial).is_empty() {
            text.push(char::REPLACEMENT_CHARACTER);
        }
    }

    fn take(&mut self, character: char, text: &mut String) {
        use State::*;
        self.state = match (self.state, character) {
            (_, '\x1b') => Escape,
            (AfterReturn, '\n') => Text,
            (AfterReturn, '\r') => AfterReturn,
            // A line's end also ends an escape, so that a stray one cannot swallow the rest.
            (_, '\n' | '\r') => {
                text.push('\n');
                if character == '\r' { AfterReturn } else { Text }
            }
            (Escape, '[') | (Control, ' '..='?') => Control,
            (Escape, ']' | 'P' | '_' | '^') => Label,
            (Escape, ' '..='/') => Escape,
            (Escape | Control, '0'..='~') | (Label, '\x07') => Text,
            (Label, _) => Label,
            _ => {
                if character == '\t' || !character.is_control() {
                    text.push(character);
                }
                Text
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_bad_bytes_go_wherever_the_chunks_end() {
        let bytes = [
            "\x1b[1;31m红\x1b(B\x1b[m\r\n1%\r2%\0\x1b]0;title\x07\t\x1b]stray\nok".as_bytes(),
            b"\xff!\xe4",
        ]
        .concat();
        for size in 1..=bytes.len() {
            let (mut plain, mut text) = (Plain::default(), String::new());
            bytes
                .chunks(size)
                .for_each(|chunk| plain.push(chunk, &mut text));
            plain.finish(&mut text);
            assert_eq!(text, "红\n1%\n2%\t\nok\u{fffd}!\u{fffd}");
        }
    }
}
