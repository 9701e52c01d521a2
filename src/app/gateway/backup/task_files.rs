//! The reports and artifacts in `data/tasks/`, into a backup and out of it.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::file::{Item, Writer};

const PART: usize = 1 << 20;

/// Adds the plain files in `root/below`, and follows no link.
pub fn save(root: &Path, below: &Path, writer: &mut Writer) -> Result<()> {
    let entries = match fs::read_dir(root.join(below)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        let (path, kind) = (below.join(entry.file_name()), entry.file_type()?);
        if kind.is_dir() {
            save(root, &path, writer)?;
        } else if kind.is_file() {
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
        let mut part = Vec::new();
        (&file).take(PART as u64).read_to_end(&mut part)?;
        writer.add(&Item::TaskFile {
            path: path.into(),
            base64: BASE64_STANDARD.encode(&part),
        })?;
        if part.len() < PART {
            return Ok(());
        }
    }
}

pub fn append(root: &Path, path: &Path, base64: &str) -> Result<()> {
    let stays_inside = path
        .components()
        .all(|part| matches!(part, Component::Normal(_)));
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
        for path in [
            "../out".into(),
            "a/../../out".into(),
            "".into(),
            folder.path().join("out"),
        ] {
            assert!(
                append(&folder.path().join("tasks"), &path, "").is_err(),
                "{path:?}"
            );
        }
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}
