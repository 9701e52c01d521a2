//! A project's repository, through the real `git`. Hooks never run, filters run in the sandbox, and
//! no file that a bot could have written is trusted for facts about the repository.

mod branches;
mod command;
mod commit;
mod diff;
mod hosted;
mod manifests;
mod mirror;
mod obstacles;
mod programs;
mod remote;
mod setup_record;
mod snapshot;
mod submodules;
mod top_file;
mod tree;
mod trusted;
mod worktree;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::branches::BranchState;
use self::command::GitCommand;
pub use self::diff::{ChangedFile, Diff, FileDiff, manifests_of};

pub use self::hosted::ensure_cloned;
pub use self::mirror::Mirror;
pub use self::programs::{FILTER_SUBCOMMAND, FilterCommand, FilterSandbox};
pub use self::submodules::SubmoduleUpdate;
pub use self::top_file::TopFile;
pub use self::worktree::Worktree;
use crate::config::{Config, Forge, Project};

const MIN_VERSION: [u32; 2] = [2, 31];
/// The mode that git gives a submodule's entry.
const SUBMODULE_MODE: &str = "160000";

/// Why an operation on a repository failed.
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

/// The result of an operation on a repository.
pub type Result<T> = std::result::Result<T, Error>;

/// The output of `git version`, or an error if git is too old.
pub async fn version(folder: &Path) -> Result<String> {
    let version = GitCommand::offline(folder).args(["version"]).run().await?;
    let numbers: Vec<u32> = version
        .split([' ', '.'])
        .filter_map(|word| word.parse().ok())
        .collect();
    if numbers[..] < MIN_VERSION[..] {
        return Err(Error::Failed(format!("{version} is too old")));
    }
    Ok(version)
}

/// Whether a git mode is that of a regular file, executable or not.
fn is_regular_file_mode(mode: &str) -> bool {
    mode.starts_with("100")
}

/// A person's checkout of a project, and the repository behind it.
#[derive(Clone, Debug)]
pub struct Repository {
    /// The top folder of the checkout.
    root: PathBuf,
    /// The `.git` that all its worktrees share.
    common_folder: PathBuf,
    /// The git folder of `root`. It differs from `common_folder` if the checkout is itself a linked
    /// worktree.
    own_folder: PathBuf,
    filter_sandbox: Option<FilterSandbox>,
    /// The forges at which git signs in with the gateway's token, and not with the user's logins.
    forges: Vec<Arc<Forge>>,
    /// The same for its submodules. Only the gateway's own clone has no logins of a person's to use.
    submodule_forges: Vec<Arc<Forge>>,
}

impl Repository {
    /// Opens a repository for reading. Any operation that needs a filter fails.
    pub async fn open(path: &Path) -> Result<Self> {
        Self::find(GitCommand::offline(path), path).await
    }

    /// Opens a project's repository for work on its files, with filters running in the sandbox.
    pub async fn open_project(config: &Config, project: &Project) -> Result<Self> {
        let filter_sandbox = FilterSandbox::new(config, Mirror::new(&config.home, project));
        Box::pin(ensure_cloned(project)).await?;
        let mut repository = Self::open(&project.path).await?;
        if project.has_pull_requests() {
            repository.forges.clone_from(&config.forges);
        }
        if project.cloned_from.is_some() {
            repository.submodule_forges.clone_from(&config.forges);
        }
        Ok(repository.with_filter_sandbox(filter_sandbox))
    }

    pub fn with_filter_sandbox(self, filter_sandbox: FilterSandbox) -> Self {
        Self {
            filter_sandbox: Some(filter_sandbox),
            ..self
        }
    }

    async fn find(git: GitCommand, path: &Path) -> Result<Self> {
        let arguments = [
            "rev-parse",
            "--path-format=absolute",
            "--show-toplevel",
            "--git-common-dir",
            "--git-dir",
        ];
        let output = git.args(arguments).output().await?;
        let text = output
            .into_text()
            .map_err(|error| Error::NotARepository(format!("{}: {error}", path.display())))?;

        let lines: Vec<_> = text.lines().collect();
        let [root, common_folder, own_folder] = lines[..] else {
            return Err(Error::Failed("git 2.31 or later is needed".into()));
        };
        if Path::new(root).canonicalize().ok() != path.canonicalize().ok() {
            return Err(Error::NotARepository(format!(
                "{} is a folder that the repository {root} does not track",
                path.display()
            )));
        }
        Ok(Self {
            root: root.into(),
            common_folder: common_folder.into(),
            own_folder: own_folder.into(),
            filter_sandbox: None,
            forges: Vec::new(),
            submodule_forges: Vec::new(),
        })
    }

    pub fn git_folder(&self) -> &Path {
        &self.common_folder
    }

    fn git<const N: usize>(&self, arguments: [&str; N]) -> GitCommand {
        GitCommand::offline(&self.root).args(arguments)
    }

    /// Stops `git` from running the user's programs outside the sandbox. Required for every command
    /// that reads or writes a worktree's files or its index, or moves a ref.
    async fn guard(&self, git: GitCommand) -> Result<GitCommand> {
        programs::override_programs(git, &self.common_folder, self.filter_sandbox.as_ref()).await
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
        let head = self.git(["symbolic-ref", "-q", "HEAD"]).query().await?;
        let branch = head
            .as_deref()
            .and_then(|head| head.strip_prefix("refs/heads/"))
            .ok_or(Error::Detached)?;
        if self.branch_tip(branch).await?.is_none() {
            return Err(Error::Empty);
        }
        Ok(branch.into())
    }

    pub async fn branch_tip(&self, branch: &str) -> Result<Option<String>> {
        self.resolve_commit(&format!("refs/heads/{branch}")).await
    }

    /// The commit that a ref or a revision names, if there is one.
    pub async fn resolve_commit(&self, name: &str) -> Result<Option<String>> {
        self.git(["rev-parse", "-q", "--verify", &format!("{name}^{{commit}}")])
            .query()
            .await
    }

    /// Whether `commit` is `descendant` or in its history.
    pub async fn contains(&self, descendant: &str, commit: &str) -> Result<bool> {
        let command = self.git(["merge-base", "--is-ancestor", commit, descendant]);
        Ok(command.query().await?.is_some())
    }

    /// The newest commit that both have in their history.
    pub async fn merge_base(&self, one: &str, other: &str) -> Result<Option<String>> {
        self.git(["merge-base", one, other]).query().await
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        self.git(["rev-parse", "--verify", &format!("{commit}^{{tree}}")])
            .run()
            .await
    }

    /// Moves `branch` forward. Returns false, having done nothing, if it is no longer at `old`.
    pub async fn fast_forward(&self, branch: &str, old: &str, new: &str) -> Result<bool> {
        if !self.is_branch_at(branch, old).await? {
            return Ok(false);
        }

        let ref_name = format!("refs/heads/{branch}");
        if self.is_being_rebased(&ref_name) {
            return Err(Error::Dirty(format!(
                "{branch} is being rebased; finish or abort that first"
            )));
        }

        let checkout = self.checkout_of(branch).await?.unwrap_or_default();
        self.refuse_bots_folder(branch, &checkout)?;
        let command = if Path::new(&checkout).is_dir() {
            GitCommand::offline(checkout.as_ref()).args([
                "merge",
                "-q",
                "--ff-only",
                "--no-overwrite-ignore",
                "--no-autostash",
                "--no-squash",
                "--no-verify-signatures",
                new,
            ])
        } else {
            self.git(["update-ref", "-m", "botfleet: merge", &ref_name, new, old])
        };
        let Err(error) = self.guard(command).await?.run().await else {
            return Ok(true);
        };

        if !self.is_branch_at(branch, old).await? {
            return Ok(false);
        }
        if checkout.is_empty() {
            return Err(error);
        }
        Err(Error::Dirty(format!("{checkout}: {error}")))
    }

    /// Fails if a task's worktree is on `branch`.
    pub async fn check_no_task_is_on(&self, branch: &str) -> Result<()> {
        let checkout = self.checkout_of(branch).await?.unwrap_or_default();
        self.refuse_bots_folder(branch, &checkout)
    }

    /// There git would obey whatever a bot has put in the place of `.git`.
    fn refuse_bots_folder(&self, branch: &str, checkout: &str) -> Result<()> {
        let sandbox = self.filter_sandbox.as_ref();
        if sandbox.is_some_and(|sandbox| sandbox.is_bots_folder(checkout.as_ref())) {
            return Err(Error::Failed(format!(
                "a task is at work on {branch}; let that end first"
            )));
        }
        Ok(())
    }

    async fn is_branch_at(&self, branch: &str, commit: &str) -> Result<bool> {
        Ok(self.branch_tip(branch).await?.as_deref() == Some(commit))
    }

    /// The path of the worktree in which `branch` is checked out.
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

    /// During a rebase no worktree is on the branch, and aborting the rebase would drop whatever
    /// was merged meanwhile.
    fn is_being_rebased(&self, ref_name: &str) -> bool {
        let mut git_folders = vec![self.common_folder.clone()];
        if let Ok(worktrees) = fs::read_dir(self.common_folder.join("worktrees")) {
            git_folders.extend(worktrees.flatten().map(|entry| entry.path()));
        }

        for folder in git_folders {
            for file in ["rebase-merge/head-name", "rebase-apply/head-name"] {
                let head = fs::read_to_string(folder.join(file));
                if head.is_ok_and(|head| head.trim_end() == ref_name) {
                    return true;
                }
            }
        }
        false
    }

    /// The files below `paths` that neither the checkout nor `commit` tracks.
    pub async fn untracked_files(&self, paths: &[String], commit: &str) -> Result<Vec<String>> {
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

        let tracked: HashSet<_> = tracked.split('\0').collect();
        Ok(present
            .split_terminator('\0')
            .filter(|path| !tracked.contains(path))
            .map(String::from)
            .collect())
    }

    /// Points the ref `name` at `commit`, which saves a commit that no branch holds from garbage
    /// collection.
    pub async fn set_ref(&self, name: &str, commit: &str) -> Result<()> {
        let update = self.git(["update-ref", name, commit]);
        self.guard(update).await?.run().await?;
        Ok(())
    }

    /// Moves a branch only if it is still at `old`. No file is touched.
    pub async fn replace_branch_tip(&self, branch: &str, old: &str, new: &str) -> Result<()> {
        if self.is_branch_at(branch, old).await? {
            let update = self.git(["update-ref", &format!("refs/heads/{branch}"), new, old]);
            self.guard(update).await?.run().await?;
        }
        Ok(())
    }

    /// Deletes a branch only if it is still at `commit`, and is not checked out.
    pub async fn delete_branch(&self, branch: &str, commit: &str) -> Result<()> {
        if self.checkout_of(branch).await?.is_some() {
            return Ok(());
        }
        let delete = self.git(["update-ref", "-d", &format!("refs/heads/{branch}"), commit]);
        self.guard(delete).await?.run().await?;
        Ok(())
    }
}
