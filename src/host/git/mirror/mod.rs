//! What bots are shown in a project's place: a copy of its tracked files, with a `.git` that holds
//! its history.
//!
//! The checkout itself holds ignored files, and its `.git` holds logins in many files and stashes
//! among its objects. So nothing of either is shown, and what is safe is copied out.

mod files;
mod history;
mod settings;
mod tracked;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::command::Git;
use super::{Error, Repository, Result, Tree};
use crate::base::random;
use crate::config::{Config, Project};

const MIRRORS: &str = "data/mirrors";
/// A link to the project, by which the sandbox knows what a mirror stands for.
const ORIGINAL: &str = "original";
const LOCK_RETRY: Duration = Duration::from_millis(10);

/// Landlock cannot put the mirror at the project's path, so this takes git there. The paths are set
/// before it.
const LAUNCHER: &str = r#"
move() {
    case $1/ in
        "$data"/*) moved=$1 ;;
        "$project"/*) moved=$mirror${1#"$project"} ;;
        *) moved=$1 ;;
    esac
}
move "$PWD"
cd "$moved" || exit
for argument do
    shift
    move "$argument"
    set -- "$@" "$moved"
done
case $PATH in *"$launcher":*) PATH=${PATH%%"$launcher":*}${PATH#*"$launcher":} ;; *) PATH=/usr/bin:/bin ;; esac
exec git "$@"
"#;

#[derive(Clone, Debug)]
pub struct Mirror {
    folder: PathBuf,
    home: PathBuf,
    project: PathBuf,
    /// The untracked paths that it holds too.
    copy: Vec<String>,
}

impl Mirror {
    /// Touches no disk.
    pub fn new(home: &Path, project: &Project) -> Self {
        let name = random::fingerprint(&format!("{} {}", project.name, project.path.display()));
        let folder = Self::all_in(home).join(name);
        Self {
            folder,
            home: home.into(),
            project: project.path.clone(),
            copy: project.copy.clone(),
        }
    }

    /// The folder of a home's mirrors.
    pub fn all_in(home: &Path) -> PathBuf {
        home.join(MIRRORS)
    }

    /// Before a command runs: the sandbox hides every project that has a mirror, so each gets one,
    /// if only empty.
    pub fn make_all(config: &Config) -> Result<()> {
        config.projects.iter().try_for_each(|project| {
            Self::new(&config.home, project)
                .make_folder()
                .map_err(failed)
        })
    }

    /// The mirror that `path` is or lies in, for finding its parts.
    pub fn holding(home: &Path, path: &Path) -> Option<Self> {
        let all = Self::all_in(home);
        let folder = all.join(path.strip_prefix(&all).ok()?.iter().next()?);
        let project = folder.join(ORIGINAL).read_link().ok()?;
        Some(Self {
            folder,
            home: home.into(),
            project,
            copy: Vec::new(),
        })
    }

    /// A command that may read this sees the mirror at the project's path.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn project(&self) -> &Path {
        &self.project
    }

    pub fn files(&self) -> PathBuf {
        self.folder.join("files")
    }

    /// All that git needs in a worktree that has been [shown](Tree::show).
    pub fn git_folder(&self) -> PathBuf {
        self.files().join(".git")
    }

    /// For the front of the PATH: its `git` works on the mirror when it is pointed at the project.
    pub fn launcher(&self) -> PathBuf {
        self.folder.join("bin")
    }

    pub async fn refresh_files(&self) -> Result<()> {
        self.locked(|mirror| async move { files::refresh(&mirror).await })
            .await
    }

    /// Brings the files, the history and the index up to date.
    pub async fn refresh(&self) -> Result<()> {
        self.locked(|mirror| async move {
            files::refresh(&mirror).await?;
            mirror.write_launcher().map_err(failed)?;
            let copied = match Repository::find(mirror.in_project(), &mirror.project).await {
                Ok(repository) => history::refresh_checkout(&mirror, &repository).await,
                Err(Error::NotARepository(_)) => crate::base::remove_folder(&mirror.git_folder()).map_err(failed),
                Err(error) => Err(error),
            };
            // Most commands need only the files.
            if let Err(error) = copied {
                tracing::warn!(%error, project = %mirror.project.display(), "the history that bots see is out of date");
            }
            Ok(())
        })
        .await
    }

    /// Makes `tree` a worktree of the mirror, for all but the gateway's own git.
    pub(super) async fn adopt(&self, tree: &Tree) -> Result<()> {
        // Asking the tree for a git may refresh the mirror, so it comes before the lock.
        let head = tree.head().await?;
        let branch = tree
            .git(["symbolic-ref", "-q", "HEAD"])
            .await?
            .maybe()
            .await?;
        let unstage = tree.git(["read-tree", "--reset", "HEAD"]).await?;
        let tree = tree.clone();
        self.locked(|mirror| async move {
            let index = history::adopt(&mirror, &tree, branch, head).await?;
            // After a refused submission the index names files that no commit holds.
            unstage
                .envs([("GIT_INDEX_FILE", index)])
                .run()
                .await
                .map(drop)
        })
        .await
    }

    /// For when the repository has gained objects of commits that were copied before.
    pub(super) async fn expire_history(&self) -> Result<()> {
        self.locked(|mirror| async move { history::expire(&mirror).map_err(failed) })
            .await
    }

    /// Only for commands that read. They start no program, so the project may be another user's.
    fn in_project(&self) -> Git {
        Git::at(&self.project).setting("safe.directory", &self.project)
    }

    /// The work goes on if its caller is stopped, so that the lock is never given up halfway.
    async fn locked<F>(&self, work: impl FnOnce(Self) -> F + Send + 'static) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send,
    {
        let mirror = self.clone();
        let working = tokio::spawn(async move {
            let _lock = mirror.lock().await.map_err(failed)?;
            work(mirror).await
        });
        working.await.map_err(|error| failed(error.into()))?
    }

    async fn lock(&self) -> io::Result<File> {
        self.make_folder()?;
        let file = File::create(self.folder.join("lock"))?;
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(file)
    }

    fn make_folder(&self) -> io::Result<()> {
        let original = self.folder.join(ORIGINAL);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.files())?;
        match symlink(&self.project, original) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made,
        }
    }

    fn write_launcher(&self) -> io::Result<()> {
        let paths = [
            ("project", self.project.clone()),
            ("mirror", self.files().canonicalize()?),
            ("data", self.home.join("data").canonicalize()?),
            ("launcher", self.launcher()),
        ];
        let mut script = String::from("#!/bin/sh\n");
        for (name, path) in paths {
            let path = path.to_string_lossy();
            script += &format!(
                "{name}={}\n",
                shlex::try_quote(&path).map_err(io::Error::other)?
            );
        }
        let file = self.launcher().join("git");
        replace(&file, (script + LAUNCHER).as_bytes())?;
        fs::set_permissions(file, fs::Permissions::from_mode(0o700))
    }
}

/// A running command sees the old content or the new, never a part.
fn replace(file: &Path, content: &[u8]) -> io::Result<()> {
    if fs::read(file).is_ok_and(|old| old == content) {
        return Ok(());
    }
    let folder = file.with_file_name("");
    fs::create_dir_all(&folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.persist(file)?;
    Ok(())
}

fn failed(error: io::Error) -> Error {
    Error::Failed(format!("cannot copy the project to {MIRRORS}: {error}"))
}
