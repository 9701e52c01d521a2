//! The task that keeps one server connected, and its list of tools current.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ClientRequest, PaginatedRequestParams, PingRequest, Tool};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::connection::{self, ConnectionSignals, ServerState, describe_error};
use super::{RemoteTool, ServerHealth, ServerSpawner, http, stdio};
use crate::base::backoff;
use crate::base::http::HttpClients;
use crate::config::{McpServer, McpTransport};

/// How long after its start a server may hold up a turn.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for `npx` or `uvx` to download the server first.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that lasted this long resets the count of failures.
const MIN_STABLE_UPTIME: Duration = Duration::from_secs(30);
const MIN_RELIST_INTERVAL: Duration = Duration::from_secs(1);
pub const MAX_TOOLS: usize = 100;
const MAX_PAGES: usize = 100;
const NO_ANSWER: &str = "it stopped answering";

/// A view of one server's task. Dropping this stops the task and the server.
pub struct ServerHandle {
    pub config: McpServer,
    started: Instant,
    state: watch::Receiver<ServerState>,
    tool_list: watch::Receiver<ToolList>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct ToolList {
    tools: Vec<Arc<RemoteTool>>,
    /// What is wrong with a list that can still be used.
    warning: Option<String>,
}

impl ServerHandle {
    pub fn start(config: McpServer, clients: Arc<HttpClients>, spawner: ServerSpawner) -> Self {
        let task = ServerTask {
            config: config.clone(),
            clients,
            spawner,
            state: watch::Sender::new(ServerState::Starting),
            tool_list: watch::Sender::default(),
        };
        Self {
            config,
            started: Instant::now(),
            state: task.state.subscribe(),
            tool_list: task.tool_list.subscribe(),
            _task: AbortOnDropHandle::new(tokio::spawn(task.run())),
        }
    }

    /// The latest list of tools. This waits a little for a server that has just been started.
    pub fn tools(&self) -> impl Future<Output = Vec<Arc<RemoteTool>>> + use<> {
        let mut state = self.state.clone();
        let tool_list = self.tool_list.clone();
        let deadline = self.started + FIRST_LIST_TIMEOUT;
        async move {
            let started = state.wait_for(|state| !matches!(state, ServerState::Starting));
            // A server that is late has no tools yet.
            let _ = timeout_at(deadline, started).await;
            tool_list.borrow().tools.clone()
        }
    }

    pub fn health(&self) -> ServerHealth {
        let tool_list = self.tool_list.borrow();
        let problem = match &*self.state.borrow() {
            ServerState::Starting => Some("still starting".into()),
            ServerState::Up(_, signals) => match signals.problem() {
                Some(problem) => Some(problem.into()),
                None => tool_list.warning.clone(),
            },
            ServerState::Down { problem, .. } => Some(problem.clone()),
        };
        ServerHealth {
            server: self.config.name.clone(),
            tools: tool_list.tools.len(),
            problem,
        }
    }
}

struct ServerTask {
    config: McpServer,
    clients: Arc<HttpClients>,
    spawner: ServerSpawner,
    state: watch::Sender<ServerState>,
    tool_list: watch::Sender<ToolList>,
}

impl ServerTask {
    /// Connects, and reconnects after every failure.
    async fn run(self) {
        let mut failures = 0u32;
        loop {
            let signals = Arc::new(ConnectionSignals::default());
            let started = Instant::now();
            let problem = tokio::select! {
                Err(problem) = self.run_connection(&signals) => signals.fail(&problem),
                problem = signals.wait_for_failure() => problem,
            };

            let was_up = matches!(*self.state.borrow(), ServerState::Up(..));
            if was_up && started.elapsed() > MIN_STABLE_UPTIME {
                failures = 0;
            }
            failures = failures.saturating_add(1);
            // A server that stays down is logged less and less often.
            if failures.is_power_of_two() {
                tracing::warn!(server = self.config.name, problem, "an MCP server is down");
            }

            self.state
                .send_replace(ServerState::Down { problem, failures });
            sleep(backoff::after(failures)).await;
        }
    }

    /// Runs one connection until it fails. Dropping the future closes the session and kills the
    /// server's process.
    async fn run_connection(&self, signals: &Arc<ConnectionSignals>) -> Result<Infallible, String> {
        let mut _process_guard = None;
        let connect = async {
            let session = match &self.config.transport {
                McpTransport::Stdio {
                    program,
                    arguments,
                    env,
                } => {
                    let spawned = (self.spawner)(program, arguments, env)
                        .map_err(|error| format!("cannot start {program}: {error}"))?;
                    let (transport, guard) = stdio::open(spawned, signals.clone());
                    _process_guard = Some(guard);
                    connection::handshake(transport, signals).await?
                }
                McpTransport::Http {
                    url,
                    headers,
                    proxy,
                } => {
                    let transport =
                        http::open(&self.clients, url, headers, proxy, signals.clone())?;
                    connection::handshake(transport, signals).await?
                }
            };
            self.refresh_tools(session.peer()).await?;
            Ok::<_, String>(session)
        };
        let session = timeout(START_TIMEOUT, connect)
            .await
            .map_err(|_| "it did not finish starting in time")??;

        let peer = session.peer().clone();
        self.state
            .send_replace(ServerState::Up(peer.clone(), signals.clone()));
        tokio::select! {
            _ = session.waiting() => Err("the connection closed".into()),
            failure = self.handle_signals(&peer, signals) => failure,
        }
    }

    async fn handle_signals(
        &self,
        peer: &Peer<RoleClient>,
        signals: &ConnectionSignals,
    ) -> Result<Infallible, String> {
        loop {
            tokio::select! {
                () = signals.tools_changed.notified() => {
                    let refresh = timeout(START_TIMEOUT, self.refresh_tools(peer));
                    refresh.await.map_err(|_| NO_ANSWER)??;
                    sleep(MIN_RELIST_INTERVAL).await;
                }
                () = signals.needs_ping.notified() => ping(peer).await?,
            }
        }
    }

    /// Lists the server's tools, and publishes those that the configuration allows.
    async fn refresh_tools(&self, peer: &Peer<RoleClient>) -> Result<(), String> {
        let mut tools = Vec::<RemoteTool>::new();
        let mut is_truncated = false;
        let mut params = None;
        for _ in 0..MAX_PAGES {
            let page = peer
                .list_tools(params)
                .await
                .map_err(|error| format!("cannot list its tools: {}", describe_error(&error)))?;
            for tool in page.tools.iter().filter(|tool| self.is_allowed(tool)) {
                if tools.len() == MAX_TOOLS {
                    is_truncated = true;
                } else if !contains_tool(&tools, &tool.name) {
                    tools.push(RemoteTool::new(&self.config, tool, self.state.subscribe()));
                }
            }

            let cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            if is_truncated || cursor.is_none() {
                break;
            }
            params = Some(PaginatedRequestParams::default().with_cursor(cursor));
        }

        let warning = if is_truncated {
            Some(format!(
                "only its first {MAX_TOOLS} tools are offered; choose some with `tools`"
            ))
        } else {
            let mut configured = self.config.tools.iter().flatten();
            let missing = configured.find(|name| !contains_tool(&tools, name));
            missing.map(|name| format!("it has no tool `{name}`"))
        };

        tools.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        tools.dedup_by(|a, b| a.spec.name == b.spec.name);
        self.tool_list.send_replace(ToolList {
            tools: tools.into_iter().map(Arc::new).collect(),
            warning,
        });
        Ok(())
    }

    fn is_allowed(&self, tool: &Tool) -> bool {
        match &self.config.tools {
            Some(names) => names.iter().any(|name| *name == tool.name),
            None => true,
        }
    }
}

fn contains_tool(tools: &[RemoteTool], remote_name: &str) -> bool {
    tools.iter().any(|tool| tool.remote_name == remote_name)
}

async fn ping(peer: &Peer<RoleClient>) -> Result<(), String> {
    let request = ClientRequest::PingRequest(PingRequest::default());
    match timeout(PING_TIMEOUT, peer.send_request(request)).await {
        // An error response also shows that the server is alive.
        Ok(Ok(_) | Err(ServiceError::McpError(_))) => Ok(()),
        Ok(Err(error)) => Err(describe_error(&error)),
        Err(_) => Err(NO_ANSWER.into()),
    }
}
