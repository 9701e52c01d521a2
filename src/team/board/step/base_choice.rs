//! Chooses the branch that a task builds on and merges into.
//!
//! That is the project's branch, unless the task names another, or follows a task whose work is
//! not there yet.

use super::outcome::StepResult;
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::host::git;
use crate::store;
use crate::team::board::deliverable::TASK_TRAILER;
use crate::team::board::task::Task;
use crate::team::workflow::{Base, BlockReason, Ending};

/// How many of people's latest commits show the repository's style.
const SUBJECT_EXAMPLES: usize = 12;

impl StepWorker<'_> {
    /// The chosen branch at its newest. Its checks have yet to run.
    pub async fn choose_base(&self, project: &OpenProject<'_>) -> StepResult<Base> {
        let repository = &project.repository;
        let (branch, usual) = if project.uses_pull_requests() {
            Box::pin(self.choose_hosted_branch(project)).await?
        } else {
            self.choose_local_branch(project).await?
        };
        let mut base = Base {
            is_side_branch: usual.as_ref() != Some(&branch),
            branch,
            ..Base::default()
        };
        let state = project.fetch_base(&base).await?;
        base.commit = state.newest;
        base.diverged_from = state.diverged_from;

        // A partial clone may lack what it takes to list them.
        let subjects = repository.recent_subjects(&base.commit, SUBJECT_EXAMPLES, TASK_TRAILER);
        base.subjects = subjects.await.unwrap_or_default();
        Ok(base)
    }

    /// Also returns the project's own branch, if it has one.
    async fn choose_local_branch(
        &self,
        project: &OpenProject<'_>,
    ) -> StepResult<(String, Option<String>)> {
        let usual = project.repository.base_branch(project.settings).await;
        let branch = match (&self.task.schedule.branch, &usual) {
            (Some(typed), _) => self.find_named_branch(project, typed).await?,
            (None, Ok(usual)) => self.branch_of_earlier_work(project, usual).await?,
            (None, Err(_)) => return Err(usual.unwrap_err().into()),
        };
        Ok((branch, usual.ok()))
    }

    /// The same among the forge's branches.
    async fn choose_hosted_branch(
        &self,
        project: &OpenProject<'_>,
    ) -> StepResult<(String, Option<String>)> {
        let repository = &project.repository;
        let forge = project.open_forge().await?;
        let find_usual = || repository.hosted_base_branch(&forge.hosted, project.settings);
        let usual = forge.retrying(find_usual).await?;
        if let Some(typed) = &self.task.schedule.branch {
            let branch = typed.strip_prefix("origin/").unwrap_or(typed);
            return Ok((branch.into(), Some(usual)));
        }

        // It follows earlier work onto a side branch, until that is merged or gone.
        for earlier in self.upstream_tasks().await? {
            let is_own_subtask = earlier.relations.parent == Some(self.task.id);
            if let Some(branch) = earlier.side_branch()
                && earlier.project == self.task.project
                && !is_own_subtask
                && let Some(tip) = project.fetch_branch(&forge, branch).await?
                && let Some(usual_tip) = project.fetch_branch(&forge, &usual).await?
                && let Some(start) = repository.merge_base(&tip, &usual_tip).await?
                && !repository.holds_change(&usual_tip, &start, &tip).await?
            {
                return Ok((branch.into(), Some(usual)));
            }
        }
        Ok((usual.clone(), Some(usual)))
    }

    /// The task's parent, and the tasks that it depends on.
    pub async fn upstream_tasks(&self) -> store::Result<Vec<Task>> {
        let parent = self.task.relations.parent.iter();
        let mut tasks = Vec::new();
        for &id in parent.chain(&self.task.schedule.depends_on) {
            if let Some(task) = Task::load(self.store(), id).await? {
                tasks.push(task);
            }
        }
        Ok(tasks)
    }

    async fn find_named_branch(
        &self,
        project: &OpenProject<'_>,
        typed: &str,
    ) -> StepResult<String> {
        match project.repository.ensure_local_branch(typed).await {
            Err(error @ git::Error::NoBranch(_)) => {
                Err(BlockReason::NoSuchBranch.because(error.to_string()).into())
            }
            result => {
                let branch = result?;
                project.repository.check_no_task_is_on(&branch).await?;
                Ok(branch)
            }
        }
    }

    /// The branch that has the work of all the tasks that this one follows.
    async fn branch_of_earlier_work(
        &self,
        project: &OpenProject<'_>,
        usual: &str,
    ) -> StepResult<String> {
        let repository = &project.repository;
        let mut chosen: Option<(String, String)> = None;
        for earlier in self.upstream_tasks().await? {
            let Some((branch, tip)) = self.unmerged_branch_of(&earlier, project, usual).await?
            else {
                continue;
            };
            match &chosen {
                Some((_, other)) if repository.contains(other, &tip).await? => {}
                Some((name, other)) if !repository.contains(&tip, other).await? => {
                    let detail = format!("Neither of {name} and {branch} holds the other.");
                    return Err(BlockReason::Dependency.because(detail).into());
                }
                _ => chosen = Some((branch, tip)),
            }
        }
        Ok(chosen.map_or(usual.into(), |(branch, _)| branch))
    }

    /// The branch that holds the work of `earlier`, with its tip, unless `usual` has that work too.
    async fn unmerged_branch_of(
        &self,
        earlier: &Task,
        project: &OpenProject<'_>,
        usual: &str,
    ) -> StepResult<Option<(String, String)>> {
        let repository = &project.repository;
        let is_own_subtask = earlier.relations.parent == Some(self.task.id);
        let Some(base) = &earlier.run.work.base else {
            return Ok(None);
        };
        if is_own_subtask || earlier.project != self.task.project {
            return Ok(None);
        }

        let is_parent = self.task.relations.parent == Some(earlier.id);
        let (branch, start) = match earlier.run.ending() {
            _ if earlier.is_left_on_branch() => (earlier.branch(), &base.commit),
            Some(Ending::Merged { merge, .. }) if base.is_side_branch => {
                (base.branch.clone(), &merge.old)
            }
            None if is_parent && base.is_side_branch => (base.branch.clone(), &base.commit),
            _ => return Ok(None),
        };
        let Some(tip) = repository.branch_tip(&branch).await? else {
            return Ok(None);
        };
        if !is_parent {
            // Its pull request may have been merged just now.
            repository.fetch_newest(usual).await?;
            if repository.has_merged(usual, start, &tip).await? {
                return Ok(None);
            }
        }
        Ok(Some((branch, tip)))
    }
}
