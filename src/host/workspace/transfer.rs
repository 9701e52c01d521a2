//! Whole files, on their way to a chat or from one.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::{Workspace, beneath, hash};
use crate::base::random;

const INBOX: &str = "inbox";
/// At four bytes a character, a name with these and a suffix still fits in 255 bytes.
const LONGEST_STEM: usize = 50;
const LONGEST_EXTENSION: usize = 10;

impl Workspace {
    pub fn has(&self, path: &str) -> Result<(), String> {
        self.roots()?.for_reading(path).map(drop)
    }

    /// A file's name and content.
    pub fn load(&self, path: &str, most_bytes: u64) -> Result<(String, Vec<u8>), String> {
        let roots = self.roots()?;
        let (place, _) = roots.for_reading(path)?;
        let bytes = place
            .file()
            .and_then(|file| beneath::contents(&file, most_bytes))
            .map_err(|error| {
                format!(
                    "Cannot take {path}: {error}. Pack or split it in the terminal, or choose \
                     another file."
                )
            })?;
        Ok((
            place
                .path
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            bytes,
        ))
    }

    /// Writes a file for the gateway itself. No link that a commit holds can lead it elsewhere.
    pub fn put(&self, path: &Path, bytes: &[u8], mode: u32) -> Result<(), String> {
        let root = self.open()?;
        let written = beneath::split(path).and_then(|(parent, name)| {
            beneath::replace(
                &beneath::make_folders(&root, parent)?,
                name,
                bytes,
                Some(mode),
            )
        });
        written.map_err(|error| format!("cannot write {}: {error}", path.display()))
    }

    /// Removes what [`Self::put`] wrote, if it is still there.
    pub fn discard(&self, path: &Path) {
        let _ = self.open().map(|root| root.remove_file(path));
    }

    /// Saves a file that someone sent, and returns its path. `name` may be anything.
    pub fn receive(&self, name: &str, bytes: &[u8]) -> Result<String, String> {
        let failed =
            |error: io::Error| format!("The file could not be saved in {INBOX}/: {error}.");
        let inbox = beneath::make_folders(&self.open()?, Path::new(INBOX)).map_err(failed)?;
        let (stem, extension) = tame(name);
        let by_content: String = hash(bytes).chars().take(8).collect();
        for suffix in [
            String::new(),
            format!("-{by_content}"),
            format!("-{}", random::id()),
        ] {
            let name = format!("{stem}{suffix}{extension}");
            let is_same = || {
                let held = beneath::file(&inbox, name.as_ref());
                held.and_then(|file| beneath::contents(&file, bytes.len() as u64))
                    .is_ok_and(|held| held == bytes)
            };
            match beneath::create(&inbox, name.as_ref(), bytes, None) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                    return Err(failed(error));
                }
                Err(_) if !is_same() => {}
                _ => return Ok(format!("{INBOX}/{name}")),
            }
        }
        Err(failed(ErrorKind::AlreadyExists.into()))
    }
}

/// A stem and an extension that are not hidden and need no quoting in a shell.
fn tame(name: &str) -> (String, String) {
    let last = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let plain: String = last
        .chars()
        .map(|c| {
            if c.is_alphanumeric() || ".-".contains(c) {
                c
            } else {
                '_'
            }
        })
        .collect();
    let is_extension =
        |text: &str| text.is_ascii() && (1..=LONGEST_EXTENSION).contains(&text.len());
    let (stem, extension) = match plain.trim_matches(['.', '-']).rsplit_once('.') {
        Some((stem, extension)) if is_extension(extension) => (stem, format!(".{extension}")),
        _ => (plain.trim_matches(['.', '-']), String::new()),
    };
    (
        if stem.is_empty() {
            "file".into()
        } else {
            stem.chars().take(LONGEST_STEM).collect()
        },
        extension,
    )
}
