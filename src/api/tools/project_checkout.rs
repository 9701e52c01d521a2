//! The `project_checkout` tool, which gives a bot in a chat a copy of a project that it can run.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{remotes, terminal};
use crate::agent::Agent;
use crate::agent::policy::rules::{PolicyDecision, ToolAction};
use crate::agent::tool::{Perform, Plan, PlanResult, ToolArguments, ToolEffect, ToolResult};

use crate::config::Project;
use crate::team::board::chat_checkout::ChatCheckout;

/// Get a fresh, installed copy of the project in your folder, to run it or try a change.
#[derive(Deserialize, JsonSchema)]
pub struct ProjectCheckout {
    /// Also a remote's, or a tag or commit.
    branch: Option<String>,
    project: Option<String>,
}

impl ToolArguments for ProjectCheckout {
    const NAME: &str = "project_checkout";
    const EFFECT: ToolEffect = ToolEffect::Acts;

    async fn plan<'a>(self, agent: &'a Agent<'a>) -> PlanResult<'a> {
        let project = self.find_project(agent)?;
        let branch = self.branch.filter(|branch| !branch.trim().is_empty());
        let detail = format!("{} {}", project.name, branch.as_deref().unwrap_or_default());
        // It may have to run `setup` on a branch that nobody has reviewed.
        let action = if project.setup.is_empty() {
            ToolAction::Read
        } else {
            ToolAction::Command {
                line: project.setup.join("\n"),
            }
        };
        let perform = Perform::Outside(Box::new(move |decision| {
            Box::pin(check_out(agent, project, branch, decision))
        }));
        Ok(Plan {
            action,
            detail,
            perform,
        })
    }
}

impl ProjectCheckout {
    fn find_project<'a>(&self, agent: &'a Agent<'a>) -> Result<&'a Arc<Project>, String> {
        let projects = &agent.room.projects;
        let name = self.project.as_deref().unwrap_or_default().trim();
        for project in projects {
            if name.is_empty() || project.name.eq_ignore_ascii_case(name) {
                return Ok(project);
            }
        }
        let names: Vec<_> = projects.iter().map(|project| &*project.name).collect();
        Err(format!("The projects here are: {}.", names.join(", ")))
    }
}

async fn check_out(
    agent: &Agent<'_>,
    project: &Arc<Project>,
    branch: Option<String>,
    decision: PolicyDecision,
) -> ToolResult {
    let fetch_note = remotes::fetch_once(agent).await;
    let making = ChatCheckout::make(agent, project, branch.as_deref().map(str::trim));
    let checkout = Box::pin(making)
        .await
        .map_err(|error| format!("{fetch_note}There is no copy: {error}."))?;

    let folder = Path::new(&checkout.path).join(&project.folder);
    let folder = folder.to_string_lossy();
    let entry = format!(
        "cd {}{}",
        quote(folder.trim_end_matches('/')),
        exports(project)
    );
    let description = format!(
        "{} holds {} at {:.10}. Begin each command with `{entry}`. What you change there reaches \
         nobody.",
        checkout.path, checkout.revision, checkout.commit
    );
    if checkout.needs_setup {
        for command in &project.setup {
            let script = format!("{entry} || exit; {command}");
            terminal::run(agent, &script, project.timeout, decision.clone())
                .await
                .map_err(|output| format!("{description}\n`{command}` failed. {output}"))?;
        }
    }
    if project.setup.is_empty() {
        return Ok(description);
    }
    Ok(description + " Its dependencies are installed.")
}

fn exports(project: &Project) -> String {
    let mut text = String::new();
    for (name, value) in project.public_variables() {
        text += &format!(" && export {name}={}", quote(value));
    }
    text
}

fn quote(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
