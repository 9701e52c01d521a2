//! The tools that end a stage with a submission, such as `submit_work` and `submit_review`. The
//! types that they take, and the rules for accepting one, are in `team::workflow`.

use std::borrow::Cow;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::agent::tool::{Plan, PlanResult, StoreChange, ToolArguments, ToolEffect, ToolResult};
use crate::agent::{Agent, Engine};
use crate::base::lock;
use crate::config::{Actor, TaskId};
use crate::store::{Result, Transaction};
use crate::team::board::{BoardError, BoardTransaction, Task, deliverable, merge_mode};
use crate::team::workflow::{
    Design, Event, Flaw, NextTask, Objection, Order, Review, Ruling, StageResult, Submission,
    SubmissionExtras, Work,
};

const APPROVAL_WITHHELD: &str =
    "A lead's consent was not given in this stage, so it cannot be finished. Call task_block.";
const UNREAD_AMENDMENT: &str =
    "Not taken: a person has just added to the work order. Read that, and then decide again.";

/// The arguments of a submission tool: its form, and the fields that only some stages ask for. Its
/// schema is the form's alone, and `submit_extras` adds the rest for those stages.
#[derive(Deserialize)]
pub struct Submit<F> {
    #[serde(flatten)]
    form: F,
    document: Option<String>,
    next: Option<NextTask>,
    #[serde(default)]
    fixes: Vec<Flaw>,
}

impl<F: JsonSchema> JsonSchema for Submit<F> {
    fn schema_name() -> Cow<'static, str> {
        F::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        F::json_schema(generator)
    }
}

/// What a model fills in for one kind of submission.
#[async_trait]
pub trait Form: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const TOOL_NAME: &str;

    /// Checks the form, and adds what the gateway itself collects from the workspace.
    async fn into_submission(self, agent: &Agent<'_>, task: &Task) -> Result<Submission, String>;
}

#[async_trait]
impl Form for Order {
    const TOOL_NAME: &str = "submit_order";

    async fn into_submission(self, _: &Agent<'_>, task: &Task) -> Result<Submission, String> {
        if task.relations.parent.is_some() && !self.subtasks.is_empty() {
            return Err("This task is a part of another, and cannot be split again.".into());
        }
        Ok(Submission::Order(self))
    }
}

#[async_trait]
impl Form for Design {
    const TOOL_NAME: &str = "submit_design";

    async fn into_submission(self, _: &Agent<'_>, _: &Task) -> Result<Submission, String> {
        Ok(Submission::Design(self))
    }
}

#[async_trait]
impl Form for Work {
    const TOOL_NAME: &str = "submit_work";

    async fn into_submission(self, agent: &Agent<'_>, task: &Task) -> Result<Submission, String> {
        deliverable::commit_work(agent, task, self).await
    }
}

#[async_trait]
impl Form for Objection {
    const TOOL_NAME: &str = "task_object";

    async fn into_submission(self, _: &Agent<'_>, _: &Task) -> Result<Submission, String> {
        Ok(Submission::Objection(self))
    }
}

#[async_trait]
impl Form for Review {
    const TOOL_NAME: &str = "submit_review";

    async fn into_submission(self, agent: &Agent<'_>, _: &Task) -> Result<Submission, String> {
        deliverable::check_cases(agent, &self.falsification)?;
        Ok(Submission::Review(self))
    }
}

#[async_trait]
impl Form for Ruling {
    const TOOL_NAME: &str = "submit_ruling";

    async fn into_submission(self, _: &Agent<'_>, _: &Task) -> Result<Submission, String> {
        Ok(Submission::Ruling(self))
    }
}

#[async_trait]
impl Form for StageResult {
    const TOOL_NAME: &str = "task_complete";

    async fn into_submission(self, agent: &Agent<'_>, task: &Task) -> Result<Submission, String> {
        let completion = deliverable::save_artifacts(agent, task, self).await?;
        Ok(Submission::Result(completion))
    }
}

impl<F: Form> ToolArguments for Submit<F> {
    const NAME: &str = F::TOOL_NAME;
    const EFFECT: ToolEffect = ToolEffect::Concludes;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let detail = serde_json::to_string(&self.form).unwrap_or_default();
        // A coding agent's client may give up on a call that takes minutes.
        if let Some(amendments) = agent.amendments
            && matches!(agent.engine, Engine::Model(_))
        {
            amendments.wait_for_side_work().await;
        }
        let task = load_own_task(agent).await?;
        if let Some(next) = &self.next {
            deliverable::check_hand_off(agent, &task, next).await?;
        }
        let extras = SubmissionExtras {
            document: self.document,
            next: self.next,
            fixes: self.fixes,
            read: read_with(agent, "read_file"),
            skills: read_with(agent, "skill_view"),
            person: None,
        };

        let mut submission = self.form.into_submission(agent, &task).await?;
        if let Submission::Result(completion) = &mut submission {
            completion.next.clone_from(&extras.next);
        }

        let actor = Actor::Bot(agent.context.bot.clone());
        let end_stage = EndStage {
            task: task.id,
            event: Event::Submitted(actor, submission.into(), extras.into()),
        };
        Ok(Plan::in_store(detail, end_stage))
    }
}

/// Loads the task that `agent` works on, unless the agent may not finish its stage.
async fn load_own_task(agent: &Agent<'_>) -> Result<Task, String> {
    let id = match &agent.context.assignment {
        Some(assignment) => assignment.task,
        None => TaskId::default(),
    };
    let try_again = |error| format!("Not submitted: {error}. Try again.");
    if agent.is_approval_withheld().await.map_err(try_again)? {
        return Err(APPROVAL_WITHHELD.into());
    }
    let task = Task::load(&agent.services.store, id).await;
    task.map_err(try_again)?
        .ok_or_else(|| "You are not at work on a task.".into())
}

/// What `agent` has read with `tool` in this run.
fn read_with(agent: &Agent<'_>, tool: &str) -> Vec<String> {
    let progress = lock(&agent.context.progress);
    let reads = progress.reads.iter().filter(|read| read.tool == tool);
    reads.map(|read| read.detail.clone()).collect()
}

/// Hands the event that ends a stage to the task's workflow, which may refuse it.
pub(super) struct EndStage {
    pub task: TaskId,
    pub event: Event,
}

impl StoreChange for EndStage {
    fn apply<'t>(
        &'t self,
        agent: &'t Agent,
        transaction: &'t mut Transaction<'_>,
    ) -> BoxFuture<'t, Result<ToolResult>> {
        Box::pin(async move {
            let context = agent.context;
            let mut board = BoardTransaction::open(transaction, &context.config).await?;
            board.meter = Some(&context.meter);

            let amendments_read = lock(&context.progress).amendments_read;
            let task = board.task(self.task).await?;
            if task.amendment_count() > amendments_read {
                return Ok(Err(UNREAD_AMENDMENT.into()));
            }
            merge_mode::refresh_and_put(&mut board, &context.config, task).await?;

            let applied = board.apply(self.task, self.event.clone()).await;
            if let Err(refusal) = BoardError::split(applied)? {
                return Ok(Err(refusal.to_string()));
            }
            board.close().await?;
            Ok(Ok("Taken.".into()))
        })
    }
}
