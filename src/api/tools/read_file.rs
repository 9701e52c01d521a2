//! `read_file`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Arguments, Plan, Planned, ToolEffect};

/// Read a text file with line numbers, a page at a time, or list a folder.
#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    path: String,
    /// The first line, from 1.
    offset: Option<usize>,
    /// How many lines.
    limit: Option<usize>,
}

impl Arguments for ReadFile {
    const NAME: &str = "read_file";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let (detail, most) = (self.path.clone(), agent.max_result_chars());
        let reading = async move {
            agent.environment.workspace.refresh_project_files().await?;
            agent
                .on_files(move |files| files.read(&self.path, self.offset, self.limit, most))
                .await
        };
        Ok(Plan::outside(ToolAction::Read, detail, reading))
    }
}
