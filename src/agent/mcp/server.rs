//! The task that keeps one server connected and its list of tools current.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{ClientRequest, PaginatedRequestParams, PingRequest, Tool};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::link::{self, Link};
use super::{Health, RemoteTool, Spawn, http, stdio};
use crate::base::backoff;
use crate::base::http::Clients;
use crate::config::{McpServer, McpTransport};

/// How long after its start a server may hold up a turn.
const FIRST_WAIT: Duration = Duration::from_secs(10);
/// Long enough for `npx` or `uvx` to fetch the server first.
const START_LIMIT: Duration = Duration::from_secs(120);
const PING_LIMIT: Duration = Duration::from_secs(10);
/// A connection that lasted this long clears the count of failures.
const STEADY: Duration = Duration::from_secs(30);
const RELIST_PAUSE: Duration = Duration::from_secs(1);
pub const MAX_TOOLS: usize = 100;
const MAX_PAGES: usize = 100;

#[derive(Clone)]
pub enum State {
    Starting,
    Up(Peer<RoleClient>, Arc<Link>),
    Down { problem: String, failures: u32 },
}

pub struct Server {
    pub config: McpServer,
    started: Instant,
    state: watch::Receiver<State>,
    listing: watch::Receiver<Listing>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Listing {
    tools: Vec<Arc<RemoteTool>>,
    /// What is amiss with a list that is usable all the same.
    warning: Option<String>,
}

impl Server {
    pub fn start(config: McpServer, clients: Arc<Clients>, spawn: Spawn) -> Self {
        let (state, listing) = (
            watch::Sender::new(State::Starting),
            watch::Sender::default(),
        );
        Self {
            config: config.clone(),
            started: Instant::now(),
            state: state.subscribe(),
            listing: listing.subscribe(),
            _task: AbortOnDropHandle::new(tokio::spawn(
                Keeper {
                    config,
                    clients,
                    spawn,
                    state,
                    listing,
                }
                .run(),
            )),
        }
    }

    pub fn tools(&self) -> impl Future<Output = Vec<Arc<RemoteTool>>> + use<> {
        let (mut state, listing, deadline) = (
            self.state.clone(),
            self.listing.clone(),
            self.started + FIRST_WAIT,
        );
        async move {
            _ = timeout_at(
                deadline,
                state.wait_for(|state| !matches!(state, State::Starting)),
            )
            .await;
            listing.borrow().tools.clone()
        }
    }

    pub fn health(&self) -> Health {
        let listing = self.listing.borrow();
        let problem = match &*self.state.borrow() {
            State::Starting => Some("still starting".into()),
            State::Up(_, link) => link
                .problem()
                .map(String::from)
                .or_else(|| listing.warning.clone()),
            State::Down { problem, .. } => Some(problem.clone()),
        };
        Health {
            server: self.config.name.clone(),
            tools: listing.tools.len(),
            problem,
        }
    }
}

struct Keeper {
    config: McpServer,
    clients: Arc<Clients>,
    spawn: Spawn,
    state: watch::Sender<State>,
    listing: watch::Sender<Listing>,
}

impl Keeper {
    async fn run(self) {
        let mut failures = 0u32;
        loop {
            let (link, began) = (Arc::new(Link::default()), Instant::now());
            let problem = tokio::select! {
                Err(problem) = self.serve(&link) => link.fail(&problem),
                problem = link.failure() => problem,
            };
            let was_steady =
                matches!(*self.state.borrow(), State::Up(..)) && began.elapsed() > STEADY;
            failures = if was_steady {
                1
            } else {
                failures.saturating_add(1)
            };
            if failures.is_power_of_two() {
                tracing::warn!(server = self.config.name, problem, "an MCP server is down");
            }
            self.state.send_replace(State::Down { problem, failures });
            sleep(backoff::after(failures)).await;
        }
    }

    /// Dropping the future closes the session and ends the process.
    async fn serve(&self, link: &Arc<Link>) -> Result<Infallible, String> {
        let mut _process = None;
        let connect = async {
            let session = match &self.config.transport {
                McpTransport::Stdio {
                    program,
                    arguments,
                    env,
                } => {
                    let spawned = (self.spawn)(program, arguments, env);
                    let spawned =
                        spawned.map_err(|error| format!("cannot start {program}: {error}"))?;
                    let (pipes, keep) = stdio::open(spawned, link.clone());
                    _process = Some(keep);
                    link::handshake(pipes, link).await?
                }
                McpTransport::Http {
                    url,
                    headers,
                    proxy,
                } => {
                    link::handshake(
                        http::open(&self.clients, url, headers, proxy, link.clone())?,
                        link,
                    )
                    .await?
                }
            };
            self.list(session.peer()).await?;
            Ok::<_, String>(session)
        };
        let session = timeout(START_LIMIT, connect)
            .await
            .map_err(|_| "it did not finish starting in time")??;
        let peer = session.peer().clone();
        self.state
            .send_replace(State::Up(peer.clone(), link.clone()));
        tokio::select! {
            _ = session.waiting() => Err("the connection closed".into()),
            failure = self.follow(&peer, link) => failure,
        }
    }

    async fn follow(&self, peer: &Peer<RoleClient>, link: &Link) -> Result<Infallible, String> {
        let silent = |_| "it stopped answering";
        loop {
            tokio::select! {
                () = link.tools_changed.notified() => {
                    timeout(START_LIMIT, self.list(peer)).await.map_err(silent)??;
                    sleep(RELIST_PAUSE).await;
                }
                () = link.doubted.notified() => {
                    let ping = peer.send_request(ClientRequest::PingRequest(PingRequest::default()));
                    match timeout(PING_LIMIT, ping).await.map_err(silent)? {
                        // A refusal is a sign of life too.
                        Ok(_) | Err(ServiceError::McpError(_)) => {}
                        Err(error) => return Err(link::explain(&error)),
                    }
                }
            }
        }
    }

    async fn list(&self, peer: &Peer<RoleClient>) -> Result<(), String> {
        let allowed = self.config.tools.as_ref();
        let is_allowed =
            |tool: &Tool| allowed.is_none_or(|names| names.iter().any(|name| *name == tool.name));
        let (mut tools, mut cursor) = (Vec::<RemoteTool>::new(), None);
        let mut is_cut = false;
        for _ in 0..MAX_PAGES {
            let params =
                cursor.map(|cursor| PaginatedRequestParams::default().with_cursor(Some(cursor)));
            let page = peer.list_tools(params).await;
            let page =
                page.map_err(|error| format!("cannot list its tools: {}", link::explain(&error)))?;
            for tool in page.tools.into_iter().filter(is_allowed) {
                if tools.len() == MAX_TOOLS {
                    is_cut = true;
                } else if !tools.iter().any(|known| known.original == tool.name) {
                    tools.push(RemoteTool::new(&self.config, &tool, self.state.subscribe()));
                }
            }
            cursor = page.next_cursor.filter(|cursor| !cursor.is_empty());
            if is_cut || cursor.is_none() {
                break;
            }
        }
        let missing = allowed
            .into_iter()
            .flatten()
            .find(|name| !tools.iter().any(|tool| tool.original == **name));
        let warning = if is_cut {
            Some(format!(
                "only its first {MAX_TOOLS} tools are offered; choose some with `tools`"
            ))
        } else {
            missing.map(|name| format!("it has no tool `{name}`"))
        };
        tools.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        tools.dedup_by(|a, b| a.spec.name == b.spec.name);
        self.listing.send_replace(Listing {
            tools: tools.into_iter().map(Arc::new).collect(),
            warning,
        });
        Ok(())
    }
}
