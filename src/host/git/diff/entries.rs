//! Lists what differs between two trees, with sizes and counts but without any content.

use std::collections::HashMap;

use crate::host::git::command::nul_separated;
use crate::host::git::{Repository, Result, SUBMODULE_MODE};

/// One file before or after a change. If it does not exist, its mode and its blob are all zeros.
#[derive(Default)]
pub struct Side {
    /// As git has it, which need not be UTF-8.
    pub raw_path: Vec<u8>,
    pub path: String,
    pub mode: String,
    pub blob: String,
    pub bytes: u64,
}

impl Side {
    fn new(path: &[u8], mode: &str, blob: &str) -> Self {
        Self {
            raw_path: path.into(),
            path: String::from_utf8_lossy(path).into_owned(),
            mode: mode.into(),
            blob: blob.into(),
            bytes: 0,
        }
    }

    pub fn exists(&self) -> bool {
        self.mode != "000000"
    }
}

/// A file that differs. A renamed file is one entry.
pub struct Entry {
    pub old: Side,
    pub new: Side,
    /// The lines added and removed, or `None` if git takes the file for binary.
    pub line_counts: Option<(usize, usize)>,
}

impl Entry {
    pub fn is_renamed(&self) -> bool {
        self.old.raw_path != self.new.raw_path
    }

    pub fn has_new_content(&self) -> bool {
        self.old.blob != self.new.blob
    }

    pub fn larger_size(&self) -> u64 {
        self.old.bytes.max(self.new.bytes)
    }
}

impl Repository {
    /// The old and the new path of each renamed file, whether or not its content changed too.
    pub async fn renames(&self, from: &str, to: &str) -> Result<Vec<(String, String)>> {
        let list = self.git(["diff-tree", "-r", "-z", "-M", "--raw", from, to]);
        let mut renames = Vec::new();
        for entry in parse(&list.run_for_bytes().await?) {
            if entry.is_renamed() {
                renames.push((entry.old.path, entry.new.path));
            }
        }
        Ok(renames)
    }

    pub(super) async fn diff_entries(&self, from: &str, to: &str) -> Result<Vec<Entry>> {
        let list = self.git(["diff-tree", "-r", "-z", "-M", "--raw", "--numstat"]);
        let list = list.args(["--no-ext-diff", "--no-textconv", from, to]);
        let mut entries = parse(&list.run_for_bytes().await?);

        let mut sides = Vec::new();
        for entry in &mut entries {
            sides.extend([&mut entry.old, &mut entry.new]);
        }
        sides.retain(|side| side.exists() && side.mode != SUBMODULE_MODE);
        let blobs: String = sides.iter().map(|side| side.blob.clone() + "\n").collect();
        let measure = self.git(["cat-file", "--batch-check=%(objectsize)"]);
        let sizes = measure.input(blobs).run().await?;
        for (side, size) in sides.into_iter().zip(sizes.lines()) {
            side.bytes = size.parse().unwrap_or(0);
        }
        Ok(entries)
    }
}

/// Parses the records of `--raw`, and those of `--numstat` that may follow them.
fn parse(listing: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut counts_by_path = HashMap::new();
    let mut fields = nul_separated(listing);
    while let Some(field) = fields.next() {
        if field.starts_with(b":") {
            entries.extend(parse_raw(field, &mut fields));
        } else if let Some((path, counts)) = parse_counts(field, &mut fields) {
            counts_by_path.insert(path, counts);
        }
    }
    for entry in &mut entries {
        entry.line_counts = counts_by_path.get(&entry.new.raw_path[..]).copied();
    }
    entries
}

fn parse_raw<'a>(header: &[u8], rest: &mut impl Iterator<Item = &'a [u8]>) -> Option<Entry> {
    let header = str::from_utf8(header).ok()?.trim_start_matches(':');
    let words: Vec<_> = header.split(' ').collect();
    let [old_mode, new_mode, old_blob, new_blob, status] = words[..] else {
        return None;
    };
    let old_path = rest.next()?;
    let mut new_path = old_path;
    if status.starts_with('R') {
        new_path = rest.next()?;
    }
    Some(Entry {
        old: Side::new(old_path, old_mode, old_blob),
        new: Side::new(new_path, new_mode, new_blob),
        line_counts: None,
    })
}

/// Returns `None` for a binary file, whose counts are dashes.
fn parse_counts<'a>(
    record: &'a [u8],
    rest: &mut impl Iterator<Item = &'a [u8]>,
) -> Option<(&'a [u8], (usize, usize))> {
    let columns: Vec<_> = record.splitn(3, |byte| *byte == b'\t').collect();
    let [added, removed, mut path] = columns[..] else {
        return None;
    };
    // The two paths of a renamed file are fields of their own.
    if path.is_empty() {
        path = rest.nth(1)?;
    }
    let added = str::from_utf8(added).ok()?.parse().ok()?;
    let removed = str::from_utf8(removed).ok()?.parse().ok()?;
    Some((path, (added, removed)))
}
