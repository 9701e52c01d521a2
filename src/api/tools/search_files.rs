//! The `search_files` tool, which searches the agent's workspace and the room's projects.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, ToolArguments, ToolEffect};

/// Search your folder and the project for a regular expression. An empty pattern lists files.
#[derive(Deserialize, JsonSchema)]
pub struct SearchFiles {
    pattern: String,
    path: Option<String>,
    /// Only these files, such as `*.rs`.
    glob: Option<String>,
}

impl ToolArguments for SearchFiles {
    const NAME: &str = "search_files";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let mut detail = self.pattern.clone();
        for filter in [&self.path, &self.glob].into_iter().flatten() {
            detail += &format!(" {filter}");
        }
        let max_chars = agent.max_result_chars();
        let run = async move {
            agent.environment.workspace.refresh_project_files().await?;
            let search = agent.on_files(move |workspace| {
                let path = self.path.as_deref();
                workspace.search(&self.pattern, path, self.glob.as_deref(), max_chars)
            });
            search.await
        };
        Ok(Plan::outside(ToolAction::Read, detail, run))
    }
}
