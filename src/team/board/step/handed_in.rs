//! The step that fetches a person's work from the task's branch.
//!
//! It goes through the same inspection as a bot's work, and becomes the same kind of submission.

use super::outcome::{StepOutcome, StepResult};
use super::worker::StepWorker;

use crate::team::board::markdown::short_commit;
use crate::team::board::task::HandedIn;
use crate::team::workflow::{BlockReason, Event, Submission, Work};

impl StepWorker<'_> {
    pub async fn fetch_handed_in_work(&self, handed_in: &HandedIn) -> StepResult<StepOutcome> {
        let task = self.task;
        let project = self.open_project().await?;
        let repository = &project.repository;
        let branch = task.branch();
        let base = task.run.work.base.as_ref().map_or("", |base| &base.commit);

        let Some(tip) = repository.branch_tip(&branch).await? else {
            let detail = format!("There is no branch `{branch}`.");
            return Err(BlockReason::NotTaken.because(detail).into());
        };
        if !repository.contains(&tip, base).await? {
            let detail = format!("{branch} does not hold {}. Rebase it.", short_commit(base));
            return Err(BlockReason::NotTaken.because(detail).into());
        }

        let tree = repository.tree_of(&tip).await?;
        let author = handed_in.extras.person.as_deref().unwrap_or_default();
        let change = project
            .inspection()
            .inspect_and_commit(&tree, author)
            .await
            .map_err(|problem| BlockReason::NotTaken.because(problem))?;
        repository
            .set_ref(&task.commit_ref(), &change.commit)
            .await?;

        let work = Work {
            summary: handed_in.summary.clone(),
            ..Work::default()
        };
        Ok(StepOutcome::Event(Event::Submitted(
            handed_in.person.clone(),
            Box::new(Submission::Work(work, change)),
            Box::new(handed_in.extras.clone()),
        )))
    }
}
