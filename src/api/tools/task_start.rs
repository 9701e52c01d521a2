//! The `task_start` tool, with which a bot turns what was agreed in a chat into a running task.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use super::decline::count_refusal;
use super::message_cap::{CAP_REACHED, open_room};
use crate::agent::Agent;
use crate::agent::tool::{Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult};
use crate::chat::Epochs;
use crate::config::TaskId;
use crate::store::{Result, Transaction};
use crate::team::board::{BoardError, BoardTransaction, TaskOptions, TaskRefusal, TaskRequest};
use crate::team::room::{StartTaskError, recent_attachments};

/// Start a task. The team works on it without this chat, and the gateway reports here.
#[derive(Deserialize, JsonSchema)]
pub struct TaskStart {
    /// All that was asked and agreed, in the person's language. Its first line is the title.
    request: String,
    /// Leave it out to change the project. `solo` is for research and writing; or one that a person
    /// names.
    workflow: Option<String>,
    project: Option<String>,
    /// The worker, if a person chose one.
    owner: Option<String>,
    /// Tasks to wait for.
    #[serde(default)]
    after: Vec<TaskId>,
}

impl ToolArguments for TaskStart {
    const NAME: &str = "task_start";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> PlanResult<'a> {
        Ok(Plan::in_store(self.request.clone(), self))
    }
}

impl TaskStart {
    /// The request, with the latest messages of the conversation attached.
    async fn task_request(&self, agent: &Agent<'_>) -> Result<TaskRequest> {
        let context = agent.context;
        let attached =
            recent_attachments(&agent.services.store, &context.place.conversation()).await?;
        let options = TaskOptions {
            workflow: self.workflow.clone(),
            project: self.project.clone(),
            owner: self.owner.clone(),
            after: self.after.clone(),
            ..TaskOptions::default()
        };
        Ok(TaskRequest {
            requester: context.asker.clone(),
            attached,
            ..TaskRequest::new(self.request.clone(), options, &context.place)
        })
    }
}

impl StoreChange for TaskStart {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let context = agent.context;
            let request = self.task_request(agent).await?;
            let mut board = BoardTransaction::open(transaction, &context.config).await?;
            let created = board.create(&agent.room, request).await;
            let id = match BoardError::split(created)? {
                Ok(id) => id,
                Err(TaskRefusal::OutsideRole(bot, role)) => {
                    let advice = count_refusal(agent, board.transaction, &bot, &role).await?;
                    return Ok(Err(format!("Not started. {advice}")));
                }
                Err(refusal) => return Ok(Err(refusal.to_string())),
            };

            // The task is written only if the room lets it start.
            let epochs = Epochs::read(board.transaction, &context.place.chat).await?;
            let mut room = open_room(agent, board.transaction, &epochs).await?;
            match room.start_task(&context.run_id, &self.request).await? {
                Ok(()) => {
                    board.close().await?;
                    Ok(Ok(format!(
                        "Task #{id} is on the board, and its card is in the chat. Say so in one \
                         line, and mention nobody."
                    )))
                }
                Err(StartTaskError::Capped) => Ok(Err(CAP_REACHED.into())),
                Err(StartTaskError::AlreadyStartedBy(bot)) => Ok(Err(format!(
                    "Not started: @{bot} has already started a task for this request. Add to it \
                     with task_comment."
                ))),
            }
        })
    }
}
