//! Copies a saved folder, such as installed dependencies, into another checkout.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use regex::bytes::{NoExpand, Regex};

use super::copies::{copy_with_time, folder_of_copies};
use super::listing::{Entry, Listing};

/// A larger file is no script or setting, and is copied as it is.
const MAX_TEXT_BYTES: u64 = 256 << 10;

/// One copying from the first of the saved roots to `new_root`.
pub struct Export<'a> {
    copies: PathBuf,
    roots: &'a [PathBuf],
    new_root: &'a Path,
    old_root: Regex,
}

impl<'a> Export<'a> {
    pub fn new(folder: &Path, roots: &'a [PathBuf], new_root: &'a Path) -> io::Result<Self> {
        let old_root = regex::escape(&roots[0].to_string_lossy());
        Ok(Self {
            copies: folder_of_copies(folder),
            roots,
            new_root,
            old_root: Regex::new(&old_root).map_err(io::Error::other)?,
        })
    }

    pub fn copy_folder(&self, listing: &Listing, folder: &Path) -> io::Result<()> {
        fs::create_dir(folder)?;
        for (name, entry) in listing {
            let path = folder.join(name);
            match entry {
                Entry::Folder(inner) => self.copy_folder(inner, &path)?,
                Entry::File(copy) => self.copy_file(&self.copies.join(copy), &path)?,
                Entry::Link(target) => symlink(self.new_target(target)?, &path)?,
            }
        }
        Ok(())
    }

    /// A virtual environment's scripts and editable installs name their checkout by its full path.
    fn copy_file(&self, from: &Path, to: &Path) -> io::Result<()> {
        let metadata = from.metadata()?;
        if metadata.len() > MAX_TEXT_BYTES {
            return copy_with_time(from, to);
        }
        let bytes = fs::read(from)?;
        let mut file = File::create_new(to)?;
        if bytes.contains(&0) {
            file.write_all(&bytes)?;
        } else {
            let new_root = NoExpand(self.new_root.as_os_str().as_bytes());
            file.write_all(&self.old_root.replace_all(&bytes, new_root))?;
        }
        file.set_permissions(metadata.permissions())?;
        file.set_modified(metadata.modified()?)
    }

    fn new_target(&self, target: &Path) -> io::Result<PathBuf> {
        if let Ok(inner) = target.strip_prefix(&self.roots[0]) {
            return Ok(self.new_root.join(inner));
        }
        if self.roots.iter().any(|root| target.starts_with(root)) {
            return Err(io::Error::other("it links to a folder that stays behind"));
        }
        Ok(target.into())
    }
}
