//! What bots can do. One file for each tool.

mod delegate_task;
mod mcp;
mod message_agent;
mod patch;
mod read_file;
mod remember;
mod search_files;
mod send_file;
mod skill_view;
mod terminal;
mod web_fetch;
mod write_file;

use std::sync::Arc;

use futures_util::future::BoxFuture;

use crate::agent::Agent;
use crate::agent::tool::{Arguments, Tool, Toolbox, derive};
use crate::chat::Epochs;
use crate::config::{Profile, Room};
use crate::mcp::Servers;
use crate::room::Driver;
use crate::store::{self, Transaction};

/// The names that a profile may list, besides those of MCP servers.
pub const NAMES: [&str; 13] = [
    "read",
    "write",
    "terminal",
    "web",
    "delegation",
    "mcp",
    "read_file",
    "search_files",
    "send_file",
    "write_file",
    "patch",
    "web_fetch",
    "delegate_task",
];

const CAPPED: &str = "Not sent: the team's messages are used up. Say so, and end your turn.";

pub struct Tools {
    /// Each with the set that it belongs to, or with `None` if every bot has it.
    built_in: Vec<(Option<&'static str>, Arc<dyn Tool>)>,
    servers: Arc<Servers>,
}

impl Tools {
    pub fn new(servers: Arc<Servers>) -> Self {
        let built_in = vec![
            (None, derive::<message_agent::MessageAgent>()),
            (None, derive::<remember::Remember>()),
            (None, derive::<skill_view::SkillView>()),
            (Some("read"), derive::<read_file::ReadFile>()),
            (Some("read"), derive::<search_files::SearchFiles>()),
            (Some("read"), derive::<send_file::SendFile>()),
            (Some("write"), derive::<write_file::WriteFile>()),
            (Some("write"), derive::<patch::Patch>()),
            (Some("terminal"), derive::<terminal::Terminal>()),
            (Some("web"), derive::<web_fetch::WebFetch>()),
            (Some("delegation"), derive::<delegate_task::DelegateTask>()),
        ];
        Self { built_in, servers }
    }
}

impl Toolbox for Tools {
    fn tools_for<'a>(&'a self, profile: &'a Profile, room: &'a Room) -> BoxFuture<'a, Vec<Arc<dyn Tool>>> {
        Box::pin(async move {
            let lists = |name: &str| profile.tools.iter().any(|listed| listed == name);
            let is_offered = |set: Option<&str>, name: &str| match name {
                message_agent::MessageAgent::NAME => room.bots.len() > 1,
                skill_view::SkillView::NAME => !profile.skills.is_empty(),
                _ => set.is_none_or(lists) || lists(name),
            };
            let own = self.built_in.iter().filter(|(set, tool)| is_offered(*set, &tool.spec().name));
            let mut tools: Vec<_> = own.map(|(_, tool)| tool.clone()).collect();
            let remote = self.servers.tools(|server| lists("mcp") || lists(server)).await;
            let is_free = |name: &str| self.built_in.iter().all(|(_, tool)| tool.spec().name != name);
            tools.extend(remote.into_iter().filter(|tool| is_free(&tool.spec.name)).map(|tool| tool as Arc<dyn Tool>));
            tools
        })
    }
}

/// Whatever a bot puts into the chat counts against the cap on messages.
async fn pay_for_message(agent: &Agent<'_>, transaction: &mut Transaction<'_>) -> store::Result<Result<(), String>> {
    let mandate = agent.mandate;
    let epochs = Epochs::read(transaction, &mandate.place.chat).await?;
    let mut driver = Driver::open(transaction, &mandate.config, &agent.room, &epochs, &mandate.place).await?;
    Ok(if driver.spend_message(&mandate.turn).await? { Ok(()) } else { Err(CAPPED.into()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schemas_that_the_model_gets() {
        let tools = Tools::new(Arc::new(Servers::new(
            Arc::default(),
            Arc::new(|_, _, _| Err(std::io::ErrorKind::NotFound.into())),
        )));
        for (set, tool) in &tools.built_in {
            assert!(set.is_none_or(|set| NAMES.contains(&set) && NAMES.contains(&tool.spec().name.as_str())));
        }
        let specs: Vec<_> =
            tools.built_in.iter().map(|(_, tool)| serde_json::to_string(tool.spec()).unwrap()).collect();
        insta::assert_snapshot!(specs.join("\n\n"));
    }
}
