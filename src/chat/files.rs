//! The images and files that people send. Each is fetched once, and kept in `data/files/`.

use std::path::{Path, PathBuf};

use super::{Chats, DocumentError, File, Place};
use crate::base::random;
use crate::config::BotId;

/// Telegram lets a bot download no more. It applies to all platforms, and to sending too, so that
/// users have one limit to know.
pub const MAX_FILE_BYTES: usize = 20 << 20;
const MAX_FOLDER_BYTES: u64 = 1 << 30;

/// The media type of an image that models can read, detected from its first bytes.
pub fn image_type(bytes: &[u8]) -> Option<&'static str> {
    if bytes.starts_with(b"\x89PNG") {
        Some("image/png")
    } else if bytes.starts_with(b"\xff\xd8\xff") {
        Some("image/jpeg")
    } else if bytes.starts_with(b"GIF8") {
        Some("image/gif")
    } else if bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP") {
        Some("image/webp")
    } else {
        None
    }
}

impl Chats {
    /// A document may change at any time, so it is read anew whenever it is needed. It is enough if
    /// one of the accounts that speak for `bots` may read it.
    pub async fn fetch_document(
        &self,
        place: &Place,
        bots: &[BotId],
        file: &File,
    ) -> Result<String, DocumentError> {
        let mut error = DocumentError::Other("the account that received it is gone".into());
        for connection in &self.snapshot().connections {
            let account = &connection.account;
            let speaks_here = account.id.platform() == place.chat.platform()
                && account
                    .profile
                    .as_ref()
                    .is_none_or(|bot| bots.contains(bot));
            if !speaks_here && account.id != place.via {
                continue;
            }
            match connection.channel.fetch_document(file).await {
                // An app that has the scope lacks only the owner's click.
                Err(DocumentError::NoScope(_)) if error == DocumentError::NoAccess => {}
                Err(closed @ (DocumentError::NoAccess | DocumentError::NoScope(_))) => {
                    error = closed
                }
                outcome => return outcome,
            }
        }
        Err(error)
    }

    /// Returns the file's path and content, and downloads it first if need be. The error is a
    /// reason for the bot to pass on.
    pub async fn fetch_file(
        &self,
        place: &Place,
        file: &File,
    ) -> Result<(PathBuf, Vec<u8>), String> {
        let too_large = || format!("it is over {} MiB", MAX_FILE_BYTES >> 20);
        if file.size.is_some_and(|size| size > MAX_FILE_BYTES as u64) {
            return Err(too_large());
        }

        let snapshot = self.snapshot();
        let folder = snapshot.config.home.join("data/files");
        let identity = format!("{} {} {}", place.chat, file.message, file.key);
        let path = folder.join(random::fingerprint(&identity));
        if let Ok(bytes) = tokio::fs::read(&path).await {
            return Ok((path, bytes));
        }

        let connection = snapshot
            .connection(&place.via)
            .ok_or("the account that received it is gone")?;
        let bytes = connection
            .channel
            .download(file, MAX_FILE_BYTES)
            .await
            .map_err(|error| error.to_string())?;
        if bytes.len() > MAX_FILE_BYTES {
            return Err(too_large());
        }

        let saving = tokio::task::spawn_blocking(move || match save(&folder, &path, &bytes) {
            Ok(()) => Ok((path, bytes)),
            Err(error) => Err(format!("it could not be saved: {error}")),
        });
        saving.await.map_err(|error| error.to_string())?
    }
}

/// Writes the file at `path` in `folder` atomically, and keeps the folder within its size limit.
pub(super) fn save(folder: &Path, path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let temporary = path.with_extension(random::id());
    std::fs::write(&temporary, bytes)?;
    std::fs::rename(temporary, path)?;
    evict_oldest(folder)
}

fn evict_oldest(folder: &Path) -> std::io::Result<()> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        if let Ok(entry) = entry
            && let Ok(metadata) = entry.metadata()
            && let Ok(modified) = metadata.modified()
        {
            files.push((modified, metadata.len(), entry.path()));
        }
    }
    files.sort();

    let mut total_bytes = 0;
    for (_, size, path) in files.into_iter().rev() {
        total_bytes += size;
        if total_bytes > MAX_FOLDER_BYTES {
            // Another download may have removed it already.
            let _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}
