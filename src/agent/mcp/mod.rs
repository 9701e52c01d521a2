//! The Model Context Protocol (MCP). As a client, this connects to the configured servers over
//! stdio or HTTP, and makes their tools available to bots. As a server, it gives the gateway's
//! tools to a coding agent.

mod connection;
mod http;
mod repair;
mod schema;
mod server;
mod stdio;
#[cfg(test)]
mod tests;
mod tool;
pub mod tool_server;

use std::sync::{Arc, Mutex};

use serde::Serialize;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use self::server::ServerHandle;
pub use self::tool::RemoteTool;
use crate::base::http::HttpClients;
use crate::base::lock;
use crate::base::secret::Secret;
use crate::config::McpServer;

/// The process of a stdio server that has just been started.
pub struct SpawnedServer {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
    /// Dropping this kills the process and its descendants.
    pub process_guard: Box<dyn Send + Sync>,
}

/// Starts a program with its arguments and environment variables.
pub type ServerSpawner = Arc<
    dyn Fn(&str, &[String], &[(String, Secret)]) -> std::io::Result<SpawnedServer> + Send + Sync,
>;

/// How one server is doing, for `/status` and the console.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ServerHealth {
    pub server: String,
    pub tools: usize,
    pub problem: Option<String>,
}

/// The connections to all configured servers. Dropping this stops them.
pub struct McpServers {
    clients: Arc<HttpClients>,
    spawner: ServerSpawner,
    running: Mutex<Vec<ServerHandle>>,
}

impl McpServers {
    pub fn new(clients: Arc<HttpClients>, spawner: ServerSpawner) -> Self {
        Self {
            clients,
            spawner,
            running: Mutex::default(),
        }
    }

    /// Connects new servers in the background, and stops those that were removed or changed.
    pub fn configure(&self, servers: &[McpServer]) {
        let mut running = lock(&self.running);
        running.retain(|server| servers.contains(&server.config));
        for config in servers {
            if !running.iter().any(|server| server.config == *config) {
                running.push(ServerHandle::start(
                    config.clone(),
                    self.clients.clone(),
                    self.spawner.clone(),
                ));
            }
        }
        running.sort_by(|a, b| a.config.name.cmp(&b.config.name));
    }

    /// The tools of the servers whose names `is_wanted` accepts, sorted by server and name. A
    /// server that is down keeps its last list, so that the prompt stays the same.
    pub async fn tools(&self, is_wanted: impl Fn(&str) -> bool + Send) -> Vec<Arc<RemoteTool>> {
        let lists: Vec<_> = lock(&self.running)
            .iter()
            .filter(|server| is_wanted(&server.config.name))
            .map(ServerHandle::tools)
            .collect();
        futures_util::future::join_all(lists).await.concat()
    }

    pub fn health(&self) -> Vec<ServerHealth> {
        lock(&self.running)
            .iter()
            .map(ServerHandle::health)
            .collect()
    }
}
