//! Text files from a home, and the built-in ones that a home overrides.

use std::io::{ErrorKind, Read};
use std::path::Path;

use include_dir::{Dir, include_dir};

use super::Error;

pub const LARGEST: u64 = 256 * 1024;

pub static PROFILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/profiles");
pub static PLAYBOOKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/playbooks");
pub static CARDS: Dir = include_dir!("$CARGO_MANIFEST_DIR/cards");

pub fn built_in(folder: &Dir<'static>, name: &str) -> Option<&'static str> {
    folder.get_file(name)?.contents_utf8()
}

/// A file's text without a byte-order mark or CRLF, or `None` if there is no such file.
pub fn read(file: &Path) -> Result<Option<String>, Error> {
    let mut bytes = Vec::new();
    match std::fs::File::open(file)
        .and_then(|opened| opened.take(LARGEST + 1).read_to_end(&mut bytes))
    {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => {
            return Err(Error::new(
                file,
                "",
                format!("cannot be read: {error}. Check its permissions"),
            ));
        }
        Ok(size) if size as u64 > LARGEST => {
            return Err(Error::new(file, "", "is over 256 KiB; shorten it"));
        }
        Ok(_) => {}
    }
    // A byte-order mark overrides UTF-8, since PowerShell and Notepad's "Unicode" write UTF-16.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = Some(text).filter(|text| !malformed && !text.contains('\0'));
    let text =
        text.ok_or_else(|| Error::new(file, "", "is not UTF-8 text; save it again as UTF-8"))?;
    Ok(Some(
        text.trim_start_matches('\u{feff}')
            .replace("\r\n", "\n")
            .replace('\r', "\n"),
    ))
}

/// Prose for a prompt: trimmed, and empty if there is no such file.
pub fn read_prose(file: &Path) -> Result<String, Error> {
    Ok(read(file)?.unwrap_or_default().trim().to_owned())
}
