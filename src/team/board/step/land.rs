//! The step after the forge has merged a task's pull request. It brings the merge to this machine.

use super::outcome::{StepError, StepOutcome, StepResult};
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::team::workflow::{Base, BlockReason, Event, Landed, PendingMerge, PullRequest};

impl StepWorker<'_> {
    /// The task is merged whatever happens here, so nothing blocks it.
    pub async fn land(&self, merge_commit: &str) -> StepResult<StepOutcome> {
        let run = &self.task.run;
        let (Some(pull_request), Some(base)) = (&run.forge.pull_request, &run.work.base) else {
            return Err(BlockReason::Internal.because("").into());
        };
        let push = &pull_request.last_push;
        let (head, change) =
            match Box::pin(self.fetch_merge(pull_request, base, merge_commit)).await {
                Ok(fetched) => fetched,
                Err(StepError::Block(block)) => {
                    tracing::warn!(problem = block.detail, "cannot fetch the merge");
                    (pull_request.head.clone(), push.commit.clone())
                }
                Err(error) => return Err(error),
            };

        let mut pushes = run.forge.push.iter();
        let push = pushes.find(|begun| begun.head == head).unwrap_or(push);
        let project = self.task.project_in(self.config);
        let landed = Landed {
            merge: PendingMerge {
                old: push.base.clone(),
                new: merge_commit.into(),
                checks: push.checks.clone(),
                diverged_from: None,
            },
            head,
            change,
            deploys: project.is_some_and(|project| self.deploys_after_merge(project)),
        };
        Ok(StepOutcome::Event(Event::Landed(landed.into())))
    }

    /// Returns the head that was merged, and all that it has changed as one commit.
    async fn fetch_merge(
        &self,
        pull_request: &PullRequest,
        base: &Base,
        merge_commit: &str,
    ) -> StepResult<(String, String)> {
        let project = self.open_project().await?;
        let repository = &project.repository;
        let newest = project.fetch_base(base).await?.newest;
        let merge_lock = self.locks.lock(&project.folders().path("merge")).await;
        if let Err(error) = repository.catch_up(&base.branch, &newest).await {
            tracing::info!(%error, "the local branch stays behind");
        }
        drop(merge_lock);

        // Gitea's API names the branch's tip, also if that has moved since the merge.
        let forge = project.open_forge().await?;
        let ref_name = forge.hosted.pull_request_ref(pull_request.published.number);
        let head = forge
            .retrying(|| repository.fetch_hosted(&forge.hosted, &ref_name))
            .await?;
        let head = head.unwrap_or_else(|| pull_request.head.clone());

        let start = start_of(&project, pull_request, &head, merge_commit).await?;
        let tree = repository.tree_of(&head).await?;
        let change = self.commit_tree(&project, &tree, &start).await?;
        self.keep(&project, "merged", &change).await?;
        Ok((head, change))
    }
}

/// The base's commit on which `head` builds. A person may have brought in a newer one.
async fn start_of(
    project: &OpenProject<'_>,
    pull_request: &PullRequest,
    head: &str,
    merge_commit: &str,
) -> StepResult<String> {
    let push = &pull_request.last_push;
    // After a fast-forward the history does not show where the base ended.
    if head == push.head || head == merge_commit {
        return Ok(push.base.clone());
    }
    let before_merge = format!("{merge_commit}^");
    let start = project.repository.merge_base(head, &before_merge).await?;
    Ok(start.unwrap_or_else(|| push.base.clone()))
}
