//! A command's output in bounded memory: cleaned, then rid of secrets, and only then cut.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::kept;
use super::plain::Plain;
use crate::base::secret::{redact, settled};

/// A command that writes more is killed.
const MAX_BYTES: usize = 16 << 20;
/// Only a secret that overlaps itself, printed over and over, can hold back this much.
const MAX_UNSETTLED: usize = 256 << 10;

pub struct Output {
    most: usize,
    plain: Plain,
    /// Text that may be the start of a secret.
    unsettled: String,
    head: String,
    tail: String,
    characters: usize,
    received: usize,
    written: usize,
    /// Everything, once it is too long to show.
    spool: Option<io::Result<File>>,
}

impl Output {
    pub fn new(most_characters: usize) -> Self {
        Self {
            most: most_characters,
            plain: Plain::default(),
            unsettled: String::new(),
            head: String::new(),
            tail: String::new(),
            characters: 0,
            received: 0,
            written: 0,
            spool: None,
        }
    }

    pub fn is_full(&self) -> bool {
        self.received.max(self.written) > MAX_BYTES
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.received += bytes.len();
        self.plain.push(bytes, &mut self.unsettled);
        let length = self.unsettled.len();
        self.release(if length > MAX_UNSETTLED {
            length
        } else {
            settled(&self.unsettled)
        });
    }

    pub fn into_text(mut self) -> String {
        self.flush();
        self.shown()
    }

    /// The text to show and, if it was cut, the name of the file in `workspace` that has it all.
    pub fn finish(mut self, workspace: &Path) -> (String, Option<String>) {
        self.flush();
        let shown = self.shown();
        let kept = self
            .spool
            .map(|spool| kept::keep(spool?, workspace))
            .transpose();
        (
            shown,
            kept.inspect_err(|error| tracing::warn!(%error, "cannot keep a command's output"))
                .unwrap_or(None),
        )
    }

    fn flush(&mut self) {
        // If we stopped reading, what is held back may be most of a secret.
        if !self.is_full() {
            self.plain.finish(&mut self.unsettled);
            self.release(self.unsettled.len());
        }
    }

    fn release(&mut self, length: usize) {
        let rest = self.unsettled.split_off(length);
        let text = std::mem::replace(&mut self.unsettled, rest);
        let text = redact(&text);
        self.characters += text.chars().count();
        self.written += text.len();
        self.tail.push_str(&text);
        if self.characters <= self.most {
            return;
        }
        // Until the first cut, the tail holds everything.
        let unwritten = if self.spool.is_none() {
            self.head = first(&self.tail, self.most).into();
            self.tail.as_str()
        } else {
            &text
        };
        let spool = self.spool.take().unwrap_or_else(kept::spool);
        self.spool =
            Some(spool.and_then(|mut file| file.write_all(unwritten.as_bytes()).map(|()| file)));
        self.tail = last(&self.tail, self.most).into();
    }

    fn shown(&self) -> String {
        if self.characters <= self.most {
            return self.tail.clone();
        }
        let marker = |count: usize| format!("\n[… {count} characters left out …]\n");
        let room = self
            .most
            .saturating_sub(marker(self.characters).chars().count());
        [
            first(&self.head, room / 2),
            &marker(self.characters - room),
            last(&self.tail, room - room / 2),
        ]
        .concat()
    }
}

fn first(text: &str, count: usize) -> &str {
    &text[..text
        .char_indices()
        .nth(count)
        .map_or(text.len(), |(index, _)| index)]
}

fn last(text: &str, count: usize) -> &str {
    &text[text
        .char_indices()
        .rev()
        .take(count)
        .last()
        .map_or(text.len(), |(index, _)| index)..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::secret::hide;

    fn collect(text: &str, chunk: usize, most: usize) -> (String, Option<String>) {
        let workspace = tempfile::tempdir().unwrap();
        let mut output = Output::new(most);
        text.as_bytes()
            .chunks(chunk)
            .for_each(|bytes| output.push(bytes));
        let (shown, kept) = output.finish(workspace.path());
        (
            shown,
            kept.map(|name| std::fs::read_to_string(workspace.path().join(name)).unwrap()),
        )
    }

    #[test]
    fn long_output_is_cut_in_the_middle_and_kept_whole() {
        let text = format!("开始了{}结束了", "中".repeat(94));
        assert_eq!(collect(&text, 7, 100), (text.clone(), None));
        assert_eq!(
            collect(&text, 7, 37),
            (
                "开始了\n[… 94 characters left out …]\n结束了".into(),
                Some(text.clone())
            )
        );
        assert_eq!(collect(&text, 7, 0).0, "\n[… 100 characters left out …]\n");
    }

    #[test]
    fn no_chunk_colour_or_cut_lets_part_of_a_secret_out() {
        hide("zq-output-key");
        hide("zq-output-key-longer");
        let text = "zq-output-key-longer zq-out\x1b[1mput-key ".repeat(5) + "zq-";
        for chunk in 1..50 {
            let (shown, kept) = collect(&text, chunk, 45);
            assert!(shown.starts_with("[REDACT\n"), "{shown}");
            assert_eq!(kept.unwrap(), "[REDACTED] ".repeat(10) + "zq-");
        }
    }
}
