//! Collects a command's output in bounded memory.
//!
//! Escape sequences are stripped first, secrets are redacted next, and the text is cut last. In any
//! other order, a colour or a cut could split a secret and let it through.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::output_files;
use super::strip_ansi::AnsiStripper;
use crate::base::secret::{redact, redactable_prefix_len};
use crate::base::text::ShortOutput;

/// A command that writes more is killed.
const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// Only a secret that overlaps itself, printed over and over, can hold back this much.
const MAX_PENDING_BYTES: usize = 256 << 10;

/// Keeps the start, the end and the first errors of the output in memory, and all of it in a file
/// once it is long.
pub struct OutputCollector {
    stripper: AnsiStripper,
    /// Text that is held back because it may be the start of a secret.
    pending: String,
    shown: ShortOutput,
    raw_bytes: usize,
    redacted_bytes: usize,
    /// All of the output, once it is too long to show.
    spool: Option<io::Result<File>>,
}

impl OutputCollector {
    pub fn new(max_chars: usize) -> Self {
        Self {
            stripper: AnsiStripper::default(),
            pending: String::new(),
            shown: ShortOutput::new(max_chars),
            raw_bytes: 0,
            redacted_bytes: 0,
            spool: None,
        }
    }

    pub fn is_full(&self) -> bool {
        self.raw_bytes.max(self.redacted_bytes) > MAX_OUTPUT_BYTES
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.raw_bytes += bytes.len();
        self.stripper.push(bytes, &mut self.pending);
        let ready_bytes = if self.pending.len() > MAX_PENDING_BYTES {
            self.pending.len()
        } else {
            redactable_prefix_len(&self.pending)
        };
        self.release_pending(ready_bytes);
    }

    pub fn into_text(mut self) -> String {
        self.flush();
        self.shown.finish()
    }

    /// The text to show and, if it was cut, the name of the file in `workspace` that has it all.
    pub fn finish(mut self, workspace: &Path) -> (String, Option<String>) {
        self.flush();
        let text = self.shown.finish();
        let Some(spool) = self.spool else {
            return (text, None);
        };
        match spool.and_then(|spool| output_files::save(spool, workspace)) {
            Ok(name) => (text, Some(name)),
            Err(error) => {
                tracing::warn!(%error, "cannot keep a command's output");
                (text, None)
            }
        }
    }

    fn flush(&mut self) {
        // If we stopped reading, what is held back may be most of a secret.
        if !self.is_full() {
            self.stripper.finish(&mut self.pending);
            self.release_pending(self.pending.len());
        }
    }

    /// Redacts the first `length` bytes of the pending text, and adds them to the output.
    fn release_pending(&mut self, length: usize) {
        let rest = self.pending.split_off(length);
        let text = std::mem::replace(&mut self.pending, rest);
        let text = redact(&text);
        self.redacted_bytes += text.len();

        // Until the first cut, nothing is in the file.
        let unwritten_bytes = match self.spool {
            Some(_) => 0,
            None => self.shown.start().len(),
        };
        self.shown.push(&text);
        if !self.shown.is_cut() {
            return;
        }
        let earlier = &self.shown.start()[..unwritten_bytes];
        let spool = self.spool.get_or_insert_with(output_files::create_spool);
        if let Ok(file) = spool
            && let Err(error) = file.write_all([earlier, &text].concat().as_bytes())
        {
            *spool = Err(error);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::secret::hide;

    /// Returns the text to show, and the content of the output file if there is one.
    fn collect(text: &str, chunk_size: usize, max_chars: usize) -> (String, Option<String>) {
        let workspace = tempfile::tempdir().unwrap();
        let mut output = OutputCollector::new(max_chars);
        for chunk in text.as_bytes().chunks(chunk_size) {
            output.push(chunk);
        }
        let (shown, file) = output.finish(workspace.path());
        let saved = file.map(|name| std::fs::read_to_string(workspace.path().join(name)).unwrap());
        (shown, saved)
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
    fn an_error_in_the_middle_is_shown() {
        let passing = "test 错误 ... ok\n".repeat(9000);
        let text = format!("{passing}error: no disk\n{passing}");
        let (shown, saved) = collect(&text, 4099, 700);
        assert!(shown.contains("error: no disk"), "{shown}");
        assert_eq!(saved, Some(text));
    }

    #[test]
    fn secret_is_redacted_across_chunks_colours_and_cuts() {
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
