//! The mirror's `.git`: branches, tags and the objects that they lead to. A stash or a dropped
//! commit is not among them.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::files::{copy_file, remove};
use super::{Mirror, copy_error, refs, settings, write_atomically};
use crate::base::time::DAY;
use crate::host::git::command::GitCommand;
use crate::host::git::{Repository, Result, SUBMODULE_MODE, Worktree};

/// Lists the ids whose objects are in the packs, together with everything reachable from them.
const PACKED_IDS_FILE: &str = "packed";
/// With more packs than this, or with one older than a day, everything is packed afresh. That also
/// drops the objects that no branch holds any longer.
const MAX_PACKS: usize = 50;
/// Enough for 26 million objects.
const MAX_OBJECT_LIST_BYTES: usize = 1 << 30;

/// Gives the mirror the branch and the index of the person's checkout.
pub async fn refresh_checkout(mirror: &Mirror, repository: &Repository) -> Result<()> {
    let head = mirror
        .project_git()
        .args(["rev-parse", "-q", "--verify", "HEAD"])
        .query()
        .await?;
    let branch = mirror
        .project_git()
        .args(["symbolic-ref", "-q", "HEAD"])
        .query()
        .await?;

    let mut needed = BTreeSet::from_iter(head.clone());
    if head.is_some() {
        let staged = mirror.project_git().args([
            "diff-index",
            "--cached",
            "--no-renames",
            "--diff-filter=AMT",
            "HEAD",
            "--",
        ]);
        needed.extend(staged.run().await?.lines().filter_map(staged_blob));
    }

    let git_folder = mirror.git_folder();
    refresh(mirror, repository, &git_folder, needed).await?;
    write_head(&git_folder, branch, head.unwrap_or_default()).map_err(copy_error)?;
    copy_index(&repository.own_folder, &git_folder).map_err(copy_error)
}

/// The new blob in a line of git's raw diff, unless the line is about a submodule.
fn staged_blob(line: &str) -> Option<String> {
    let fields: Vec<_> = line.split(' ').collect();
    let [_, mode, _, blob, ..] = fields[..] else {
        return None;
    };
    if mode == SUBMODULE_MODE {
        return None;
    }
    Some(blob.into())
}

/// Registers `worktree` as a worktree of the mirror, and returns the path of the copy of its index.
pub async fn add_worktree(
    mirror: &Mirror,
    worktree: &Worktree,
    branch: Option<String>,
    head: String,
) -> Result<PathBuf> {
    let name = worktree.git_folder.file_name().unwrap_or_default();
    let git_folder = mirror.git_folder().join("worktrees").join(name);
    let needed = BTreeSet::from([head.clone()]);
    refresh(mirror, &worktree.repository, &git_folder, needed).await?;

    write_head(&git_folder, branch, head).map_err(copy_error)?;
    link_worktree(worktree, &git_folder).map_err(copy_error)?;
    Ok(git_folder.join("index"))
}

/// Points `worktree` and its `git_folder` in the mirror at each other.
fn link_worktree(worktree: &Worktree, git_folder: &Path) -> io::Result<()> {
    let git_file = worktree.path.join(".git");
    write_atomically(&git_folder.join("commondir"), b"../..\n")?;
    write_atomically(&git_folder.join("gitdir"), git_file.as_os_str().as_bytes())?;
    copy_index(&worktree.git_folder, git_folder)?;
    worktree.write_git_file(&git_folder.canonicalize()?)
}

/// Makes the next refresh pack everything afresh.
pub fn expire(mirror: &Mirror) -> io::Result<()> {
    remove(&mirror.folder.join(PACKED_IDS_FILE))
}

/// Copies the refs, the settings and the objects. `needed` are the objects, besides those of the
/// refs, that one checkout or worktree needs. They are recorded in its `checkout_git_folder`.
async fn refresh(
    mirror: &Mirror,
    repository: &Repository,
    checkout_git_folder: &Path,
    needed: BTreeSet<String>,
) -> Result<()> {
    let refs = refs::list(mirror).await?;
    let settings = settings::render(mirror).await?;

    let git_folder = mirror.git_folder();
    prepare_git_folder(mirror, repository, &settings).map_err(copy_error)?;
    write_ids(&checkout_git_folder.join("needed"), &needed).map_err(copy_error)?;

    let mut wanted = collect_needed_ids(&git_folder, repository).map_err(copy_error)?;
    for line in String::from_utf8_lossy(&refs).lines() {
        if let Some((id, _name)) = line.split_once(' ') {
            wanted.insert(id.to_owned());
        }
    }
    update_packs(mirror, repository, &wanted).await?;
    write_atomically(&git_folder.join("packed-refs"), &refs).map_err(copy_error)
}

/// Writes the folders and small files that make the mirror's `.git` a repository.
fn prepare_git_folder(mirror: &Mirror, repository: &Repository, settings: &str) -> io::Result<()> {
    let git_folder = mirror.git_folder();
    for folder in ["objects/pack", "refs", "worktrees"] {
        fs::create_dir_all(git_folder.join(folder))?;
    }
    write_atomically(&git_folder.join("config"), settings.as_bytes())?;
    if !git_folder.join("HEAD").exists() {
        write_atomically(&git_folder.join("HEAD"), b"ref: refs/heads/main\n")?;
    }

    let shallow = git_folder.join("shallow");
    let original_shallow = repository.common_folder.join("shallow");
    if fs::read(&shallow).ok() != fs::read(&original_shallow).ok() {
        expire(mirror)?;
        copy_file(&original_shallow, &shallow)?;
    }
    Ok(())
}

/// The objects that the checkout and all worktrees need. Also removes from the mirror the worktrees
/// that the repository no longer has.
fn collect_needed_ids(git_folder: &Path, repository: &Repository) -> io::Result<BTreeSet<String>> {
    let mut needed = read_ids(&git_folder.join("needed"));
    for entry in fs::read_dir(git_folder.join("worktrees"))? {
        let entry = entry?;
        let original = repository
            .common_folder
            .join("worktrees")
            .join(entry.file_name());
        if original.exists() {
            needed.extend(read_ids(&entry.path().join("needed")));
        } else {
            remove(&entry.path())?;
        }
    }
    Ok(needed)
}

/// Copies the objects that are reachable from `wanted` and are not in the mirror yet.
async fn update_packs(
    mirror: &Mirror,
    repository: &Repository,
    wanted: &BTreeSet<String>,
) -> Result<()> {
    let pack_folder = mirror.git_folder().join("objects/pack");
    let old_files: Vec<PathBuf> = fs::read_dir(&pack_folder)
        .map_err(copy_error)?
        .flatten()
        .map(|entry| entry.path())
        .collect();
    let packed_ids_file = mirror.folder.join(PACKED_IDS_FILE);
    let mut packed = if old_files.is_empty() {
        BTreeSet::new()
    } else {
        read_ids(&packed_ids_file)
    };
    if *wanted == packed {
        return Ok(());
    }
    if needs_repacking(&old_files) {
        packed.clear();
    }

    let pack_name = write_pack(mirror, repository, wanted, &packed).await?;
    write_ids(&packed_ids_file, wanted).map_err(copy_error)?;

    // The new pack holds everything, so the old ones can go.
    if packed.is_empty() {
        for file in &old_files {
            if file.file_stem().is_none_or(|stem| *stem != *pack_name) {
                remove(file).map_err(copy_error)?;
            }
        }
    }
    Ok(())
}

fn needs_repacking(files: &[PathBuf]) -> bool {
    let is_pack = |file: &&PathBuf| {
        file.extension()
            .is_some_and(|extension| extension == "pack")
    };
    files.iter().filter(is_pack).count() >= MAX_PACKS
        || files.iter().any(|file| is_older_than_a_day(file))
}

/// Packs the objects that are reachable from `wanted` but not from `packed`. Returns the pack's
/// file name without its extension.
async fn write_pack(
    mirror: &Mirror,
    repository: &Repository,
    wanted: &BTreeSet<String>,
    packed: &BTreeSet<String>,
) -> Result<String> {
    // Git runs in the mirror and borrows the repository's objects, so it writes nothing in the
    // repository and needs none of its settings.
    let git_folder = mirror.git_folder();
    let alternate = repository
        .common_folder
        .join("objects")
        .to_string_lossy()
        .replace('\\', r"\\")
        .replace('"', r#"\""#);
    let git = GitCommand::offline(&git_folder)
        .envs([("GIT_DIR", &git_folder)])
        .envs([(
            "GIT_ALTERNATE_OBJECT_DIRECTORIES",
            format!("\"{alternate}\""),
        )])
        .setting("pack.packSizeLimit", "0");

    // `pack-objects --revs` would fail on the trees that a treeless clone lacks.
    let included = wanted.iter().map(|id| format!("{id}\n"));
    let excluded = packed.iter().map(|id| format!("^{id}\n"));
    let revisions: String = included.chain(excluded).collect();
    let objects = git
        .sibling()
        .args(["rev-list", "--objects", "--no-object-names"])
        .args(["--missing=allow-any", "--stdin"])
        .input(revisions)
        .max_output_bytes(MAX_OBJECT_LIST_BYTES)
        .run_for_bytes()
        .await?;

    let hash = git
        .args(["pack-objects", "-q", "--non-empty"])
        .args(["--delta-base-offset", "--window=0"])
        .args([git_folder.join("objects/pack/pack")])
        .input(objects)
        .run()
        .await?;
    Ok(format!("pack-{hash}"))
}

fn is_older_than_a_day(file: &Path) -> bool {
    let modified = file.metadata().and_then(|metadata| metadata.modified());
    modified.is_ok_and(|modified| modified.elapsed().is_ok_and(|age| age > DAY))
}

fn write_head(git_folder: &Path, branch: Option<String>, commit: String) -> io::Result<()> {
    let head = match branch {
        Some(branch) => format!("ref: {branch}"),
        None => commit,
    };
    write_atomically(&git_folder.join("HEAD"), format!("{head}\n").as_bytes())
}

/// Copies the index, and the files that a split index refers to.
fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let mut shared = BTreeSet::new();
    for entry in fs::read_dir(from)?.chain(fs::read_dir(to)?) {
        let name = entry?.file_name();
        if name.as_bytes().starts_with(b"sharedindex.") {
            shared.insert(name);
        }
    }

    for name in shared {
        copy_file(&from.join(&name), &to.join(&name))?;
    }
    copy_file(&from.join("index"), &to.join("index"))
}

fn read_ids(file: &Path) -> BTreeSet<String> {
    fs::read_to_string(file)
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect()
}

fn write_ids(file: &Path, ids: &BTreeSet<String>) -> io::Result<()> {
    let text: String = ids.iter().map(|id| format!("{id}\n")).collect();
    write_atomically(file, text.as_bytes())
}
