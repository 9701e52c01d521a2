//! Saves the state of some folders under a name, and puts it back, whatever a command has done to
//! them since. Modification times come back too, so a build goes on from where it was.
//!
//! Both cost one `stat` for each file, and a copy of the files that differ. A file is known by its
//! inode and its change time, which a command cannot set back.

mod copies;
mod export;
mod listing;
mod parts;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use self::copies::Copies;
use self::listing::{Entry, Listing, collect_copies};
pub use self::parts::Part;
use crate::base::{random, remove_folder};

/// When one more is saved, the one that was used longest ago goes. Parts are counted apart.
const MAX_POINTS: usize = 5;
/// What lies deeper is not saved.
const MAX_DEPTH: usize = 50;
const FOLDER_MODE: u32 = 0o755;

/// Whole states, or the parts that `parts.rs` saves.
#[derive(Clone, Copy)]
enum Shelf {
    Points,
    Parts,
}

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
        self.names_on(Shelf::Points)
    }

    fn names_on(&self, shelf: Shelf) -> Vec<String> {
        let mut points = Vec::new();
        let Ok(entries) = fs::read_dir(self.shelf_folder(shelf)) else {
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
        self.save_on(Shelf::Points, name, |copies| {
            let roots = self.roots.iter();
            roots.map(|root| save_folder(root, copies, 0)).collect()
        })
    }

    /// `copy` saves the files, and returns a listing for each root.
    fn save_on(
        &self,
        shelf: Shelf,
        name: &str,
        copy: impl FnOnce(&mut Copies) -> io::Result<Vec<Listing>>,
    ) -> io::Result<()> {
        let _locks = self.lock_roots()?;
        let mut copies = Copies::open(&self.folder)?;
        let saved = copy(&mut copies).and_then(|listings| self.write(shelf, name, &listings));

        // This also removes the copies that a failed attempt has left.
        for old in self.names_on(shelf).iter().skip(MAX_POINTS) {
            fs::remove_file(self.shelf_folder(shelf).join(old))?;
        }
        let mut needed = HashSet::new();
        for shelf in [Shelf::Points, Shelf::Parts] {
            for name in self.names_on(shelf) {
                for listing in self.read(shelf, &name).unwrap_or_default() {
                    collect_copies(listing, &mut needed);
                }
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

    /// Forgets all points, unless they were saved since the same `recipe` was last given.
    pub fn use_recipe(&self, recipe: &str) -> io::Result<()> {
        let file = self.folder.join("recipe");
        if fs::read_to_string(&file).is_ok_and(|old| old == recipe) {
            return Ok(());
        }
        remove_folder(&self.shelf_folder(Shelf::Points))?;
        fs::create_dir_all(&self.folder)?;
        fs::write(file, recipe)
    }

    pub fn forget(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.shelf_folder(Shelf::Points).join(name))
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

    fn shelf_folder(&self, shelf: Shelf) -> PathBuf {
        self.folder.join(match shelf {
            Shelf::Points => "points",
            Shelf::Parts => "parts",
        })
    }

    fn write(&self, shelf: Shelf, name: &str, listings: &[Listing]) -> io::Result<()> {
        fs::create_dir_all(self.shelf_folder(shelf))?;
        let draft = self.folder.join("draft");
        fs::write(&draft, serde_json::to_vec(listings)?)?;
        fs::rename(draft, self.shelf_folder(shelf).join(name))
    }

    /// One listing for each root.
    fn read(&self, shelf: Shelf, name: &str) -> io::Result<Vec<Listing>> {
        let json = fs::read(self.shelf_folder(shelf).join(name))?;
        Ok(serde_json::from_slice(&json)?)
    }

    fn restore_point(&self, name: &str) -> io::Result<()> {
        self.restore_listings(&self.read(Shelf::Points, name)?)?;
        File::open(self.shelf_folder(Shelf::Points).join(name))?.set_modified(SystemTime::now())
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
        if let Some(saved) = save_entry(&entry.path(), copies, depth)? {
            listing.insert(name, saved);
        }
    }
    Ok(listing)
}

fn save_entry(path: &Path, copies: &mut Copies, depth: usize) -> io::Result<Option<Entry>> {
    let metadata = path.symlink_metadata()?;
    let entry = if metadata.is_file() {
        Entry::File(copies.save(path, &metadata)?)
    } else if metadata.is_symlink() {
        Entry::Link(fs::read_link(path)?)
    } else if metadata.is_dir() && depth < MAX_DEPTH {
        Entry::Folder(save_folder(path, copies, depth + 1)?)
    } else {
        return Ok(None);
    };
    Ok(Some(entry))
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
