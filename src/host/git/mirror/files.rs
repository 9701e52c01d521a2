//! The mirror's files: the tracked ones as they are in the checkout, uncommitted edits included.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use super::tracked::{self, Tracked};
use super::{Mirror, failed};
use crate::base::remove_folder;
use crate::host::git::Result;
use crate::host::git::snapshot::{as_path, entries};

const MAX_FILE_BYTES: u64 = 100 << 20;
/// For a project that git does not track.
const MAX_PLAIN_ENTRIES: usize = 200_000;

/// Paths, as a tree of names.
#[derive(Default)]
struct Names {
    inner: BTreeMap<OsString, Names>,
    /// The file to copy in the place of the checkout's.
    stored: Option<PathBuf>,
}

impl Names {
    fn add(&mut self, path: &Path) -> &mut Self {
        let mut names = self;
        for name in path.iter().take_while(|name| *name != ".git") {
            names = names.inner.entry(name.into()).or_default();
        }
        names
    }
}

pub async fn refresh(mirror: &Mirror) -> Result<()> {
    let listed = list(mirror).await?;
    let mirror = mirror.clone();
    let copying = tokio::task::spawn_blocking(move || {
        let closed = [
            mirror.home.canonicalize()?,
            mirror.home.join("data").canonicalize()?,
        ];
        let mut wanted = Names::default();
        if closed.contains(&mirror.project) {
            tracing::warn!("the project is the botfleet home, of which bots are shown nothing");
        } else if let Some(listed) = listed {
            for Tracked { path, stored } in listed {
                wanted.add(&path).stored = stored;
            }
        } else {
            add_plain_files(&mirror, &mut wanted);
        }
        copy_folder(&wanted, &mirror.project, &mirror.files(), &closed)
    });
    copying
        .await
        .unwrap_or_else(|error| Err(error.into()))
        .map_err(failed)
}

/// The tracked files and those that `copy` names, or `None` if git tracks nothing in this folder.
async fn list(mirror: &Mirror) -> Result<Option<Vec<Tracked>>> {
    let tracked = tracked::list(mirror).await;
    let is_a_checkout = mirror.project.join(".git").exists();
    if !is_a_checkout && !tracked.as_ref().is_ok_and(|files| !files.is_empty()) {
        return Ok(None);
    }
    let mut listed = tracked?;
    if !mirror.copy.is_empty() {
        let copied =
            mirror
                .in_project()
                .args(["--literal-pathspecs", "ls-files", "-z", "--others", "--"]);
        let copied = copied.args(&mirror.copy).output().await?.whole()?;
        listed.extend(entries(&copied).map(|path| Tracked {
            path: as_path(path).into(),
            stored: None,
        }));
    }
    Ok(Some(listed))
}

/// Without git to ask: all but the hidden files and those that a `.gitignore` names.
fn add_plain_files(mirror: &Mirror, wanted: &mut Names) {
    let usual = ignore::WalkBuilder::new(&mirror.project)
        .require_git(false)
        .build();
    let copied = mirror.copy.iter().map(|path| mirror.project.join(path));
    let copied = copied.flat_map(|path| {
        ignore::WalkBuilder::new(path)
            .standard_filters(false)
            .build()
    });
    for entry in usual.chain(copied).take(MAX_PLAIN_ENTRIES).flatten() {
        if let Ok(path) = entry.path().strip_prefix(&mirror.project) {
            wanted.add(path);
        }
    }
}

/// Follows no link on either side, since a merged commit can put one anywhere.
fn copy_folder(wanted: &Names, from: &Path, to: &Path, closed: &[PathBuf]) -> io::Result<()> {
    for entry in fs::read_dir(to)? {
        let entry = entry?;
        if entry.file_name() != ".git" && !wanted.inner.contains_key(&entry.file_name()) {
            remove(&entry.path())?;
        }
    }
    for (name, entry) in &wanted.inner {
        let source = entry.stored.clone().unwrap_or_else(|| from.join(name));
        let target = to.join(name);
        match source.symlink_metadata() {
            Ok(found) if found.is_dir() && !closed.contains(&source) => {
                if !target.symlink_metadata().is_ok_and(|old| old.is_dir()) {
                    remove(&target)?;
                    fs::create_dir(&target)?;
                }
                copy_folder(entry, &source, &target, closed)?;
            }
            Ok(found) if found.is_symlink() && entry.inner.is_empty() => {
                copy_link(&source, &target)?
            }
            Ok(found)
                if found.is_file() && entry.inner.is_empty() && found.len() <= MAX_FILE_BYTES =>
            {
                copy_file(&source, &target)?
            }
            _ => remove(&target)?,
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

/// The copy gets the file's time, by which this and git's index know it as unchanged. A file that
/// has just gone, or that may not be read, is left out.
pub fn copy_file(source: &Path, target: &Path) -> io::Result<()> {
    let stamp = |about: Metadata| (about.len(), about.mode(), about.mtime(), about.mtime_nsec());
    let old = target.symlink_metadata().ok();
    if old.clone().map(stamp) == source.symlink_metadata().ok().map(stamp) {
        return Ok(());
    }
    let flags = rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::CLOEXEC;
    let Ok(mut original) =
        rustix::fs::open(source, flags, rustix::fs::Mode::empty()).map(File::from)
    else {
        return remove(target);
    };
    let about = original.metadata()?;
    let mut draft = tempfile::NamedTempFile::new_in(target.with_file_name(""))?;
    io::copy(&mut original, draft.as_file_mut())?;
    draft.as_file().set_permissions(about.permissions())?;
    draft.as_file().set_modified(about.modified()?)?;
    if old.is_some_and(|old| old.is_dir()) {
        remove(target)?;
    }
    draft.persist(target)?;
    Ok(())
}

pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => remove_folder(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
