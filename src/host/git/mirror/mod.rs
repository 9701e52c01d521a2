//! The mirror: what bots see in place of a project. It is a copy of the project's tracked files,
//! with a `.git` that holds its history.
//!
//! The checkout itself holds ignored files, and its `.git` holds credentials in many files and
//! stashes among its objects. So bots see neither, and only what is safe is copied out.

mod files;
mod history;
mod refs;
mod settings;
mod tracked;

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

pub(super) use self::refs::MIRRORED_REFS;
use super::command::GitCommand;
use super::{Error, Repository, Result, Worktree};
use crate::base::{lock_file, random, remove_folder};
use crate::config::{Config, Project};

const MIRRORS_FOLDER: &str = "data/mirrors";
/// A link to the project, by which the sandbox knows what a mirror stands for.
const PROJECT_LINK: &str = "original";

/// A wrapper around `git`. Landlock cannot mount the mirror at the project's path, so this script
/// translates the current folder and the arguments. [`Mirror::write_launcher`] puts the variables
/// before it.
const LAUNCHER_SCRIPT: &str = r#"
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
case $PATH in
    *"$launcher":*) PATH=${PATH%%"$launcher":*}${PATH#*"$launcher":} ;;
    *) PATH=/usr/bin:/bin ;;
esac
exec git "$@"
"#;

/// The paths of one project's mirror.
#[derive(Clone, Debug)]
pub struct Mirror {
    folder: PathBuf,
    home: PathBuf,
    project: PathBuf,
    /// The project's `copy` setting: untracked paths that the mirror holds too.
    copy: Vec<String>,
}

impl Mirror {
    /// Only computes paths. The first refresh creates the folder.
    pub fn new(home: &Path, project: &Project) -> Self {
        let name = random::fingerprint(&format!("{} {}", project.name, project.path.display()));
        let folder = Self::root_folder(home).join(name + project.folder_suffix());
        Self {
            folder,
            home: home.into(),
            project: project.path.clone(),
            copy: project.copy.clone(),
        }
    }

    /// The folder of a home's mirrors.
    pub fn root_folder(home: &Path) -> PathBuf {
        home.join(MIRRORS_FOLDER)
    }

    /// Gives every project a mirror, if only an empty one. Call this before running a command,
    /// because the sandbox hides the projects that have a mirror.
    pub fn create_all(config: &Config) -> Result<()> {
        for project in &config.projects {
            Self::new(&config.home, project)
                .make_folder()
                .map_err(copy_error)?;
        }
        Ok(())
    }

    /// The mirror that `path` is or lies in. It is good for finding paths, but not for refreshing,
    /// since its `copy` list is empty.
    pub fn containing(home: &Path, path: &Path) -> Option<Self> {
        let root = Self::root_folder(home);
        let name = path.strip_prefix(&root).ok()?.iter().next()?;
        let folder = root.join(name);
        let project = folder.join(PROJECT_LINK).read_link().ok()?;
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

    pub fn files_folder(&self) -> PathBuf {
        self.folder.join("files")
    }

    /// The mirror's `.git`. It is all that git needs in a worktree after
    /// [`Tree::attach_to_mirror`].
    pub fn git_folder(&self) -> PathBuf {
        self.files_folder().join(".git")
    }

    /// A folder for the front of `PATH`. Its `git` works on the mirror when it is pointed at the
    /// project.
    pub fn launcher_folder(&self) -> PathBuf {
        self.folder.join("bin")
    }

    /// Brings only the files up to date.
    pub async fn refresh_files(&self) -> Result<()> {
        self.with_lock(|mirror| async move { files::refresh(&mirror).await })
            .await
    }

    /// Brings the files, the history and the index up to date.
    pub async fn refresh(&self) -> Result<()> {
        self.with_lock(|mirror| async move {
            files::refresh(&mirror).await?;
            mirror.write_launcher().map_err(copy_error)?;

            // Most commands need only the files, so this failure is not fatal.
            if let Err(error) = mirror.refresh_history().await {
                let project = mirror.project.display();
                tracing::warn!(%error, %project, "the history that bots see is out of date");
            }
            Ok(())
        })
        .await
    }

    async fn refresh_history(&self) -> Result<()> {
        match Repository::find(self.project_git(), &self.project).await {
            Ok(repository) => history::refresh_checkout(self, &repository).await,
            Err(Error::NotARepository(_)) => remove_folder(&self.git_folder()).map_err(copy_error),
            Err(error) => Err(error),
        }
    }

    /// Makes `worktree` a worktree of the mirror, for every git but the gateway's own.
    pub(super) async fn add_worktree(&self, worktree: &Worktree) -> Result<()> {
        let head = worktree.head().await?;
        let branch = worktree.branch_ref().await?;
        // `Worktree::git` may refresh the mirror, so it must be called before the lock is taken.
        let unstage = worktree.git(["read-tree", "--reset", "HEAD"]).await?;

        let worktree = worktree.clone();
        self.with_lock(|mirror| async move {
            let index = history::add_worktree(&mirror, &worktree, branch, head).await?;
            // After a refused submission the index names files that no commit holds.
            unstage.envs([("GIT_INDEX_FILE", index)]).run().await?;
            Ok(())
        })
        .await
    }

    /// Makes the next refresh copy the whole history again. Needed when the repository has gained
    /// objects of commits that were copied before.
    pub(super) async fn expire_history(&self) -> Result<()> {
        self.with_lock(|mirror| async move { history::expire(&mirror).map_err(copy_error) })
            .await
    }

    /// Git in the real project, only for commands that read. They start no program, so it is safe
    /// even if the project belongs to another user.
    fn project_git(&self) -> GitCommand {
        GitCommand::offline(&self.project).setting("safe.directory", &self.project)
    }

    /// Runs `work` under the mirror's file lock. The work continues if the caller is cancelled, so
    /// that the lock is never released halfway.
    async fn with_lock<F>(&self, work: impl FnOnce(Self) -> F + Send + 'static) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send,
    {
        let mirror = self.clone();
        let task = tokio::spawn(async move {
            let _lock = mirror.lock().await.map_err(copy_error)?;
            work(mirror).await
        });
        task.await.map_err(|error| copy_error(error.into()))?
    }

    async fn lock(&self) -> io::Result<File> {
        self.make_folder()?;
        lock_file(File::create(self.folder.join("lock"))?).await
    }

    fn make_folder(&self) -> io::Result<()> {
        let link = self.folder.join(PROJECT_LINK);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(self.files_folder())?;
        match symlink(&self.project, link) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            result => result,
        }
    }

    fn write_launcher(&self) -> io::Result<()> {
        let paths = [
            ("project", self.project.clone()),
            ("mirror", self.files_folder().canonicalize()?),
            ("data", self.home.join("data").canonicalize()?),
            ("launcher", self.launcher_folder()),
        ];

        let mut script = String::from("#!/bin/sh\n");
        for (name, path) in paths {
            let path = path.to_string_lossy();
            let quoted = shlex::try_quote(&path).map_err(io::Error::other)?;
            script += &format!("{name}={quoted}\n");
        }

        let file = self.launcher_folder().join("git");
        write_atomically(&file, (script + LAUNCHER_SCRIPT).as_bytes())?;
        fs::set_permissions(file, fs::Permissions::from_mode(0o700))
    }
}

/// Replaces `file` unless it is unchanged. A running command sees the old content or the new, never
/// a part.
fn write_atomically(file: &Path, content: &[u8]) -> io::Result<()> {
    if fs::read(file).is_ok_and(|old| old == content) {
        return Ok(());
    }

    let folder = file.with_file_name("");
    fs::create_dir_all(&folder)?;
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    temporary.write_all(content)?;
    temporary.persist(file)?;
    Ok(())
}

fn copy_error(error: io::Error) -> Error {
    Error::Failed(format!(
        "cannot copy the project to {MIRRORS_FOLDER}: {error}"
    ))
}
