//! `task_start`.

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::tool::{Arguments, Change, Plan, Planned, ToolEffect, ToolResult};
use crate::chat::Epochs;
use crate::config::TaskId;
use crate::store::{Result, Transaction};
use crate::team::board::{BoardError, BoardTransaction, TaskOptions, TaskRefusal, TaskRequest};
use crate::team::room::{RoomTransaction, StartError, surroundings};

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

impl Arguments for TaskStart {
    const NAME: &str = "task_start";
    const EFFECT: ToolEffect = ToolEffect::Speaks;

    async fn plan<'a>(self, _: &'a Agent<'a>) -> Planned<'a> {
        Ok(Plan::in_store(self.request.clone(), self))
    }
}

impl Change for TaskStart {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let (context, store) = (agent.context, &agent.services.store);
            let (by, attached) = (
                context.asker.clone(),
                surroundings(store, &context.place.conversation()).await?,
            );
            let Self {
                request,
                workflow,
                project,
                owner,
                after,
            } = self;
            let choice = TaskOptions {
                workflow: workflow.clone(),
                project: project.clone(),
                owner: owner.clone(),
                after: after.clone(),
                ..TaskOptions::default()
            };
            let mut desk = BoardTransaction::open(transaction, &context.config).await?;
            let id = match BoardError::split(
                desk.create(
                    &agent.room,
                    TaskRequest {
                        by,
                        attached,
                        ..TaskRequest::new(request.clone(), choice, &context.place)
                    },
                )
                .await,
            )? {
                Ok(id) => id,
                Err(TaskRefusal::Boundary(bot, role)) => {
                    return Ok(Err(format!(
                        "Not started. {}",
                        super::decline::count(agent, desk.transaction, &bot, &role).await?
                    )));
                }
                Err(refusal) => return Ok(Err(refusal.to_string())),
            };
            let epochs = Epochs::read(desk.transaction, &context.place.chat).await?;
            let mut driver = RoomTransaction::open(
                desk.transaction,
                &context.config,
                &agent.room,
                &epochs,
                &context.place,
            )
            .await?;
            match driver.start_task(&context.turn, request).await? {
                Ok(()) => desk.close().await.map(|()| {
                    Ok(format!(
                        "Task #{id} is on the board, and its card is in the chat. Say so in one \
                         line, and mention nobody."
                    ))
                }),
                Err(StartError::Capped) => Ok(Err(super::CAPPED.into())),
                Err(StartError::Taken(bot)) => Ok(Err(format!(
                    "Not started: @{bot} has already started a task for this request. Add to it \
                     with task_comment."
                ))),
            }
        })
    }
}
