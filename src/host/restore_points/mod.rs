//! Saves the state of some folders under a name, and puts it back, whatever a command has done to
//! them since. Modification times come back too, so a build goes on from where it was.
//!
//! Both cost one `stat` for each file, and a copy of the files that differ. A file is known by its
//! inode and its change time, which a command cannot set back.

mod copies;
mod export;
mod listing;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use self::copies::Copies;
use self::export::Export;
use self::listing::{Entry, Listing, collect_copies, find_folder};
use crate::base::{random, remove_folder};

/// When one more is saved, the one that was used longest ago goes.
const MAX_POINTS: usize = 5;
/// What lies deeper is not saved.
const MAX_DEPTH: usize = 50;
const FOLDER_MODE: u32 = 0o755;

/// The saved states of `roots`. All methods block.
#[derive(Clone)]
pub struct RestorePoints {
    /// Where they are kept. No command may be able to write there.
    pub folder: PathBuf,
    pub roots: Vec<PathBuf>,
}

impl RestorePoints {
    /// The names of the saved points, the most recently used first.
    pub fn names(&self) -> Vec<String> {
        let mut points = Vec::new();
        let Ok(entries) = fs::read_dir(self.points_folder()) else {
            return Vec::new();
        };
        for entry in entries.flatten() {
            if let Ok(name) = entry.file_name().into_string()
                && let Ok(used) = entry.metadata().and_then(|metadata| metadata.modified())
            {
                points.push((used, name));
            }
        }
        points.sort();
        points.into_iter().rev().map(|(_, name)| name).collect()
    }

    pub fn save(&self, name: &str) -> io::Result<()> {
        let _locks = self.lock_roots()?;
        let mut copies = Copies::open(&self.folder)?;
        let saved = self.write_point(name, &mut copies);

        // This also removes the copies that a failed attempt has left.
        for old in self.names().iter().skip(MAX_POINTS) {
            self.forget(old)?;
        }
        let mut needed = HashSet::new();
        for name in self.names() {
            for listing in self.read_point(&name).unwrap_or_default() {
                collect_copies(listing, &mut needed);
            }
        }
        copies.keep_only(&needed)?;
        copies.close()?;
        saved
    }

    /// Puts back the point `name`. Empties the roots instead if there is none, or it is damaged.
    pub fn restore(&self, name: Option<&str>) -> io::Result<()> {
        let _locks = self.lock_roots()?;
        if let Some(name) = name {
            let Err(error) = self.restore_point(name) else {
                return Ok(());
            };
            tracing::warn!(%error, name, "cannot restore a build, so it starts from nothing");
            remove_folder(&self.folder)?;
        }
        let Err(error) = self.restore_listings(&[]) else {
            return Ok(());
        };

        // A command can make what cannot be removed. That must not stop every later one.
        for root in &self.roots {
            let aside = root.with_extension(format!("broken-{}", random::id()));
            tracing::warn!(%error, ?aside, "cannot empty a folder, so it is moved aside");
            fs::rename(root, aside)?;
            fs::create_dir(root)?;
        }
        Ok(())
    }

    /// Copies these `folders` of the first root to the same places in `new_root`, unless something
    /// is there. Paths into the old root are rewritten. This needs no lock: if a copy has gone
    /// meanwhile, it fails and leaves no partial folder.
    pub fn export(&self, name: &str, folders: &[String], new_root: &Path) -> io::Result<()> {
        let listings = self.read_point(name)?;
        let new_root = new_root.canonicalize()?;
        let roots = self.roots.iter().map(|root| root.canonicalize());
        let roots = roots.collect::<io::Result<Vec<_>>>()?;
        let export = Export::new(&self.folder, &roots, &new_root)?;

        for folder in folders {
            let path = new_root.join(folder);
            let parent = path.parent().unwrap_or(&new_root);
            // A link on the way could lead out of the new root.
            let is_free = path.symlink_metadata().is_err()
                && parent.canonicalize().is_ok_and(|real| real == parent);
            if is_free
                && let Some(root) = listings.first()
                && let Some(listing) = find_folder(root, folder.as_ref())
            {
                // It is built elsewhere and then moved, so that a crash leaves no partial folder.
                let draft = new_root.with_extension("draft");
                remove_folder(&draft)?;
                let copied = export.copy_folder(listing, &draft);
                let moved = copied.and_then(|()| fs::rename(&draft, &path));
                remove_folder(&draft)?;
                moved?;
            }
        }
        Ok(())
    }

    pub fn forget(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.points_folder().join(name))
    }

    /// Waits for the commands that were stopped but are not dead yet, since the sandbox holds a
    /// shared lock on a command's cache.
    fn lock_roots(&self) -> io::Result<Vec<File>> {
        let mut locks = Vec::new();
        for root in &self.roots {
            fs::create_dir_all(root)?;
            fs::set_permissions(root, Permissions::from_mode(FOLDER_MODE))?;
            let folder = File::open(root)?;
            folder.lock()?;
            locks.push(folder);
        }
        Ok(locks)
    }

    fn points_folder(&self) -> PathBuf {
        self.folder.join("points")
    }

    fn write_point(&self, name: &str, copies: &mut Copies) -> io::Result<()> {
        let mut listings = Vec::new();
        for root in &self.roots {
            listings.push(save_folder(root, copies, 0)?);
        }
        fs::create_dir_all(self.points_folder())?;
        let draft = self.folder.join("draft");
        fs::write(&draft, serde_json::to_vec(&listings)?)?;
        fs::rename(draft, self.points_folder().join(name))
    }

    /// One listing for each root.
    fn read_point(&self, name: &str) -> io::Result<Vec<Listing>> {
        let json = fs::read(self.points_folder().join(name))?;
        Ok(serde_json::from_slice(&json)?)
    }

    fn restore_point(&self, name: &str) -> io::Result<()> {
        self.restore_listings(&self.read_point(name)?)?;
        File::open(self.points_folder().join(name))?.set_modified(SystemTime::now())
    }

    fn restore_listings(&self, listings: &[Listing]) -> io::Result<()> {
        let mut copies = Copies::open(&self.folder)?;
        let empty = Listing::new();
        for (index, root) in self.roots.iter().enumerate() {
            restore_folder(root, listings.get(index).unwrap_or(&empty), &mut copies)?;
        }
        copies.close()
    }
}

/// Leaves out sockets, pipes and names that are not UTF-8. No build needs them to last.
fn save_folder(folder: &Path, copies: &mut Copies, depth: usize) -> io::Result<Listing> {
    let mut listing = Listing::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else {
            continue;
        };
        let path = entry.path();
        let metadata = entry.metadata()?;
        let saved = if metadata.is_file() {
            Entry::File(copies.save(&path, &metadata)?)
        } else if metadata.is_symlink() {
            Entry::Link(fs::read_link(&path)?)
        } else if metadata.is_dir() && depth < MAX_DEPTH {
            Entry::Folder(save_folder(&path, copies, depth + 1)?)
        } else {
            continue;
        };
        listing.insert(name, saved);
    }
    Ok(listing)
}

fn restore_folder(folder: &Path, listing: &Listing, copies: &mut Copies) -> io::Result<()> {
    let mut present = HashSet::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let metadata = entry.metadata()?;
        let name = entry.file_name();
        let wanted = name.to_str().and_then(|name| listing.get_key_value(name));

        if let Some((name, wanted)) = wanted
            && keep_if_same(&path, &metadata, wanted, copies)?
        {
            present.insert(name);
        } else if metadata.is_dir() {
            remove_folder(&path)?;
        } else {
            fs::remove_file(&path)?;
        }
    }

    for (name, wanted) in listing {
        let path = folder.join(name);
        let is_missing = !present.contains(name);
        match wanted {
            Entry::Folder(inner) => {
                if is_missing {
                    fs::create_dir(&path)?;
                }
                restore_folder(&path, inner, copies)?;
            }
            Entry::File(copy) if is_missing => copies.restore(copy, &path)?,
            Entry::Link(target) if is_missing => symlink(target, &path)?,
            Entry::File(_) | Entry::Link(_) => {}
        }
    }
    Ok(())
}

/// Returns whether what is at `path` can stay. A folder that stays is made writable.
fn keep_if_same(
    path: &Path,
    metadata: &Metadata,
    wanted: &Entry,
    copies: &mut Copies,
) -> io::Result<bool> {
    match wanted {
        Entry::Folder(_) if metadata.is_dir() => {
            if metadata.permissions().mode() & 0o7777 != FOLDER_MODE {
                fs::set_permissions(path, Permissions::from_mode(FOLDER_MODE))?;
            }
            Ok(true)
        }
        Entry::File(copy) if metadata.is_file() => Ok(copies.name_for(metadata) == *copy),
        Entry::Link(target) if metadata.is_symlink() => Ok(fs::read_link(path)? == *target),
        _ => Ok(false),
    }
}
