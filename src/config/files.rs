//! Reads the text files of a home, and the built-in ones that a home can override.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};

use super::Error;

pub const MAX_TEXT_FILE_BYTES: u64 = 256 * 1024;

// Cargo does not notice a file that is added to these folders: `touch` this file to embed it.
// A test in `api/console/assets.rs` compares every embedded folder with the disk.
pub static PROFILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/profiles");
pub static PLAYBOOKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/playbooks");
pub static CARDS: Dir = include_dir!("$CARGO_MANIFEST_DIR/cards");

/// The text of a file that is compiled into the binary.
pub fn built_in(folder: &Dir<'static>, name: &str) -> Option<&'static str> {
    folder.get_file(name)?.contents_utf8()
}

/// The path and the text of each built-in file directly in `folder`.
pub(super) fn built_in_folder(
    root: &Dir<'static>,
    folder: impl AsRef<Path>,
) -> Vec<(&'static Path, &'static str)> {
    let Some(folder) = root.get_dir(folder) else {
        return Vec::new();
    };
    folder
        .files()
        .map(|file| (file.path(), file.contents_utf8().unwrap_or_default()))
        .collect()
}

/// A file's text without a byte-order mark or CRLF, or `None` if there is no such file.
pub fn read(file: &Path) -> Result<Option<String>, Error> {
    let bytes = match read_at_most(file, MAX_TEXT_FILE_BYTES + 1) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(read_error(file, &error)),
    };
    if bytes.len() as u64 > MAX_TEXT_FILE_BYTES {
        return Err(Error::of_file(file, "is over 256 KiB; shorten it"));
    }

    // A byte-order mark overrides UTF-8, since PowerShell and Notepad's "Unicode" write UTF-16.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed || text.contains('\0') {
        return Err(Error::of_file(
            file,
            "is not UTF-8 text; save it again as UTF-8",
        ));
    }
    let text = text.trim_start_matches('\u{feff}');
    Ok(Some(text.replace("\r\n", "\n").replace('\r', "\n")))
}

/// Text for a prompt: trimmed, and empty if there is no such file.
pub fn read_prose(file: &Path) -> Result<String, Error> {
    Ok(read(file)?.unwrap_or_default().trim().to_owned())
}

pub(super) fn read_at_most(file: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn read_error(path: &Path, error: &io::Error) -> Error {
    let problem = format!("cannot be read: {error}. Check its permissions");
    Error::of_file(path, problem)
}

/// The paths in a folder, in no particular order. A folder that cannot be read counts as empty.
pub(super) fn list_folder(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    entries.flatten().map(|entry| entry.path()).collect()
}

pub(super) fn name_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// The name of the workflow or the team that a file defines.
pub(super) fn lowercase_stem(file: &Path) -> String {
    let stem = file.file_stem().unwrap_or_default();
    stem.to_string_lossy().to_lowercase()
}

pub(super) fn is_hidden(path: &Path) -> bool {
    name_of(path).starts_with('.')
}

/// Resolves links, unless the path does not exist.
pub(super) fn canonical_or_same(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}
