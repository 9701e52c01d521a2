//! Steps beneath a folder handle. None follows a link, so a shell that swaps one in meanwhile gains
//! nothing.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use rustix::fs::{Mode, OFlags, openat};

use crate::base::random;

pub const MAX_ENTRIES: usize = 50_000;
/// Each level of a walk holds a file descriptor.
const DEEPEST: usize = 40;
const NO_LINKS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

/// Device and inode: the same for every spelling of a folder's name.
pub type Identity = (u64, u64);

pub fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

pub fn folder(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    match openat(
        parent,
        name,
        OFlags::RDONLY | OFlags::DIRECTORY | NO_LINKS,
        Mode::empty(),
    ) {
        Ok(handle) => Ok(Dir::from_std_file(handle.into())),
        Err(error) => Err(match parent.symlink_metadata(name) {
            Ok(found) if found.is_symlink() => {
                io::Error::other(format!("{} is a link", name.display()))
            }
            Ok(found) if !found.is_dir() => {
                io::Error::other(format!("{} is not a folder", name.display()))
            }
            _ => error.into(),
        }),
    }
}

/// Opens `path` a name at a time, refusing to enter any of `closed`.
pub fn folders(root: &Dir, path: &Path, closed: &[Identity]) -> io::Result<Dir> {
    path.components()
        .try_fold(root.try_clone()?, |parent, part| {
            let inner = folder(&parent, plain(part)?)?;
            if closed.contains(&identity(&inner.dir_metadata()?)) {
                return Err(io::Error::other(
                    "it is among the gateway's own files, which bots may not read",
                ));
            }
            Ok(inner)
        })
}

pub fn make_folders(root: &Dir, path: &Path) -> io::Result<Dir> {
    path.components()
        .try_fold(root.try_clone()?, |parent, part| {
            let name = plain(part)?;
            match parent.create_dir(name) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
                _ => folder(&parent, name),
            }
        })
}

fn plain(part: Component<'_>) -> io::Result<&OsStr> {
    match part {
        Component::Normal(name) => Ok(name),
        _ => Err(io::Error::other("the path is not made of plain names")),
    }
}

/// The folder and the name of a relative path.
pub fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent()
        .zip(path.file_name())
        .ok_or_else(|| io::Error::other("it is a folder"))
}

/// Opens a regular file. Anything else could block for ever, or act on being opened.
pub fn file(parent: &Dir, name: &OsStr) -> io::Result<File> {
    let irregular = || io::Error::other("it is a pipe, socket, device or link, not a regular file");
    match parent.symlink_metadata(name)? {
        found if found.is_dir() => return Err(io::Error::other("it is a folder")),
        found if !found.is_file() => return Err(irregular()),
        _ => {}
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | NO_LINKS;
    let file = File::from(openat(parent, name, flags, Mode::empty())?);
    if file.metadata()?.is_file() {
        Ok(file)
    } else {
        Err(irregular())
    }
}

pub fn file_at(root: &Dir, path: &Path, closed: &[Identity]) -> io::Result<File> {
    let (parent, name) = split(path)?;
    file(&folders(root, parent, closed)?, name)
}

/// The whole of a file, or `FileTooLarge`.
pub fn contents(file: &File, most: u64) -> io::Result<Vec<u8>> {
    let mut length = file.metadata()?.len();
    let mut bytes = Vec::new();
    if length <= most {
        length = file.take(most.saturating_add(1)).read_to_end(&mut bytes)? as u64;
    }
    if length > most {
        let problem = format!(
            "it is {}, and the limit is {}",
            super::size(length),
            super::size(most)
        );
        return Err(io::Error::new(ErrorKind::FileTooLarge, problem));
    }
    Ok(bytes)
}

/// Readers see the old content or the new, never a part.
pub fn replace(parent: &Dir, name: &OsStr, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let draft = format!(".botfleet-{}", random::id());
    create(parent, draft.as_ref(), bytes, mode)?;
    parent
        .rename(&draft, parent, name)
        .inspect_err(|_| drop(parent.remove_file(&draft)))
}

/// Fails if the name is taken.
pub fn create(parent: &Dir, name: &OsStr, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_LINKS;
    let mut file = File::from(openat(parent, name, flags, Mode::from_raw_mode(0o666))?);
    mode.map_or(Ok(()), |mode| {
        file.set_permissions(Permissions::from_mode(mode & 0o777))
    })
    .and_then(|()| file.write_all(bytes))
    .inspect_err(|_| drop(parent.remove_file(name)))
}

/// Up to [`MAX_ENTRIES`] names, sorted.
pub fn names(folder: &Dir) -> io::Result<Vec<OsString>> {
    let entries = folder.entries()?.take(MAX_ENTRIES).flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    names.sort();
    Ok(names)
}

pub struct Entry<'a> {
    pub parent: &'a Dir,
    pub name: &'a OsStr,
    pub path: &'a Path,
    pub metadata: &'a Metadata,
}

#[derive(PartialEq)]
pub enum Step {
    Enter,
    Next,
    Stop,
}

/// Visits what is in `start`, depth first and in order, naming it below `path`. What cannot be read
/// is passed by.
pub fn walk(start: &Dir, path: &Path, visit: &mut impl FnMut(Entry) -> Step) -> Step {
    for name in names(start).unwrap_or_default() {
        let Ok(metadata) = start.symlink_metadata(&name) else {
            continue;
        };
        let path = path.join(&name);
        let step = match visit(Entry {
            parent: start,
            name: &name,
            path: &path,
            metadata: &metadata,
        }) {
            Step::Enter if path.components().count() < DEEPEST => {
                folder(start, &name).map_or(Step::Next, |inner| walk(&inner, &path, visit))
            }
            step => step,
        };
        if step == Step::Stop {
            return step;
        }
    }
    Step::Next
}
