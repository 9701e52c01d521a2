//! `task_block`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::submit::Submitting;
use crate::agent::Agent;
use crate::agent::tool::{Arguments, Plan, Planned, ToolEffect};
use crate::team::workflow::{BlockReason, Event};

/// Stop, and ask a person. You go on from here with their answer.
#[derive(Deserialize, JsonSchema)]
pub struct TaskBlock {
    /// What is in the way, what you tried, and what you need.
    reason: String,
}

impl Arguments for TaskBlock {
    const NAME: &str = "task_block";
    const EFFECT: ToolEffect = ToolEffect::Concludes;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let task = agent
            .context
            .assignment
            .as_ref()
            .filter(|_| !self.reason.trim().is_empty())
            .ok_or("Give the reason.")?
            .task;
        let event = Event::Blocked(BlockReason::Question.because(&self.reason));
        Ok(Plan::in_store(self.reason, Submitting(task, event)))
    }
}
