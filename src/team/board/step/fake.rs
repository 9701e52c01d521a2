//! Lets a simulation replace the stages, the checks and git with a script, on its own thread.

use std::cell::Cell;

use futures_util::future::BoxFuture;

use super::outcome::{StepOutcome, StepResult};
use super::worker::{StepWorker, TaskUpdate};
use crate::team::board::task::Task;
use crate::team::workflow::Event;

/// Gives the outcome of a task's current step.
pub type Script = fn(Task) -> BoxFuture<'static, Event>;

thread_local!(pub static SCRIPT: Cell<Option<Script>> = const { Cell::new(None) });

impl StepWorker<'_> {
    pub(super) async fn run_script(&self, script: Script) -> StepResult<StepOutcome> {
        let mut task = self.task.clone();
        let event = script(task.clone()).await;
        if !matches!(event, Event::Merging(_)) {
            return Ok(StepOutcome::Event(event));
        }

        // Like a real merge, this one is stored before it is made.
        if self.store_event(event.clone()).await? == TaskUpdate::StepStopped {
            return Ok(StepOutcome::Unfinished);
        }
        let Ok(()) = task.run.apply(event) else {
            return Ok(StepOutcome::Unfinished);
        };
        Ok(StepOutcome::Event(script(task).await))
    }
}
