//! The step after the forge has merged a task's pull request. It brings the merge to this machine.

use super::outcome::{StepError, StepOutcome, StepResult};
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::team::workflow::{Base, BlockReason, Event, PendingMerge, PullRequest};

impl StepWorker<'_> {
    /// The task is merged whatever happens here, so nothing blocks it.
    pub async fn land(&self, merge_commit: &str) -> StepResult<StepOutcome> {
        let run = &self.task.run;
        let (Some(pull_request), Some(base)) = (&run.forge.pull_request, &run.work.base) else {
            return Err(BlockReason::Internal.because("").into());
        };
        let push = &pull_request.last_push;
        let change = match Box::pin(self.fetch_merge(pull_request, base, merge_commit)).await {
            Ok(change) => change,
            Err(StepError::Block(block)) => {
                tracing::warn!(problem = block.detail, "cannot fetch the merge");
                push.commit.clone()
            }
            Err(error) => return Err(error),
        };

        let project = self.task.project_in(self.config);
        let merge = PendingMerge {
            old: push.base.clone(),
            new: merge_commit.into(),
            checks: push.checks.clone(),
            diverged_from: None,
        };
        Ok(StepOutcome::Event(Event::Landed {
            merge,
            change,
            deploys: project.is_some_and(|project| self.deploys_after_merge(project)),
        }))
    }

    /// Returns all that the pull request has changed, as one commit.
    async fn fetch_merge(
        &self,
        pull_request: &PullRequest,
        base: &Base,
        merge_commit: &str,
    ) -> StepResult<String> {
        let project = self.open_project().await?;
        let newest = project.fetch_base(base).await?.newest;
        let merge_lock = self.locks.lock(&project.folders().path("merge")).await;
        if let Err(error) = project.repository.catch_up(&base.branch, &newest).await {
            tracing::info!(%error, "the local branch stays behind");
        }
        drop(merge_lock);

        let change = if pull_request.has_unchecked_commits() {
            Box::pin(self.change_with_peoples_commits(&project, pull_request, merge_commit)).await?
        } else {
            let push = &pull_request.last_push;
            let tree = project.repository.tree_of(&push.head).await?;
            self.commit_tree(&project, &tree, &push.base).await?
        };
        self.keep(&project, "merged", &change).await?;
        Ok(change)
    }

    async fn change_with_peoples_commits(
        &self,
        project: &OpenProject<'_>,
        pull_request: &PullRequest,
        merge_commit: &str,
    ) -> StepResult<String> {
        let repository = &project.repository;
        let forge = project.open_forge().await?;
        let ref_name = forge.hosted.pull_request_ref(pull_request.published.number);
        forge
            .retrying(|| repository.fetch_hosted(&forge.hosted, &ref_name))
            .await?;

        // They may have brought in a newer base. A fast-forward does not show where that ended.
        let head = &pull_request.head;
        let mut start = None;
        if merge_commit != head {
            start = repository
                .merge_base(head, &format!("{merge_commit}^"))
                .await?;
        }
        let start = start.unwrap_or_else(|| pull_request.last_push.base.clone());
        let tree = repository.tree_of(head).await?;
        self.commit_tree(project, &tree, &start).await
    }
}
