//! Reads and writes whole files: those sent to a chat or received from one, and those that the
//! gateway itself puts in a workspace.

use std::io::{self, ErrorKind};
use std::path::Path;

use cap_std::fs::Dir;

use super::{Workspace, nofollow, sha256_hex};
use crate::base::random;

const INBOX_FOLDER: &str = "inbox";
/// At four bytes a character, a stem, a suffix and an extension still fit in 255 bytes.
const MAX_STEM_CHARS: usize = 50;
const MAX_EXTENSION_BYTES: usize = 10;

impl Workspace {
    /// Fails unless `path` exists and may be read.
    pub fn check_exists(&self, path: &str) -> Result<(), String> {
        self.open_roots()?.resolve_for_reading(path)?;
        Ok(())
    }

    /// Returns a file's name and content.
    pub fn load_file(&self, path: &str, max_bytes: u64) -> Result<(String, Vec<u8>), String> {
        let roots = self.open_roots()?;
        let (location, _) = roots.resolve_for_reading(path)?;
        let bytes = location
            .open_file()
            .and_then(|file| nofollow::read_limited(&file, max_bytes))
            .map_err(|error| {
                format!(
                    "Cannot take {path}: {error}. Pack or split it in the terminal, or choose \
                     another file."
                )
            })?;
        let name = location.path.file_name().unwrap_or_default();
        Ok((name.to_string_lossy().into_owned(), bytes))
    }

    /// Writes a file for the gateway itself. No link that a commit holds can redirect the write.
    pub fn put_file(&self, path: &Path, bytes: &[u8], mode: u32) -> Result<(), String> {
        let root = self.open_root()?;
        let to_message = |error: io::Error| format!("cannot write {}: {error}", path.display());
        let (parent, name) = nofollow::split_path(path).map_err(to_message)?;
        let parent = nofollow::create_folders(&root, parent).map_err(to_message)?;
        nofollow::write_atomically(&parent, name, bytes, Some(mode)).map_err(to_message)
    }

    /// Like [`Self::put_file`], for a link.
    pub fn put_link(&self, path: &Path, target: &Path) -> Result<(), String> {
        let root = self.open_root()?;
        let to_message = |error: io::Error| format!("cannot write {}: {error}", path.display());
        let (parent, name) = nofollow::split_path(path).map_err(to_message)?;
        let parent = nofollow::create_folders(&root, parent).map_err(to_message)?;
        // If something else is in the way, the next step says so.
        let _ = parent.remove_file(name);
        parent.symlink_contents(target, name).map_err(to_message)
    }

    /// Removes a file that `put_file` wrote, if it is still there.
    pub fn remove_file(&self, path: &Path) {
        if let Ok(root) = self.open_root() {
            // A bot may have removed it already.
            let _ = root.remove_file(path);
        }
    }

    /// Saves a file that someone sent, and returns its path. `name` is untrusted. No file is
    /// overwritten, and the same file sent twice is saved once.
    pub fn save_attachment(&self, name: &str, bytes: &[u8]) -> Result<String, String> {
        let root = self.open_root()?;
        save_in_inbox(&root, name, bytes)
            .map_err(|error| format!("The file could not be saved in {INBOX_FOLDER}/: {error}."))
    }
}

fn save_in_inbox(root: &Dir, name: &str, bytes: &[u8]) -> io::Result<String> {
    let inbox = nofollow::create_folders(root, Path::new(INBOX_FOLDER))?;
    let (stem, extension) = sanitize_name(name);
    let suffixes = [
        String::new(),
        format!("-{:.8}", sha256_hex(bytes)),
        format!("-{}", random::id()),
    ];

    for suffix in suffixes {
        let name = format!("{stem}{suffix}{extension}");
        let is_saved = match nofollow::create_new(&inbox, name.as_ref(), bytes, None) {
            Ok(()) => true,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                has_content(&inbox, &name, bytes)
            }
            Err(error) => return Err(error),
        };
        if is_saved {
            return Ok(format!("{INBOX_FOLDER}/{name}"));
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}

fn has_content(folder: &Dir, name: &str, expected: &[u8]) -> bool {
    nofollow::open_file(folder, name.as_ref())
        .and_then(|file| nofollow::read_limited(&file, expected.len() as u64))
        .is_ok_and(|content| content == expected)
}

/// Returns a stem and an extension (with its dot) that make a name which is not hidden and needs no
/// quoting in a shell.
fn sanitize_name(name: &str) -> (String, String) {
    let name = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let name = name.replace(|c: char| !c.is_alphanumeric() && c != '.' && c != '-', "_");
    let name = name.trim_matches(['.', '-']);

    let (stem, extension) = match name.rsplit_once('.') {
        Some((stem, extension)) if is_extension(extension) => (stem, format!(".{extension}")),
        _ => (name, String::new()),
    };
    if stem.is_empty() {
        return ("file".into(), extension);
    }
    (stem.chars().take(MAX_STEM_CHARS).collect(), extension)
}

fn is_extension(text: &str) -> bool {
    text.is_ascii() && (1..=MAX_EXTENSION_BYTES).contains(&text.len())
}
