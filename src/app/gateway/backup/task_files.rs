//! Copies the reports and artifacts in `data/tasks/` into a backup, and out of one.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::file::{Item, Writer};

/// A file is saved in chunks of this size, one on each line.
const CHUNK_BYTES: usize = 1 << 20;

/// Adds the regular files below `root/subfolder`, with paths relative to `root`.
/// It follows no link.
pub fn save(root: &Path, subfolder: &Path, writer: &mut Writer) -> Result<()> {
    let entries = match fs::read_dir(root.join(subfolder)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let path = subfolder.join(entry.file_name());
        let file_type = entry.file_type()?;
        if file_type.is_dir() {
            save(root, &path, writer)?;
        } else if file_type.is_file() {
            save_file(root, &path, writer)
                .with_context(|| format!("while copying {}", entry.path().display()))?;
        }
    }
    Ok(())
}

fn save_file(root: &Path, path: &Path, writer: &mut Writer) -> Result<()> {
    let file = match File::open(root.join(path)) {
        // A running task has just replaced its artifacts.
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    loop {
        let mut chunk = Vec::new();
        (&file).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
        writer.add(&Item::TaskFile {
            path: path.into(),
            base64: BASE64_STANDARD.encode(&chunk),
        })?;
        if chunk.len() < CHUNK_BYTES {
            return Ok(());
        }
    }
}

/// Appends one chunk to the file `root/path`, which is created if it is missing.
pub fn append_chunk(root: &Path, path: &Path, base64: &str) -> Result<()> {
    let stays_inside = path
        .components()
        .all(|component| matches!(component, Component::Normal(_)));
    ensure!(
        stays_inside && path.file_name().is_some(),
        "it names a file outside data/tasks. Use another copy"
    );

    let target = root.join(path);
    fs::create_dir_all(target.with_file_name(""))?;
    let mut file = File::options().append(true).create(true).open(target)?;
    file.write_all(&BASE64_STANDARD.decode(base64)?)?;
    Ok(file.sync_all()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backup_cannot_write_outside_the_folder() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("tasks");
        let bad_paths = [
            "../out".into(),
            "a/../../out".into(),
            "".into(),
            folder.path().join("out"),
        ];
        for path in bad_paths {
            assert!(append_chunk(&root, &path, "").is_err(), "{path:?}");
        }
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}
