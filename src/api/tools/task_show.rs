//! The `task_show` tool, which reads one task or lists those that this chat may see.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, ToolArguments, ToolEffect};
use crate::config::TaskId;
use crate::model::ledger::spent_on_task;
use crate::team::board::view::{self, TaskScope};
use crate::team::board::{BoardError, Task, report};

const MAX_LISTED_TASKS: usize = 60;

/// Read a task, or without an id list the board.
#[derive(Deserialize, JsonSchema)]
pub struct TaskShow {
    id: Option<TaskId>,
}

impl ToolArguments for TaskShow {
    const NAME: &str = "task_show";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let detail = self.id.map(|id| format!("#{id}")).unwrap_or_default();
        let run = async move {
            let text = match self.id {
                Some(id) => show_task(agent, id).await,
                None => list_tasks(agent).await,
            };
            text.map_err(|error| error.to_string())
        };
        Ok(Plan::outside(ToolAction::Read, detail, run))
    }
}

async fn show_task(agent: &Agent<'_>, id: TaskId) -> Result<String, BoardError> {
    let store = &agent.services.store;
    let context = agent.context;
    let scope = TaskScope::of_place(store, &context.config, &context.place).await?;
    let task = scope.task(store, id).await?;

    // The log of its own task holds the other stages' verdicts, and a second review must not lean
    // on the first.
    if let Some(assignment) = &context.assignment
        && assignment.task == id
    {
        return Ok("That is your own task. Your first message has it.".into());
    }
    Ok(report::render(store, &context.config, &task).await?)
}

/// Lists the open tasks, and then the backlog.
async fn list_tasks(agent: &Agent<'_>) -> Result<String, BoardError> {
    let store = &agent.services.store;
    let context = agent.context;
    let scope = TaskScope::of_place(store, &context.config, &context.place).await?;
    let open = scope.open_tasks(store).await?;
    let backlog = scope.backlog(store, MAX_LISTED_TASKS).await?;

    let mut lines = Vec::new();
    for id in open.into_iter().chain(backlog).take(MAX_LISTED_TASKS) {
        if let Some(task) = Task::load(store, id).await? {
            lines.push(view::summary_line(&task, spent_on_task(store, id).await?));
        }
    }
    if lines.is_empty() {
        return Ok("The board is empty.".into());
    }
    Ok(lines.join("\n"))
}
