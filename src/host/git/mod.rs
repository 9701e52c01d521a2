//! A project's repository, through the real `git`. Hooks never run, filters run in the sandbox, and
//! nothing that a bot wrote is asked about git.

mod command;
mod diff;
mod mirror;
mod programs;
mod remote;
mod snapshot;
mod top_file;
mod tree;
mod trusted;

use std::path::{Path, PathBuf};

use self::command::Git;
pub use self::diff::{Diff, File};
pub use self::mirror::Mirror;
pub use self::programs::{Confinement, FILTER_SUBCOMMAND, Filter};
pub use self::top_file::TopFile;
pub use self::tree::Tree;
use crate::config::{Config, Project};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    NotARepository(String),
    #[error("the repository has no commit")]
    Empty,
    #[error("no branch is checked out")]
    Detached,
    #[error("there is no branch `{0}`")]
    NoBranch(String),
    /// Moving a branch would have overwritten what a person has not committed.
    #[error("{0}")]
    Dirty(String),
    #[error("{0}")]
    Failed(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// What git calls itself, if it is recent enough.
pub async fn version(folder: &Path) -> Result<String> {
    let version = Git::at(folder).args(["version"]).run().await?;
    let numbers: Vec<u32> = version
        .split([' ', '.'])
        .filter_map(|word| word.parse().ok())
        .collect();
    if numbers[..] < [2, 31][..] {
        Err(Error::Failed(format!("{version} is too old")))
    } else {
        Ok(version)
    }
}

#[derive(Clone, Debug)]
pub struct Repository {
    top: PathBuf,
    /// The `.git` that all its worktrees share.
    common: PathBuf,
    /// The git folder of `top`, which differs if that is itself a linked worktree.
    own: PathBuf,
    confinement: Option<Confinement>,
}

impl Repository {
    /// For reading. Whatever needs a filter fails.
    pub async fn open(path: &Path) -> Result<Self> {
        Self::find(Git::at(path), path).await
    }

    /// For work on its files.
    pub async fn of(config: &Config, project: &Project) -> Result<Self> {
        let confinement = Confinement::new(config, Mirror::new(&config.home, project));
        Ok(Self::open(&project.path).await?.confined(confinement))
    }

    pub fn confined(self, confinement: Confinement) -> Self {
        Self {
            confinement: Some(confinement),
            ..self
        }
    }

    async fn find(git: Git, path: &Path) -> Result<Self> {
        let arguments = [
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-common-dir",
            "--git-dir",
        ];
        let found = git.args(arguments).output().await?.text();
        let found =
            found.map_err(|error| Error::NotARepository(format!("{}: {error}", path.display())))?;
        let [top, common, own] = found.lines().collect::<Vec<_>>()[..] else {
            return Err(Error::Failed("git 2.31 or later is needed".into()));
        };
        if Path::new(top).canonicalize().ok() != path.canonicalize().ok() {
            return Err(Error::NotARepository(format!(
                "{} is only a folder within {top}",
                path.display()
            )));
        }
        Ok(Self {
            top: top.into(),
            common: common.into(),
            own: own.into(),
            confinement: None,
        })
    }

    pub fn git_folder(&self) -> &Path {
        &self.common
    }

    fn git<const N: usize>(&self, arguments: [&str; N]) -> Git {
        Git::at(&self.top).args(arguments)
    }

    /// For every command that reads or writes a worktree's files or its index, or moves a ref.
    async fn guarded(&self, git: Git) -> Result<Git> {
        programs::replace(git, &self.common, self.confinement.as_ref()).await
    }

    /// The branch that tasks build on and merge into: the one that the project names, or else the
    /// one checked out.
    pub async fn base_branch(&self, project: &Project) -> Result<String> {
        match &project.branch {
            Some(branch) => Ok(branch.clone()),
            None => self.checked_out_branch().await,
        }
    }

    pub async fn checked_out_branch(&self) -> Result<String> {
        let head = self.git(["symbolic-ref", "-q", "HEAD"]).maybe().await?;
        let branch = head
            .as_deref()
            .and_then(|head| head.strip_prefix("refs/heads/"))
            .ok_or(Error::Detached)?;
        self.tip(branch)
            .await?
            .map(|_| branch.into())
            .ok_or(Error::Empty)
    }

    pub async fn tip(&self, branch: &str) -> Result<Option<String>> {
        self.commit_at(&format!("refs/heads/{branch}")).await
    }

    /// The commit that a ref or a revision names, if there is one.
    pub async fn commit_at(&self, name: &str) -> Result<Option<String>> {
        self.git(["rev-parse", "-q", "--verify", &format!("{name}^{{commit}}")])
            .maybe()
            .await
    }

    /// The branch's own commit, and the one to build on: its remote's, if that is simply further
    /// on.
    pub async fn newest(&self, branch: &str) -> Result<(String, String)> {
        let (local, newest) = self.fetch_branch(branch).await?;
        self.download(&newest).await?;
        Ok((local, newest))
    }

    async fn fetch_branch(&self, branch: &str) -> Result<(String, String)> {
        let local = self
            .tip(branch)
            .await?
            .ok_or_else(|| Error::NoBranch(branch.into()))?;
        let format = "--format=%(upstream:remotename) %(upstream:remoteref) %(upstream)";
        let upstream = self
            .git(["for-each-ref", format, &format!("refs/heads/{branch}")])
            .run()
            .await?;
        let [remote, theirs, tracking] = upstream.split_whitespace().collect::<Vec<_>>()[..] else {
            return Ok((local.clone(), local));
        };
        if let Err(error) = self.fetch(remote, theirs).await {
            tracing::warn!(%error, branch, "cannot fetch, so the work builds on what is here");
        }
        match self
            .git(["rev-parse", "-q", "--verify", tracking])
            .maybe()
            .await?
        {
            Some(ahead) if self.contains(&ahead, &local).await? => Ok((local, ahead)),
            _ => Ok((local.clone(), local)),
        }
    }

    /// Whether `commit` is `descendant` or in its history.
    pub async fn contains(&self, descendant: &str, commit: &str) -> Result<bool> {
        Ok(self
            .git(["merge-base", "--is-ancestor", commit, descendant])
            .maybe()
            .await?
            .is_some())
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        self.git(["rev-parse", "--verify", &format!("{commit}^{{tree}}")])
            .run()
            .await
    }

    /// Needs no identity of the user's.
    pub async fn commit(
        &self,
        tree: &str,
        parent: &str,
        author: &str,
        message: &str,
    ) -> Result<String> {
        let identity = [
            ("GIT_AUTHOR_NAME", author.to_owned()),
            ("GIT_AUTHOR_EMAIL", format!("{author}@botfleet.invalid")),
            ("GIT_COMMITTER_NAME", "botfleet".into()),
            ("GIT_COMMITTER_EMAIL", "gateway@botfleet.invalid".into()),
        ];
        self.git(["commit-tree", "--no-gpg-sign", "-p", parent, tree])
            .envs(identity)
            .input(message.replace('\0', ""))
            .run()
            .await
    }

    /// Moves `branch` forward. Returns false, having done nothing, if it is no longer at `old`.
    pub async fn advance(&self, branch: &str, old: &str, new: &str) -> Result<bool> {
        let is_unmoved = async || Ok(self.tip(branch).await?.as_deref() == Some(old));
        if !is_unmoved().await? {
            return Ok(false);
        }
        let name = format!("refs/heads/{branch}");
        if self.is_being_rebased(&name) {
            return Err(Error::Dirty(format!(
                "{branch} is being rebased; finish or abort that first"
            )));
        }
        let checkout = self.checkout_of(branch).await?.unwrap_or_default();
        let moved = match Path::new(&checkout).is_dir() {
            true => Git::at(checkout.as_ref()).args([
                "merge",
                "-q",
                "--ff-only",
                "--no-overwrite-ignore",
                "--no-autostash",
                "--no-squash",
                "--no-verify-signatures",
                new,
            ]),
            false => self.git(["update-ref", "-m", "botfleet: merge", &name, new, old]),
        };
        match self.guarded(moved).await?.run().await {
            Ok(_) => Ok(true),
            Err(_) if !is_unmoved().await? => Ok(false),
            Err(error) if checkout.is_empty() => Err(error),
            Err(error) => Err(Error::Dirty(format!("{checkout}: {error}"))),
        }
    }

    async fn checkout_of(&self, branch: &str) -> Result<Option<String>> {
        let path = self
            .git([
                "for-each-ref",
                "--format=%(worktreepath)",
                &format!("refs/heads/{branch}"),
            ])
            .run()
            .await?;
        Ok(Some(path).filter(|path| !path.is_empty()))
    }

    /// No worktree is then on the branch, and aborting the rebase would drop whatever was merged
    /// meanwhile.
    fn is_being_rebased(&self, name: &str) -> bool {
        let others = std::fs::read_dir(self.common.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let files = others.chain([self.common.clone()]).flat_map(|folder| {
            ["rebase-merge", "rebase-apply"].map(|kind| folder.join(kind).join("head-name"))
        });
        files
            .filter_map(|file| std::fs::read_to_string(file).ok())
            .any(|head| head.trim_end() == name)
    }

    /// The files below `paths` that neither the checkout nor `commit` tracks.
    pub async fn untracked(&self, paths: &[String], commit: &str) -> Result<Vec<String>> {
        let present = self
            .git(["--literal-pathspecs", "ls-files", "-z", "--others", "--"])
            .args(paths)
            .run()
            .await?;
        let tracked = self
            .git([
                "--literal-pathspecs",
                "ls-tree",
                "-r",
                "-z",
                "--name-only",
                commit,
                "--",
            ])
            .args(paths)
            .run()
            .await?;
        let tracked: std::collections::HashSet<_> = tracked.split('\0').collect();
        Ok(present
            .split_terminator('\0')
            .filter(|path| !tracked.contains(path))
            .map(String::from)
            .collect())
    }

    /// Keeps a commit that no branch holds from being collected.
    pub async fn keep(&self, name: &str, commit: &str) -> Result<()> {
        self.guarded(self.git(["update-ref", name, commit]))
            .await?
            .run()
            .await
            .map(drop)
    }

    /// Deletes a branch only if it is still at `commit`, and nobody is on it.
    pub async fn delete_branch(&self, branch: &str, commit: &str) -> Result<()> {
        if self.checkout_of(branch).await?.is_some() {
            return Ok(());
        }
        let delete = self.git(["update-ref", "-d", &format!("refs/heads/{branch}"), commit]);
        self.guarded(delete).await?.run().await.map(drop)
    }
}
