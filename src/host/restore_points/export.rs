//! Copies saved files, such as installed dependencies, into another checkout and its cache.
//!
//! A bot can write to both, so all is done relative to open folders, which no link leads out of.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions};
use regex::bytes::{Captures, Regex};

use super::copies::folder_of_copies;
use super::listing::{Entry, Listing};
use crate::base::random;

/// A larger file is no script or setting, and is copied as it is.
const MAX_TEXT_BYTES: u64 = 256 << 10;

/// One copying from the saved roots to new ones.
pub struct Export {
    copies: PathBuf,
    /// It has one group for each of the old roots.
    old_roots: Regex,
    new_roots: Vec<PathBuf>,
}

impl Export {
    /// All the roots are canonical.
    pub fn new(folder: &Path, old_roots: &[PathBuf], new_roots: Vec<PathBuf>) -> io::Result<Self> {
        let mut groups = Vec::new();
        for root in old_roots {
            groups.push(format!("({})", regex::escape(&root.to_string_lossy())));
        }
        Ok(Self {
            copies: folder_of_copies(folder),
            old_roots: Regex::new(&groups.join("|")).map_err(io::Error::other)?,
            new_roots,
        })
    }

    /// Makes `name` what `entry` is. Only what differs is copied.
    pub fn replace(&self, parent: &Dir, name: &Path, entry: &Entry) -> io::Result<()> {
        let Ok(present) = parent.symlink_metadata(name) else {
            return self.create(parent, name, entry);
        };
        match entry {
            Entry::Folder(listing) if present.is_dir() => {
                return self.replace_contents(&parent.open_dir(name)?, listing);
            }
            Entry::File(copy) if present.is_file() => {
                let saved = self.copies.join(copy).metadata()?.modified()?;
                if present.modified()?.into_std() == saved {
                    return Ok(());
                }
            }
            _ => {}
        }
        remove(parent, name)?;
        self.create(parent, name, entry)
    }

    fn replace_contents(&self, folder: &Dir, listing: &Listing) -> io::Result<()> {
        let wanted: HashSet<OsString> = listing.keys().map(Into::into).collect();
        for present in folder.entries()? {
            let name = present?.file_name();
            if !wanted.contains(&name) {
                remove(folder, name.as_ref())?;
            }
        }
        for (name, entry) in listing {
            self.replace(folder, name.as_ref(), entry)?;
        }
        Ok(())
    }

    /// Adds what `folder` lacks, and changes nothing that it has. Commands may be using it, so each
    /// addition appears whole.
    pub fn fill(&self, folder: &Dir, listing: &Listing) -> io::Result<()> {
        for (name, entry) in listing {
            match (folder.symlink_metadata(name), entry) {
                (Ok(present), Entry::Folder(inner)) if present.is_dir() => {
                    self.fill(&folder.open_dir(name)?, inner)?;
                }
                (Ok(_), _) => {}
                (Err(_), _) => self.add_whole(folder, name, entry)?,
            }
        }
        Ok(())
    }

    fn add_whole(&self, folder: &Dir, name: &str, entry: &Entry) -> io::Result<()> {
        let draft = PathBuf::from(format!(".botfleet-{}", random::id()));
        let created = self.create(folder, &draft, entry);
        let Err(error) = created.and_then(|()| folder.rename(&draft, folder, name)) else {
            return Ok(());
        };
        // The first error is the one to report.
        let _ = remove(folder, &draft);
        if error.kind() == ErrorKind::DirectoryNotEmpty {
            // Somebody else has added it meanwhile.
            return Ok(());
        }
        Err(error)
    }

    fn create(&self, parent: &Dir, name: &Path, entry: &Entry) -> io::Result<()> {
        match entry {
            Entry::Folder(listing) => {
                parent.create_dir(name)?;
                let folder = parent.open_dir(name)?;
                for (name, entry) in listing {
                    self.create(&folder, name.as_ref(), entry)?;
                }
                Ok(())
            }
            Entry::File(copy) => {
                let file =
                    parent.open_with(name, OpenOptions::new().write(true).create_new(true))?;
                self.copy_file(File::open(self.copies.join(copy))?, file.into_std())
            }
            Entry::Link(target) => {
                let target = self.with_new_roots(target.as_os_str().as_bytes());
                parent.symlink_contents(OsString::from_vec(target), name)
            }
        }
    }

    /// A virtual environment's scripts and editable installs name their checkout by its full path.
    fn copy_file(&self, mut from: File, mut to: File) -> io::Result<()> {
        let metadata = from.metadata()?;
        if metadata.len() > MAX_TEXT_BYTES {
            io::copy(&mut from, &mut to)?;
        } else {
            let mut bytes = Vec::new();
            from.read_to_end(&mut bytes)?;
            if self.old_roots.is_match(&bytes) && !bytes.contains(&0) {
                bytes = self.with_new_roots(&bytes);
            }
            to.write_all(&bytes)?;
        }
        to.set_permissions(metadata.permissions())?;
        // This comes last, since it marks the copy as complete.
        to.set_modified(metadata.modified()?)
    }

    fn with_new_roots(&self, text: &[u8]) -> Vec<u8> {
        let new_root = |found: &Captures| {
            let index = found.iter().skip(1).position(|group| group.is_some());
            self.new_roots[index.unwrap_or(0)].as_os_str().as_bytes()
        };
        self.old_roots.replace_all(text, new_root).into_owned()
    }
}

fn remove(parent: &Dir, name: &Path) -> io::Result<()> {
    if parent.symlink_metadata(name)?.is_dir() {
        parent.remove_dir_all(name)
    } else {
        parent.remove_file(name)
    }
}
