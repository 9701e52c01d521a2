//! The `forge_read` tool, with which a bot in a chat reads an issue, a pull request or a CI log.
//!
//! The gateway makes the calls, so a bot never holds the token. Anybody may be able to write on a
//! forge, so a bot gets only the words of people with write access, and what a member has linked.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::forge_text;
use crate::agent::Agent;
use crate::agent::policy::rules::ToolAction;
use crate::agent::tool::{Plan, PlanResult, ToolArguments, ToolEffect, ToolResult};
use crate::host::fetch::page;
use crate::host::forge::{self, ForgeApi, HostedRepository, Link, Target, Thread, User};
use crate::host::git::Repository;
use crate::team::room::transcript::{self, TranscriptEntry};

/// How far back in the conversation a member's link counts.
const MAX_MESSAGES: u64 = 200;
/// Each author's access costs a call. Those beyond are not heard.
const MAX_AUTHORS: usize = 50;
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
            let hosted = HostedRepository::of_remotes(forges, &repository).await;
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
    let HostedRepository { forge, path } = &link.repository;
    let failed = |error: forge::Error| format!("It cannot be read: {error}. Say so.");
    let api = forge::client(&agent.services.clients, forge).map_err(failed)?;
    let members_links = members_links_to(agent, link).await?;

    let thread = match link.target {
        Target::Issue(number) => api.issue(path, number).await,
        Target::PullRequest(number) => api.pull_request(path, number).await,
        // A log shows whatever the tested code prints, and that may be anybody's.
        Target::Job(_) if members_links.is_empty() => {
            return Err(NEEDS_LINK.into());
        }
        Target::Job(job) => {
            let log = api.job_log(path, job, agent.max_result_chars() / 2).await;
            return Ok(forge_text::of_log(&log.map_err(failed)?));
        }
    };
    let mut thread = thread.map_err(failed)?;

    let access = write_access(&*api, path, &thread).await.map_err(failed)?;
    let Some(left_out) = keep_heard(&mut thread, &access, &members_links) else {
        return Err(NEEDS_LINK.into());
    };
    Ok(forge_text::of_thread(&thread, left_out))
}

/// The links to the same page that people have posted in this conversation. Only members' messages
/// are in a transcript.
async fn members_links_to(agent: &Agent<'_>, link: &Link) -> Result<Vec<Link>, String> {
    let conversation = agent.context.place.conversation();
    let entries = transcript::latest(&agent.services.store, &conversation, MAX_MESSAGES).await;
    let mut links = Vec::new();
    for entry in entries.map_err(|error| error.to_string())? {
        if let TranscriptEntry::Person { text, .. } = entry {
            links.extend(Link::find_all(&agent.context.config.forges, &text));
        }
    }
    links.retain(|posted| posted.is_same_page(link));
    Ok(links)
}

/// Whether each of the thread's authors may write to the repository.
async fn write_access(
    api: &dyn ForgeApi,
    repository: &str,
    thread: &Thread,
) -> forge::Result<HashMap<User, bool>> {
    let mut authors = vec![&thread.author];
    authors.extend(thread.comments.iter().map(|comment| &comment.author));

    let mut access = HashMap::new();
    for author in authors.into_iter().flatten() {
        if !access.contains_key(author) && access.len() < MAX_AUTHORS {
            let may_write = api.may_write(repository, author).await?;
            access.insert(author.clone(), may_write);
        }
    }
    Ok(access)
}

/// Removes the comments that a bot may not hear, and counts them. Returns `None` if it may hear
/// nothing of the thread.
fn keep_heard(
    thread: &mut Thread,
    access: &HashMap<User, bool>,
    members_links: &[Link],
) -> Option<usize> {
    let may_write = |user: &Option<User>| {
        user.as_ref()
            .is_some_and(|user| access.get(user) == Some(&true))
    };
    let needs_link = thread.is_confidential || !may_write(&thread.author);
    if needs_link && members_links.is_empty() {
        return None;
    }
    let anchors: Vec<_> = members_links.iter().flat_map(|link| &link.anchor).collect();

    let total = thread.comments.len();
    thread.comments.retain(|comment| {
        let is_by_thread_author = comment.author.is_some() && comment.author == thread.author;
        may_write(&comment.author) || is_by_thread_author || anchors.contains(&&comment.anchor)
    });
    Some(total - thread.comments.len())
}
