//! What bots can do. One file for each tool, and one for those that end a stage.

mod debate;
mod decline;
mod delegate_task;
mod mcp;
mod message_agent;
mod patch;
mod read_file;
mod remember;
mod routine;
mod search_files;
mod send_file;
mod skill_view;
mod submit;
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

use self::submit::Submit;
use crate::agent::Agent;
use crate::agent::mcp::McpServers;
use crate::agent::tool::{AgentMode, Arguments, Tool, ToolEffect, ToolResult, Toolbox, derive};
use crate::chat::Epochs;
use crate::config::workflow::SubmissionKind;
use crate::config::{Profile, Room};
use crate::store::{self, Transaction};
use crate::team::board::{BoardTransaction, TaskRefusal};
use crate::team::room::RoomTransaction;
use crate::team::workflow;

/// The names that a profile may list, besides those of MCP servers.
pub const NAMES: [&str; 18] = [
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
    "write_file",
    "patch",
    "web_fetch",
    "delegate_task",
    "task_create",
    "task_update",
    "debate",
];

const CAPPED: &str = "Not sent: the team's messages are used up. Say so, and end your turn.";

/// When a built-in tool is offered.
#[derive(Clone, Copy)]
enum Offer {
    Always,
    /// If the profile lists this set, or the tool itself.
    Set(&'static str),
    InStages(&'static [SubmissionKind]),
}

pub struct Tools {
    built_in: Vec<(Offer, Arc<dyn Tool>)>,
    servers: Arc<McpServers>,
}

impl Tools {
    pub fn new(servers: Arc<McpServers>) -> Self {
        use Offer::{Always, InStages, Set};
        let built_in = vec![
            (Always, derive::<message_agent::MessageAgent>()),
            (Always, derive::<remember::Remember>()),
            (Always, derive::<skill_view::SkillView>()),
            (Set("read"), derive::<read_file::ReadFile>()),
            (Set("read"), derive::<search_files::SearchFiles>()),
            (Set("read"), derive::<send_file::SendFile>()),
            (Set("write"), derive::<write_file::WriteFile>()),
            (Set("write"), derive::<patch::Patch>()),
            (Set("terminal"), derive::<terminal::Terminal>()),
            (Set("web"), derive::<web_fetch::WebFetch>()),
            (Set("delegation"), derive::<delegate_task::DelegateTask>()),
            (Always, derive::<task_start::TaskStart>()),
            (Always, derive::<decline::Decline>()),
            (Always, derive::<task_show::TaskShow>()),
            (Always, derive::<task_comment::TaskComment>()),
            (Set("board"), derive::<task_create::TaskCreate>()),
            (Set("board"), derive::<task_update::TaskUpdate>()),
            (Set("routine"), derive::<routine::Routine>()),
            (Set("board"), derive::<debate::Debate>()),
            (
                InStages(&SubmissionKind::ALL),
                derive::<task_block::TaskBlock>(),
            ),
            (
                InStages(&[SubmissionKind::Order]),
                derive::<Submit<workflow::Order>>(),
            ),
            (
                InStages(&[SubmissionKind::Design]),
                derive::<Submit<workflow::Design>>(),
            ),
            (
                InStages(&[SubmissionKind::Work]),
                derive::<Submit<workflow::Objection>>(),
            ),
            (
                InStages(&[SubmissionKind::Work]),
                derive::<Submit<workflow::Work>>(),
            ),
            (
                InStages(&[SubmissionKind::Review]),
                derive::<Submit<workflow::Review>>(),
            ),
            (
                InStages(&[SubmissionKind::Ruling, SubmissionKind::Decision]),
                derive::<Submit<workflow::Ruling>>(),
            ),
            (
                InStages(&[SubmissionKind::Result]),
                derive::<Submit<workflow::Completion>>(),
            ),
        ];
        Self { built_in, servers }
    }
}

fn is_offered(
    offer: Offer,
    tool: &dyn Tool,
    profile: &Profile,
    room: &Room,
    post: AgentMode,
) -> bool {
    let (name, lists) = (tool.spec().name.as_str(), |name: &str| {
        profile.tools.iter().any(|listed| listed == name)
    });
    match (post, offer, name) {
        (AgentMode::Chat, _, message_agent::MessageAgent::NAME) => room.bots.len() > 1,
        (AgentMode::Chat, _, decline::Decline::NAME) => profile.keeps_to_role,
        (AgentMode::Chat, Offer::InStages(_), _) => false,
        (
            AgentMode::Stage { .. },
            _,
            task_comment::TaskComment::NAME | task_create::TaskCreate::NAME,
        ) => true,
        (AgentMode::Stage { extras, .. }, _, Submit::<workflow::Objection>::NAME) => {
            extras.objection
        }
        // A stage has no place in the chat.
        (AgentMode::Stage { .. }, ..) if tool.effect() == ToolEffect::Speaks => false,
        (AgentMode::Stage { form, .. }, Offer::InStages(forms), _) => forms.contains(&form),
        (AgentMode::Stage { .. }, Offer::Set("read"), _) => true,
        (
            AgentMode::Stage {
                form: SubmissionKind::Work | SubmissionKind::Result | SubmissionKind::Review,
                ..
            },
            Offer::Set("write"),
            _,
        ) => true,
        (_, Offer::Set(set), _) => lists(set) || lists(name),
        (_, Offer::Always, _) => true,
    }
}

impl Toolbox for Tools {
    fn tools_for<'a>(
        &'a self,
        profile: &'a Profile,
        room: &'a Room,
        post: AgentMode,
    ) -> BoxFuture<'a, Vec<Arc<dyn Tool>>> {
        Box::pin(async move {
            let own = self
                .built_in
                .iter()
                .filter(|(offer, tool)| is_offered(*offer, &**tool, profile, room, post));
            let extras = if let AgentMode::Stage { extras, .. } = post {
                extras
            } else {
                Default::default()
            };
            let mut tools: Vec<_> = own
                .map(|(_, tool)| submit::asking_for(extras, tool.clone()))
                .collect();
            let remote = self
                .servers
                .tools(|server| {
                    profile
                        .tools
                        .iter()
                        .any(|listed| listed == "mcp" || listed == server)
                })
                .await;
            let is_free = |name: &str| {
                self.built_in
                    .iter()
                    .all(|(_, tool)| tool.spec().name != name)
            };
            tools.extend(
                remote
                    .into_iter()
                    .filter(|tool| is_free(&tool.spec.name))
                    .map(|tool| tool as Arc<dyn Tool>),
            );
            tools
        })
    }
}

/// Writes a change to the board. From a chat it costs a message, so that the caps bound it too.
async fn conclude(
    agent: &Agent<'_>,
    desk: BoardTransaction<'_, '_>,
    done: Result<String, TaskRefusal>,
) -> store::Result<ToolResult> {
    let answer = match done {
        Ok(answer) if agent.instructions.mode == AgentMode::Chat => {
            pay_for_message(agent, desk.transaction)
                .await?
                .map(|()| answer)
        }
        done => done.map_err(|refusal| refusal.to_string()),
    };
    if answer.is_ok() {
        desk.close().await?;
    }
    Ok(answer)
}

/// Whatever a bot puts into the chat counts against the cap on messages.
async fn pay_for_message(
    agent: &Agent<'_>,
    transaction: &mut Transaction<'_>,
) -> store::Result<Result<(), String>> {
    let context = agent.context;
    let epochs = Epochs::read(transaction, &context.place.chat).await?;
    let mut driver = RoomTransaction::open(
        transaction,
        &context.config,
        &agent.room,
        &epochs,
        &context.place,
    )
    .await?;
    Ok(if driver.spend_message(&context.turn).await? {
        Ok(())
    } else {
        Err(CAPPED.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schemas_that_the_model_gets() {
        let tools = Tools::new(Arc::new(McpServers::new(
            Arc::default(),
            Arc::new(|_, _, _| Err(std::io::ErrorKind::NotFound.into())),
        )));
        for (offer, tool) in &tools.built_in {
            if let Offer::Set(set) = offer {
                assert!(NAMES.contains(set) && NAMES.contains(&tool.spec().name.as_str()));
            }
        }
        let specs: Vec<_> = tools
            .built_in
            .iter()
            .map(|(_, tool)| serde_json::to_string(tool.spec()).unwrap())
            .collect();
        insta::assert_snapshot!(specs.join("\n\n"));
    }
}
