//! The `web_fetch` tool. `host::fetch` does the fetching, and keeps it to public addresses.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, ToolArguments, ToolEffect};

/// Read a public web page as text.
#[derive(Deserialize, JsonSchema)]
pub struct WebFetch {
    url: String,
    /// Characters to skip.
    offset: Option<usize>,
}

impl ToolArguments for WebFetch {
    const NAME: &str = "web_fetch";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let detail = self.url.clone();
        let offset = self.offset.unwrap_or(0);
        let max_chars = agent.max_result_chars();
        let fetcher = &agent.services.fetcher;
        let run = async move { fetcher.fetch(&self.url, offset, max_chars).await };
        Ok(Plan::outside(ToolAction::Fetch, detail, run))
    }
}
