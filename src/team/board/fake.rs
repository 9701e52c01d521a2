//! A script in the place of stages, checks and git, for the thread that runs a simulation.

use std::cell::Cell;

use futures_util::future::BoxFuture;

use super::Task;
use super::worker::{StepOutcome, StepResult, Worker};
use crate::team::workflow::Event;

/// Gives a step's outcome.
pub type Script = fn(Task) -> BoxFuture<'static, Event>;

thread_local!(pub static SCRIPT: Cell<Option<Script>> = const { Cell::new(None) });

impl Worker<'_> {
    pub(super) async fn follow(&self, script: Script) -> StepResult<StepOutcome> {
        let mut task = self.task.clone();
        let event = script(task.clone()).await;
        if !matches!(event, Event::Merging(_)) {
            return Ok(StepOutcome::Event(event));
        }
        // As in a real merge, the move is stored before it is made.
        if !self.announce(event.clone()).await? || task.run.apply(event).is_err() {
            return Ok(StepOutcome::NothingToApply);
        }
        Ok(StepOutcome::Event(script(task).await))
    }
}
