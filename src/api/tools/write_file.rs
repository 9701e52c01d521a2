//! The `write_file` tool, which writes a whole file in the agent's workspace.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::respecified::Respecified;
use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, Tool, ToolArguments, ToolEffect};
use crate::host::workspace::Edit;
use crate::model::ToolSpec;

/// Create a file in your folder, or replace one. For a small change, use patch.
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

/// Adds the limit on one edit to the description of a tool that edits. Any other tool is returned
/// as it is.
pub(super) fn state_edit_limit(tool: &Arc<dyn Tool>, max_lines: usize) -> Arc<dyn Tool> {
    let spec = tool.spec();
    if ![WriteFile::NAME, "patch"].contains(&spec.name.as_str()) {
        return tool.clone();
    }
    let description = format!(
        "{} One call may change at most {max_lines} lines of an existing file.",
        spec.description
    );
    Arc::new(Respecified {
        tool: tool.clone(),
        spec: ToolSpec {
            description,
            ..spec.clone()
        },
    })
}
