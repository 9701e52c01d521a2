//! Small things that every layer needs and that know nothing about bots.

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

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex, also after a panic in another task: one broken turn must not take the others with
/// it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes a folder if it is there, also where tools such as Go have left read-only ones in it.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    fn unlock(folder: &Path) {
        if folder.symlink_metadata().is_ok_and(|about| about.is_dir()) {
            let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
            fs::read_dir(folder)
                .into_iter()
                .flatten()
                .flatten()
                .for_each(|entry| unlock(&entry.path()));
        }
    }
    fs::remove_dir_all(folder).or_else(|error| {
        unlock(folder);
        if error.kind() == io::ErrorKind::NotFound {
            Ok(())
        } else {
            fs::remove_dir_all(folder)
        }
    })
}
