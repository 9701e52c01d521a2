//! `task_create`.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::tool::{Arguments, Change, Plan, Planned, ToolEffect, ToolResult};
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

impl Arguments for TaskCreate {
    const NAME: &str = "task_create";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> Planned<'a> {
        Ok(Plan::in_store(self.request.clone(), self))
    }
}

impl Change for TaskCreate {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let context = agent.context;
            let choice = TaskOptions {
                lane: self.lane.clone(),
                priority: self.priority.unwrap_or(0),
                after: self.after.clone(),
                ..TaskOptions::default()
            };
            let request = TaskRequest {
                is_for_later: true,
                ..TaskRequest::new(self.request.clone(), choice, &context.place)
            };
            let mut desk = BoardTransaction::open(transaction, &context.config).await?;
            let created = match &context.assignment {
                Some(assignment) => {
                    desk.create_from(assignment.task, &agent.room, request)
                        .await
                }
                None => desk.create(&agent.room, request).await,
            };
            super::conclude(
                agent,
                desk,
                BoardError::split(created)?.map(|id| format!("Task #{id} is in the backlog.")),
            )
            .await
        })
    }
}
