//! `search_files`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Arguments, Plan, Planned, ToolEffect};

/// Search your folder and the project for a regular expression. An empty pattern lists files.
#[derive(Deserialize, JsonSchema)]
pub struct SearchFiles {
    pattern: String,
    path: Option<String>,
    /// Only these files, such as `*.rs`.
    glob: Option<String>,
}

impl Arguments for SearchFiles {
    const NAME: &str = "search_files";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let (
            Self {
                pattern,
                path,
                glob,
            },
            most,
        ) = (self, agent.max_result_chars());
        let detail = [&pattern]
            .into_iter()
            .chain(&path)
            .chain(&glob)
            .cloned()
            .collect::<Vec<_>>()
            .join(" ");
        let searching = async move {
            agent.environment.workspace.refresh_project_files().await?;
            agent
                .on_files(move |files| {
                    files.search(&pattern, path.as_deref(), glob.as_deref(), most)
                })
                .await
        };
        Ok(Plan::outside(ToolAction::Read, detail, searching))
    }
}
