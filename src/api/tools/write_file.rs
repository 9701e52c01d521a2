//! `write_file`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Arguments, Plan, Planned, ToolEffect};
use crate::host::workspace::Edit;

/// Create a file in your folder, or replace a short one. To change an existing file, use patch.
#[derive(Deserialize, JsonSchema)]
pub struct WriteFile {
    path: String,
    content: String,
}

impl Arguments for WriteFile {
    const NAME: &str = "write_file";
    const EFFECT: ToolEffect = ToolEffect::Acts;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        Ok(plan_edit(
            agent
                .on_files(move |files| files.plan_write(&self.path, &self.content))
                .await?,
            agent,
        ))
    }
}

pub(super) fn plan_edit<'a>(edit: Edit, agent: &'a Agent<'a>) -> Plan<'a> {
    let action = ToolAction::Write {
        path: edit.path.clone(),
        changed_lines: edit.changed_lines,
    };
    Plan::outside(
        action,
        format!("{}\n{}", edit.path, edit.diff),
        agent.on_files(move |files| files.apply(&edit)),
    )
}
