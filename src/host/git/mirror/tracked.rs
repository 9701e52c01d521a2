//! Which files a checkout tracks, and which of them are shown as git stores them.
//!
//! A file with a filter may lie there decrypted, and one that git is told to skip often holds a
//! local password.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Mirror, failed, replace};
use crate::host::git::Result;
use crate::host::git::command::Git;
use crate::host::git::snapshot::{as_path, entries};

/// Holds the stored forms, by mode and object.
const STORED: &str = "stored";

pub struct Tracked {
    pub path: PathBuf,
    /// The file to copy in the place of the checkout's.
    pub stored: Option<PathBuf>,
}

/// With those of the submodules that are checked out.
pub async fn list(mirror: &Mirror) -> Result<Vec<Tracked>> {
    let mut all = Vec::new();
    let mut checkouts = vec![PathBuf::new()];
    while let Some(checkout) = checkouts.pop() {
        let top = mirror
            .project
            .join(&checkout)
            .components()
            .collect::<PathBuf>();
        let git = || Git::at(&top).setting("safe.directory", &top);
        let listed = git()
            .args(["ls-files", "-z", "--stage", "-v"])
            .output()
            .await?
            .whole()?;
        let files: Vec<_> = entries(&listed).filter_map(parse).collect();
        let filtered = with_a_filter(&git, &files).await?;
        for Entry {
            tag,
            mode,
            blob,
            path,
        } in files
        {
            let place = top.join(as_path(path));
            if mode == "160000" && !place.is_symlink() && place.join(".git").exists() {
                checkouts.push(checkout.join(as_path(path)));
            }
            let is_marked = tag != "H" && tag != "M";
            let mut stored = None;
            if (is_marked || filtered.contains(path)) && mode.starts_with("100") && place.exists() {
                let file = mirror.folder.join(STORED).join(format!("{mode}-{blob}"));
                store(git(), blob, mode, &file).await?;
                stored = Some(file);
            }
            all.push(Tracked {
                path: checkout.join(as_path(path)),
                stored,
            });
        }
    }
    let used: HashSet<_> = all.iter().filter_map(|file| file.stored.as_ref()).collect();
    for entry in fs::read_dir(mirror.folder.join(STORED))
        .into_iter()
        .flatten()
        .flatten()
    {
        if !used.contains(&entry.path()) {
            fs::remove_file(entry.path()).map_err(failed)?;
        }
    }
    Ok(all)
}

struct Entry<'a> {
    tag: &'a str,
    mode: &'a str,
    blob: &'a str,
    path: &'a [u8],
}

fn parse(entry: &[u8]) -> Option<Entry<'_>> {
    let tab = entry.iter().position(|byte| *byte == b'\t')?;
    let mut words = str::from_utf8(&entry[..tab]).ok()?.split(' ');
    Some(Entry {
        tag: words.next()?,
        mode: words.next()?,
        blob: words.next()?,
        path: &entry[tab + 1..],
    })
}

/// LFS does not count: it hides nothing.
async fn with_a_filter(
    git: &(impl Fn() -> Git + Sync),
    files: &[Entry<'_>],
) -> Result<HashSet<Vec<u8>>> {
    let filters = git().settings_matching(r"^filter\.").await?;
    if filters.keys().all(|key| key.starts_with("filter.lfs.")) {
        return Ok(HashSet::new());
    }
    let paths: Vec<u8> = files
        .iter()
        .flat_map(|file| [file.path, b"\0"].concat())
        .collect();
    let answer = git()
        .args(["check-attr", "-z", "--stdin", "filter"])
        .input(paths)
        .output()
        .await?
        .whole()?;
    let fields: Vec<_> = answer.split(|byte| *byte == 0).collect();
    let mut filtered = HashSet::new();
    for [path, _, name] in fields.as_chunks().0 {
        if !matches!(*name, b"unspecified" | b"unset" | b"lfs") {
            filtered.insert(path.to_vec());
        }
    }
    Ok(filtered)
}

/// An object that is too large, or is not in a partial clone, is left out.
async fn store(git: Git, blob: &str, mode: &str, file: &Path) -> Result<()> {
    if file.exists() {
        return Ok(());
    }
    let Ok(content) = git.args(["cat-file", "blob", blob]).output().await?.whole() else {
        return Ok(());
    };
    replace(file, &content).map_err(failed)?;
    let permissions = if mode == "100755" { 0o755 } else { 0o644 };
    fs::set_permissions(file, fs::Permissions::from_mode(permissions)).map_err(failed)
}
