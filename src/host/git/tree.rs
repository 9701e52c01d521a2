//! A worktree that the gateway made. Its `.git` file is a bot's to change, so the repository says
//! where its index is.

use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::Git;
use super::snapshot::entries;
use super::{Error, Repository, Result};

/// A person's settings suit their own checkout. In the gateway's, every file is there, every change
/// to one is seen, and the index is one file.
const SETTINGS: [(&str, &str); 11] = [
    ("core.sparseCheckout", "false"),
    ("index.sparse", "false"),
    ("core.ignoreStat", "false"),
    ("core.trustCtime", "true"),
    ("core.checkStat", "default"),
    ("core.fileMode", "true"),
    ("core.symlinks", "true"),
    (
        "core.ignoreCase",
        if cfg!(target_os = "macos") {
            "true"
        } else {
            "false"
        },
    ),
    ("core.splitIndex", "false"),
    ("core.untrackedCache", "false"),
    ("merge.renormalize", "false"),
];

#[derive(Clone)]
pub struct Tree {
    pub(super) repository: Repository,
    pub(super) path: PathBuf,
    /// Its folder in the repository's `.git/worktrees/`.
    pub(super) admin: PathBuf,
}

/// A change, applied to another base.
pub struct Picked {
    pub tree: String,
    /// The files that hold conflict markers.
    pub conflicts: Vec<String>,
}

impl Repository {
    /// The worktree at `path`, if there is one.
    pub fn tree(&self, path: &Path) -> Option<Tree> {
        let path = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
        let leads_here = |admin: &PathBuf| {
            let Ok(named) = fs::read_to_string(admin.join("gitdir")) else {
                return false;
            };
            // Git may be set to write it relative.
            let named = admin.join(named.trim_end_matches('\n'));
            named
                .ancestors()
                .nth(2)
                .and_then(|above| above.canonicalize().ok())
                .as_deref()
                == path.parent()
                && named.parent().and_then(Path::file_name) == path.file_name()
        };
        let admin = fs::read_dir(self.common.join("worktrees"))
            .ok()?
            .flatten()
            .map(|entry| entry.path())
            .find(leads_here)?;
        Some(Tree {
            repository: self.clone(),
            path,
            admin,
        })
    }

    /// A checkout of exactly `commit`, on no branch. Of all else that was there, only the folders
    /// `keep` stay.
    pub async fn clean_tree(&self, path: &Path, commit: &str, keep: &[String]) -> Result<Tree> {
        if let Some(tree) = self.tree(path).filter(|_| path.is_dir()) {
            let kept = keep.iter().map(|folder| format!("--exclude=/{folder}/"));
            if tree.reset(commit).await.is_ok()
                && tree
                    .git(["clean", "-qffdx"])
                    .await?
                    .args(kept)
                    .run()
                    .await
                    .is_ok()
            {
                return Ok(tree);
            }
        }
        self.remove_tree(path).await?;
        let tree = self.add_tree(path, &["--detach"], commit).await?;
        tree.reset(commit).await.map(|()| tree)
    }

    /// The worktree of `branch` as it was left, or else a new one. A new branch starts at `commit`.
    pub async fn branch_tree(&self, path: &Path, branch: &str, commit: &str) -> Result<Tree> {
        // Until its first checkout has ended, a worktree has no index, and holds nobody's work.
        if let Some(tree) = self
            .tree(path)
            .filter(|tree| path.is_dir() && tree.admin.join("index").exists())
        {
            tree.stop_skipping().await?;
            let name = format!("refs/heads/{branch}");
            if tree
                .git(["symbolic-ref", "-q", "HEAD"])
                .await?
                .maybe()
                .await?
                .as_ref()
                != Some(&name)
            {
                // While the branch was free, a person may have taken it, or added to it.
                if let Some(checkout) = self.checkout_of(branch).await? {
                    return Err(Error::Failed(format!(
                        "{branch} is checked out in {checkout}; switch to another branch there"
                    )));
                }
                if self.tip(branch).await?.is_some() {
                    tree.git(["update-index", "-q", "--ignore-submodules", "--refresh"])
                        .await?
                        .output()
                        .await?;
                    tree.git(["read-tree", "-m", "-u", "HEAD", &name])
                        .await?
                        .run()
                        .await?;
                } else {
                    tree.git(["update-ref", &name, "HEAD"]).await?.run().await?;
                }
                tree.git(["symbolic-ref", "HEAD", &name])
                    .await?
                    .run()
                    .await?;
            }
            return Ok(tree);
        }
        if self.tree(path).is_none()
            && fs::read_dir(path).is_ok_and(|mut files| files.next().is_some())
        {
            return Err(Error::Failed(format!(
                "{} holds files but is no worktree of this repository; move it away",
                path.display()
            )));
        }
        self.remove_tree(path).await?;
        let tree = match self.tip(branch).await? {
            Some(_) => self.add_tree(path, &[], branch).await?,
            None => {
                self.add_tree(path, &["--no-track", "-B", branch], commit)
                    .await?
            }
        };
        tree.reset("HEAD").await.map(|()| tree)
    }

    /// The tree of `commit` with these files added or replaced. No worktree is involved, so no link
    /// can mislead it.
    pub async fn with_files(&self, commit: &str, files: &[(String, String)]) -> Result<String> {
        let folder = tempfile::tempdir().map_err(|error| Error::Failed(error.to_string()))?;
        let (index, mut entries) = (folder.path().join("index"), String::new());
        for (path, text) in files {
            let blob = self
                .git(["hash-object", "-w", "--stdin"])
                .input(text.clone())
                .run()
                .await?;
            entries += &format!("100644 {blob}\t{path}\0");
        }
        let git = |arguments: &[&str]| {
            self.git([])
                .envs([("GIT_INDEX_FILE", &index)])
                .args(arguments)
        };
        git(&["read-tree", commit]).run().await?;
        git(&["update-index", "--add", "-z", "--index-info"])
            .input(entries)
            .run()
            .await?;
        git(&["write-tree"]).run().await
    }

    async fn add_tree(&self, path: &Path, options: &[&str], start: &str) -> Result<Tree> {
        // Locked, or git would forget a worktree whose `.git` file a bot has deleted.
        let add = self
            .git(["worktree", "add", "-q", "--no-checkout", "--lock"])
            .args(options)
            .args([path])
            .args([start]);
        self.guarded(add).await?.run().await?;
        self.tree(path)
            .ok_or_else(|| Error::Failed(format!("git made no worktree at {}", path.display())))
    }

    /// Unlike `git worktree prune`, it touches no other worktree.
    pub async fn remove_tree(&self, path: &Path) -> Result<()> {
        let folders: Vec<_> = [path.to_owned()]
            .into_iter()
            .chain(self.tree(path).map(|tree| tree.admin))
            .collect();
        let removing = move || {
            folders
                .iter()
                .try_for_each(|folder| crate::base::remove_folder(folder))
        };
        let removed = tokio::task::spawn_blocking(removing)
            .await
            .unwrap_or_else(|error| Err(error.into()));
        removed.map_err(|error| Error::Failed(format!("cannot remove {}: {error}", path.display())))
    }
}

impl Tree {
    pub(super) async fn git<const N: usize>(&self, arguments: [&str; N]) -> Result<Git> {
        let mut git =
            Git::at(&self.path).envs([("GIT_DIR", &self.admin), ("GIT_WORK_TREE", &self.path)]);
        for (key, value) in SETTINGS {
            git = git.setting(key, value);
        }
        self.repository.guarded(git.args(arguments)).await
    }

    /// Makes git work in it for a command, through the project's mirror.
    pub async fn show(&self) -> Result<()> {
        match &self.repository.confinement {
            Some(confinement) => confinement.mirror.adopt(self).await,
            None => Ok(()),
        }
    }

    /// Has its `.git` file name `git_folder`, whatever a bot has put in its place.
    pub(super) fn link_to(&self, git_folder: &Path) -> std::io::Result<()> {
        let file = self.path.join(".git");
        match file.symlink_metadata() {
            Ok(found) if found.is_dir() => crate::base::remove_folder(&file)?,
            Ok(_) => fs::remove_file(&file)?,
            Err(_) => {}
        }
        fs::File::create_new(file)?
            .write_all(&[b"gitdir: ", git_folder.as_os_str().as_bytes(), b"\n"].concat())
    }

    pub async fn head(&self) -> Result<String> {
        self.git(["rev-parse", "--verify", "HEAD"])
            .await?
            .run()
            .await
    }

    /// Sets its files, and its branch if it has one, to `commit`.
    pub async fn reset(&self, commit: &str) -> Result<()> {
        let commit = &self
            .git(["rev-parse", "--verify", commit])
            .await?
            .run()
            .await?;
        self.repository.fetch_missing(commit).await?;
        self.stop_skipping().await?;
        self.git(["reset", "-q", "--hard", commit, "--"])
            .await?
            .run()
            .await
            .map(drop)
    }

    /// Moves its branch, and leaves its files.
    pub async fn point_at(&self, commit: &str) -> Result<()> {
        self.git(["update-ref", "-m", "botfleet: work", "HEAD", commit])
            .await?
            .run()
            .await
            .map(drop)
    }

    /// Frees its branch, so that a person can check it out, and makes it a worktree in which they
    /// can commit.
    pub async fn detach(&self) -> Result<()> {
        self.link_to(&self.admin)
            .map_err(|error| Error::Failed(format!("{}: {error}", self.path.display())))?;
        self.git(["update-ref", "--no-deref", "HEAD", "HEAD"])
            .await?
            .run()
            .await
            .map(drop)
    }

    /// Puts `paths` back as they were in `commit`.
    pub async fn restore(&self, commit: &str, paths: &[String]) -> Result<()> {
        let restore = self.git([
            "--literal-pathspecs",
            "checkout",
            "-q",
            commit,
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ]);
        restore.await?.input(paths.join("\0")).run().await.map(drop)
    }

    /// Applies the change that `commit` made. Only for a tree that no bot can write.
    pub async fn pick(&self, commit: &str) -> Result<Picked> {
        self.apply("cherry-pick", commit).await
    }

    /// Like [`Self::pick`], for the opposite change.
    pub async fn revert(&self, commit: &str) -> Result<Picked> {
        self.apply("revert", commit).await
    }

    async fn apply(&self, how: &str, commit: &str) -> Result<Picked> {
        // Here git takes the first `pull.twohead` that it reads, so a later setting cannot replace
        // the user's.
        let has_a_strategy = !self
            .git([])
            .await?
            .settings_matching(r"^pull\.twohead$")
            .await?
            .is_empty();
        let pick = self
            .git([how, "--no-commit"])
            .await?
            .args(has_a_strategy.then_some("--strategy=recursive"));
        let picked = pick.args([commit]).output().await?;
        let unmerged = self
            .git(["ls-files", "-z", "--unmerged"])
            .await?
            .output()
            .await?
            .whole()?;
        let mut paths: Vec<_> = entries(&unmerged)
            .filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1))
            .collect();
        paths.dedup();
        if paths.is_empty() {
            picked.whole()?;
        }
        self.update_index(
            ["--add", "--remove"],
            paths
                .iter()
                .flat_map(|path| [path, &b"\0"[..]].concat())
                .collect(),
        )
        .await?;
        let conflicts = paths
            .iter()
            .map(|path| String::from_utf8_lossy(path).into_owned())
            .collect();
        Ok(Picked {
            tree: self.git(["write-tree"]).await?.run().await?,
            conflicts,
        })
    }
}
