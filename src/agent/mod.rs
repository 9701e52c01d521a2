//! An agent: a bot at work on one thing, with the model, prompt, tools and folder for it.
//!
//! [`AgentBuilder`] makes one, and [`Agent::run`] runs it until it replies. `model_loop` is the
//! loop that asks a model and runs its tools, `external_loop` does the same for a coding agent, and
//! every tool call of either goes through the one gate in `calls`.

mod approval;
mod asking;
mod audit;
mod authorization;
mod builder;
mod calls;
pub mod coding_agent;
mod compaction;
mod context;
mod external_loop;
mod history;
pub mod mcp;
mod model_call;
mod model_loop;
pub mod models;
mod near_miss;
mod network;
mod outcome;
mod permission_tools;
pub mod policy;
pub mod prompt;
mod reply_text;
mod services;
pub mod tool;
mod vision;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

pub use self::builder::{AgentBuilder, chat_folder_name};
pub use self::context::{Assignment, RunContext};
pub use self::history::History;
pub use self::outcome::{Failure, Interruption, Reply, RunError, RunResult, Speech, SpendLimit};
pub use self::reply_text::PASS;
pub use self::services::{Notice, Notifier, Services};
use self::tool::{AgentMode, Tool, ToolEffect};
use crate::config::{BotId, Credentials, Model, PersonId, Profile, Room, Runtime};
use crate::host::workspace::Workspace;
use crate::model::{Message, ToolCall};
use crate::store::{self, Transaction, retry_on_conflict};

/// How many of a stage's submissions may be refused before it fails.
const MAX_REFUSALS: usize = 3;
const MAX_RESULT_CHARS: usize = 30_000;
/// A coding agent does not tell its context window, so its brief is sized for this many tokens.
const CODING_AGENT_WINDOW: usize = 128_000;
const SUBMIT_REMINDER: &str = "Words alone do not end this stage, and nobody reads them. Finish \
                               the work and call this stage's tool, or call task_block if you \
                               cannot go on.";

/// A bot, or a sub-agent of one, that is set up for one purpose: a chat, a stage, an audit or a
/// statement in a debate.
#[derive(Clone)]
pub struct Agent<'a> {
    pub services: &'a Services,
    pub context: &'a RunContext,
    pub identity: Identity,
    pub room: Room,
    /// Whom it asks for approvals.
    pub leads: Vec<PersonId>,
    pub engine: Engine,
    pub instructions: Instructions,
    pub environment: Environment,
    pub amendments: Option<&'a dyn Amendments>,
}

/// Who an agent is.
#[derive(Clone)]
pub struct Identity {
    pub profile: Arc<Profile>,
    /// The bot's name. A sub-agent's is a path below it, such as `hermes/1a2b3c`.
    pub name: String,
    /// 0 for the bot itself, 1 for its sub-agents, and so on.
    pub depth: u8,
    /// Whom the ledger names for its model calls.
    pub spender: BotId,
}

/// What does an agent's thinking.
#[derive(Clone)]
pub enum Engine {
    /// A model, called in the gateway's own loop.
    Model(Arc<Model>),
    /// An external program with a loop of its own, such as Claude Code.
    CodingAgent(Arc<Runtime>),
}

/// What an agent is told, what it can call, and how it must finish.
#[derive(Clone)]
pub struct Instructions {
    pub system_prompt: String,
    pub tools: Vec<Arc<dyn Tool>>,
    pub mode: AgentMode,
    pub required_ending: RequiredEnding,
}

/// What an agent's run must end in. If it does not, the agent is reminded once.
#[derive(Clone, Copy, PartialEq)]
pub enum RequiredEnding {
    /// It may also pass.
    Anything,
    Answer,
    Submission,
}

/// Where an agent's file tools and commands work.
#[derive(Clone)]
pub struct Environment {
    pub workspace: Workspace,
    /// Where its commands keep downloaded packages.
    pub package_cache: PathBuf,
    /// Folders that its commands can read, besides those of the workspace.
    pub extra_readable: Vec<PathBuf>,
    pub credentials: Credentials,
    /// Its folder is thrown away afterwards, so it needs no checkpoints.
    pub is_disposable: bool,
    /// Its commands share this lock, if they could meet the gateway's checks on a port.
    pub port_lock: Option<Arc<tokio::sync::RwLock<()>>>,
}

/// A source of what is added to the request while an agent runs.
#[async_trait]
pub trait Amendments: Sync {
    /// Everything after `cursor` as one message, with the new cursor.
    async fn since(&self, cursor: u64) -> store::Result<Option<(Message, u64)>>;

    /// Waits for the work that goes on beside the agent, and that its submission would cut off.
    async fn wait_for_side_work(&self) {}
}

impl Identity {
    /// The identity of a sub-agent.
    pub fn child(&self, name: &str) -> Self {
        Self {
            profile: self.profile.clone(),
            name: format!("{}/{name}", self.name),
            depth: self.depth + 1,
            spender: self.spender.clone(),
        }
    }

    pub fn is_sub_agent(&self) -> bool {
        self.depth > 0
    }
}

impl Engine {
    /// In tokens.
    fn context_window(&self) -> usize {
        match self {
            Self::Model(model) => model.context,
            Self::CodingAgent(_) => CODING_AGENT_WINDOW,
        }
    }
}

impl Agent<'_> {
    /// Runs until the agent has replied. It goes on from wherever the history stands, so it also
    /// resumes after a pause or a crash.
    pub async fn run(&self, history: &mut History) -> RunResult<Reply> {
        match &self.engine {
            Engine::Model(model) => self.run_model_loop(model, history).await,
            Engine::CodingAgent(runtime) => {
                Box::pin(self.run_external_loop(runtime, history)).await
            }
        }
    }

    /// The characters that one tool result may have. A character is at most a token.
    pub fn max_result_chars(&self) -> usize {
        MAX_RESULT_CHARS.min(self.engine.context_window() / 4)
    }

    /// Works on the agent's files, off the runtime's threads.
    pub async fn on_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> Result<T, String> + Send + 'static,
    ) -> Result<T, String> {
        with_workspace(&self.environment.workspace, work).await
    }

    fn tool_named(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        let tools = &self.instructions.tools;
        tools.iter().find(|tool| tool.spec().name == name)
    }

    fn tool_names(&self) -> Vec<&str> {
        let tools = &self.instructions.tools;
        tools.iter().map(|tool| tool.spec().name.as_str()).collect()
    }

    fn effect_of(&self, call: &ToolCall) -> Option<ToolEffect> {
        self.tool_named(&call.name).map(|tool| tool.effect())
    }

    /// Begins a transaction that commits only while the agent may still act. Returns `None` if it
    /// may not.
    async fn begin_guarded(&self) -> store::Result<Option<Transaction<'_>>> {
        let mut transaction = self.services.store.begin();
        if !self.context.may_act(&mut transaction).await? {
            return Ok(None);
        }
        Ok(Some(transaction))
    }

    /// Has `change` fill and commit a guarded transaction, again after each conflict.
    async fn transact<'t, T, F>(&'t self, change: impl Fn(Transaction<'t>) -> F) -> RunResult<T>
    where
        F: Future<Output = store::Result<T>>,
    {
        let attempt = || async {
            let Some(transaction) = self.begin_guarded().await? else {
                return Ok(None);
            };
            change(transaction).await.map(Some)
        };
        retry_on_conflict(attempt).await?.ok_or(RunError::STOPPED)
    }

    /// Commits `transaction` together with the history, then `appended`, and the charges so far.
    async fn commit(
        &self,
        mut transaction: Transaction<'_>,
        history: &History,
        appended: Option<&Message>,
    ) -> store::Result<()> {
        let meter = &self.context.meter;
        history.save(&mut transaction, appended, meter.total());
        let charges = meter.write_charges(&mut transaction, &self.context.config);
        transaction.commit().await?;
        charges.mark_stored();
        Ok(())
    }

    async fn save(&self, history: &mut History) -> RunResult<()> {
        self.transact(|transaction| self.commit(transaction, history, None))
            .await?;
        history.mark_saved();
        Ok(())
    }
}

/// Runs blocking work on a workspace, off the runtime's threads.
pub async fn with_workspace<T: Send + 'static>(
    workspace: &Workspace,
    work: impl FnOnce(&Workspace) -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let workspace = workspace.clone();
    tokio::task::spawn_blocking(move || work(&workspace))
        .await
        .unwrap_or_else(|_| Err("An internal error occurred.".into()))
}
