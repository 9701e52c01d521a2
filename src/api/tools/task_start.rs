//! The `task_start` tool, with which a bot turns what was agreed in a chat into a running task.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Deserialize;

use super::decline::count_refusal;
use super::members_words::{has_member_named, members_links};
use super::message_cap::{CAP_REACHED, open_room};
use super::respecified::Respecified;
use crate::agent::Agent;
use crate::agent::tool::{
    Plan, PlanResult, StoreChange, Tool, ToolArguments, ToolEffect, ToolResult,
};
use crate::chat::Epochs;
use crate::config::{Config, MergeMode, TaskId};
use crate::store::{Result, Transaction};
use crate::team::board::message_tasks::{self, TaskEffect};
use crate::team::board::{
    BoardError, BoardTransaction, Task, TaskOptions, TaskRefusal, TaskRequest, TaskState,
};
use crate::team::room::{Discussion, StartTaskError};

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
    /// Tasks to wait for, or to follow up.
    #[serde(default)]
    after: Vec<TaskId>,
    /// To build on and merge into, if a person chose one.
    branch: Option<String>,
    /// To have a person's work reviewed instead: a pull request's link or number, or a branch.
    review: Option<String>,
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
        let store = &agent.services.store;
        let asker = context.asker.as_ref();
        let discussion = Discussion::read(store, &context.place, asker, &self.after).await?;
        let options = TaskOptions {
            workflow: self.workflow.clone(),
            project: self.project.clone(),
            owner: self.owner.clone(),
            after: self.after.clone(),
            branch: self.branch.clone(),
            ..TaskOptions::default()
        };
        let place = context.place.for_new_task(store).await?;
        Ok(TaskRequest {
            requester: context.asker.clone(),
            attached: discussion.attached,
            discussion: discussion.text,
            member_links: members_links(agent).await?,
            ..TaskRequest::new(self.request.clone(), options, &place)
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
            let created = match self
                .review
                .as_deref()
                .filter(|target| !target.trim().is_empty())
            {
                Some(target) => {
                    let is_named = has_member_named(agent, target).await?;
                    board.review(&agent.room, target, is_named, request).await
                }
                None => board.create(&agent.room, request).await,
            };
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
                    let effect = match context.requests.len() {
                        1 => TaskEffect::Started,
                        _ => TaskEffect::MayHaveStarted,
                    };
                    for origin in &context.requests {
                        message_tasks::add(board.transaction, origin, id, effect.clone()).await?;
                    }
                    board.schedule().await?;
                    let task = board.task(id).await?;
                    board.close().await?;
                    Ok(Ok(describe(&task, &context.config)))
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

/// The tool without the arguments that only a room with a project can use.
pub(super) fn without_project(tool: &Arc<dyn Tool>) -> Arc<dyn Tool> {
    let mut spec = tool.spec().clone();
    let mut parameters = spec.parameters.to_value();
    if let Some(properties) = parameters["properties"].as_object_mut() {
        properties.retain(|name, _| !["project", "branch", "review"].contains(&name.as_str()));
    }
    spec.parameters = parameters.into();
    let tool = tool.clone();
    Arc::new(Respecified { tool, spec })
}

/// How the task stands, so that the bot promises no more than is true.
fn describe(task: &Task, config: &Config) -> String {
    let state = if let Some(block) = &task.run.block {
        format!(
            "was created, but is blocked ({}: {})",
            block.reason, block.detail
        )
    } else if task.state() == TaskState::Waiting {
        let ids = task.schedule.waits_for.iter().map(|id| format!("#{id}"));
        format!("waits for {}", ids.collect::<Vec<_>>().join(", "))
    } else if task.state() == TaskState::Ready {
        "is queued, since all workers are busy".into()
    } else {
        "has started".into()
    };
    let mut text = format!(
        "Task #{} {state}. Its workflow is {}.",
        task.id, task.run.workflow.name
    );

    let project = task
        .project
        .as_deref()
        .and_then(|name| config.project(name));
    if let Some(project) = project
        && task.run.workflow.uses_git()
        && task.run.reviews.is_none()
    {
        let name = &project.name;
        if project.has_pull_requests() {
            text += " The gateway will open a pull request.";
        } else if project.verify.is_empty() {
            text += &format!(" {name} has no checks, so the work will stay on a branch.");
        } else if project.merge == Some(MergeMode::Branch) {
            text += &format!(" In {name} the work will stay on a branch.");
        }
    }
    text + " Nothing is done yet, and its card is in the chat. Say so in one line, \
            and mention nobody."
}
