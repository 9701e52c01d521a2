//! A task's project with its repository opened.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::OnceCell;

use super::outcome::StepResult;
use super::worker::StepWorker;
use crate::config::Project;
use crate::host::git::{self, BranchState, Mirror, Repository, Worktree};
use crate::host::workspace::Workspace;
use crate::team::board::deliverable::Inspection;
use crate::team::board::project_folders::ProjectFolders;
use crate::team::workflow::{Base, BlockReason};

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
        let Some(settings) = self.task.project_in(self.config) else {
            return Err(BlockReason::NoProject.because(name).into());
        };
        if let Err(error) = Box::pin(git::ensure_cloned(settings)).await {
            return Err(BlockReason::Forge.because(error.to_string()).into());
        }
        Ok(OpenProject {
            worker: self,
            settings,
            repository: Repository::open_project(self.config, settings).await?,
            conditions: OnceCell::new(),
        })
    }
}

impl OpenProject<'_> {
    /// How the branch of `base` stands now.
    pub async fn fetch_base(&self, base: &Base) -> StepResult<BranchState> {
        if self.uses_pull_requests() {
            Box::pin(self.fetch_hosted_base(&base.branch)).await
        } else if base.is_side_branch {
            Ok(self
                .repository
                .fetch_newest_or_namesake(&base.branch)
                .await?)
        } else {
            Ok(self.repository.fetch_newest(&base.branch).await?)
        }
    }

    /// The local branch does not count, since what a person has not pushed must not get into a
    /// pull request.
    async fn fetch_hosted_base(&self, branch: &str) -> StepResult<BranchState> {
        let forge = self.open_forge().await?;
        let Some(newest) = self.fetch_branch(&forge, branch).await? else {
            let detail = format!("{} has no branch `{branch}`", forge.hosted.web_address());
            return Err(BlockReason::NoSuchBranch.because(detail).into());
        };
        self.repository.download(&newest).await?;
        if self.settings.cloned_from.is_some()
            && let Err(error) = self.repository.catch_up(branch, &newest).await
        {
            tracing::warn!(%error, branch, "the gateway's clone stays behind");
        }
        Ok(BranchState {
            local: newest.clone(),
            newest,
            diverged_from: None,
        })
    }

    /// False if there is no such branch.
    pub async fn is_on_branch(&self, commit: &str, branch: &str) -> git::Result<bool> {
        match self.repository.branch_tip(branch).await? {
            Some(tip) => self.repository.contains(&tip, commit).await,
            None => Ok(false),
        }
    }

    pub fn folders(&self) -> ProjectFolders<'_> {
        ProjectFolders {
            home: &self.worker.config.home,
            project: self.settings,
        }
    }

    pub fn inspection(&self) -> Inspection<'_> {
        Inspection {
            store: self.worker.store(),
            config: self.worker.config,
            project: self.settings,
            repository: &self.repository,
            task: self.worker.task,
        }
    }

    /// The folder that a command must be able to read for git to work in a checkout.
    pub fn mirror_git_folder(&self) -> PathBuf {
        Mirror::new(&self.worker.config.home, self.settings).git_folder()
    }

    /// Makes `folder` a clean checkout of `commit`.
    pub async fn check_out(&self, folder: &Workspace, commit: &str) -> StepResult<Worktree> {
        self.check_out_keeping(folder, commit, &self.settings.keep)
            .await
    }

    /// Of what `commit` lacks, only the folders `keep` stay.
    pub async fn check_out_keeping(
        &self,
        folder: &Workspace,
        commit: &str,
        keep: &[String],
    ) -> StepResult<Worktree> {
        folder
            .ensure_exists()
            .map_err(|problem| BlockReason::Git.because(problem))?;
        let worktree = self
            .repository
            .clean_worktree(folder.root(), commit, keep)
            .await?;
        worktree.attach_to_mirror().await?;
        Ok(worktree)
    }
}
