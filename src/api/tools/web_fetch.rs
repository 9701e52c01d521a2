//! `web_fetch`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Arguments, Plan, Planned, ToolEffect};

/// Read a public web page as text.
#[derive(Deserialize, JsonSchema)]
pub struct WebFetch {
    url: String,
    /// Characters to skip.
    offset: Option<usize>,
}

impl Arguments for WebFetch {
    const NAME: &str = "web_fetch";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> Planned<'a> {
        let detail = self.url.clone();
        let fetch = async move {
            agent
                .services
                .fetcher
                .fetch(
                    &self.url,
                    self.offset.unwrap_or(0),
                    agent.max_result_chars(),
                )
                .await
        };
        Ok(Plan::outside(ToolAction::Fetch, detail, fetch))
    }
}
