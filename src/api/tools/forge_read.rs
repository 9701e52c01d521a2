//! The `forge_read` tool, with which a bot in a chat reads an issue, a pull request or a CI log.
//!
//! The gateway makes the calls, so a bot never holds the token. Anybody may be able to write on a
//! forge, so a bot gets only the words of people with write access, and what a member has linked.

use schemars::JsonSchema;
use serde::Deserialize;

use super::members_words::members_links;
use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, ToolArguments, ToolEffect, ToolResult};
use crate::config::HostedRepository;
use crate::host::fetch::page;
use crate::host::forge::{self, Link};
use crate::host::git::Repository;
use crate::jobs::forge_pages;

const NEEDS_LINK: &str = "This is read only once a member has posted its link here. Ask for that.";

/// Read an issue, pull request or CI job of the project's forge, by its link.
#[derive(Deserialize, JsonSchema)]
pub struct ForgeRead {
    url: String,
    /// Characters to skip.
    offset: Option<usize>,
}

impl ToolArguments for ForgeRead {
    const NAME: &str = "forge_read";
    const EFFECT: ToolEffect = ToolEffect::Reads;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let detail = self.url.clone();
        let run = async move {
            let link = find_link(agent, &self.url).await?;
            let text = read(agent, &link).await?;
            page(&text, self.offset.unwrap_or(0), agent.max_result_chars())
        };
        Ok(Plan::outside(ToolAction::Read, detail, Box::pin(run)))
    }
}

/// The token may reach repositories that are none of this room's business.
async fn find_link(agent: &Agent<'_>, url: &str) -> Result<Link, String> {
    let forges = &agent.context.config.forges;
    let mut allowed = Vec::new();
    for project in &agent.room.projects {
        // A project need not be a repository.
        if let Ok(repository) = Repository::open(&project.path).await {
            let hosted = repository.hosted_on(forges).await;
            allowed.extend(hosted.map_err(|error| error.to_string())?);
        }
    }

    let mut links = Link::find_all(forges, url).into_iter();
    if let Some(link) = links.find(|link| allowed.contains(&link.repository)) {
        return Ok(link);
    }
    if allowed.is_empty() {
        return Err("No project here has a remote on a configured forge. Say so.".into());
    }
    let addresses: Vec<_> = allowed.iter().map(HostedRepository::web_address).collect();
    Err(format!(
        "Give the link of one issue, pull request or CI job below {}.",
        addresses.join(" or ")
    ))
}

async fn read(agent: &Agent<'_>, link: &Link) -> ToolResult {
    let failed = |error: forge::Error| format!("It cannot be read: {error}. Say so.");
    let api = agent
        .services
        .forges
        .get(&link.repository.forge)
        .map_err(failed)?;
    let mut posted = members_links(agent)
        .await
        .map_err(|error| error.to_string())?;
    posted.retain(|posted| posted.is_same_page(link));

    let reading = forge_pages::read(&*api, link, &posted, agent.max_result_chars() / 2);
    match reading.await.map_err(failed)? {
        Some(page) => Ok(page.text),
        None => Err(NEEDS_LINK.into()),
    }
}
