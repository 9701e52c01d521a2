//! The folder that a bot works in, what it may read besides, and the file tools' work on them.
//!
//! Everything here that is not `async` blocks. Errors are written for the model, and say what to do
//! instead.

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
use std::sync::Arc;

use cap_std::ambient_authority;
use cap_std::fs::Dir;

pub use self::edit::Edit;
use crate::config::{GENERATED, Project};
use crate::host::git::Mirror;

const WORK: &str = "data/work";

#[derive(Clone, Debug)]
pub struct Workspace {
    home: PathBuf,
    name: String,
    root: PathBuf,
    readable: Vec<PathBuf>,
    /// Their folders are among the readable ones.
    mirrors: Vec<Mirror>,
}

impl Workspace {
    /// Touches no disk. `home` is absolute, and `name` is a trusted relative path.
    pub fn new(home: &Path, name: &str, readable: Vec<PathBuf>) -> Self {
        Self {
            home: home.into(),
            name: name.into(),
            root: home.join(WORK).join(name),
            readable,
            mirrors: Vec::new(),
        }
    }

    /// Where one of `projects` is readable, its mirror is read in its place.
    pub fn mirroring(mut self, projects: &[Arc<Project>]) -> Self {
        for project in projects {
            if let Some(path) = self.readable.iter_mut().find(|path| **path == project.path) {
                let mirror = Mirror::new(&self.home, project);
                *path = mirror.folder().into();
                self.mirrors.push(mirror);
            }
        }
        self
    }

    /// Before a file tool reads.
    pub async fn refresh_project_files(&self) -> Result<(), String> {
        for mirror in &self.mirrors {
            mirror.refresh_files().await.map_err(unreadable_project)?;
        }
        Ok(())
    }

    /// Before a command runs, which may also ask git.
    pub async fn refresh_projects(&self) -> Result<(), String> {
        for mirror in &self.mirrors {
            mirror.refresh().await.map_err(unreadable_project)?;
        }
        Ok(())
    }

    fn mirror_at(&self, folder: &Path) -> Option<&Mirror> {
        self.mirrors.iter().find(|mirror| mirror.folder() == folder)
    }

    /// The readable folders as a bot knows them.
    pub fn named_folders(&self) -> impl Iterator<Item = &Path> {
        self.readable.iter().map(|folder| {
            self.mirror_at(folder)
                .map_or(folder.as_path(), Mirror::project)
        })
    }

    /// A sub-agent's workspace, from which this one can be read.
    pub fn child(&self, name: &str) -> Self {
        let readable = [&self.root]
            .into_iter()
            .chain(&self.readable)
            .cloned()
            .collect();
        let child = Self::new(
            &self.home,
            &format!("{}/delegated/{name}", self.name),
            readable,
        );
        Self {
            mirrors: self.mirrors.clone(),
            ..child
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// For the sandbox.
    pub fn readable(&self) -> &[PathBuf] {
        &self.readable
    }

    /// Creates the root, refusing one that is a link or lies behind one.
    pub fn ensure(&self) -> Result<(), String> {
        self.open().map(drop)
    }

    fn open(&self) -> Result<Dir, String> {
        self.open_work()
            .and_then(|work| beneath::make_folders(&work, Path::new(&self.name)))
            .map_err(|error| {
                format!(
                    "The workspace {} cannot be used: {error}. Tell the person you work for.",
                    self.root.display()
                )
            })
    }

    /// No bot can write above this folder, so links on the way to it are the owner's.
    fn open_work(&self) -> io::Result<Dir> {
        let work = self.home.join(WORK);
        make_private(&work)?;
        Dir::open_ambient_dir(work, ambient_authority())
    }
}

fn unreadable_project(error: crate::host::git::Error) -> String {
    format!("The project cannot be read: {error}. Tell the person you work for.")
}

/// Checkpoints and searches pass these folders by, at any depth.
fn is_generated(name: &OsStr) -> bool {
    name == ".git"
        || GENERATED
            .iter()
            .any(|pattern| name == pattern.trim_matches('/'))
}

fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

pub fn hash(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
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
