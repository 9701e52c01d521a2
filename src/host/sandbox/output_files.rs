//! Saves output that is too long to show in a file in the workspace, where the bot can read it.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use cap_std::fs::{Dir, OpenOptions};
use rustix::fs::{Mode, OFlags};

use crate::base::random;

const FOLDER: &str = ".botfleet-output";
const MAX_FILES: usize = 5;

/// Creates an unnamed file for the output of a running command. If the file were in the workspace,
/// a `grep -r` would read its own output for ever.
pub fn create_spool() -> io::Result<File> {
    let path = std::env::temp_dir().join(format!("botfleet-{}.log", random::id()));
    let file = File::options()
        .read(true)
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)?;
    std::fs::remove_file(path)?;
    Ok(file)
}

/// Copies `spool` into the workspace. Returns the new file's name, relative to `workspace`.
pub fn save(mut spool: File, workspace: &Path) -> io::Result<String> {
    let folder = open_folder(workspace)?;
    remove_oldest_files(&folder)?;

    // `create_new` never follows a link.
    let create =
        |name: &str| folder.open_with(name, OpenOptions::new().write(true).create_new(true));
    // This fails if the file exists already.
    let _ = create(".gitignore").and_then(|mut file| file.write_all(b"*\n"));

    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let name = format!("{}.log", now.as_micros());
    spool.rewind()?;
    io::copy(&mut spool, &mut create(&name)?)?;
    Ok(format!("{FOLDER}/{name}"))
}

/// Makes room for one more file.
fn remove_oldest_files(folder: &Dir) -> io::Result<()> {
    let mut names: Vec<_> = folder
        .entries()?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .filter(|name| name.ends_with(".log"))
        .collect();
    names.sort();
    for name in names.iter().rev().skip(MAX_FILES - 1) {
        // A file that stays only takes space.
        let _ = folder.remove_file(name);
    }
    Ok(())
}

/// A command may have put a link in the folder's place, which must not be followed.
fn open_folder(workspace: &Path) -> io::Result<Dir> {
    let workspace = Dir::open_ambient_dir(workspace, cap_std::ambient_authority())?;
    if workspace
        .symlink_metadata(FOLDER)
        .is_ok_and(|metadata| !metadata.is_dir())
    {
        workspace.remove_file(FOLDER)?;
    }
    workspace.create_dir_all(FOLDER)?;
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = rustix::fs::openat(&workspace, FOLDER, flags, Mode::empty())?;
    Ok(Dir::from_std_file(folder.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_not_followed_and_only_the_newest_files_stay() {
        let workspace = tempfile::tempdir().unwrap();
        let outside = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(outside.path(), workspace.path().join(FOLDER)).unwrap();
        let names: Vec<_> = (0..7)
            .map(|_| save(create_spool().unwrap(), workspace.path()).unwrap())
            .collect();
        let left: Vec<_> = names
            .iter()
            .map(|name| workspace.path().join(name).exists())
            .collect();
        assert_eq!(left, [false, false, true, true, true, true, true]);
        assert_eq!(outside.path().read_dir().unwrap().count(), 0);
    }
}
