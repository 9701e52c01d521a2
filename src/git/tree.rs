//! A worktree that the gateway made. Its `.git` file is a bot's to change, so the repository says where its index is.

use std::fs;
use std::path::{Path, PathBuf};

use super::command::Git;
use super::{Error, Repository, Result};
use crate::config::GENERATED;

/// The folders of sub-agents.
const DELEGATED: &str = "/delegated/";

pub struct Tree {
    path: PathBuf,
    /// Its folder in the repository's `.git/worktrees/`.
    admin: PathBuf,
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
            let Ok(named) = fs::read_to_string(admin.join("gitdir")) else { return false };
            // Git may be set to write it relative.
            let named = admin.join(named.trim_end_matches('\n'));
            named.ancestors().nth(2).and_then(|above| above.canonicalize().ok()).as_deref() == path.parent()
                && named.parent().and_then(Path::file_name) == path.file_name()
        };
        let admin =
            fs::read_dir(self.common.join("worktrees")).ok()?.flatten().map(|entry| entry.path()).find(leads_here)?;
        Some(Tree { path, admin })
    }

    /// A checkout of exactly `commit`, on no branch. Of all else that was there, only the folders `keep` stay.
    pub async fn clean_tree(&self, path: &Path, commit: &str, keep: &[String]) -> Result<Tree> {
        if let Some(tree) = self.tree(path).filter(|_| path.is_dir()) {
            let clean = tree.git(["clean", "-qffdx"]).args(keep.iter().map(|folder| format!("--exclude=/{folder}/")));
            if tree.reset(commit).await.is_ok() && clean.run().await.is_ok() {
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
        if let Some(tree) = self.tree(path).filter(|tree| path.is_dir() && tree.admin.join("index").exists()) {
            let name = format!("refs/heads/{branch}");
            if tree.git(["symbolic-ref", "-q", "HEAD"]).maybe().await?.as_ref() != Some(&name) {
                // While the branch was free, a person may have taken it, or added to it.
                if let Some(checkout) = self.checkout_of(branch).await? {
                    return Err(Error::Failed(format!(
                        "{branch} is checked out in {checkout}; switch to another branch there"
                    )));
                }
                if self.tip(branch).await?.is_some() {
                    tree.git(["update-index", "-q", "--ignore-submodules", "--refresh"]).output().await?;
                    tree.git(["read-tree", "-m", "-u", "HEAD", &name]).run().await?;
                } else {
                    tree.git(["update-ref", &name, "HEAD"]).run().await?;
                }
                tree.git(["symbolic-ref", "HEAD", &name]).run().await?;
            }
            return Ok(tree);
        }
        if self.tree(path).is_none() && fs::read_dir(path).is_ok_and(|mut files| files.next().is_some()) {
            return Err(Error::Failed(format!(
                "{} holds files but is no worktree of this repository; move it away",
                path.display()
            )));
        }
        self.remove_tree(path).await?;
        let tree = match self.tip(branch).await? {
            Some(_) => self.add_tree(path, &[], branch).await?,
            None => self.add_tree(path, &["--no-track", "-B", branch], commit).await?,
        };
        tree.reset("HEAD").await.map(|()| tree)
    }

    /// The tree of `commit` with these files added or replaced. No worktree is involved, so no link can mislead it.
    pub async fn with_files(&self, commit: &str, files: &[(String, String)]) -> Result<String> {
        let folder = tempfile::tempdir().map_err(|error| Error::Failed(error.to_string()))?;
        let (index, mut entries) = (folder.path().join("index"), String::new());
        for (path, text) in files {
            let blob = self.git(["hash-object", "-w", "--stdin"]).input(text.clone()).run().await?;
            entries += &format!("100644 {blob}\t{path}\0");
        }
        let git = |arguments: &[&str]| self.git([]).envs([("GIT_INDEX_FILE", &index)]).args(arguments);
        git(&["read-tree", commit]).run().await?;
        git(&["update-index", "--add", "-z", "--index-info"]).input(entries).run().await?;
        git(&["write-tree"]).run().await
    }

    async fn add_tree(&self, path: &Path, options: &[&str], start: &str) -> Result<Tree> {
        // Locked, or git would forget a worktree whose `.git` file a bot has deleted.
        self.git(["worktree", "add", "-q", "--no-checkout", "--lock"])
            .args(options)
            .args([path])
            .args([start])
            .run()
            .await?;
        self.tree(path).ok_or_else(|| Error::Failed(format!("git made no worktree at {}", path.display())))
    }

    /// Unlike `git worktree prune`, it touches no other worktree.
    pub async fn remove_tree(&self, path: &Path) -> Result<()> {
        let folders: Vec<_> = [path.to_owned()].into_iter().chain(self.tree(path).map(|tree| tree.admin)).collect();
        let removing = move || folders.iter().try_for_each(|folder| crate::base::remove_folder(folder));
        let removed = tokio::task::spawn_blocking(removing).await.unwrap_or_else(|error| Err(error.into()));
        removed.map_err(|error| Error::Failed(format!("cannot remove {}: {error}", path.display())))
    }
}

impl Tree {
    fn git<const N: usize>(&self, arguments: [&str; N]) -> Git {
        Git::at(&self.path).envs([("GIT_DIR", &self.admin), ("GIT_WORK_TREE", &self.path)]).args(arguments)
    }

    pub async fn head(&self) -> Result<String> {
        self.git(["rev-parse", "--verify", "HEAD"]).run().await
    }

    /// Sets its files, and its branch if it has one, to `commit`.
    pub async fn reset(&self, commit: &str) -> Result<()> {
        self.git(["reset", "-q", "--hard", commit, "--"]).run().await.map(drop)
    }

    /// Moves its branch, and leaves its files.
    pub async fn point_at(&self, commit: &str) -> Result<()> {
        self.git(["update-ref", "-m", "botfleet: work", "HEAD", commit]).run().await.map(drop)
    }

    /// Frees its branch, so that a person can check it out.
    pub async fn detach(&self) -> Result<()> {
        self.git(["update-ref", "--no-deref", "HEAD", "HEAD"]).run().await.map(drop)
    }

    /// Stores its files as a tree, without the new ones that are generated or in `except`.
    ///
    /// `git add` would run git in any repository within the folder, under that one's configuration.
    pub async fn snapshot(&self, except: &[String]) -> Result<String> {
        let excluded = GENERATED
            .into_iter()
            .chain([DELEGATED])
            .map(String::from)
            .chain(except.iter().map(|path| format!("/{path}")));
        let new = self
            .git(["ls-files", "-z", "--others", "--exclude-standard"])
            .args(excluded.map(|it| format!("--exclude={it}")));
        let new = new.output().await?.whole()?;
        if let Some(nested) = new.split(|byte| *byte == 0).find(|path| path.ends_with(b"/")) {
            return Err(Error::Failed(format!(
                "{} is a git repository of its own; remove it or its .git",
                String::from_utf8_lossy(nested)
            )));
        }
        let gone = self.git(["ls-files", "-z", "--deleted"]).output().await?.whole()?;
        self.git(["update-index", "--force-remove", "-z", "--stdin"]).input(gone).run().await?;
        // The new ones go first: one may be a link that has taken a folder's place.
        self.git(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]).input(new).run().await?;
        let known = self.git(["ls-files", "-z", "--cached"]).output().await?.whole()?;
        self.git(["update-index", "--remove", "-z", "--stdin"]).input(known).run().await?;
        self.git(["write-tree"]).run().await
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
        restore.input(paths.join("\0")).run().await.map(drop)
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
        let picked = self.git([how, "--no-commit", commit]).output().await?;
        let conflicts = self.git(["diff-files", "-z", "--name-only", "--diff-filter=U"]).run().await?;
        let mut conflicts: Vec<_> = conflicts.split_terminator('\0').map(String::from).collect();
        conflicts.dedup();
        if conflicts.is_empty() {
            picked.whole()?;
        }
        self.git(["add", "-u"]).run().await?;
        Ok(Picked { tree: self.git(["write-tree"]).run().await?, conflicts })
    }
}
