//! The worktrees that the gateway makes. A bot can change a worktree's `.git` file, so its git
//! folder is always looked up in the repository.

use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::{GitCommand, nul_separated, push_nul_terminated};
use super::{Error, Repository, Result, SubmoduleUpdate};
use crate::base::remove_folder;

/// A person's settings suit their own checkout. These make sure that in the gateway's worktrees
/// every file is present, every change is seen, and the index is one file.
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

/// A linked worktree that the gateway made.
#[derive(Clone)]
pub struct Worktree {
    pub(super) repository: Repository,
    pub(super) path: PathBuf,
    /// Its folder in the repository's `.git/worktrees/`.
    pub(super) git_folder: PathBuf,
}

/// The result of a cherry-pick or a revert.
pub struct AppliedChange {
    pub tree: String,
    /// The files that hold conflict markers.
    pub conflicts: Vec<String>,
}

impl Repository {
    /// The worktree at `path`, if there is one.
    pub fn find_worktree(&self, path: &Path) -> Option<Worktree> {
        let path = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
        let git_folder = fs::read_dir(self.common_folder.join("worktrees"))
            .ok()?
            .flatten()
            .map(|entry| entry.path())
            .find(|git_folder| is_git_folder_of(git_folder, &path))?;
        Some(Worktree {
            repository: self.clone(),
            path,
            git_folder,
        })
    }

    /// The paths of all linked worktrees, whether or not their folders still exist.
    pub fn worktree_paths(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.common_folder.join("worktrees"));
        let git_folders = entries.into_iter().flatten().flatten();
        git_folders
            .filter_map(|entry| worktree_of(&entry.path()))
            .collect()
    }

    /// A checkout of exactly `commit`, on no branch. Of all else that was there, only the folders
    /// `keep` stay.
    pub async fn clean_worktree(
        &self,
        path: &Path,
        commit: &str,
        keep: &[String],
    ) -> Result<Worktree> {
        if let Some(worktree) = self.find_worktree(path)
            && path.is_dir()
            && worktree.reset_keeping_times(commit).await.is_ok()
            && worktree.clean(keep).await.is_ok()
        {
            return Ok(worktree);
        }

        self.remove_worktree(path).await?;
        let worktree = self.add_worktree(path, &["--detach"], commit).await?;
        worktree.reset(commit).await?;
        worktree
            .check_out_submodules(SubmoduleUpdate::Leave)
            .await?;
        Ok(worktree)
    }

    /// The worktree of `branch` as it was left, or else a new one. A new branch starts at `commit`.
    pub async fn branch_worktree(
        &self,
        path: &Path,
        branch: &str,
        commit: &str,
    ) -> Result<Worktree> {
        // Until its first checkout has ended, a worktree has no index, and holds nobody's work.
        if let Some(worktree) = self.find_worktree(path)
            && path.is_dir()
            && worktree.git_folder.join("index").exists()
        {
            worktree.clear_skip_flags().await?;
            worktree.switch_to(branch).await?;
            worktree
                .check_out_submodules(SubmoduleUpdate::Leave)
                .await?;
            return Ok(worktree);
        }

        if self.find_worktree(path).is_none()
            && fs::read_dir(path).is_ok_and(|mut files| files.next().is_some())
        {
            return Err(Error::Failed(format!(
                "{} holds files but is no worktree of this repository; move it away",
                path.display()
            )));
        }

        self.remove_worktree(path).await?;
        let worktree = match self.branch_tip(branch).await? {
            Some(_) => self.add_worktree(path, &[], branch).await?,
            None => {
                self.add_worktree(path, &["--no-track", "-B", branch], commit)
                    .await?
            }
        };
        worktree.reset("HEAD").await?;
        worktree
            .check_out_submodules(SubmoduleUpdate::Leave)
            .await?;
        Ok(worktree)
    }

    /// The tree of `commit` with these files added or replaced. No worktree is involved, so no link
    /// can mislead it.
    pub async fn tree_with_files(
        &self,
        commit: &str,
        files: &[(String, String)],
    ) -> Result<String> {
        let folder = tempfile::tempdir().map_err(|error| Error::Failed(error.to_string()))?;
        let index = folder.path().join("index");
        let mut entries = String::new();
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

    async fn add_worktree(&self, path: &Path, options: &[&str], start: &str) -> Result<Worktree> {
        // Locked, or git would forget a worktree whose `.git` file a bot has deleted.
        let add = self
            .git(["worktree", "add", "-q", "--no-checkout", "--lock"])
            .args(options)
            .args([path])
            .args([start]);
        self.guard(add).await?.run().await?;
        self.find_worktree(path)
            .ok_or_else(|| Error::Failed(format!("git made no worktree at {}", path.display())))
    }

    /// Removes the worktree at `path`. Unlike `git worktree prune`, this touches no other.
    pub async fn remove_worktree(&self, path: &Path) -> Result<()> {
        let mut folders = vec![path.to_owned()];
        if let Some(worktree) = self.find_worktree(path) {
            folders.push(worktree.git_folder);
        }

        let remove_all = move || folders.iter().try_for_each(|folder| remove_folder(folder));
        tokio::task::spawn_blocking(remove_all)
            .await
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(|error| Error::Failed(format!("cannot remove {}: {error}", path.display())))
    }
}

/// The path of the worktree to which `git_folder`, a folder in `.git/worktrees/`, belongs.
fn worktree_of(git_folder: &Path) -> Option<PathBuf> {
    let git_file = fs::read_to_string(git_folder.join("gitdir")).ok()?;
    // Git may be set to write a relative path.
    let git_file = git_folder.join(git_file.trim_end_matches('\n'));
    Some(git_file.parent()?.into())
}

fn is_git_folder_of(git_folder: &Path, path: &Path) -> bool {
    let Some(worktree) = worktree_of(git_folder) else {
        return false;
    };
    // Only the parent is resolved, since the worktree's own folder may be gone.
    let parent = worktree
        .parent()
        .and_then(|parent| parent.canonicalize().ok());
    parent.as_deref() == path.parent() && worktree.file_name() == path.file_name()
}

impl Worktree {
    pub(super) async fn git<const N: usize>(&self, arguments: [&str; N]) -> Result<GitCommand> {
        self.repository.guard(self.reading_git(arguments)).await
    }

    /// Only for a command that writes nothing and opens none of the worktree's files. It starts no
    /// program, so the settings need not be read first.
    pub(super) fn reading_git<const N: usize>(&self, arguments: [&str; N]) -> GitCommand {
        let mut git = GitCommand::offline(&self.path)
            .envs([("GIT_DIR", &self.git_folder), ("GIT_WORK_TREE", &self.path)]);
        for (key, value) in SETTINGS {
            git = git.setting(key, value);
        }
        git.args(arguments)
    }

    /// The full name of its branch, unless it is detached.
    pub(super) async fn branch_ref(&self) -> Result<Option<String>> {
        self.reading_git(["symbolic-ref", "-q", "HEAD"])
            .query()
            .await
    }

    /// Puts the worktree back on `branch` after [`Self::detach`], and keeps uncommitted changes.
    async fn switch_to(&self, branch: &str) -> Result<()> {
        let ref_name = format!("refs/heads/{branch}");
        if self.branch_ref().await?.as_ref() == Some(&ref_name) {
            return Ok(());
        }

        // While the branch was free, a person may have checked it out, or added to it.
        if let Some(checkout) = self.repository.checkout_of(branch).await? {
            return Err(Error::Failed(format!(
                "{branch} is checked out in {checkout}; switch to another branch there"
            )));
        }
        if self.repository.branch_tip(branch).await?.is_some() {
            self.refresh_index().await?;
            self.run(["read-tree", "-m", "-u", "HEAD", &ref_name])
                .await?;
        } else {
            self.run(["update-ref", &ref_name, "HEAD"]).await?;
        }
        self.run(["symbolic-ref", "HEAD", &ref_name]).await?;
        Ok(())
    }

    async fn run<const N: usize>(&self, arguments: [&str; N]) -> Result<String> {
        self.git(arguments).await?.run().await
    }

    /// Lets a sandboxed command use git in this worktree, through the project's mirror.
    pub async fn attach_to_mirror(&self) -> Result<()> {
        match &self.repository.filter_sandbox {
            Some(filter_sandbox) => filter_sandbox.mirror.add_worktree(self).await,
            None => Ok(()),
        }
    }

    /// Points the worktree's `.git` file at `git_folder`, whatever a bot has put in its place.
    pub(super) fn write_git_file(&self, git_folder: &Path) -> std::io::Result<()> {
        let file = self.path.join(".git");
        match file.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => remove_folder(&file)?,
            Ok(_) => fs::remove_file(&file)?,
            Err(_) => {}
        }
        let content = [b"gitdir: ", git_folder.as_os_str().as_bytes(), b"\n"].concat();
        fs::File::create_new(file)?.write_all(&content)
    }

    pub async fn head(&self) -> Result<String> {
        self.reading_git(["rev-parse", "--verify", "HEAD"])
            .run()
            .await
    }

    /// Sets the files, and the branch if there is one, to `commit`.
    pub async fn reset(&self, commit: &str) -> Result<()> {
        let commit = self
            .reading_git(["rev-parse", "--verify", commit])
            .run()
            .await?;
        self.repository.fetch_missing(&commit).await?;
        self.reset_to_fetched(&commit).await
    }

    async fn reset_to_fetched(&self, commit: &str) -> Result<()> {
        self.clear_skip_flags().await?;
        self.run(["reset", "-q", "--hard", commit, "--"]).await?;
        Ok(())
    }

    /// Like [`Self::reset`], but a file that has the right content is not written again, even if it
    /// has been replaced by a copy. A build would take it for changed.
    async fn reset_keeping_times(&self, commit: &str) -> Result<()> {
        self.repository.fetch_missing(commit).await?;
        // This makes git compare every file's content. It compares times only to the second, and
        // could take a restored file of the same size for the one that it has replaced.
        self.run(["read-tree", commit]).await?;
        self.refresh_index().await?;
        self.reset_to_fetched(commit).await
    }

    async fn refresh_index(&self) -> Result<()> {
        // The exit code only says whether files have changed, so it is ignored.
        let refresh = self.git(["update-index", "-q", "--ignore-submodules", "--refresh"]);
        refresh.await?.output().await?;
        Ok(())
    }

    /// The tracked files whose content has changed since they were checked out.
    pub async fn modified_files(&self) -> Result<Vec<String>> {
        let modified = self.run(["ls-files", "-z", "--modified"]).await?;
        Ok(modified.split_terminator('\0').map(String::from).collect())
    }

    /// Removes all that git does not track, but for the folders `keep`, and resets the submodules.
    pub async fn clean(&self, keep: &[String]) -> Result<()> {
        let excludes = keep.iter().map(|folder| format!("--exclude=/{folder}/"));
        let clean = self.git(["clean", "-qffdx"]).await?;
        clean.args(excludes).run().await?;
        self.check_out_submodules(SubmoduleUpdate::Reset { keep })
            .await
    }

    /// Moves the branch to `commit`, and leaves the files as they are.
    pub async fn move_branch(&self, commit: &str) -> Result<()> {
        self.run(["update-ref", "-m", "botfleet: work", "HEAD", commit])
            .await?;
        Ok(())
    }

    /// Frees the branch, so that a person can check it out, and links the worktree to the real
    /// repository again, so that they can commit in it.
    pub async fn detach(&self) -> Result<()> {
        self.write_git_file(&self.git_folder)
            .map_err(|error| Error::Failed(format!("{}: {error}", self.path.display())))?;
        self.run(["update-ref", "--no-deref", "HEAD", "HEAD"])
            .await?;
        Ok(())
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
        restore.await?.input(paths.join("\0")).run().await?;
        Ok(())
    }

    /// Applies the change that `commit` made. Only for a worktree that no bot can write to.
    pub async fn cherry_pick(&self, commit: &str) -> Result<AppliedChange> {
        self.apply("cherry-pick", commit).await
    }

    /// Like [`Self::cherry_pick`], for the opposite change.
    pub async fn revert(&self, commit: &str) -> Result<AppliedChange> {
        self.apply("revert", commit).await
    }

    async fn apply(&self, subcommand: &str, commit: &str) -> Result<AppliedChange> {
        // Here git takes the first `pull.twohead` that it reads, so a later setting cannot replace
        // the user's.
        let strategies = self
            .git([])
            .await?
            .settings_matching(r"^pull\.twohead$")
            .await?;
        let mut command = self.git([subcommand, "--no-commit"]).await?;
        if !strategies.is_empty() {
            command = command.args(["--strategy=recursive"]);
        }
        let output = command.args([commit]).output().await?;

        let list_unmerged = self.git(["ls-files", "-z", "--unmerged"]).await?;
        let unmerged = list_unmerged.run_for_bytes().await?;
        let mut paths: Vec<_> = nul_separated(&unmerged)
            .filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1))
            .collect();
        paths.dedup();
        // A failure is an error unless conflicts explain it.
        if paths.is_empty() {
            output.into_bytes()?;
        }

        let mut path_list = Vec::new();
        let mut conflicts = Vec::new();
        for path in paths {
            push_nul_terminated(&mut path_list, path);
            conflicts.push(String::from_utf8_lossy(path).into_owned());
        }
        self.update_index(["--add", "--remove"], path_list).await?;
        let tree = self.run(["write-tree"]).await?;
        Ok(AppliedChange { tree, conflicts })
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[tokio::test]
    async fn a_clean_worktree_is_not_fooled_by_a_file_of_the_same_size_and_time() {
        let folder = tempfile::tempdir().unwrap();
        let script = "git init -q project; cd project; echo + > sign; git add sign; \
                      git -c user.name=t -c user.email=t@example.invalid commit -qm one";
        let status = std::process::Command::new("sh")
            .args(["-ec", script])
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .current_dir(&folder)
            .status();
        assert!(status.unwrap().success());
        let repository = Repository::open(&folder.path().join("project"))
            .await
            .unwrap();
        let commit = repository.resolve_commit("HEAD").await.unwrap().unwrap();
        let path = folder.path().join("checkout");
        repository
            .clean_worktree(&path, &commit, &[])
            .await
            .unwrap();

        let file = path.join("sign");
        for text in ["+\n", "-\n"] {
            fs::write(&file, text).unwrap();
            let long_ago = SystemTime::UNIX_EPOCH + crate::base::time::DAY;
            fs::File::open(&file)
                .unwrap()
                .set_modified(long_ago)
                .unwrap();
            repository
                .clean_worktree(&path, &commit, &[])
                .await
                .unwrap();
            assert_eq!(fs::read_to_string(&file).unwrap(), "+\n");
        }
    }
}
