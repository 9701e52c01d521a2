//! The `task_block` tool, with which a bot that cannot finish its stage blocks the task until a
//! person answers.

use schemars::JsonSchema;
use serde::Deserialize;

use super::submit::EndStage;
use crate::agent::Agent;
use crate::agent::tool::{Plan, PlanResult, ToolArguments, ToolEffect};
use crate::team::workflow::{BlockReason, Event};

/// Stop, and ask a person. You go on from here with their answer.
#[derive(Deserialize, JsonSchema)]
pub struct TaskBlock {
    /// What is in the way, what you tried, and what you need.
    reason: String,
}

impl ToolArguments for TaskBlock {
    const NAME: &str = "task_block";
    const EFFECT: ToolEffect = ToolEffect::Concludes;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let task = match &agent.context.assignment {
            Some(assignment) if !self.reason.trim().is_empty() => assignment.task,
            _ => return Err("Give the reason.".into()),
        };
        let event = Event::Blocked(BlockReason::Question.because(&self.reason));
        Ok(Plan::in_store(self.reason, EndStage { task, event }))
    }
}
