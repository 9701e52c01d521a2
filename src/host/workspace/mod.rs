//! A bot's workspace: the folder that it works in, the other folders that it may read, and the file
//! operations behind its tools.
//!
//! Every function here that is not `async` blocks. Error messages are written for the model, and
//! say what to do instead.

pub mod checkpoint;
mod edit;
mod lines;
mod nofollow;
mod patch;
mod read;
mod resolve;
mod search;
#[cfg(test)]
mod tests;
mod text_format;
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
use crate::config::{GENERATED_FOLDERS, Project};
use crate::host::git::Mirror;

/// The folder in the home that holds all workspaces.
const WORK_FOLDER: &str = "data/work";
/// The size of the largest file that a bot may write or patch.
const MAX_EDITED_BYTES: usize = 8_000_000;

/// One folder that a bot may write to, and any number that it may only read.
#[derive(Clone, Debug)]
pub struct Workspace {
    home: PathBuf,
    name: String,
    root: PathBuf,
    readable: Vec<PathBuf>,
    /// The mirrors whose folders are in `readable`.
    mirrors: Vec<Mirror>,
}

impl Workspace {
    /// Only computes paths. `home` is absolute, and `name` is a trusted relative path.
    pub fn new(home: &Path, name: &str, readable: Vec<PathBuf>) -> Self {
        Self {
            home: home.into(),
            name: name.into(),
            root: home.join(WORK_FOLDER).join(name),
            readable,
            mirrors: Vec::new(),
        }
    }

    /// Replaces each readable folder that is one of `projects` with that project's mirror.
    pub fn with_mirrors(mut self, projects: &[Arc<Project>]) -> Self {
        for project in projects {
            if let Some(path) = self.readable.iter_mut().find(|path| **path == project.path) {
                let mirror = Mirror::new(&self.home, project);
                *path = mirror.folder().into();
                self.mirrors.push(mirror);
            }
        }
        self
    }

    /// Updates the mirrors' files. Call this before a file tool reads.
    pub async fn refresh_project_files(&self) -> Result<(), String> {
        for mirror in &self.mirrors {
            mirror.refresh_files().await.map_err(refresh_error)?;
        }
        Ok(())
    }

    /// Updates the mirrors' files and history. Call this before running a command, which may use
    /// git.
    pub async fn refresh_projects(&self) -> Result<(), String> {
        for mirror in &self.mirrors {
            mirror.refresh().await.map_err(refresh_error)?;
        }
        Ok(())
    }

    fn mirror_at(&self, folder: &Path) -> Option<&Mirror> {
        self.mirrors.iter().find(|mirror| mirror.folder() == folder)
    }

    /// The readable folders as a bot knows them: a mirror goes by its project's path.
    pub fn readable_as_shown(&self) -> impl Iterator<Item = &Path> {
        self.readable
            .iter()
            .map(|folder| match self.mirror_at(folder) {
                Some(mirror) => mirror.project(),
                None => folder.as_path(),
            })
    }

    /// A sub-agent's workspace, from which this one can be read.
    pub fn child(&self, name: &str) -> Self {
        let name = format!("{}/delegated/{name}", self.name);
        let mut readable = vec![self.root.clone()];
        readable.extend_from_slice(&self.readable);
        Self {
            mirrors: self.mirrors.clone(),
            ..Self::new(&self.home, &name, readable)
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The real paths of the readable folders, for the sandbox.
    pub fn readable(&self) -> &[PathBuf] {
        &self.readable
    }

    /// Creates the root if it is missing. Fails if it is a link or lies behind one.
    pub fn ensure_exists(&self) -> Result<(), String> {
        self.open_root()?;
        Ok(())
    }

    fn open_root(&self) -> Result<Dir, String> {
        self.open_work_folder()
            .and_then(|work| nofollow::create_folders(&work, Path::new(&self.name)))
            .map_err(|error| {
                format!(
                    "The workspace {} cannot be used: {error}. Tell the person you work for.",
                    self.root.display()
                )
            })
    }

    /// Links on the way to this folder are followed: no bot can write above it, so they are the
    /// owner's.
    fn open_work_folder(&self) -> io::Result<Dir> {
        let work = self.home.join(WORK_FOLDER);
        create_private_folder(&work)?;
        Dir::open_ambient_dir(work, ambient_authority())
    }
}

fn refresh_error(error: crate::host::git::Error) -> String {
    format!("The project cannot be read: {error}. Tell the person you work for.")
}

/// Checkpoints and searches skip folders with these names, at any depth.
fn is_generated(name: &OsStr) -> bool {
    name == ".git"
        || GENERATED_FOLDERS
            .iter()
            .any(|pattern| name == pattern.trim_matches('/'))
}

fn create_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// A size as people write it, such as `1.5 MB`.
pub fn format_size(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}
