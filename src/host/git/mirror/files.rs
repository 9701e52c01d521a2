//! The mirror's files: the tracked ones as they are in the checkout, uncommitted edits included.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use super::tracked::{self, TrackedFile};
use super::{Mirror, copy_error};
use crate::base::remove_folder;
use crate::host::git::Result;
use crate::host::git::command::{bytes_to_path, nul_separated};

const MAX_FILE_BYTES: u64 = 100 << 20;
/// Limits the walk of a project that git does not track.
const MAX_WALKED_ENTRIES: usize = 200_000;

/// A set of paths, as a tree with one node for each component.
#[derive(Default)]
struct PathTree {
    children: BTreeMap<OsString, PathTree>,
    /// The file to copy instead of the checkout's. See [`TrackedFile::stored_copy`].
    stored_copy: Option<PathBuf>,
}

impl PathTree {
    /// Adds `path`, up to any `.git` in it, and returns its node.
    fn add(&mut self, path: &Path) -> &mut Self {
        let mut node = self;
        for name in path.iter().take_while(|name| *name != ".git") {
            node = node.children.entry(name.into()).or_default();
        }
        node
    }
}

/// Copies what has changed, and removes what the project no longer has.
pub async fn refresh(mirror: &Mirror) -> Result<()> {
    let files = list_files(mirror).await?;
    let mirror = mirror.clone();
    tokio::task::spawn_blocking(move || copy_project(&mirror, files))
        .await
        .unwrap_or_else(|error| Err(error.into()))
        .map_err(copy_error)
}

/// `files` is `None` if git does not track the project.
fn copy_project(mirror: &Mirror, files: Option<Vec<TrackedFile>>) -> io::Result<()> {
    let forbidden = [
        mirror.home.canonicalize()?,
        mirror.home.join("data").canonicalize()?,
    ];

    let mut wanted = PathTree::default();
    if forbidden.contains(&mirror.project) {
        tracing::warn!("the project is the botfleet home, of which bots are shown nothing");
    } else if let Some(files) = files {
        for file in files {
            wanted.add(&file.path).stored_copy = file.stored_copy;
        }
    } else {
        add_walked_files(mirror, &mut wanted);
    }
    copy_folder(&wanted, &mirror.project, &mirror.files_folder(), &forbidden)
}

/// The tracked files and those that `copy` names, or `None` if git tracks nothing in this folder.
async fn list_files(mirror: &Mirror) -> Result<Option<Vec<TrackedFile>>> {
    let tracked = tracked::list(mirror).await;
    let is_checkout = mirror.project.join(".git").exists();
    let has_tracked_files = tracked.as_ref().is_ok_and(|files| !files.is_empty());
    if !is_checkout && !has_tracked_files {
        return Ok(None);
    }

    let mut files = tracked?;
    if !mirror.copy.is_empty() {
        let untracked = mirror
            .project_git()
            .args(["--literal-pathspecs", "ls-files", "-z", "--others", "--"])
            .args(&mirror.copy)
            .run_for_bytes()
            .await?;
        for path in nul_separated(&untracked) {
            files.push(TrackedFile {
                path: bytes_to_path(path).into(),
                stored_copy: None,
            });
        }
    }
    Ok(Some(files))
}

/// For a project without git: adds every file that is neither hidden nor named by a `.gitignore`,
/// and everything that `copy` names.
fn add_walked_files(mirror: &Mirror, wanted: &mut PathTree) {
    let visible = ignore::WalkBuilder::new(&mirror.project)
        .require_git(false)
        .build();
    let copied = mirror.copy.iter().map(|path| mirror.project.join(path));
    let copied = copied.flat_map(|path| {
        ignore::WalkBuilder::new(path)
            .standard_filters(false)
            .build()
    });
    for entry in visible.chain(copied).take(MAX_WALKED_ENTRIES).flatten() {
        if let Ok(path) = entry.path().strip_prefix(&mirror.project) {
            wanted.add(path);
        }
    }
}

/// Makes `to` hold exactly the `wanted` paths of `from`, except for the `forbidden` folders.
/// Follows no link on either side, since a merged commit can put one anywhere.
fn copy_folder(wanted: &PathTree, from: &Path, to: &Path, forbidden: &[PathBuf]) -> io::Result<()> {
    for entry in fs::read_dir(to)? {
        let entry = entry?;
        if entry.file_name() != ".git" && !wanted.children.contains_key(&entry.file_name()) {
            remove(&entry.path())?;
        }
    }

    for (name, entry) in &wanted.children {
        let source = entry.stored_copy.clone().unwrap_or_else(|| from.join(name));
        let target = to.join(name);
        let Ok(metadata) = source.symlink_metadata() else {
            remove(&target)?;
            continue;
        };

        let is_leaf = entry.children.is_empty();
        if metadata.is_dir() && !forbidden.contains(&source) {
            if !target.symlink_metadata().is_ok_and(|old| old.is_dir()) {
                remove(&target)?;
                fs::create_dir(&target)?;
            }
            copy_folder(entry, &source, &target, forbidden)?;
        } else if metadata.is_symlink() && is_leaf {
            copy_link(&source, &target)?;
        } else if metadata.is_file() && is_leaf && metadata.len() <= MAX_FILE_BYTES {
            copy_file(&source, &target)?;
        } else {
            remove(&target)?;
        }
    }
    Ok(())
}

fn copy_link(source: &Path, target: &Path) -> io::Result<()> {
    let destination = source.read_link()?;
    if target.read_link().is_ok_and(|old| old == destination) {
        return Ok(());
    }
    remove(target)?;
    symlink(destination, target)
}

/// The copy gets the source's modification time, by which this function and git's index know that
/// it is unchanged. A source that has just disappeared, or may not be read, is left out.
pub fn copy_file(source: &Path, target: &Path) -> io::Result<()> {
    let signature = |metadata: Metadata| {
        (
            metadata.len(),
            metadata.mode(),
            metadata.mtime(),
            metadata.mtime_nsec(),
        )
    };
    let old = target.symlink_metadata().ok();
    if old.clone().map(signature) == source.symlink_metadata().ok().map(signature) {
        return Ok(());
    }

    let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::CLOEXEC;
    let Ok(mut original) =
        rustix::fs::open(source, flags, rustix::fs::Mode::empty()).map(File::from)
    else {
        return remove(target);
    };

    let metadata = original.metadata()?;
    let mut temporary = tempfile::NamedTempFile::new_in(target.with_file_name(""))?;
    io::copy(&mut original, temporary.as_file_mut())?;
    temporary
        .as_file()
        .set_permissions(metadata.permissions())?;
    temporary.as_file().set_modified(metadata.modified()?)?;
    if old.is_some_and(|old| old.is_dir()) {
        remove(target)?;
    }
    temporary.persist(target)?;
    Ok(())
}

/// Removes a file, link or folder, if it exists.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => remove_folder(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
