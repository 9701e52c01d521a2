//! Refs that record a task's merge and its `after_merge`. They lie in the repository, since a store
//! that is restored from a backup has forgotten both.

use super::checks::OpenProject;
use super::worker::{StepResult, Worker};
use crate::config::Project;
use crate::host::git::{self, Repository};
use crate::team::workflow::{Event, PendingMerge};

impl Worker<'_> {
    fn merge_receipt(&self) -> String {
        format!("refs/botfleet/merged/{}", self.task.slug)
    }

    /// Before the base moves. It counts only once the base holds `commit`.
    pub(super) async fn record_merge(
        &self,
        site: &OpenProject<'_>,
        commit: &str,
    ) -> git::Result<()> {
        site.repository.set_ref(&self.merge_receipt(), commit).await
    }

    /// The merge that this task has made, if the store does not know of it.
    pub(super) async fn forgotten_merge(&self) -> StepResult<Option<Event>> {
        let run = &self.task.run;
        let Some(base) = &run.work.base else {
            return Ok(None);
        };
        if run.is_irreversible() {
            return Ok(None);
        }
        // If the project is gone, a step that needs it says so.
        let Ok(site) = self.site().await else {
            return Ok(None);
        };
        let repository = &site.repository;
        let Some(new) = repository.resolve_commit(&self.merge_receipt()).await? else {
            return Ok(None);
        };
        let Some(tip) = repository.branch_tip(&base.branch).await? else {
            return Ok(None);
        };
        if !repository.contains(&tip, &new).await? {
            return Ok(None);
        }
        let old = repository
            .resolve_commit(&format!("{new}^"))
            .await?
            .unwrap_or_default();
        let landing = PendingMerge {
            old,
            new,
            checks: Vec::new(),
        };
        Ok(Some(Event::FoundMerged {
            merge: landing,
            deploys: self.deploys(site.project),
        }))
    }

    /// Whether `after_merge` has begun before. `commit` is empty for a stage that publishes.
    pub(super) async fn has_deployed(&self, project: &Project, commit: &str) -> git::Result<bool> {
        let Some(repository) = self.keeper(project, commit).await? else {
            return Ok(false);
        };
        Ok(repository
            .resolve_commit(&self.deploy_receipt(commit))
            .await?
            .is_some())
    }

    pub(super) async fn record_deploy(&self, project: &Project, commit: &str) -> git::Result<()> {
        let Some(repository) = self.keeper(project, commit).await? else {
            return Ok(());
        };
        let target = if commit.is_empty() { "HEAD" } else { commit };
        let Some(target) = repository.resolve_commit(target).await? else {
            return Ok(());
        };
        repository
            .set_ref(&self.deploy_receipt(commit), &target)
            .await
    }

    /// A lead may have a publication tried again, so each try has its own.
    fn deploy_receipt(&self, commit: &str) -> String {
        let which = if commit.is_empty() {
            self.task.run.step_version.to_string()
        } else {
            format!("{commit:.10}")
        };
        format!("refs/botfleet/deployed/{}-{which}", self.task.slug)
    }

    /// A project that only publishes needs no repository.
    async fn keeper(&self, project: &Project, commit: &str) -> git::Result<Option<Repository>> {
        match Repository::open_project(self.config, project).await {
            Err(git::Error::NotARepository(_)) if commit.is_empty() => Ok(None),
            opened => opened.map(Some),
        }
    }
}
