//! The `patch` tool, which replaces text in a file of the agent's workspace.

use schemars::JsonSchema;
use serde::Deserialize;

use super::write_file::plan_edit;
use crate::agent::Agent;
use crate::agent::tool::{PlanResult, ToolArguments, ToolEffect};

/// Replace exact text in a file of your folder.  
#[derive(Deserialize, JsonSchema)]
pub struct Patch {
    path: String,
    /// Must occur exactly once, unless `all` is set.
    old: String,
    new: String,
    all: Option<bool>,
}

impl ToolArguments for Patch {
    const NAME: &str = "patch";
    const EFFECT: ToolEffect = ToolEffect::Acts;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let replaces_all = self.all == Some(true);
        let edit = agent.on_files(move |workspace| {
            workspace.plan_patch(&self.path, &self.old, &self.new, replaces_all)
        });
        Ok(plan_edit(edit.await?, agent))
    }
}
