//! Reads and writes one text file below a folder, byte for byte, and never through a link.

use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use super::problem::FileProblem;
use crate::config::draft;
use crate::config::files::MAX_TEXT_FILE_BYTES;

/// A file's text before and after a write. `None` means that there is no file.
#[derive(Clone, Copy)]
pub struct TextChange<'a> {
    pub from: Option<&'a str>,
    pub to: Option<&'a str>,
}

impl TextChange<'_> {
    pub fn reversed(self) -> Self {
        Self {
            from: self.to,
            to: self.from,
        }
    }
}

/// Joins the paths, provided that no link, `..` or absolute path leads out of `root`.
fn resolve(root: &Path, relative: &str) -> Result<PathBuf, FileProblem> {
    let mut path = root.to_owned();
    for component in Path::new(relative).components() {
        let Component::Normal(name) = component else {
            return Err(FileProblem::Link);
        };
        path.push(name);
        if path.is_symlink() {
            return Err(FileProblem::Link);
        }
    }
    Ok(path)
}

pub fn decode(bytes: Vec<u8>) -> Result<String, FileProblem> {
    let text = String::from_utf8(bytes).map_err(|_| not_a_text_file())?;
    if text.len() as u64 > MAX_TEXT_FILE_BYTES || text.contains('\0') {
        return Err(not_a_text_file());
    }
    Ok(text)
}

fn not_a_text_file() -> FileProblem {
    FileProblem::failed("it is not a UTF-8 text file of at most 256 KiB")
}

/// `None` if there is no such file.
pub fn read(root: &Path, relative: &str) -> Result<Option<String>, FileProblem> {
    let file = resolve(root, relative)?;
    match file.metadata() {
        Ok(metadata) if !metadata.is_file() || metadata.len() > MAX_TEXT_FILE_BYTES => {
            return Err(not_a_text_file());
        }
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        // Reading the file reports any other error.
        Ok(_) | Err(_) => {}
    }
    let bytes = fs::read(&file).map_err(FileProblem::failed)?;
    decode(bytes).map(Some)
}

/// Replaces the file whole or not at all, keeping its permissions. `None` removes it.
pub fn write(root: &Path, relative: &str, text: Option<&str>) -> Result<(), FileProblem> {
    let file = resolve(root, relative)?;
    let Some(text) = text else {
        return fs::remove_file(&file).map_err(FileProblem::failed);
    };

    let old_metadata = file.metadata();
    draft::replace_file(&file, text.as_bytes()).map_err(FileProblem::failed)?;
    if let Ok(metadata) = old_metadata
        && let Err(error) = fs::set_permissions(&file, metadata.permissions())
    {
        tracing::warn!(%error, relative, "only its owner can read the file now");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_or_path_leads_elsewhere() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("home");
        let other = folder.path().join("other");
        for folder in [&root, &other] {
            fs::create_dir(folder).unwrap();
            fs::write(folder.join("kept"), "kept").unwrap();
        }
        symlink("kept", root.join("near")).unwrap();
        symlink(other.join("missing"), root.join("dangling")).unwrap();
        symlink(&other, root.join("folder")).unwrap();

        let paths = [
            "near",
            "dangling",
            "folder/kept",
            "folder/new/file",
            "../other/kept",
            other.to_str().unwrap(),
        ];
        for path in paths {
            assert_eq!(read(&root, path), Err(FileProblem::Link));
            assert_eq!(write(&root, path, Some("x")), Err(FileProblem::Link));
        }
        assert_eq!(other.read_dir().unwrap().count(), 1);
        assert_eq!(read(&root, "kept"), Ok(Some("kept".into())));
    }
}
