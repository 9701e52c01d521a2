//! Reads and writes backup files. The first line names the format and its version. Each line after
//! it is one [`Item`] in JSON, and the last line holds the checksum of all the others.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{self, SHA256};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::store::SnapshotRecord;

const HEADER_PREFIX: &str = "botfleet backup ";
const FORMAT_VERSION: u32 = 1;
const MAX_LINE_BYTES: usize = 64 << 20;

/// One line of a backup.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Store(SnapshotRecord),
    /// The next chunk of a file below `data/tasks/`.
    TaskFile {
        path: PathBuf,
        base64: String,
    },
}

fn checksum_line(checksum: &digest::Context) -> String {
    let digest = checksum.clone().finish();
    format!("end {}\n", BASE64_STANDARD.encode(digest))
}

fn is_backup(file: &Path) -> bool {
    let Ok(mut file) = File::open(file) else {
        return false;
    };
    let mut start = [0; HEADER_PREFIX.len()];
    file.read_exact(&mut start).is_ok() && start == HEADER_PREFIX.as_bytes()
}

/// Writes a backup to a temporary file beside its target, with mode 0600. If it is dropped before
/// [`Self::finish`], it leaves nothing behind.
pub struct Writer {
    target: PathBuf,
    temp_file: BufWriter<NamedTempFile>,
    checksum: digest::Context,
}

impl Writer {
    pub fn create(target: &Path) -> Result<Self> {
        if let Ok(metadata) = target.symlink_metadata() {
            let is_replaceable = metadata.is_file() && (metadata.len() == 0 || is_backup(target));
            ensure!(
                is_replaceable,
                "it exists and is not a backup. Give the name of a new file"
            );
        }

        let target = std::path::absolute(target)?;
        let temp_file = tempfile::Builder::new()
            .prefix(".botfleet-backup-")
            .tempfile_in(target.with_file_name(""))
            .map_err(|error| anyhow!("{}. Choose a folder that you can write to", error.kind()))?;
        let mut writer = Self {
            target,
            temp_file: BufWriter::new(temp_file),
            checksum: digest::Context::new(&SHA256),
        };
        writer.write_line(format!("{HEADER_PREFIX}{FORMAT_VERSION}"))?;
        Ok(writer)
    }

    pub fn add(&mut self, item: &Item) -> Result<()> {
        self.write_line(serde_json::to_string(item)?)
    }

    fn write_line(&mut self, mut line: String) -> Result<()> {
        line.push('\n');
        ensure!(
            line.len() <= MAX_LINE_BYTES,
            "a stored value is over {} MiB",
            MAX_LINE_BYTES >> 20
        );
        self.checksum.update(line.as_bytes());
        Ok(self.temp_file.write_all(line.as_bytes())?)
    }

    /// Adds the checksum, and durably moves the file to its target.
    pub fn finish(mut self) -> Result<()> {
        let last_line = checksum_line(&self.checksum);
        self.temp_file.write_all(last_line.as_bytes())?;
        let temp_file = self
            .temp_file
            .into_inner()
            .map_err(|error| error.into_error())?;
        temp_file.as_file().sync_all()?;

        temp_file.persist(&self.target)?;
        let folder = File::open(self.target.with_file_name(""))?;
        Ok(folder.sync_all()?)
    }
}

/// Iterates over a backup's items. It ends without an error only if the file was whole.
pub struct Reader {
    file: BufReader<File>,
    checksum: digest::Context,
}

impl Reader {
    pub fn open(file: &Path) -> Result<Self> {
        let mut reader = Self {
            file: BufReader::new(File::open(file)?),
            checksum: digest::Context::new(&SHA256),
        };
        let header = reader.read_line()?;
        reader.checksum.update(&header);
        match parse_version(&header) {
            Some(FORMAT_VERSION) => Ok(reader),
            Some(newer) if newer > FORMAT_VERSION => {
                bail!("a newer botfleet made it, in format {newer}. Upgrade botfleet")
            }
            _ => bail!("it is not a backup. Give a file that `botfleet backup` made"),
        }
    }

    /// The line is empty at the end of the file.
    fn read_line(&mut self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        self.file
            .by_ref()
            .take(MAX_LINE_BYTES as u64)
            .read_until(b'\n', &mut line)?;
        Ok(line)
    }

    fn read_item(&mut self) -> Result<Option<Item>> {
        let line = self.read_line()?;
        let is_checksum =
            line.starts_with(b"end ") && line == checksum_line(&self.checksum).as_bytes();
        if is_checksum && self.read_line()?.is_empty() {
            return Ok(None);
        }

        self.checksum.update(&line);
        // The parser's error is left out, since it could quote what people wrote.
        let Ok(item) = serde_json::from_slice(&line) else {
            bail!("it is cut short or damaged. Use another copy");
        };
        Ok(Some(item))
    }
}

impl Iterator for Reader {
    type Item = Result<Item>;

    fn next(&mut self) -> Option<Result<Item>> {
        self.read_item().transpose()
    }
}

fn parse_version(header: &[u8]) -> Option<u32> {
    let header = str::from_utf8(header).ok()?;
    header.strip_prefix(HEADER_PREFIX)?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn writer_with_one_item(target: &Path) -> Writer {
        let record = SnapshotRecord::Counter {
            name: "计数".into(),
            value: 1,
        };
        let mut writer = Writer::create(target).unwrap();
        writer.add(&Item::Store(record)).unwrap();
        writer
    }

    #[test]
    fn every_truncation_and_every_changed_byte_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("backup");
        writer_with_one_item(&file).finish().unwrap();
        let whole = fs::read(&file).unwrap();
        let is_accepted = |bytes: &[u8]| {
            fs::write(&file, bytes).unwrap();
            Reader::open(&file).is_ok_and(|mut items| items.all(|item| item.is_ok()))
        };

        assert!(is_accepted(&whole));
        assert!(!is_accepted(&whole.repeat(2)));
        for index in 0..whole.len() {
            assert!(!is_accepted(&whole[..index]), "cut at byte {index}");
            let mut changed = whole.clone();
            changed[index] ^= 1;
            assert!(!is_accepted(&changed), "changed at byte {index}");
        }
    }

    #[test]
    fn an_unfinished_backup_leaves_the_last_one_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("backup");
        Writer::create(&file).unwrap().finish().unwrap();
        let before = fs::read(&file).unwrap();

        drop(writer_with_one_item(&file));

        assert_eq!(fs::read(&file).unwrap(), before);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
