//! A backup's format: a line that names it and its version, lines of JSON, and a last line with
//! their checksum.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{self, SHA256};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::store::SnapshotRecord;

const NAME: &str = "botfleet backup ";
const VERSION: u32 = 1;
const LONGEST_LINE: usize = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Store(SnapshotRecord),
    /// The next part of a file below `data/tasks/`.
    TaskFile {
        path: PathBuf,
        base64: String,
    },
}

fn last_line(checksum: &digest::Context) -> String {
    format!(
        "end {}\n",
        BASE64_STANDARD.encode(checksum.clone().finish())
    )
}

/// Writes beside the target, with mode 0600. Dropped unfinished, it leaves nothing.
pub struct Writer {
    target: PathBuf,
    draft: BufWriter<NamedTempFile>,
    checksum: digest::Context,
}

impl Writer {
    pub fn create(target: &Path) -> Result<Self> {
        let is_backup = || {
            let mut start = [0; NAME.len()];
            File::open(target)
                .and_then(|mut file| file.read_exact(&mut start))
                .is_ok()
                && start == NAME.as_bytes()
        };
        if let Ok(about) = target.symlink_metadata() {
            let is_replaceable = about.is_file() && (about.len() == 0 || is_backup());
            ensure!(
                is_replaceable,
                "it exists and is not a backup. Give the name of a new file"
            );
        }
        let target = std::path::absolute(target)?;
        let draft = tempfile::Builder::new()
            .prefix(".botfleet-backup-")
            .tempfile_in(target.with_file_name(""));
        let draft = draft
            .map_err(|error| anyhow!("{}. Choose a folder that you can write to", error.kind()))?;
        let mut writer = Self {
            target,
            draft: BufWriter::new(draft),
            checksum: digest::Context::new(&SHA256),
        };
        writer.line(format!("{NAME}{VERSION}")).map(|()| writer)
    }

    pub fn add(&mut self, item: &Item) -> Result<()> {
        self.line(serde_json::to_string(item)?)
    }

    fn line(&mut self, mut line: String) -> Result<()> {
        line.push('\n');
        ensure!(
            line.len() <= LONGEST_LINE,
            "a stored value is over {} MiB",
            LONGEST_LINE >> 20
        );
        self.checksum.update(line.as_bytes());
        Ok(self.draft.write_all(line.as_bytes())?)
    }

    pub fn finish(mut self) -> Result<()> {
        self.draft.write_all(last_line(&self.checksum).as_bytes())?;
        let draft = self
            .draft
            .into_inner()
            .map_err(|error| error.into_error())?;
        draft.as_file().sync_all()?;
        draft.persist(&self.target)?;
        Ok(File::open(self.target.with_file_name(""))?.sync_all()?)
    }
}

/// Ends without an error only if the file was whole.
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
        let first = reader.line()?;
        reader.checksum.update(&first);
        let version = str::from_utf8(&first)
            .ok()
            .and_then(|line| line.strip_prefix(NAME)?.trim().parse::<u32>().ok());
        match version {
            Some(VERSION) => Ok(reader),
            Some(newer) if newer > VERSION => {
                bail!("a newer botfleet made it, in format {newer}. Upgrade botfleet")
            }
            _ => bail!("it is not a backup. Give a file that `botfleet backup` made"),
        }
    }

    fn line(&mut self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        self.file
            .by_ref()
            .take(LONGEST_LINE as u64)
            .read_until(b'\n', &mut line)?;
        Ok(line)
    }

    fn item(&mut self) -> Result<Option<Item>> {
        let line = self.line()?;
        if line.starts_with(b"end ")
            && line == last_line(&self.checksum).as_bytes()
            && self.line()?.is_empty()
        {
            return Ok(None);
        }
        self.checksum.update(&line);
        // The parser's own words could quote what people wrote.
        serde_json::from_slice(&line)
            .ok()
            .map(Some)
            .context("it is cut short or damaged. Use another copy")
    }
}

impl Iterator for Reader {
    type Item = Result<Item>;

    fn next(&mut self) -> Option<Result<Item>> {
        self.item().transpose()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn started(target: &Path) -> Writer {
        let mut writer = Writer::create(target).unwrap();
        writer
            .add(&Item::Store(SnapshotRecord::Counter {
                name: "计数".into(),
                value: 1,
            }))
            .unwrap();
        writer
    }

    #[test]
    fn no_cut_and_no_changed_byte_goes_unnoticed() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("backup");
        started(&file).finish().unwrap();
        let whole = fs::read(&file).unwrap();
        let is_read = |bytes: &[u8]| {
            fs::write(&file, bytes).unwrap();
            Reader::open(&file)
                .and_then(|mut items| items.try_for_each(|item| item.map(drop)))
                .is_ok()
        };
        assert!(is_read(&whole) && !is_read(&whole.repeat(2)));
        for index in 0..whole.len() {
            let mut changed = whole.clone();
            changed[index] ^= 1;
            assert!(
                !is_read(&whole[..index]) && !is_read(&changed),
                "at byte {index}"
            );
        }
    }

    #[test]
    fn an_unfinished_backup_leaves_the_last_one_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("backup");
        Writer::create(&file).unwrap().finish().unwrap();
        let before = fs::read(&file).unwrap();
        drop(started(&file));
        assert_eq!(
            (
                fs::read(&file).unwrap(),
                fs::read_dir(&folder).unwrap().count()
            ),
            (before, 1)
        );
    }
}
