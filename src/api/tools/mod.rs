//! The built-in tools, and the choice of which ones a bot is offered. Each tool has a file of its
//! own, except that those which submit a stage share `submit`.

mod debate;
mod decline;
mod delegate_task;
mod forge_read;
mod mcp;
mod members_words;
mod message_agent;
mod message_cap;
mod patch;
mod project_checkout;
mod read_file;
mod remember;
mod remotes;
mod respecified;
mod routine;
mod search_files;
mod send_file;
mod skill_view;
mod submit;
mod submit_extras;
mod task_block;
mod task_comment;
mod task_create;
mod task_show;
mod task_start;
mod task_update;
mod terminal;
mod web_fetch;
mod write_file;

use std::sync::Arc;

use futures_util::future::BoxFuture;

use self::forge_read::ForgeRead;
use self::project_checkout::ProjectCheckout;
use self::submit::Submit;
use crate::agent::mcp::McpServers;
use crate::agent::tool::{
    AgentMode, StageExtras, Tool, ToolArguments, ToolEffect, Toolbox, derive_tool,
};
use crate::config::workflow::SubmissionKind;
use crate::config::{Config, Profile, Room};
use crate::team::workflow::{Design, Objection, Order, Review, Ruling, StageResult, Work};

/// The names that a profile may list, besides those of MCP servers.
pub const NAMES: [&str; 20] = [
    "read",
    "write",
    "terminal",
    "web",
    "delegation",
    "board",
    "routine",
    "mcp",
    "read_file",
    "search_files",
    "send_file",
    "forge_read",
    "write_file",
    "patch",
    "project_checkout",
    "web_fetch",
    "delegate_task",
    "task_create",
    "task_update",
    "debate",
];

/// When a built-in tool is offered.
#[derive(Clone, Copy)]
enum Offer {
    Always,
    /// If the profile lists this set, or the tool itself.
    Set(&'static str),
    /// In the stages that end in one of these kinds of submission.
    InStages(&'static [SubmissionKind]),
}

/// All the tools of a gateway: the built-in ones and those of its MCP servers.
pub struct Tools {
    built_in: Vec<(Offer, Arc<dyn Tool>)>,
    servers: Arc<McpServers>,
}

impl Tools {
    pub fn new(servers: Arc<McpServers>) -> Self {
        use Offer::{Always, InStages, Set};
        let built_in = vec![
            (Always, derive_tool::<message_agent::MessageAgent>()),
            (Always, derive_tool::<remember::Remember>()),
            (Always, derive_tool::<skill_view::SkillView>()),
            (Set("read"), derive_tool::<read_file::ReadFile>()),
            (Set("read"), derive_tool::<search_files::SearchFiles>()),
            (Set("read"), derive_tool::<send_file::SendFile>()),
            (Set("read"), derive_tool::<ForgeRead>()),
            (Set("write"), derive_tool::<write_file::WriteFile>()),
            (Set("write"), derive_tool::<patch::Patch>()),
            (Set("terminal"), derive_tool::<terminal::Terminal>()),
            (Set("terminal"), derive_tool::<ProjectCheckout>()),
            (Set("web"), derive_tool::<web_fetch::WebFetch>()),
            (
                Set("delegation"),
                derive_tool::<delegate_task::DelegateTask>(),
            ),
            (Always, derive_tool::<task_start::TaskStart>()),
            (Always, derive_tool::<decline::Decline>()),
            (Always, derive_tool::<task_show::TaskShow>()),
            (Always, derive_tool::<task_comment::TaskComment>()),
            (Set("board"), derive_tool::<task_create::TaskCreate>()),
            (Set("board"), derive_tool::<task_update::TaskUpdate>()),
            (Set("routine"), derive_tool::<routine::Routine>()),
            (Set("board"), derive_tool::<debate::Debate>()),
            (
                InStages(&SubmissionKind::ALL),
                derive_tool::<task_block::TaskBlock>(),
            ),
            (
                InStages(&[SubmissionKind::Order]),
                derive_tool::<Submit<Order>>(),
            ),
            (
                InStages(&[SubmissionKind::Design]),
                derive_tool::<Submit<Design>>(),
            ),
            (
                InStages(&[SubmissionKind::Work]),
                derive_tool::<Submit<Objection>>(),
            ),
            (
                InStages(&[SubmissionKind::Work]),
                derive_tool::<Submit<Work>>(),
            ),
            (
                InStages(&[SubmissionKind::Review]),
                derive_tool::<Submit<Review>>(),
            ),
            (
                InStages(&[SubmissionKind::Ruling, SubmissionKind::Decision]),
                derive_tool::<Submit<Ruling>>(),
            ),
            (
                InStages(&[SubmissionKind::Result]),
                derive_tool::<Submit<StageResult>>(),
            ),
        ];
        Self { built_in, servers }
    }

    fn is_built_in(&self, name: &str) -> bool {
        self.built_in
            .iter()
            .any(|(_, tool)| tool.spec().name == name)
    }
}

impl Toolbox for Tools {
    fn tools_for<'a>(
        &'a self,
        config: &'a Config,
        profile: &'a Profile,
        room: &'a Room,
        mode: AgentMode,
    ) -> BoxFuture<'a, Vec<Arc<dyn Tool>>> {
        Box::pin(async move {
            let mut tools = Vec::new();
            for (offer, tool) in &self.built_in {
                let tool = &write_file::state_edit_limit(tool, config.harness.max_edit_lines);
                let is_task_start = tool.spec().name == task_start::TaskStart::NAME;
                match mode {
                    AgentMode::Chat if is_task_start && room.projects.is_empty() => {
                        tools.push(task_start::without_project(tool));
                    }
                    AgentMode::Chat => {
                        if is_offered_in_chat(*offer, &**tool, config, profile, room) {
                            tools.push(tool.clone());
                        }
                    }
                    AgentMode::Stage {
                        submission_kind: kind,
                        extras,
                    } => {
                        if is_offered_in_stage(*offer, &**tool, profile, kind, extras) {
                            tools.push(submit_extras::extend(tool.clone(), extras));
                        }
                    }
                }
            }

            let may_use = |server: &str| is_listed(profile, "mcp") || is_listed(profile, server);
            for remote_tool in self.servers.tools(may_use).await {
                if !self.is_built_in(&remote_tool.spec.name) {
                    tools.push(remote_tool);
                }
            }
            tools
        })
    }
}

fn is_offered_in_chat(
    offer: Offer,
    tool: &dyn Tool,
    config: &Config,
    profile: &Profile,
    room: &Room,
) -> bool {
    let name = tool.spec().name.as_str();
    if name == message_agent::MessageAgent::NAME {
        return room.bots.len() > 1;
    }
    if name == ProjectCheckout::NAME && room.projects.is_empty() {
        return false;
    }
    if name == ForgeRead::NAME && (room.projects.is_empty() || config.forges.is_empty()) {
        return false;
    }
    if name == decline::Decline::NAME {
        return profile.keeps_to_role;
    }
    match offer {
        Offer::Always => true,
        Offer::Set(set) => is_listed(profile, set) || is_listed(profile, name),
        Offer::InStages(_) => false,
    }
}

fn is_offered_in_stage(
    offer: Offer,
    tool: &dyn Tool,
    profile: &Profile,
    kind: SubmissionKind,
    extras: StageExtras,
) -> bool {
    let name = tool.spec().name.as_str();
    if name == task_comment::TaskComment::NAME || name == task_create::TaskCreate::NAME {
        return true;
    }
    if name == Submit::<Objection>::NAME {
        return extras.objection;
    }
    // A stage does not speak in the chat or follow its links, and has its checkout already.
    let is_for_chats = [ProjectCheckout::NAME, ForgeRead::NAME].contains(&name);
    if tool.effect() == ToolEffect::Speaks || is_for_chats {
        return false;
    }

    let writes_files = matches!(
        kind,
        SubmissionKind::Work | SubmissionKind::Result | SubmissionKind::Review
    );
    match offer {
        // A stage gets the file tools that it needs, whatever the profile lists.
        Offer::Always | Offer::Set("read") => true,
        Offer::Set("write") if writes_files => true,
        Offer::Set(set) => is_listed(profile, set) || is_listed(profile, name),
        Offer::InStages(kinds) => kinds.contains(&kind),
    }
}

fn is_listed(profile: &Profile, name: &str) -> bool {
    profile.tools.iter().any(|listed| listed == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn built_in_tools() -> Vec<(Offer, Arc<dyn Tool>)> {
        let servers = McpServers::new(
            Arc::default(),
            Arc::new(|_, _, _| Err(std::io::ErrorKind::NotFound.into())),
        );
        Tools::new(Arc::new(servers)).built_in
    }

    #[test]
    fn a_profile_may_list_every_set_and_every_tool_in_one() {
        for (offer, tool) in built_in_tools() {
            if let Offer::Set(set) = offer {
                assert!(NAMES.contains(&set));
                assert!(NAMES.contains(&tool.spec().name.as_str()));
            }
        }
    }

    #[test]
    fn the_schemas_that_the_model_gets() {
        let specs: Vec<_> = built_in_tools()
            .iter()
            .map(|(_, tool)| serde_json::to_string(tool.spec()).unwrap())
            .collect();
        insta::assert_snapshot!(specs.join("\n\n"));
    }
}
