//! The mirror's `.git`: branches, tags and the objects that they lead to. A stash or a dropped
//! commit is not among them.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::files::{copy_file, remove};
use super::{Mirror, failed, replace, settings};
use crate::base::time::DAY;
use crate::host::git::command::Git;
use crate::host::git::{Repository, Result, Tree};

const SHOWN_REFS: [&str; 4] = ["refs/heads", "refs/tags", "refs/remotes", "refs/botfleet"];
/// Lists the objects that the packs hold, with all that they lead to.
const PACKED: &str = "packed";
/// With more packs, or one older than a day, all are made anew. That also drops what no branch
/// holds any longer.
const MAX_PACKS: usize = 50;
/// Enough for 26 million objects.
const MAX_OBJECT_LIST_BYTES: usize = 1 << 30;

/// Gives the mirror the branch and the index of the person's checkout.
pub async fn refresh_checkout(mirror: &Mirror, repository: &Repository) -> Result<()> {
    let head = mirror
        .in_project()
        .args(["rev-parse", "-q", "--verify", "HEAD"])
        .maybe()
        .await?;
    let branch = mirror
        .in_project()
        .args(["symbolic-ref", "-q", "HEAD"])
        .maybe()
        .await?;
    let mut needed = BTreeSet::from_iter(head.clone());
    if head.is_some() {
        let staged = mirror.in_project().args([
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
    write_head(&git_folder, branch, head.unwrap_or_default()).map_err(failed)?;
    copy_index(&repository.own, &git_folder).map_err(failed)
}

/// From a line of git's raw diff.
fn staged_blob(line: &str) -> Option<String> {
    let [_, mode, _, blob, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let is_a_submodule = mode == "160000";
    (!is_a_submodule).then(|| blob.into())
}

/// Returns the copy of the tree's index.
pub async fn adopt(
    mirror: &Mirror,
    tree: &Tree,
    branch: Option<String>,
    head: String,
) -> Result<PathBuf> {
    let admin = mirror
        .git_folder()
        .join("worktrees")
        .join(tree.admin.file_name().unwrap_or_default());
    refresh(
        mirror,
        &tree.repository,
        &admin,
        BTreeSet::from([head.clone()]),
    )
    .await?;

    let writing = || {
        write_head(&admin, branch, head)?;
        replace(&admin.join("commondir"), b"../..\n")?;
        replace(
            &admin.join("gitdir"),
            tree.path.join(".git").as_os_str().as_bytes(),
        )?;
        copy_index(&tree.admin, &admin)?;
        tree.link_to(&admin.canonicalize()?)
    };
    writing().map_err(failed)?;
    Ok(admin.join("index"))
}

pub fn expire(mirror: &Mirror) -> io::Result<()> {
    remove(&mirror.folder.join(PACKED))
}

/// `needed` are the objects that the checkout or worktree whose git folder is `owner` needs,
/// besides those of the refs.
async fn refresh(
    mirror: &Mirror,
    repository: &Repository,
    owner: &Path,
    needed: BTreeSet<String>,
) -> Result<()> {
    let refs = mirror
        .in_project()
        .args(["for-each-ref", "--format=%(objectname) %(refname)"])
        .args(SHOWN_REFS);
    let refs = refs.output().await?.whole()?;
    let settings = settings::filtered(mirror).await?;

    let git_folder = mirror.git_folder();
    let preparing = || {
        for folder in ["objects/pack", "refs", "worktrees"] {
            fs::create_dir_all(git_folder.join(folder))?;
        }
        replace(&git_folder.join("config"), settings.as_bytes())?;
        if !git_folder.join("HEAD").exists() {
            replace(&git_folder.join("HEAD"), b"ref: refs/heads/main\n")?;
        }
        let shallow = git_folder.join("shallow");
        if fs::read(&shallow).ok() != fs::read(repository.common.join("shallow")).ok() {
            expire(mirror)?;
            copy_file(&repository.common.join("shallow"), &shallow)?;
        }
        write_ids(&owner.join("needed"), &needed)?;
        needed_by_all(&git_folder, repository)
    };
    let mut wanted = preparing().map_err(failed)?;
    wanted.extend(
        String::from_utf8_lossy(&refs)
            .lines()
            .filter_map(|line| Some(line.split_once(' ')?.0.to_owned())),
    );
    pack(mirror, repository, &wanted).await?;
    replace(&git_folder.join("packed-refs"), &refs).map_err(failed)
}

/// Forgets the worktrees that the repository no longer has.
fn needed_by_all(git_folder: &Path, repository: &Repository) -> io::Result<BTreeSet<String>> {
    let mut needed = read_ids(&git_folder.join("needed"));
    for entry in fs::read_dir(git_folder.join("worktrees"))? {
        let entry = entry?;
        if repository
            .common
            .join("worktrees")
            .join(entry.file_name())
            .exists()
        {
            needed.extend(read_ids(&entry.path().join("needed")));
        } else {
            remove(&entry.path())?;
        }
    }
    Ok(needed)
}

/// Copies the objects that `wanted` lead to, and that are not there yet.
async fn pack(mirror: &Mirror, repository: &Repository, wanted: &BTreeSet<String>) -> Result<()> {
    let git_folder = mirror.git_folder();
    let folder = git_folder.join("objects/pack");
    let old: Vec<PathBuf> = fs::read_dir(&folder)
        .map_err(failed)?
        .flatten()
        .map(|entry| entry.path())
        .collect();
    let packs = old.iter().filter(|file| {
        file.extension()
            .is_some_and(|extension| extension == "pack")
    });
    let record = mirror.folder.join(PACKED);
    let mut packed = if old.is_empty() {
        BTreeSet::new()
    } else {
        read_ids(&record)
    };
    if *wanted == packed {
        return Ok(());
    }
    if packs.count() >= MAX_PACKS || old.iter().any(|file| is_older_than_a_day(file)) {
        packed.clear();
    }
    let revisions = wanted
        .iter()
        .map(|id| format!("{id}\n"))
        .chain(packed.iter().map(|id| format!("^{id}\n")));

    // It runs in the mirror and borrows the repository's objects, so it writes nothing there and
    // needs none of its settings.
    let objects = repository
        .common
        .join("objects")
        .to_string_lossy()
        .replace('\\', r"\\")
        .replace('"', r#"\""#);
    let git = Git::at(&git_folder).envs([("GIT_DIR", &git_folder)]);
    let git = git
        .envs([("GIT_ALTERNATE_OBJECT_DIRECTORIES", format!("\"{objects}\""))])
        .setting("pack.packSizeLimit", "0");
    // `pack-objects --revs` would fail on the trees that a treeless clone lacks.
    let list = git.beside().args([
        "rev-list",
        "--objects",
        "--no-object-names",
        "--missing=allow-any",
        "--stdin",
    ]);
    let list = list
        .input(revisions.collect::<String>())
        .reading_at_most(MAX_OBJECT_LIST_BYTES);
    let listed = list.output().await?.whole()?;
    let git = git.args([
        "pack-objects",
        "-q",
        "--non-empty",
        "--delta-base-offset",
        "--window=0",
    ]);
    let name = format!(
        "pack-{}",
        git.args([folder.join("pack")]).input(listed).run().await?
    );

    write_ids(&record, wanted).map_err(failed)?;
    if packed.is_empty() {
        for file in old
            .iter()
            .filter(|file| file.file_stem().is_none_or(|stem| *stem != *name))
        {
            remove(file).map_err(failed)?;
        }
    }
    Ok(())
}

fn is_older_than_a_day(file: &Path) -> bool {
    let written = file.metadata().and_then(|about| about.modified());
    written.is_ok_and(|written| written.elapsed().is_ok_and(|age| age > DAY))
}

fn write_head(git_folder: &Path, branch: Option<String>, commit: String) -> io::Result<()> {
    let head = branch.map_or(commit, |branch| format!("ref: {branch}"));
    replace(&git_folder.join("HEAD"), format!("{head}\n").as_bytes())
}

/// With the files that a split index refers to.
fn copy_index(from: &Path, to: &Path) -> io::Result<()> {
    let mut shared = BTreeSet::new();
    for entry in fs::read_dir(from)?.chain(fs::read_dir(to)?) {
        let name = entry?.file_name();
        if name.as_bytes().starts_with(b"sharedindex.") {
            shared.insert(name);
        }
    }
    shared
        .into_iter()
        .chain(["index".into()])
        .try_for_each(|name| copy_file(&from.join(&name), &to.join(&name)))
}

fn read_ids(file: &Path) -> BTreeSet<String> {
    fs::read_to_string(file)
        .unwrap_or_default()
        .lines()
        .map(String::from)
        .collect()
}

fn write_ids(file: &Path, ids: &BTreeSet<String>) -> io::Result<()> {
    replace(
        file,
        ids.iter()
            .map(|id| format!("{id}\n"))
            .collect::<String>()
            .as_bytes(),
    )
}
