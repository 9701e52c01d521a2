//! The folder that a bot works in, what it may read besides, and the file tools' work on them.
//!
//! Everything here blocks. Errors are written for the model, and say what to do instead.

mod beneath;
pub mod checkpoint;
mod edit;
mod lines;
mod locate;
mod patch;
mod read;
mod search;
#[cfg(test)]
mod tests;
mod transfer;

use std::ffi::OsStr;
use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

pub use self::edit::Edit;
use crate::config::GENERATED;

const WORK: &str = "data/work";

#[derive(Clone, Debug)]
pub struct Workspace {
    home: PathBuf,
    name: String,
    root: PathBuf,
    readable: Vec<PathBuf>,
}

impl Workspace {
    /// Touches no disk. `home` is absolute, and `name` is a trusted relative path.
    pub fn new(home: &Path, name: &str, readable: Vec<PathBuf>) -> Self {
        Self { home: home.into(), name: name.into(), root: home.join(WORK).join(name), readable }
    }

    /// A sub-agent's workspace, from which this one can be read.
    pub fn child(&self, name: &str) -> Self {
        let readable = [&self.root].into_iter().chain(&self.readable).cloned().collect();
        Self::new(&self.home, &format!("{}/delegated/{name}", self.name), readable)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn readable(&self) -> &[PathBuf] {
        &self.readable
    }

    /// Creates the root, refusing one that is a link or lies behind one.
    pub fn ensure(&self) -> Result<(), String> {
        self.open().map(drop)
    }

    fn open(&self) -> Result<Dir, String> {
        self.open_work().and_then(|work| beneath::make_folders(&work, Path::new(&self.name))).map_err(|error| {
            format!("The workspace {} cannot be used: {error}. Tell the person you work for.", self.root.display())
        })
    }

    /// No bot can write above this folder, so links on the way to it are the owner's.
    fn open_work(&self) -> io::Result<Dir> {
        let work = self.home.join(WORK);
        make_private(&work)?;
        Dir::open_ambient_dir(work, ambient_authority())
    }
}

/// Checkpoints and searches pass these folders by, at any depth.
fn is_generated(name: &OsStr) -> bool {
    name == ".git" || GENERATED.iter().any(|pattern| name == pattern.trim_matches('/'))
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

pub fn hash(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A size as people write it.
pub fn size(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}
