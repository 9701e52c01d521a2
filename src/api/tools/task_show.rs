//! `task_show`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Arguments, Plan, Planned, ToolEffect};
use crate::config::TaskId;
use crate::model::ledger::spent_on_task;
use crate::team::board::view::{self, TaskScope};
use crate::team::board::{BoardError, Task, report};

const MAX_LISTED: usize = 60;

/// Read a task, or without an id list the board.
#[derive(Deserialize, JsonSchema)]
pub struct TaskShow {
    id: Option<TaskId>,
}

impl Arguments for TaskShow {
    const NAME: &str = "task_show";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let detail = self.id.map(|id| format!("#{id}")).unwrap_or_default();
        Ok(Plan::outside(ToolAction::Read, detail, async move {
            self.read(agent).await.map_err(|fault| fault.to_string())
        }))
    }
}

impl TaskShow {
    async fn read(self, agent: &Agent<'_>) -> Result<String, BoardError> {
        let (store, config) = (&agent.services.store, &agent.context.config);
        let sight = TaskScope::from(store, config, &agent.context.place).await?;
        if let Some(id) = self.id {
            let task = sight.task(store, id).await?;
            // Its own log holds the other stages' verdicts, and a second review must not lean on
            // the first.
            let is_own = agent
                .context
                .assignment
                .as_ref()
                .is_some_and(|assignment| assignment.task == id);
            return Ok(if is_own {
                "That is your own task. Your first message has it.".into()
            } else {
                report::write(store, config, &task).await?
            });
        }
        let mut lines = Vec::new();
        for id in sight
            .open(store)
            .await?
            .into_iter()
            .chain(sight.backlog(store, MAX_LISTED).await?)
            .take(MAX_LISTED)
        {
            if let Some(task) = Task::load(store, id).await? {
                lines.push(view::line(&task, spent_on_task(store, id).await?));
            }
        }
        Ok(if lines.is_empty() {
            "The board is empty.".into()
        } else {
            lines.join("\n")
        })
    }
}
