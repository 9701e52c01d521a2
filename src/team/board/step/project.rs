//! A task's project with its repository, and the folders that all its tasks share.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::outcome::StepResult;
use super::worker::StepWorker;
use crate::base::random;
use crate::config::Project;
use crate::host::git::{self, Mirror, Repository, Worktree};
use crate::host::workspace::Workspace;
use crate::team::workflow::BlockReason;

/// How much of a project's name goes into the name of its folder.
const MAX_FOLDER_NAME_CHARS: usize = 20;

/// The project of a worker's task, with its repository opened.
pub struct OpenProject<'a> {
    pub worker: &'a StepWorker<'a>,
    pub settings: &'a Arc<Project>,
    pub repository: Repository,
    /// A fingerprint of what the checks run under, made when it is first needed.
    pub conditions: OnceCell<String>,
}

impl StepWorker<'_> {
    /// Blocks the task if it has no project, or if that has been removed.
    pub async fn open_project(&self) -> StepResult<OpenProject<'_>> {
        let name = self.task.project.as_deref().unwrap_or_default();
        let Some(settings) = self.config.project(name) else {
            return Err(BlockReason::NoProject.because(name).into());
        };
        Ok(OpenProject {
            worker: self,
            settings,
            repository: Repository::open_project(self.config, settings).await?,
            conditions: OnceCell::new(),
        })
    }
}

impl OpenProject<'_> {
    /// The branch that tasks merge into, and its newest commit.
    pub async fn newest_base(&self) -> StepResult<(String, String)> {
        let branch = self.repository.base_branch(self.settings).await?;
        let (_, commit) = self.repository.fetch_newest(&branch).await?;
        Ok((branch, commit))
    }

    /// False if there is no such branch.
    pub async fn is_on_branch(&self, commit: &str, branch: &str) -> git::Result<bool> {
        match self.repository.branch_tip(branch).await? {
            Some(tip) => self.repository.contains(&tip, commit).await,
            None => Ok(false),
        }
    }

    /// The relative path of a folder that all the project's tasks share. It also names its lock.
    pub fn shared_path(&self, name: &str) -> String {
        let safe_name: String = self
            .settings
            .name
            .chars()
            .filter(|c| c.is_alphanumeric())
            .take(MAX_FOLDER_NAME_CHARS)
            .collect();
        let fingerprint = random::fingerprint(&self.settings.path.to_string_lossy());
        format!("project/{safe_name}-{fingerprint:.6}/{name}")
    }

    pub fn shared_folder(&self, name: &str) -> Workspace {
        let home = &self.worker.config.home;
        Workspace::new(home, &self.shared_path(name), Vec::new())
    }

    pub fn cache_folder(&self, name: &str) -> PathBuf {
        let home = &self.worker.config.home;
        home.join("data/cache").join(self.shared_path(name))
    }

    /// The folder that a command must be able to read for git to work in a checkout.
    pub fn mirror_git_folder(&self) -> PathBuf {
        Mirror::new(&self.worker.config.home, self.settings).git_folder()
    }

    /// Makes `folder` a clean checkout of `commit`.
    pub async fn check_out(&self, folder: &Workspace, commit: &str) -> StepResult<Worktree> {
        folder
            .ensure_exists()
            .map_err(|problem| BlockReason::Git.because(problem))?;
        let worktree = self
            .repository
            .clean_worktree(folder.root(), commit, &self.settings.keep)
            .await?;
        worktree.attach_to_mirror().await?;
        Ok(worktree)
    }
}
