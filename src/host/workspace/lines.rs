//! A file's lines in flat memory, however long the file or its lines.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Take};

use crate::base::secret::redact;

const SNIFFED: usize = 8192;

pub struct Lines {
    reader: BufReader<Take<File>>,
    line: Vec<u8>,
    kept: u64,
}

pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(SNIFFED).any(|byte| *byte == 0)
}

impl Lines {
    /// Reads at most `scanned` bytes, and keeps at most `kept` of a line. `None` for a binary file.
    pub fn new(file: File, scanned: u64, kept: u64) -> io::Result<Option<Self>> {
        let mut reader = BufReader::with_capacity(8 * SNIFFED, file.take(scanned));
        Ok((!is_binary(reader.fill_buf()?)).then(|| Self {
            reader,
            line: Vec::new(),
            kept,
        }))
    }

    pub fn next(&mut self) -> io::Result<Option<Cow<'_, str>>> {
        self.line.clear();
        if self
            .reader
            .by_ref()
            .take(self.kept)
            .read_until(b'\n', &mut self.line)?
            == 0
        {
            return Ok(None);
        }
        if self.line.pop_if(|byte| *byte == b'\n').is_none() {
            self.reader.skip_until(b'\n')?;
        }
        self.line.pop_if(|byte| *byte == b'\r');
        // Before anyone cuts the line, and perhaps a secret with it.
        let line = String::from_utf8_lossy(&self.line);
        Ok(Some(match redact(&line) {
            Cow::Owned(hidden) => hidden.into(),
            Cow::Borrowed(_) => line,
        }))
    }

    /// Passes up to `most` lines, and says how many there were.
    pub fn skip(&mut self, most: usize) -> io::Result<usize> {
        let mut passed = 0;
        while passed < most && self.reader.skip_until(b'\n')? > 0 {
            passed += 1;
        }
        Ok(passed)
    }
}
