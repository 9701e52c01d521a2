//! Reads a file line by line in bounded memory, however long the file or its lines are.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Take};

use crate::base::secret::redact;

/// A file counts as binary if it has a NUL among this many leading bytes.
const BINARY_CHECK_BYTES: usize = 8192;
const BUFFER_BYTES: usize = 64 << 10;

/// Yields a file's lines without their line endings, and with secrets masked. Bytes that are not
/// UTF-8 become replacement characters.
pub struct LineReader {
    reader: BufReader<Take<File>>,
    line: Vec<u8>,
    max_line_bytes: u64,
    has_invalid_utf8: bool,
}

pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(BINARY_CHECK_BYTES).any(|byte| *byte == 0)
}

impl LineReader {
    /// Returns `None` for a binary file. Whatever lies beyond either limit is left out.
    pub fn new(file: File, max_file_bytes: u64, max_line_bytes: u64) -> io::Result<Option<Self>> {
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, file.take(max_file_bytes));
        if is_binary(reader.fill_buf()?) {
            return Ok(None);
        }
        Ok(Some(Self {
            reader,
            line: Vec::new(),
            max_line_bytes,
            has_invalid_utf8: false,
        }))
    }

    pub fn next_line(&mut self) -> io::Result<Option<Cow<'_, str>>> {
        self.line.clear();
        let mut limited = self.reader.by_ref().take(self.max_line_bytes);
        if limited.read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }

        let mut is_truncated = false;
        if self.line.ends_with(b"\n") {
            self.line.pop();
        } else {
            is_truncated =
                self.line.len() as u64 == self.max_line_bytes || self.reader.get_ref().limit() == 0;
            self.reader.skip_until(b'\n')?;
        }
        if self.line.ends_with(b"\r") {
            self.line.pop();
        }

        if let Err(error) = str::from_utf8(&self.line) {
            let is_split_by_limit = is_truncated && error.error_len().is_none();
            self.has_invalid_utf8 |= !is_split_by_limit;
        }

        // Secrets are masked here, before a caller can shorten the line and cut one in half.
        let line = String::from_utf8_lossy(&self.line);
        Ok(Some(match redact(&line) {
            Cow::Owned(masked) => masked.into(),
            Cow::Borrowed(_) => line,
        }))
    }

    /// Whether any line that was returned had bytes that are not UTF-8.
    pub fn has_invalid_utf8(&self) -> bool {
        self.has_invalid_utf8
    }

    /// Skips up to `max_lines` lines, and returns how many there were.
    pub fn skip_lines(&mut self, max_lines: usize) -> io::Result<usize> {
        let mut skipped = 0;
        while skipped < max_lines && self.reader.skip_until(b'\n')? > 0 {
            skipped += 1;
        }
        Ok(skipped)
    }
}
