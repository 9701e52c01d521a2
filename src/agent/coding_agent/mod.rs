//! Runs an external coding agent in the sandbox: over ACP, as a plain command, or in tmux.
//!
//! Each of the three drivers turns what its agent does into the same [`Event`]s, which the caller
//! answers.

mod acp;
mod ask_mode;
mod command;
mod file_protocol;
mod process;
mod refusals;
mod tmux;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

use self::process::SpawnedAgent;
pub use self::refusals::HostRefusals;
use crate::base::secret::Secret;
use crate::config::{Credentials, Harness, HostRule, Network, Runtime, RuntimeKind};
use crate::host::sandbox::{AgentProcessSpec, Sandbox};
use crate::host::workspace::Workspace;
use crate::model::{Image, ToolSpec};

const MAX_QUEUED_EVENTS: usize = 64;
/// From an agent's start until it can be prompted.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// Everything that is needed to start a coding agent.
pub struct CodingAgentLaunch<'a> {
    pub runtime: &'a Arc<Runtime>,
    pub sandbox: &'a Sandbox,
    pub harness: &'a Harness,
    pub workspace: &'a Workspace,
    pub readable: Vec<PathBuf>,
    pub cache: PathBuf,
    /// Holds the agent's copy of the login, and its sessions. No two agents may share one.
    pub private_folder: PathBuf,
    pub credentials: Credentials,
    /// The project's network rules. The agent's own hosts are added to them.
    pub network: Network,
    pub refusals: HostRefusals,
    pub tools: Vec<&'a ToolSpec>,
    /// The agent's own id of the session to resume.
    pub session: Option<String>,
    pub tmux_socket: PathBuf,
}

/// Something that the agent did. An event that holds a sender waits for an answer on it.
pub enum CodingAgentEvent {
    /// The agent waits for a prompt.
    Ready {
        /// What it said at the end of its last turn.
        last_reply: String,
        /// Whether it remembers the earlier prompts. If not, this one has to hold everything.
        has_history: bool,
        prompt: oneshot::Sender<Prompt>,
    },
    /// The id by which a new session can be resumed.
    SessionStarted(String),
    /// What the agent is doing, in a few words.
    Step(String),
    /// One of the agent's commands has failed, and the proxy refused it these hosts.
    HostsRefused(Vec<String>),
    /// What the session has cost so far.
    Cost(f64),
    /// The agent asks before it acts. One decision covers all the requests.
    PermissionRequested(Vec<PermissionRequest>, oneshot::Sender<PermissionDecision>),
    /// The agent calls a tool of the gateway, with this name and these JSON arguments.
    ToolCall(String, String, oneshot::Sender<Result<String, String>>),
    /// A person should look at the agent. The text is its latest output.
    NeedsAttention(AttentionReason, String),
    Failed(CodingAgentError),
}

/// The input for one turn of the agent.
#[derive(Default)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Image>,
}

/// Something that the agent asks permission to do with its own tools.
#[derive(Debug, PartialEq)]
pub enum PermissionRequest {
    Run(String),
    Write(PathBuf),
    Read(String),
    Fetch(String),
    /// Any other of its tools.
    Other(String),
    /// A command whose command line the agent does not show.
    HiddenCommand(String),
    /// A choice that the agent wants a person to make.
    Choice,
}

/// The answer to a request for permission.
#[derive(PartialEq)]
pub enum PermissionDecision {
    Allow,
    /// This also ends the agent's turn, since a refusal cannot carry a reason and the next prompt
    /// can.
    Deny,
}

/// Why an agent needs a person.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AttentionReason {
    Login,
    Question,
    Stalled,
}

/// Why an agent cannot continue.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CodingAgentError {
    /// The agent, or a program that it needs, could not be started.
    #[error("{0}")]
    CannotStart(String),
    #[error("it is not signed in: {0}")]
    SignedOut(String),
    /// The agent does not use the configured model.
    #[error("{0}")]
    WrongModel(String),
    #[error("it worked for its whole `timeout` of {} seconds", .0.as_secs())]
    TimedOut(Duration),
    #[error("{0}")]
    Failed(String),
}

impl From<std::io::Error> for CodingAgentError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// A driver's end of the event channel.
///
/// If the receiver is gone, the driver is about to be dropped. So an event is then discarded, and a
/// request never returns.
#[derive(Clone)]
struct EventSender(mpsc::Sender<CodingAgentEvent>);

impl EventSender {
    async fn send(&self, event: CodingAgentEvent) {
        let _ = self.0.send(event).await;
    }

    /// Discards the event if the queue is full. For events that the next of their kind supersedes.
    fn try_send(&self, event: CodingAgentEvent) {
        let _ = self.0.try_send(event);
    }

    /// Sends the event that `make_event` builds around a responder, and waits for the answer.
    async fn request<T>(
        &self,
        make_event: impl FnOnce(oneshot::Sender<T>) -> CodingAgentEvent,
    ) -> T {
        let (responder, response) = oneshot::channel();
        self.send(make_event(responder)).await;
        match response.await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }

    async fn request_prompt(&self, last_reply: String, has_history: bool) -> Prompt {
        self.request(|responder| CodingAgentEvent::Ready {
            last_reply,
            has_history,
            prompt: responder,
        })
        .await
    }

    async fn call_tool(&self, name: String, arguments: String) -> Result<String, String> {
        self.request(|responder| CodingAgentEvent::ToolCall(name, arguments, responder))
            .await
    }
}

impl CodingAgentLaunch<'_> {
    /// Runs the agent for as long as `handle_events` runs. However that ends, every process of the
    /// agent ends with it.
    pub async fn run<T, F: Future<Output = T>>(
        self,
        handle_events: impl FnOnce(mpsc::Receiver<CodingAgentEvent>) -> F,
    ) -> T {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED_EVENTS);
        let driver = async {
            let events = EventSender(sender);
            let error = self.run_until_failure(&events).await;
            events.send(CodingAgentEvent::Failed(error)).await;
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            biased;
            output = handle_events(receiver) => output,
            never = driver => match never {},
        }
    }

    async fn run_until_failure(&self, events: &EventSender) -> CodingAgentError {
        let Err(mut error) = match self.runtime.kind {
            RuntimeKind::Acp => Box::pin(acp::run(self, events)).await,
            RuntimeKind::Command => Box::pin(command::run(self, events)).await,
            RuntimeKind::Tmux => Box::pin(tmux::run(self, events)).await,
        };
        // When the proxy refuses its model's host, an agent may report anything, even an expired
        // login.
        if let CodingAgentError::SignedOut(reason)
        | CodingAgentError::WrongModel(reason)
        | CodingAgentError::Failed(reason) = &mut error
        {
            *reason += &self.refusals.failure_hint(self.runtime);
        }
        error
    }

    /// Starts the agent's process in the sandbox. `tools_port` is where the gateway serves its
    /// tools.
    async fn spawn(
        &self,
        arguments: Vec<String>,
        env: Vec<(String, Secret)>,
        tools_port: Option<u16>,
    ) -> Result<SpawnedAgent, CodingAgentError> {
        let mut network = self.network.clone();
        network.allow(self.runtime.hosts.iter().cloned());
        network.allow(tools_port.map(HostRule::localhost));

        let uses_tmux = self.runtime.kind == RuntimeKind::Tmux;
        let spec = AgentProcessSpec {
            runtime: self.runtime.clone(),
            arguments,
            env,
            private_folder: self.private_folder.clone(),
            workspace: self.workspace.root().into(),
            readable: self.readable.clone(),
            cache: self.cache.clone(),
            credentials: self.credentials.clone(),
            network,
            refused_hosts: self.refusals.recent.clone(),
            tmux_socket: uses_tmux.then(|| self.tmux_socket.clone()),
        };
        match self.sandbox.spawn_agent(self.harness.sandbox, spec).await {
            Ok(spawned) => Ok(SpawnedAgent::from(spawned)),
            Err(error) => Err(CodingAgentError::CannotStart(error.to_string())),
        }
    }

    /// Runs blocking `work` on the workspace, on another thread.
    async fn with_workspace<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> T + Send + 'static,
    ) -> Result<T, CodingAgentError> {
        let workspace = self.workspace.clone();
        tokio::task::spawn_blocking(move || work(&workspace))
            .await
            .map_err(|error| CodingAgentError::Failed(error.to_string()))
    }
}
