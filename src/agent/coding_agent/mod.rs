//! Coding agents, driven over ACP, as a plain command or in tmux. Each kind turns what its agent
//! does into [`Event`]s.

mod acp;
mod asking;
mod command;
mod mailbox;
mod process;
mod refusals;
mod tmux;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::{mpsc, oneshot};

pub use self::refusals::Refusals;
use crate::base::secret::Secret;
use crate::config::{Credentials, Harness, HostRule, Network, Runtime, RuntimeKind};
use crate::host::sandbox::{Sandbox, Session};
use crate::host::workspace::Workspace;
use crate::model::{Image, ToolSpec};

const MAX_WAITING_EVENTS: usize = 64;
/// From its start until it can be prompted.
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Launch<'a> {
    pub runtime: &'a Arc<Runtime>,
    pub sandbox: &'a Sandbox,
    pub harness: &'a Harness,
    pub workspace: &'a Workspace,
    pub readable: Vec<PathBuf>,
    pub cache: PathBuf,
    /// For its copy of the login, and its sessions. No other agent may be given the same.
    pub private: PathBuf,
    pub credentials: Credentials,
    /// The project's. The agent's own hosts are added to it.
    pub network: Network,
    pub refused: Refusals,
    pub tools: Vec<&'a ToolSpec>,
    /// The agent's own name for the conversation to go on with.
    pub session: Option<String>,
    pub tmux_socket: PathBuf,
}

pub enum Event {
    /// It waits for a prompt. Unless it `remembers`, that has to hold everything.
    Ready {
        said: String,
        remembers: bool,
        prompt: oneshot::Sender<Prompt>,
    },
    Session(String),
    /// What it is doing, in a few words.
    Step(String),
    /// A command of its own has failed, and was refused these hosts.
    Refused(Vec<String>),
    /// What its session has cost so far.
    Cost(f64),
    /// It asks before it acts.
    Wish(Vec<Wish>, oneshot::Sender<Permit>),
    /// It calls a tool of the gateway, by name and with JSON.
    Call(String, String, oneshot::Sender<Result<String, String>>),
    /// A person should look at it. With its last words.
    Attention(Attention, String),
    Failed(Fault),
}

#[derive(Default)]
pub struct Prompt {
    pub text: String,
    pub images: Vec<Image>,
}

#[derive(Debug, PartialEq)]
pub enum Wish {
    Run(String),
    Write(PathBuf),
    Read(String),
    Fetch(String),
    /// Another tool of its own.
    Other(String),
    /// A command that it does not show.
    Unclear(String),
    /// A choice that it wants a person to make.
    Choice,
}

#[derive(PartialEq)]
pub enum Permit {
    Given,
    /// Its turn is ended too, since a refusal can carry no words and the next prompt can.
    Withheld,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Attention {
    Login,
    Question,
    Stalled,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Missing(String),
    #[error("it is not signed in: {0}")]
    SignedOut(String),
    #[error("{0}")]
    Model(String),
    #[error("it worked for its whole `timeout` of {} seconds", .0.as_secs())]
    TimedOut(Duration),
    #[error("{0}")]
    Broken(String),
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

/// The side that answers. If it has gone, the driver is about to be dropped, so a question just
/// never returns.
#[derive(Clone)]
struct Host(mpsc::Sender<Event>);

impl Host {
    async fn tell(&self, event: Event) {
        let _ = self.0.send(event).await;
    }

    /// For what the next event of its kind makes good.
    fn mention(&self, event: Event) {
        let _ = self.0.try_send(event);
    }

    async fn ask<T>(&self, event: impl FnOnce(oneshot::Sender<T>) -> Event) -> T {
        let (answer, answered) = oneshot::channel();
        self.tell(event(answer)).await;
        match answered.await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }

    async fn prompt(&self, said: String, remembers: bool) -> Prompt {
        self.ask(|prompt| Event::Ready {
            said,
            remembers,
            prompt,
        })
        .await
    }
}

impl Launch<'_> {
    /// Runs the agent for as long as `host` does. However that ends, every process of the agent
    /// ends with it.
    pub async fn drive<T, F: Future<Output = T>>(
        self,
        host: impl FnOnce(mpsc::Receiver<Event>) -> F,
    ) -> T {
        let (sender, events) = mpsc::channel(MAX_WAITING_EVENTS);
        let driving = async {
            let host = Host(sender);
            let Err(mut fault) = match self.runtime.kind {
                RuntimeKind::Acp => Box::pin(acp::drive(&self, &host)).await,
                RuntimeKind::Command => Box::pin(command::drive(&self, &host)).await,
                RuntimeKind::Tmux => Box::pin(tmux::drive(&self, &host)).await,
            };
            // An agent takes the proxy's refusal of its model for anything, even for an expired
            // login.
            if let Fault::SignedOut(reason) | Fault::Model(reason) | Fault::Broken(reason) =
                &mut fault
            {
                *reason += &self.refused.hint(self.runtime);
            }
            host.tell(Event::Failed(fault)).await;
            std::future::pending::<Infallible>().await
        };
        tokio::select! {
            biased;
            outcome = host(events) => outcome,
            never = driving => match never {},
        }
    }

    /// `tools_port` is where the gateway offers its tools.
    async fn start(
        &self,
        arguments: Vec<String>,
        env: Vec<(String, Secret)>,
        tools_port: Option<u16>,
    ) -> Result<process::Started, Fault> {
        let mut network = self.network.clone();
        network.allow(self.runtime.hosts.iter().cloned());
        network.allow(tools_port.map(HostRule::localhost));
        let session = Session {
            runtime: self.runtime.clone(),
            arguments,
            env,
            private: self.private.clone(),
            workspace: self.workspace.root().into(),
            readable: self.readable.clone(),
            cache: self.cache.clone(),
            credentials: self.credentials.clone(),
            network,
            refused: self.refused.recent.clone(),
            tmux_socket: (self.runtime.kind == RuntimeKind::Tmux).then(|| self.tmux_socket.clone()),
        };
        let opened = self.sandbox.open(self.harness.sandbox, session).await;
        opened
            .map(process::Started::from)
            .map_err(|error| Fault::Missing(error.to_string()))
    }
}
