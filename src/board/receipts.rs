//! Refs that record a task's merge and its `after_merge`. They lie in the repository, since a store that is restored
//! from a backup has forgotten both.

use super::checks::Site;
use super::worker::{Stepped, Worker};
use crate::config::Project;
use crate::git::{self, Repository};
use crate::workflow::{Event, Landing};

impl Worker<'_> {
    fn merge_receipt(&self) -> String {
        format!("refs/botfleet/merged/{}", self.task.slug)
    }

    /// Before the base moves. It counts only once the base holds `commit`.
    pub(super) async fn record_merge(&self, site: &Site<'_>, commit: &str) -> git::Result<()> {
        site.repository.keep(&self.merge_receipt(), commit).await
    }

    /// The merge that this task has made, if the store does not know of it.
    pub(super) async fn forgotten_merge(&self) -> Stepped<Option<Event>> {
        let run = &self.task.run;
        let Some(base) = &run.base else { return Ok(None) };
        if run.is_past_recall() {
            return Ok(None);
        }
        // If the project is gone, a step that needs it says so.
        let Ok(site) = self.site().await else { return Ok(None) };
        let repository = &site.repository;
        let Some(new) = repository.commit_at(&self.merge_receipt()).await? else { return Ok(None) };
        let Some(tip) = repository.tip(&base.branch).await? else { return Ok(None) };
        if !repository.contains(&tip, &new).await? {
            return Ok(None);
        }
        let old = repository.commit_at(&format!("{new}^")).await?.unwrap_or_default();
        let landing = Landing { old, new, checks: Vec::new() };
        Ok(Some(Event::FoundMerged { landing, deploys: self.deploys(site.project) }))
    }

    /// Records that `after_merge` begins, and returns false if it has begun before. `commit` is empty for a stage that
    /// publishes, which a lead may have tried again.
    pub(super) async fn record_deploy(&self, project: &Project, commit: &str) -> git::Result<bool> {
        let repository = match Repository::of(self.config, project).await {
            Err(git::Error::NotARepository(_)) if commit.is_empty() => return Ok(true),
            opened => opened?,
        };
        let slug = &self.task.slug;
        let (name, target) = if commit.is_empty() {
            (format!("refs/botfleet/deployed/{slug}-{}", self.task.run.moves), "HEAD")
        } else {
            (format!("refs/botfleet/deployed/{slug}-{commit:.10}"), commit)
        };
        if repository.commit_at(&name).await?.is_some() {
            return Ok(false);
        }
        if let Some(target) = repository.commit_at(target).await? {
            repository.keep(&name, &target).await?;
        }
        Ok(true)
    }
}
