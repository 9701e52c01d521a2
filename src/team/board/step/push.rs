//! The step that pushes a task's work for a pull request, in place of a merge.
//!
//! The first push is the work as one commit on the newest base. Each later one adds a commit to
//! what the branch has, so no push is ever forced and reviewers see what a revision has changed.

use std::ops::ControlFlow::{self, Break, Continue};

use super::hosted::OpenForge;
use super::outcome::{StepOutcome, StepResult};
use super::project::OpenProject;
use super::worker::{StepWorker, TaskUpdate};
use crate::host::forge::{ThreadState, posted};
use crate::team::board::deliverable;
use crate::team::workflow::{BlockReason, Event, Push};

/// The task's branch on the forge.
pub struct RemoteBranch {
    pub tip: Option<String>,
    /// Its commit whose content the task's work includes.
    pub known: Option<String>,
}

impl RemoteBranch {
    /// Its tip, if a person has moved it there.
    pub fn foreign_tip(&self) -> Option<&str> {
        self.tip.as_deref().filter(|_| self.tip != self.known)
    }
}

impl StepWorker<'_> {
    pub async fn is_to_be_pushed(&self) -> StepResult<bool> {
        Ok(self.open_project().await?.uses_pull_requests())
    }

    pub async fn push(&self) -> StepResult<StepOutcome> {
        let run = &self.task.run;
        let project = self.open_project().await?;
        let forge = project.open_forge().await?;
        if self.has_pull_request_ended(&forge).await? {
            return Ok(StepOutcome::Event(Event::NotPushed));
        }

        let branch = Box::pin(self.fetch_own_branch(&project, &forge)).await?;
        let push = match &run.forge.pull_request {
            Some(pull_request) if run.work.proof.is_pushed => pull_request.last_push.clone(),
            _ => match Box::pin(self.prepare_push(&project, &forge, &branch)).await? {
                Continue(push) => push,
                Break(outcome) => return Ok(outcome),
            },
        };

        let is_there = branch
            .tip
            .as_ref()
            .is_some_and(|tip| *tip == push.head || run.work.proof.is_pushed);
        if !is_there {
            let upload = || {
                project
                    .repository
                    .push_lfs_files(&forge.hosted, &push.base, &push.head)
            };
            forge.retrying(upload).await?;
            let name = self.task.branch();
            let old = branch.tip.as_deref();
            let send = || {
                project
                    .repository
                    .push(&forge.hosted, &name, old, &push.head)
            };
            if let Err(error) = forge.retrying(send).await {
                // The push may have arrived after all, or a person's may have come first.
                if project.fetch_branch(&forge, &name).await? == branch.tip {
                    return Err(error);
                }
                return Ok(StepOutcome::Unfinished);
            }
        }
        let event = Box::pin(self.publish(&project, &forge, &push)).await?;
        Ok(StepOutcome::Event(event))
    }

    /// One that was closed with the task's cancellation does not count, since this is a retry.
    async fn has_pull_request_ended(&self, forge: &OpenForge) -> StepResult<bool> {
        let Some(known) = &self.task.run.forge.pull_request else {
            return Ok(false);
        };
        let read = || forge.api.pull_request(forge.path(), known.published.number);
        Ok(match forge.retrying(read).await?.state {
            ThreadState::Open => false,
            ThreadState::Merged => true,
            ThreadState::Closed => known.state == ThreadState::Open,
        })
    }

    pub(super) async fn fetch_own_branch(
        &self,
        project: &OpenProject<'_>,
        forge: &OpenForge,
    ) -> StepResult<RemoteBranch> {
        let state = &self.task.run.forge;
        let tip = project.fetch_branch(forge, &self.task.branch()).await?;
        let mut known = state.head.clone();
        if let (Some(tip), Some(begun)) = (&tip, &state.push)
            && project.repository.contains(tip, &begun.head).await?
        {
            known = Some(begun.head.clone());
        }
        Ok(RemoteBranch { tip, known })
    }

    /// Builds the commit to push, verifies it, and stores that it is about to be pushed.
    async fn prepare_push(
        &self,
        project: &OpenProject<'_>,
        forge: &OpenForge,
        branch: &RemoteBranch,
    ) -> StepResult<ControlFlow<StepOutcome, Push>> {
        let run = &self.task.run;
        let Some(base) = &run.work.base else {
            return Err(BlockReason::Unproven.because("").into());
        };
        if let Some(outcome) = Box::pin(self.outcome_if_merge_forbidden(project)).await? {
            return Ok(Break(outcome));
        }
        if branch.foreign_tip().is_some() {
            let joined = Box::pin(self.join_branch_and_base(project, branch)).await?;
            return Ok(Break(StepOutcome::Event(Event::CaughtUp(
                joined.map(Box::new),
            ))));
        }

        // A revision stays on its base, or reviewers would see the base's changes in it.
        let onto = match run.forge.pull_request {
            Some(_) => base.commit.clone(),
            None => project.fetch_base(base).await?.newest,
        };
        let merge_lock = self.locks.lock(&project.folders().path("merge")).await;
        let commit = match Box::pin(self.join_with(project, base, &onto)).await? {
            Continue(commit) => commit,
            Break(outcome) => return Ok(Break(outcome)),
        };
        drop(merge_lock);
        let whole = self.add_documents(project, &onto, &commit).await?;
        let head = Box::pin(self.head_for(project, &whole, &onto, branch.known.as_deref())).await?;
        let checks = match Box::pin(self.check_joined(project, &onto, &commit, &head)).await? {
            Continue(checks) => checks,
            Break(outcome) => return Ok(Break(outcome)),
        };
        // The settings may have changed while the checks ran.
        if let Some(outcome) = Box::pin(self.outcome_if_merge_forbidden(project)).await? {
            return Ok(Break(outcome));
        }

        self.keep(project, "head", &head).await?;
        self.keep(project, "work", &commit).await?;
        let push = Push {
            repository: forge.name(),
            parent: branch.known.clone(),
            head,
            base: onto,
            commit,
            checks,
        };
        match self
            .store_event(Event::Pushing(push.clone().into()))
            .await?
        {
            TaskUpdate::Stored => Ok(Continue(push)),
            TaskUpdate::StepStopped => Ok(Break(StepOutcome::Unfinished)),
        }
    }

    /// A commit that has the files of `whole`, and both `base` and `parent` in its history.
    async fn head_for(
        &self,
        project: &OpenProject<'_>,
        whole: &str,
        base: &str,
        parent: Option<&str>,
    ) -> StepResult<String> {
        let repository = &project.repository;
        let tree = repository.tree_of(whole).await?;
        let (parents, message) = match parent {
            None => (vec![base], repository.message_of(whole).await? + "\n"),
            Some(parent) if !repository.contains(parent, base).await? => {
                (vec![parent, base], deliverable::revision_message(self.task))
            }
            Some(parent) if repository.tree_of(parent).await? == tree => return Ok(parent.into()),
            Some(parent) => (vec![parent], deliverable::revision_message(self.task)),
        };

        let safe_message = posted::plain(&message);
        if parent.is_none() && safe_message == message {
            return Ok(whole.into());
        }
        let author = deliverable::commit_author(self.task);
        Ok(repository
            .commit_on_all(&tree, &parents, &author, &safe_message)
            .await?)
    }

    /// Saves a commit that no local branch has from git's garbage collection.
    pub(super) async fn keep(
        &self,
        project: &OpenProject<'_>,
        role: &str,
        commit: &str,
    ) -> StepResult<()> {
        let name = format!("{}-{role}", self.task.commit_ref());
        Ok(project.repository.set_ref(&name, commit).await?)
    }
}
