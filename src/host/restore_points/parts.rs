//! Saves some paths of a checkout with its package cache, and gives other checkouts copies of them.
//!
//! Such a *part* shares its files with the restore points, and is never restored itself.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::ambient_authority;
use cap_std::fs::Dir;

use super::export::Export;
use super::listing::Listing;
use super::{RestorePoints, Shelf, save_entry, save_folder};

impl RestorePoints {
    /// Saves `paths` of the first root, and all of the others.
    pub fn save_part(&self, name: &str, paths: &[String]) -> io::Result<()> {
        self.save_on(Shelf::Parts, name, |copies| {
            let mut chosen = Listing::new();
            for path in paths {
                if let Some(entry) = save_entry(&self.roots[0].join(path), copies, 0)? {
                    chosen.insert(path.clone(), entry);
                }
            }
            let mut listings = vec![chosen];
            for root in &self.roots[1..] {
                listings.push(save_folder(root, copies, 0)?);
            }
            Ok(listings)
        })
    }

    /// `None` if there is no such part.
    pub fn open_part(&self, name: &str) -> Option<Part> {
        let listings = self.read(Shelf::Parts, name).ok()?;
        let file = File::open(self.shelf_folder(Shelf::Parts).join(name)).ok()?;
        file.set_modified(SystemTime::now()).ok()?;
        Some(Part {
            points: self.clone(),
            name: name.into(),
            listings,
        })
    }
}

/// A saved part.
pub struct Part {
    points: RestorePoints,
    name: String,
    listings: Vec<Listing>,
}

impl Part {
    /// Those that were saved of the first root.
    pub fn paths(&self) -> Vec<String> {
        let chosen = self.listings.first().into_iter();
        chosen.flat_map(Listing::keys).cloned().collect()
    }

    /// Makes its paths in the first of `new_roots` what they were when it was saved, and gives the
    /// others what they lack. Paths into the old roots are rewritten.
    ///
    /// This needs no lock. If a copy has gone meanwhile, it fails.
    pub fn export(&self, new_roots: &[PathBuf]) -> io::Result<()> {
        let old_roots = canonical(&self.points.roots)?;
        let export = Export::new(&self.points.folder, &old_roots, canonical(new_roots)?)?;
        for (index, (listing, root)) in self.listings.iter().zip(new_roots).enumerate() {
            let root = Dir::open_ambient_dir(root, ambient_authority())?;
            if index == 0 {
                replace_paths(&export, &root, listing)?;
            } else {
                self.fill_once(&export, &root, listing)?;
            }
        }
        Ok(())
    }

    fn fill_once(&self, export: &Export, root: &Dir, listing: &Listing) -> io::Result<()> {
        let mark = format!(".filled-from-{}", self.name);
        if !root.exists(&mark) {
            export.fill(root, listing)?;
            root.write(mark, "")?;
        }
        Ok(())
    }
}

fn replace_paths(export: &Export, root: &Dir, listing: &Listing) -> io::Result<()> {
    for (path, entry) in listing {
        let path = Path::new(path);
        root.create_dir_all(path.with_file_name(""))?;
        export.replace(root, path, entry)?;
    }
    Ok(())
}

/// Creates those that are missing.
fn canonical(roots: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let mut resolved = Vec::new();
    for root in roots {
        fs::create_dir_all(root)?;
        resolved.push(root.canonicalize()?);
    }
    Ok(resolved)
}
