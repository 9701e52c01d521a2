//! The `task_create` tool, which puts a task in the backlog without starting it.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use super::message_cap::finish_board_change;
use crate::agent::Agent;
use crate::agent::tool::{Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult};
use crate::config::TaskId;
use crate::store::{Result, Transaction};
use crate::team::board::{BoardError, BoardTransaction, TaskOptions, TaskRequest};

/// Put later work in the backlog. A person starts it.
#[derive(Deserialize, JsonSchema)]
pub struct TaskCreate {
    /// Its first line is the title.
    request: String,
    lane: Option<String>,
    /// The higher starts first.
    priority: Option<i32>,
    /// Tasks that it needs.
    #[serde(default)]
    after: Vec<TaskId>,
}

impl ToolArguments for TaskCreate {
    const NAME: &str = "task_create";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> PlanResult<'a> {
        Ok(Plan::in_store(self.request.clone(), self))
    }
}

impl StoreChange for TaskCreate {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let context = agent.context;
            let options = TaskOptions {
                lane: self.lane.clone(),
                priority: self.priority.unwrap_or(0),
                after: self.after.clone(),
                ..TaskOptions::default()
            };
            let request = TaskRequest {
                is_for_backlog: true,
                ..TaskRequest::new(self.request.clone(), options, &context.place)
            };

            let mut board = BoardTransaction::open(transaction, &context.config).await?;
            let created = match &context.assignment {
                Some(assignment) => {
                    board
                        .create_from(assignment.task, &agent.room, request)
                        .await
                }
                None => board.create(&agent.room, request).await,
            };
            let outcome =
                BoardError::split(created)?.map(|id| format!("Task #{id} is in the backlog."));
            finish_board_change(agent, board, outcome).await
        })
    }
}
