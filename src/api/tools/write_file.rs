//! The `write_file` tool, which writes a whole file in the agent's workspace.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, ToolArguments, ToolEffect};
use crate::host::workspace::Edit;

/// Create a file in your folder, or replace a short one. To change an existing file, use patch.
#[derive(Deserialize, JsonSchema)]
pub struct WriteFile {
    path: String,
    content: String,
}

impl ToolArguments for WriteFile {
    const NAME: &str = "write_file";
    const EFFECT: ToolEffect = ToolEffect::Acts;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let edit = agent.on_files(move |workspace| workspace.plan_write(&self.path, &self.content));
        Ok(plan_edit(edit.await?, agent))
    }
}

/// The plan to apply `edit`. A lead and the audit log see its diff.
pub(super) fn plan_edit<'a>(edit: Edit, agent: &'a Agent<'a>) -> Plan<'a> {
    let action = ToolAction::Write {
        path: edit.path.clone(),
        changed_lines: edit.changed_lines,
    };
    let detail = format!("{}\n{}", edit.path, edit.diff);
    let run = agent.on_files(move |workspace| workspace.apply(&edit));
    Plan::outside(action, detail, run)
}
