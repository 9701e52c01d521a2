//! Keeps the message of a task's commit true to a work order that has been revised since.

use super::outcome::{StepOutcome, StepResult};
use super::project::OpenProject;
use super::worker::{StepWorker, TaskUpdate};
use crate::config::Actor;
use crate::config::workflow::SubmissionKind;
use crate::team::board::deliverable;
use crate::team::workflow::{Event, Step};

impl StepWorker<'_> {
    /// Commits `tree` with the task's author and message.
    pub async fn commit_tree(
        &self,
        project: &OpenProject<'_>,
        tree: &str,
        parent: &str,
    ) -> StepResult<String> {
        let author = deliverable::commit_author(self.task);
        let message = deliverable::commit_message(self.task);
        let repository = &project.repository;
        Ok(repository.commit(tree, parent, &author, &message).await?)
    }

    /// The task's commit, or another with the same files if its message is out of date.
    pub async fn with_current_message(&self, project: &OpenProject<'_>) -> StepResult<String> {
        let (base, commit) = self.base_and_commit()?;
        let repository = &project.repository;
        let message = repository.message_of(commit).await?;
        if message == deliverable::commit_message(self.task).trim_end() {
            return Ok(commit.into());
        }
        let tree = repository.tree_of(commit).await?;
        self.commit_tree(project, &tree, &base.commit).await
    }

    /// It is done before the checks and before a ruling, since work that stays on its branch has no
    /// merge to do it. If there is a new commit, the step begins again.
    pub async fn reword_if_amended(&self) -> StepResult<Option<StepOutcome>> {
        let run = &self.task.run;
        let is_due = match run.step() {
            Step::Verify => true,
            Step::BotStage(stage) => stage.submission_kind == SubmissionKind::Ruling,
            _ => false,
        };
        // A person's commits keep their own messages.
        let is_by_bots =
            run.work.change.is_some() && !run.work.authors.iter().any(Actor::is_person);
        if !is_due || !is_by_bots || run.are_probes_pending() || self.task.amendment_count() == 0 {
            return Ok(None);
        }
        let project = self.open_project().await?;
        let (_, old) = self.base_and_commit()?;
        let new = self.with_current_message(&project).await?;
        if new == old {
            return Ok(None);
        }
        if self.store_event(Event::Reworded(new.clone())).await? == TaskUpdate::Stored {
            let branch = self.task.branch();
            let repository = &project.repository;
            repository.replace_branch_tip(&branch, old, &new).await?;
        }
        Ok(Some(StepOutcome::Unfinished))
    }
}
