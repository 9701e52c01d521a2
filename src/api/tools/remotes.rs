//! Fetches a chat's projects for its bots, which have no logins of their own.

use crate::agent::Agent;
use crate::agent::tool::AgentMode;
use crate::base::lock;
use crate::config::Project;
use crate::host::git::{self, Repository};
use crate::host::sandbox::SandboxKind;

/// Fetches once in a turn. Returns what the bot should know about that, which is usually nothing.
pub async fn fetch_once(agent: &Agent<'_>) -> String {
    if agent.instructions.mode != AgentMode::Chat
        || std::mem::replace(&mut lock(&agent.context.progress).has_fetched, true)
    {
        return String::new();
    }
    let projects = agent.room.projects.iter();
    let fetches = projects.map(|project| fetch(agent, project));
    let notes = futures_util::future::join_all(fetches).await;
    // A project need not be a repository.
    notes.into_iter().flatten().collect()
}

async fn fetch(agent: &Agent<'_>, project: &Project) -> git::Result<String> {
    let repository = Repository::open_project(&agent.context.config, project).await?;
    let name = &project.name;
    let mut note = String::new();
    for remote in repository.fetch_remotes().await? {
        note += &format!(
            "[The gateway cannot fetch {remote} of {name}, so its branches may be out of date. Say \
             so.]\n"
        );
    }

    // Without a sandbox, commands see the person's own checkout and not its mirror.
    let branches = repository.remote_branches().await?;
    let sandbox = agent
        .services
        .sandbox
        .kind(agent.context.config.harness.sandbox);
    if !branches.is_empty() && matches!(sandbox.await, SandboxKind::None | SandboxKind::Off) {
        note += "[The remotes' current branches are named like botfleet/remotes/origin/main.]\n";
    }

    let Ok(branch) = repository.base_branch(project).await else {
        return Ok(note);
    };
    for (remote_branch, commit) in branches {
        let is_same_branch = remote_branch
            .split_once('/')
            .is_some_and(|(_, rest)| rest == branch);
        // Nobody pulls in the gateway's own clone.
        if is_same_branch && project.cloned_from.is_some() {
            repository.catch_up(&branch, &commit).await?;
        }
        if is_same_branch
            && !repository
                .contains(&format!("refs/heads/{branch}"), &commit)
                .await?
        {
            note += &format!(
                "[In {name}, {remote_branch} has commits that {branch} and the project's files \
                 lack.]\n"
            );
        }
    }
    Ok(note)
}
