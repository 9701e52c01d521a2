//! Git refs that record that a task has been merged, and that its `after_merge` has been started.
//!
//! The store records both too, but a store that is restored from a backup may have forgotten them.
//! The refs keep the task from doing either a second time.

use super::outcome::StepResult;
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::config::Project;
use crate::host::git::{self, Repository};
use crate::team::board::markdown::short_commit;
use crate::team::workflow::{Event, PendingMerge};

impl StepWorker<'_> {
    fn merge_receipt_ref(&self) -> String {
        format!("refs/botfleet/merged/{}", self.task.slug)
    }

    /// The receipt is written before the base moves, and counts only once the base has `commit`.
    pub async fn write_merge_receipt(
        &self,
        project: &OpenProject<'_>,
        commit: &str,
    ) -> git::Result<()> {
        let receipt = self.merge_receipt_ref();
        project.repository.set_ref(&receipt, commit).await
    }

    /// Returns the event for a merge that this task has made, if the store does not know of it.
    pub async fn find_forgotten_merge(&self) -> StepResult<Option<Event>> {
        let run = &self.task.run;
        let Some(base) = &run.work.base else {
            return Ok(None);
        };
        if run.is_irreversible() {
            return Ok(None);
        }
        // If the project is gone, the first step that needs it says so.
        let Ok(project) = self.open_project().await else {
            return Ok(None);
        };

        let repository = &project.repository;
        let Some(new) = repository.resolve_commit(&self.merge_receipt_ref()).await? else {
            return Ok(None);
        };
        if !project.is_on_branch(&new, &base.branch).await? {
            return Ok(None);
        }

        let parent = repository.resolve_commit(&format!("{new}^")).await?;
        let merge = PendingMerge {
            old: parent.unwrap_or_default(),
            new,
            ..PendingMerge::default()
        };
        let deploys = self.deploys_after_merge(project.settings);
        Ok(Some(Event::FoundMerged { merge, deploys }))
    }

    /// A publish stage has no `commit`. A lead may have it tried again, so each of its attempts has
    /// a receipt of its own.
    fn deploy_receipt_ref(&self, commit: Option<&str>) -> String {
        let suffix = match commit {
            Some(commit) => short_commit(commit),
            None => self.task.run.step_version.to_string(),
        };
        format!("refs/botfleet/deployed/{}-{suffix}", self.task.slug)
    }

    /// Whether `after_merge` has been started before.
    pub async fn has_deploy_receipt(
        &self,
        project: &Project,
        commit: Option<&str>,
    ) -> git::Result<bool> {
        let Some(repository) = self.receipt_repository(project, commit).await? else {
            return Ok(false);
        };
        let receipt = self.deploy_receipt_ref(commit);
        Ok(repository.resolve_commit(&receipt).await?.is_some())
    }

    pub async fn write_deploy_receipt(
        &self,
        project: &Project,
        commit: Option<&str>,
    ) -> git::Result<()> {
        let Some(repository) = self.receipt_repository(project, commit).await? else {
            return Ok(());
        };
        let target = commit.unwrap_or("HEAD");
        let Some(target) = repository.resolve_commit(target).await? else {
            return Ok(());
        };
        let receipt = self.deploy_receipt_ref(commit);
        repository.set_ref(&receipt, &target).await
    }

    /// `None` in a publish stage whose project is no repository, which it need not be.
    async fn receipt_repository(
        &self,
        project: &Project,
        commit: Option<&str>,
    ) -> git::Result<Option<Repository>> {
        match Repository::open_project(self.config, project).await {
            Ok(repository) => Ok(Some(repository)),
            Err(git::Error::NotARepository(_)) if commit.is_none() => Ok(None),
            Err(error) => Err(error),
        }
    }
}
