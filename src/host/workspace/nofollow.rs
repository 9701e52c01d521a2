//! File operations relative to an open folder. None of them follows a link, so a shell command
//! cannot redirect one by swapping a link in at the right moment.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use cap_std::fs::{Dir, Metadata, MetadataExt};
use rustix::fs::{Mode, OFlags, openat};

use super::format_size;
use crate::base::random;

pub const MAX_FOLDER_ENTRIES: usize = 50_000;
/// Each level of a walk holds a file descriptor.
const MAX_WALK_DEPTH: usize = 40;
const NO_LINKS: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);

/// A folder's device and inode, which are the same for every path that leads to it.
pub type FolderId = (u64, u64);

pub fn folder_id(metadata: &Metadata) -> FolderId {
    (metadata.dev(), metadata.ino())
}

pub fn open_folder(parent: &Dir, name: &OsStr) -> io::Result<Dir> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | NO_LINKS;
    let error = match openat(parent, name, flags, Mode::empty()) {
        Ok(handle) => return Ok(Dir::from_std_file(handle.into())),
        Err(error) => error,
    };

    let problem = match parent.symlink_metadata(name) {
        Ok(metadata) if metadata.is_symlink() => "is a link",
        Ok(metadata) if !metadata.is_dir() => "is not a folder",
        _ => return Err(error.into()),
    };
    Err(io::Error::other(format!("{} {problem}", name.display())))
}

/// Opens `path` one component at a time, and refuses to enter any of the `forbidden` folders.
pub fn open_folder_at(root: &Dir, path: &Path, forbidden: &[FolderId]) -> io::Result<Dir> {
    let mut folder = root.try_clone()?;
    for component in path.components() {
        folder = open_folder(&folder, normal_name(component)?)?;
        if forbidden.contains(&folder_id(&folder.dir_metadata()?)) {
            return Err(io::Error::other(
                "it is among the gateway's own files, which bots may not read",
            ));
        }
    }
    Ok(folder)
}

/// Opens `path`, and creates the folders in it that are missing.
pub fn create_folders(root: &Dir, path: &Path) -> io::Result<Dir> {
    let mut folder = root.try_clone()?;
    for component in path.components() {
        let name = normal_name(component)?;
        if let Err(error) = folder.create_dir(name)
            && error.kind() != ErrorKind::AlreadyExists
        {
            return Err(error);
        }
        folder = open_folder(&folder, name)?;
    }
    Ok(folder)
}

fn normal_name(component: Component<'_>) -> io::Result<&OsStr> {
    match component {
        Component::Normal(name) => Ok(name),
        _ => Err(io::Error::other("the path is not made of plain names")),
    }
}

/// Splits a relative path into its folder and its last name.
pub fn split_path(path: &Path) -> io::Result<(&Path, &OsStr)> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => Ok((parent, name)),
        _ => Err(io::Error::other("it is a folder")),
    }
}

/// Opens a regular file. Anything else could block for ever, or act on being opened.
pub fn open_file(parent: &Dir, name: &OsStr) -> io::Result<File> {
    let metadata = parent.symlink_metadata(name)?;
    if metadata.is_dir() {
        return Err(io::Error::other("it is a folder"));
    }
    if !metadata.is_file() {
        return Err(not_a_regular_file());
    }

    // The file may have been replaced since that check.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | NO_LINKS;
    let file = File::from(openat(parent, name, flags, Mode::empty())?);
    if !file.metadata()?.is_file() {
        return Err(not_a_regular_file());
    }
    Ok(file)
}

fn not_a_regular_file() -> io::Error {
    io::Error::other("it is a pipe, socket, device or link, not a regular file")
}

pub fn open_file_at(root: &Dir, path: &Path, forbidden: &[FolderId]) -> io::Result<File> {
    let (parent, name) = split_path(path)?;
    open_file(&open_folder_at(root, parent, forbidden)?, name)
}

/// Reads a whole file, or fails with `FileTooLarge`.
pub fn read_limited(file: &File, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut length = file.metadata()?.len();
    let mut bytes = Vec::new();
    if length <= max_bytes {
        // One more byte shows whether the file has grown meanwhile.
        let mut reader = file.take(max_bytes.saturating_add(1));
        length = reader.read_to_end(&mut bytes)? as u64;
    }
    if length > max_bytes {
        let problem = format!(
            "it is {}, and the limit is {}",
            format_size(length),
            format_size(max_bytes)
        );
        return Err(io::Error::new(ErrorKind::FileTooLarge, problem));
    }
    Ok(bytes)
}

/// Creates or replaces a file. Readers see the old content or the new, never a part.
pub fn write_atomically(
    parent: &Dir,
    name: &OsStr,
    bytes: &[u8],
    mode: Option<u32>,
) -> io::Result<()> {
    let temporary = format!(".botfleet-{}", random::id());
    create_new(parent, temporary.as_ref(), bytes, mode)?;
    let renamed = parent.rename(&temporary, parent, name);
    if renamed.is_err() {
        // The rename's error is the one to report.
        let _ = parent.remove_file(&temporary);
    }
    renamed
}

/// Creates a file. Fails if the name is taken.
pub fn create_new(parent: &Dir, name: &OsStr, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | NO_LINKS;
    let mut file = File::from(openat(parent, name, flags, Mode::from_raw_mode(0o666))?);
    let written = write_with_mode(&mut file, bytes, mode);
    if written.is_err() {
        // The write's error is the one to report.
        let _ = parent.remove_file(name);
    }
    written
}

fn write_with_mode(file: &mut File, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    if let Some(mode) = mode {
        file.set_permissions(Permissions::from_mode(mode & 0o777))?;
    }
    file.write_all(bytes)
}

/// Up to [`MAX_FOLDER_ENTRIES`] names, sorted.
pub fn list_names(folder: &Dir) -> io::Result<Vec<OsString>> {
    let entries = folder.entries()?.take(MAX_FOLDER_ENTRIES).flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    names.sort();
    Ok(names)
}

/// A file, folder or link that [`walk`] has reached.
pub struct WalkEntry<'a> {
    pub parent: &'a Dir,
    pub name: &'a OsStr,
    pub path: &'a Path,
    pub metadata: &'a Metadata,
}

/// What [`walk`] does after visiting an entry.
#[derive(PartialEq)]
pub enum WalkAction {
    Descend,
    Continue,
    Stop,
}

/// Visits the entries of `folder`, depth first and sorted by name. Their paths begin with `path`.
/// Whatever cannot be read is skipped.
pub fn walk(
    folder: &Dir,
    path: &Path,
    visit: &mut impl FnMut(WalkEntry) -> WalkAction,
) -> WalkAction {
    for name in list_names(folder).unwrap_or_default() {
        let Ok(metadata) = folder.symlink_metadata(&name) else {
            continue;
        };
        let path = path.join(&name);
        let mut action = visit(WalkEntry {
            parent: folder,
            name: &name,
            path: &path,
            metadata: &metadata,
        });

        if action == WalkAction::Descend
            && path.components().count() < MAX_WALK_DEPTH
            && let Ok(subfolder) = open_folder(folder, &name)
        {
            action = walk(&subfolder, &path, visit);
        }
        if action == WalkAction::Stop {
            return WalkAction::Stop;
        }
    }
    WalkAction::Continue
}
