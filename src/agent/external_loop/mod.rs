//! Runs a stage with a coding agent, which has an agent loop of its own. The gateway prompts it,
//! judges its calls, and limits and charges its time. `coding_agent` starts the program and speaks
//! its protocol; this module decides what to answer.
//!
//! `resume` picks up what an earlier run left, and `events` handles all that the program reports,
//! with the help of `prompts` and `requests`.

mod events;
mod prompts;
mod requests;
mod resume;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::coding_agent::{CodingAgentError, CodingAgentLaunch, HostRefusals};
use super::history::PromptRecord;
use super::permission_tools::{self, PermissionCall, REPLACED_TOOLS};
use super::tool::Tool;
use super::{Agent, Failure, History, Reply, RunError, RunResult};
use crate::base::lock;
use crate::config::{Network, Runtime, Spend, TaskId};
use crate::host::workspace;
use crate::model::{AssistantMessage, Message, ToolCall, ToolSpec};
use crate::store;

const CODING_AGENT_RULES: &str = "\
    # How you work here\nYou do this stage with your own tools, in the current folder. Where the \
    instructions name `terminal`, `read_file`, `write_file` or `patch`, use yours. The gateway's \
    tools come from `botfleet`, and only they end the stage. Do not commit, since the gateway \
    does. Nobody can answer a question or approve a plan, except through task_block.";
const INTERRUPTED: &str = "Your work on this stage was interrupted. The folder is as you left it: \
                           look at what is done, repeat no command blindly, and go on.";
/// Stands in the history for each prompt that was sent.
const PROMPT_MARKER: &str = "(The agent was prompted)";

/// The gateway's side of one run of a coding agent. It outlasts restarts of the program.
struct ExternalLoop<'a> {
    agent: &'a Agent<'a>,
    runtime: &'a Runtime,
    history: &'a mut History,
    /// The names of the gateway's tools that the agent may call.
    offered_tools: Vec<String>,
    /// What the agent has yet to be told, with its next prompt or tool result.
    pending_notes: Vec<String>,
    /// A call that a lead allowed while the agent was not running. It may make it once.
    granted_call: Option<PermissionCall>,
    time: WorkTime,
    counts: Counts,
    stall: StallCheck,
    refused_hosts: RefusedHosts,
}

#[derive(Default)]
struct WorkTime {
    /// How long the agent has worked. The time that the gateway takes to answer it is left out.
    worked: Duration,
    /// The part of `worked` that is on the meter.
    charged: Duration,
}

/// How often each of the things that have a limit has happened.
#[derive(Default)]
struct Counts {
    prompts: usize,
    calls: usize,
    refused_submissions: usize,
    notices: usize,
}

/// What is needed to notice an agent that stops without submitting.
#[derive(Default)]
struct StallCheck {
    /// It has called a tool of the gateway since the last check.
    has_called_tool: bool,
    was_reminded: bool,
}

/// The hosts that the sandbox has refused the agent.
#[derive(Default)]
struct RefusedHosts {
    refusals: HostRefusals,
    /// What the agent has been told about them.
    notes_given: Vec<String>,
}

/// Ends the run, from however deep within it.
enum Exit {
    Replied(Reply),
    Error(RunError),
}

impl<E: Into<RunError>> From<E> for Exit {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// `Ok` means that the stage goes on.
type Flow<T> = Result<T, Exit>;

impl Agent<'_> {
    pub(super) async fn run_external_loop(
        &self,
        runtime: &Arc<Runtime>,
        history: &mut History,
    ) -> RunResult<Reply> {
        let Err(exit) = self.run_until_exit(runtime, history).await;
        match exit {
            Exit::Replied(reply) => Ok(reply),
            Exit::Error(error) => Err(error),
        }
    }

    async fn run_until_exit(
        &self,
        runtime: &Arc<Runtime>,
        history: &mut History,
    ) -> Flow<Infallible> {
        if self.network().await? == Network::Off {
            let problem =
                "it needs the network, which `network = false` in fleet.toml does not allow";
            return Err(failure(runtime, CodingAgentError::Failed(problem.into())));
        }

        let mut offered_tools = self.instructions.tools.clone();
        offered_tools.retain(|tool| !REPLACED_TOOLS.contains(&tool.spec().name.as_str()));
        let specs: Vec<_> = offered_tools.iter().map(|tool| tool.spec()).collect();
        let agent = self.adapted_to_coding_agent(&offered_tools);
        if let Ok(tools) = serde_json::value::to_raw_value(&specs) {
            history.set_prompt(PromptRecord {
                model: runtime.name.clone(),
                system: agent.instructions.system_prompt.clone(),
                tools,
            });
        }

        let mut run = ExternalLoop::new(&agent, runtime, history, &specs);
        run.resume().await?;
        run.prepare_to_launch().await?;
        loop {
            let workspace = &self.environment.workspace;
            let network = self.network().await?;
            let launch = CodingAgentLaunch {
                runtime,
                sandbox: &self.services.sandbox,
                harness: &self.context.config.harness,
                workspace,
                readable: [workspace.readable(), &self.environment.extra_readable].concat(),
                cache: self.environment.package_cache.clone(),
                private_folder: self.private_folder(runtime),
                credentials: self.environment.credentials.clone(),
                session: run.resumable_session_id(),
                tmux_socket: self.tmux_socket(),
                tools: specs.clone(),
                network: network.clone(),
                refusals: run.refused_hosts.refusals.clone(),
            };
            launch
                .run(|events| run.handle_events(events, network))
                .await?;
        }
    }

    /// This agent with the rules for coding agents, and with stand-ins for the program's own tools.
    fn adapted_to_coding_agent(&self, offered_tools: &[Arc<dyn Tool>]) -> Self {
        let mut tools = offered_tools.to_vec();
        tools.extend(permission_tools::stand_ins_for(&self.instructions.tools));

        let mut agent = self.clone();
        agent.instructions.system_prompt += &format!("\n\n{CODING_AGENT_RULES}");
        agent.instructions.tools = tools;
        agent
    }

    /// Where the program keeps its login and its sessions. It is beside the workspace, so that it
    /// is deleted with the task's files. Each bot has its own, so that a reviewer neither reads the
    /// author's session nor obeys settings that the author has left.
    fn private_folder(&self, runtime: &Runtime) -> PathBuf {
        let owner = format!("{}\n{}", self.context.bot, runtime.name);
        let hash = workspace::sha256_hex(owner.as_bytes());
        let root = self.environment.workspace.root();
        root.with_file_name(format!("agent-{hash:.12}"))
    }

    fn tmux_socket(&self) -> PathBuf {
        let task = match &self.context.assignment {
            Some(assignment) => assignment.task,
            None => TaskId::default(),
        };
        self.context.config.home.join(format!("data/tmux/{task}"))
    }
}

impl<'a> ExternalLoop<'a> {
    fn new(
        agent: &'a Agent<'a>,
        runtime: &'a Runtime,
        history: &'a mut History,
        offered_tools: &[&ToolSpec],
    ) -> Self {
        Self {
            agent,
            runtime,
            history,
            offered_tools: offered_tools.iter().map(|spec| spec.name.clone()).collect(),
            pending_notes: Vec::new(),
            granted_call: None,
            time: WorkTime::default(),
            counts: Counts::default(),
            stall: StallCheck::default(),
            refused_hosts: RefusedHosts::default(),
        }
    }

    /// Checks the budget, and makes sure that the workspace exists and can be restored.
    async fn prepare_to_launch(&mut self) -> Flow<()> {
        let agent = self.agent;
        agent.check_budget().await?;

        let is_disposable = agent.environment.is_disposable;
        let prepared = agent.on_files(move |workspace| {
            if is_disposable {
                return workspace.ensure_exists();
            }
            workspace.checkpoint("before a coding agent's run")?;
            Ok(())
        });
        if let Err(problem) = prepared.await {
            return Err(failure(self.runtime, CodingAgentError::Failed(problem)));
        }
        Ok(())
    }

    /// The stored session, unless another runtime made it.
    fn resumable_session_id(&self) -> Option<String> {
        let session = self.history.session()?;
        (session.runtime == self.runtime.name).then(|| session.id.clone())
    }

    /// Adds to the history and to the notes what people have added to the work order.
    async fn read_amendments(&mut self) -> store::Result<()> {
        if let Some(amendments) = self.agent.amendments
            && let Some((additions, cursor)) = amendments.since(self.history.cursor()).await?
        {
            if let Message::User { text, .. } = &additions {
                self.pending_notes.push(text.clone());
            }
            self.history.push_input(additions, cursor);
            self.counts.refused_submissions = 0;
        }
        Ok(())
    }

    /// The caller must hand the notes to the agent, since the amendments in them count as read.
    fn take_notes(&mut self) -> Vec<String> {
        self.mark_amendments_read();
        std::mem::take(&mut self.pending_notes)
    }

    fn mark_amendments_read(&self) {
        lock(&self.agent.context.progress).amendments_read = self.history.cursor();
    }

    fn push_agent_message(&mut self, text: String, calls: Vec<ToolCall>) {
        self.history.push(Message::Assistant(AssistantMessage {
            text,
            calls,
            model: self.runtime.name.clone(),
            ..AssistantMessage::default()
        }));
    }

    /// The text of the tool result that the history ends in.
    fn last_result(&self) -> String {
        match self.history.messages().last() {
            Some(Message::ToolResult { text, .. }) => text.clone(),
            _ => String::new(),
        }
    }

    /// The agent's tokens cannot be counted, so its time is charged at the runtime's rate.
    fn charge_for_time(&mut self) {
        let uncharged = self.time.worked - self.time.charged;
        self.time.charged = self.time.worked;

        let minutes = uncharged.as_secs_f64() / 60.0;
        let tokens = (minutes * self.runtime.tokens_per_minute as f64).round() as u64;
        let meter = &self.agent.context.meter;
        meter.charge(&self.runtime.name, Spend { tokens, cost: 0 });
    }
}

fn failure(runtime: &Runtime, error: CodingAgentError) -> Exit {
    Failure::CodingAgent(runtime.name.clone(), error).into()
}
