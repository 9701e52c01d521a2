//! The `read_file` tool, which reads from the agent's workspace and from the folders that it may
//! see.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, ToolArguments, ToolEffect};

/// Read a text file with line numbers, a page at a time, or list a folder.
#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    path: String,
    /// The first line, from 1.
    offset: Option<usize>,
    /// How many lines.
    limit: Option<usize>,
}

impl ToolArguments for ReadFile {
    const NAME: &str = "read_file";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let detail = self.path.clone();
        let max_chars = agent.max_result_chars();
        let run = async move {
            agent.environment.workspace.refresh_project_files().await?;
            let read = agent.on_files(move |workspace| {
                workspace.read(&self.path, self.offset, self.limit, max_chars)
            });
            read.await
        };
        Ok(Plan::outside(ToolAction::Read, detail, run))
    }
}
