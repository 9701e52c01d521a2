//! Which files a checkout tracks, and which of them are shown as git stores them.
//!
//! A file with a filter may be decrypted in the checkout, and one that git is told to skip often
//! holds a local password. The mirror gets the version in git's index instead.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Mirror, copy_error, write_atomically};
use crate::host::git::command::{GitCommand, bytes_to_path, nul_separated, push_nul_terminated};
use crate::host::git::{Result, SUBMODULE_MODE, is_regular_file_mode};

/// The folder in the mirror that holds files as git stores them, named by mode and blob.
const STORED_FOLDER: &str = "stored";

/// A file that belongs in the mirror.
pub struct TrackedFile {
    /// Relative to the project.
    pub path: PathBuf,
    /// The file as git stores it, if that must be copied instead of the checkout's.
    pub stored_copy: Option<PathBuf>,
}

/// The project's tracked files, including those of the submodules that are checked out.
pub async fn list(mirror: &Mirror) -> Result<Vec<TrackedFile>> {
    let mut files = Vec::new();
    let mut checkouts = vec![PathBuf::new()];
    while let Some(checkout) = checkouts.pop() {
        // Collecting the components drops the trailing slash that an empty path leaves.
        let root: PathBuf = mirror.project.join(&checkout).components().collect();
        let listing = git_in(&root)
            .args(["ls-files", "-z", "--stage", "-v"])
            .run_for_bytes()
            .await?;
        let entries: Vec<_> = nul_separated(&listing)
            .filter_map(IndexEntry::parse)
            .collect();
        let filtered = filtered_paths(&root, &entries).await?;

        for entry in entries {
            let path = checkout.join(bytes_to_path(entry.path));
            let absolute = root.join(bytes_to_path(entry.path));
            if entry.mode == SUBMODULE_MODE
                && !absolute.is_symlink()
                && absolute.join(".git").exists()
            {
                checkouts.push(path.clone());
            }

            let may_hold_secret = entry.is_skipped() || filtered.contains(entry.path);
            let mut stored_copy = None;
            if may_hold_secret && is_regular_file_mode(entry.mode) && absolute.exists() {
                let name = format!("{}-{}", entry.mode, entry.blob);
                let target = mirror.folder.join(STORED_FOLDER).join(name);
                write_stored_copy(&root, &entry, &target).await?;
                stored_copy = Some(target);
            }
            files.push(TrackedFile { path, stored_copy });
        }
    }

    remove_unused_copies(mirror, &files)?;
    Ok(files)
}

fn git_in(root: &Path) -> GitCommand {
    GitCommand::offline(root).setting("safe.directory", root)
}

fn remove_unused_copies(mirror: &Mirror, files: &[TrackedFile]) -> Result<()> {
    let Ok(copies) = fs::read_dir(mirror.folder.join(STORED_FOLDER)) else {
        return Ok(());
    };
    let used: HashSet<_> = files
        .iter()
        .filter_map(|file| file.stored_copy.as_ref())
        .collect();
    for copy in copies.flatten() {
        if !used.contains(&copy.path()) {
            fs::remove_file(copy.path()).map_err(copy_error)?;
        }
    }
    Ok(())
}

/// One entry of `git ls-files --stage -v`.
struct IndexEntry<'a> {
    tag: &'a str,
    mode: &'a str,
    blob: &'a str,
    path: &'a [u8],
}

impl<'a> IndexEntry<'a> {
    fn parse(entry: &'a [u8]) -> Option<Self> {
        let tab = entry.iter().position(|byte| *byte == b'\t')?;
        let mut fields = str::from_utf8(&entry[..tab]).ok()?.split(' ');
        Some(Self {
            tag: fields.next()?,
            mode: fields.next()?,
            blob: fields.next()?,
            path: &entry[tab + 1..],
        })
    }

    /// Whether the file is marked skip-worktree or assume-unchanged. `H` is an ordinary file, and
    /// `M` an unmerged one.
    fn is_skipped(&self) -> bool {
        self.tag != "H" && self.tag != "M"
    }
}

/// The paths of the entries that have a filter. LFS does not count, since it hides nothing.
async fn filtered_paths(root: &Path, entries: &[IndexEntry<'_>]) -> Result<HashSet<Vec<u8>>> {
    let filters = git_in(root).settings_matching(r"^filter\.").await?;
    if filters.keys().all(|key| key.starts_with("filter.lfs.")) {
        return Ok(HashSet::new());
    }

    let mut paths = Vec::new();
    for entry in entries {
        push_nul_terminated(&mut paths, entry.path);
    }
    let attributes = git_in(root)
        .args(["check-attr", "-z", "--stdin", "filter"])
        .input(paths)
        .run_for_bytes()
        .await?;

    let fields: Vec<_> = attributes.split(|byte| *byte == 0).collect();
    let mut filtered = HashSet::new();
    for [path, _, filter] in fields.as_chunks().0 {
        if !matches!(*filter, b"unspecified" | b"unset" | b"lfs") {
            filtered.insert(path.to_vec());
        }
    }
    Ok(filtered)
}

/// Writes the entry's blob to `target`. A blob that is too large, or that a partial clone lacks, is
/// left out.
async fn write_stored_copy(root: &Path, entry: &IndexEntry<'_>, target: &Path) -> Result<()> {
    if target.exists() {
        return Ok(());
    }
    let output = git_in(root)
        .args(["cat-file", "blob", entry.blob])
        .output()
        .await?;
    let Ok(content) = output.into_bytes() else {
        return Ok(());
    };

    write_atomically(target, &content).map_err(copy_error)?;
    let permissions = if entry.mode == "100755" { 0o755 } else { 0o644 };
    fs::set_permissions(target, fs::Permissions::from_mode(permissions)).map_err(copy_error)
}
