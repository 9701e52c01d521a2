//! The files in a workspace that hold output too long to show.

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

/// A file without a name. In the workspace, a running `grep -r` would read its own output for ever.
pub fn spool() -> io::Result<File> {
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

/// Returns the new file's name, relative to `workspace`.
pub fn keep(mut spool: File, workspace: &Path) -> io::Result<String> {
    let folder = open_folder(workspace)?;
    let names = folder
        .entries()?
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut older: Vec<_> = names.filter(|name| name.ends_with(".log")).collect();
    older.sort();
    for name in older.iter().rev().skip(MAX_FILES - 1) {
        let _ = folder.remove_file(name);
    }
    // Creating never follows a link.
    let create =
        |name: &str| folder.open_with(name, OpenOptions::new().write(true).create_new(true));
    let _ = create(".gitignore").and_then(|mut file| file.write_all(b"*\n"));
    let name = format!(
        "{}.log",
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_micros()
    );
    spool.rewind()?;
    io::copy(&mut spool, &mut create(&name)?)?;
    Ok(format!("{FOLDER}/{name}"))
}

fn open_folder(workspace: &Path) -> io::Result<Dir> {
    let workspace = Dir::open_ambient_dir(workspace, cap_std::ambient_authority())?;
    if workspace
        .symlink_metadata(FOLDER)
        .is_ok_and(|about| !about.is_dir())
    {
        workspace.remove_file(FOLDER)?;
    }
    workspace.create_dir_all(FOLDER)?;
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(Dir::from_std_file(
        rustix::fs::openat(&workspace, FOLDER, flags, Mode::empty())?.into(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_redirects_nothing_and_only_the_newest_files_stay() {
        let [workspace, outside] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(outside.path(), workspace.path().join(FOLDER)).unwrap();
        let names: Vec<_> = (0..7)
            .map(|_| keep(spool().unwrap(), workspace.path()).unwrap())
            .collect();
        let left: Vec<_> = names
            .iter()
            .map(|name| workspace.path().join(name).exists())
            .collect();
        assert_eq!(left, [false, false, true, true, true, true, true]);
        assert_eq!(outside.path().read_dir().unwrap().count(), 0);
    }
}
