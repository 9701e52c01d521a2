//! Utilities that every layer needs and that know nothing about bots.

pub mod backoff;
#[cfg(test)]
pub mod fake;
#[cfg(test)]
pub mod fuzz;
pub mod http;
pub mod random;
pub mod secret;
pub mod text;
pub mod time;

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const LOCK_RETRY_DELAY: Duration = Duration::from_millis(10);

/// Locks a mutex and ignores poisoning, so that a panic in one task does not spread to others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits to hold `file` alone among all processes, until it is dropped.
pub async fn lock_file(file: File) -> io::Result<File> {
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY_DELAY).await,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

/// Removes a folder if it exists, even if it holds read-only folders, as Go's module cache does.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    let Err(error) = fs::remove_dir_all(folder) else {
        return Ok(());
    };
    make_folders_writable(folder);
    if error.kind() == io::ErrorKind::NotFound {
        return Ok(());
    }
    fs::remove_dir_all(folder)
}

/// Recurses without following symbolic links, and ignores errors.
fn make_folders_writable(path: &Path) {
    if !path
        .symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir())
    {
        return;
    }
    let _ = fs::set_permissions(path, Permissions::from_mode(0o700));
    let Ok(entries) = fs::read_dir(path) else {
        return;
    };
    for entry in entries.flatten() {
        make_folders_writable(&entry.path());
    }
}
