//! The `task_comment` tool, which adds a comment to a task.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use super::message_cap::finish_board_change;
use crate::agent::Agent;
use crate::agent::tool::{Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult};
use crate::config::TaskId;
use crate::store::{Result, Transaction};
use crate::team::board::view::TaskScope;
use crate::team::board::{BoardError, BoardTransaction, Comment};

/// Add to an open task. From a chat, pass on only what a person asked for: it joins the work order.
#[derive(Deserialize, JsonSchema)]
pub struct TaskComment {
    id: TaskId,
    text: String,
}

impl ToolArguments for TaskComment {
    const NAME: &str = "task_comment";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> PlanResult<'a> {
        Ok(Plan::in_store(format!("#{} {}", self.id, self.text), self))
    }
}

impl StoreChange for TaskComment {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let context = agent.context;
            let store = &agent.services.store;
            let comment = Comment {
                by: context.bot.to_string(),
                text: self.text.clone(),
                // Only a comment on a person's behalf changes the work order. A bot in a stage
                // cannot rewrite what it is held to, and nor can a routine.
                is_amendment: context.asker.is_some(),
                attached: None,
            };

            let mut board = BoardTransaction::open(transaction, &context.config).await?;
            let scope = TaskScope::of_place(store, &context.config, &context.place).await?;
            let added = match scope.task(store, self.id).await {
                Ok(_) => board.comment(self.id, comment).await,
                Err(error) => Err(error),
            };
            let outcome = BoardError::split(added)?.map(|()| "Added.".into());
            finish_board_change(agent, board, outcome).await
        })
    }
}
