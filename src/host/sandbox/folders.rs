//! Listing folders that may be missing or unreadable.

use std::fs::{self, DirEntry};
use std::path::Path;

/// The entries of `folder` that can be read. A folder that cannot be opened has none.
pub fn readable_entries(folder: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}
