//! The images and files that people send. Each is fetched once, and kept in `data/files/`.

use std::path::{Path, PathBuf};

use super::{Chats, File, Place};
use crate::base::random;

/// Telegram lets a bot download no more, and the same holds for sending so that there is one limit.
pub const LARGEST_FILE: usize = 20 << 20;
const LARGEST_FOLDER: u64 = 1 << 30;

/// The media type of a picture that models can read, told by its first bytes.
pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', ..] => Some("image/gif"),
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => Some("image/webp"),
        _ => None,
    }
}

impl Chats {
    /// Where the file is kept, and its content. The error says why it cannot be had, for the bot to
    /// pass on.
    pub async fn file(&self, place: &Place, file: &File) -> Result<(PathBuf, Vec<u8>), String> {
        let too_large = || format!("it is over {} MiB", LARGEST_FILE >> 20);
        if file.size.is_some_and(|size| size > LARGEST_FILE as u64) {
            return Err(too_large());
        }
        let view = self.view();
        let folder = view.config.home.join("data/files");
        let path = folder.join(random::fingerprint(&format!(
            "{} {} {}",
            place.chat, file.message, file.key
        )));
        if let Ok(bytes) = tokio::fs::read(&path).await {
            return Ok((path, bytes));
        }
        let connection = view
            .connection(&place.via)
            .ok_or("the account that received it is gone")?;
        let bytes = connection
            .channel
            .download(file, LARGEST_FILE)
            .await
            .map_err(|error| error.to_string())?;
        if bytes.len() > LARGEST_FILE {
            return Err(too_large());
        }
        let kept = tokio::task::spawn_blocking(move || {
            keep(&folder, &path, &bytes).map(|()| (path, bytes))
        });
        kept.await
            .map_err(|error| error.to_string())?
            .map_err(|error| format!("it could not be saved: {error}"))
    }
}

/// Writes the file whole or not at all, and makes room by removing the oldest.
pub(super) fn keep(folder: &Path, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let draft = path.with_extension(random::id());
    std::fs::write(&draft, bytes)?;
    std::fs::rename(draft, path)?;
    let described = std::fs::read_dir(folder)?.filter_map(|entry| {
        let (entry, metadata) = entry
            .and_then(|entry| entry.metadata().map(|metadata| (entry, metadata)))
            .ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    });
    let (mut files, mut total): (Vec<_>, u64) = (described.collect(), 0);
    files.sort();
    for (_, size, old) in files.into_iter().rev() {
        total += size;
        if total > LARGEST_FOLDER {
            let _ = std::fs::remove_file(old);
        }
    }
    Ok(())
}
