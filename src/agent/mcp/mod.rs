//! The tools of configured MCP servers, over stdio and HTTP.

mod http;
mod link;
pub mod offer;
mod schema;
mod server;
mod stdio;
#[cfg(test)]
mod tests;
mod tool;

use std::sync::{Arc, Mutex};

use serde::Serialize;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};

use self::server::Server;
pub use self::tool::RemoteTool;
use crate::base::http::Clients;
use crate::base::lock;
use crate::base::secret::Secret;
use crate::config::McpServer;

pub struct Spawned {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
    /// Dropping it ends the process tree.
    pub keep: Box<dyn Send + Sync>,
}

/// Starts a program with its arguments and variables.
pub type Spawn =
    Arc<dyn Fn(&str, &[String], &[(String, Secret)]) -> std::io::Result<Spawned> + Send + Sync>;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Health {
    pub server: String,
    pub tools: usize,
    pub problem: Option<String>,
}

/// Dropping it ends every server.
pub struct Servers {
    clients: Arc<Clients>,
    spawn: Spawn,
    running: Mutex<Vec<Server>>,
}

impl Servers {
    pub fn new(clients: Arc<Clients>, spawn: Spawn) -> Self {
        Self {
            clients,
            spawn,
            running: Mutex::default(),
        }
    }

    /// Connects new servers in the background, and ends those that were removed or changed.
    pub fn configure(&self, servers: &[McpServer]) {
        let mut running = lock(&self.running);
        running.retain(|server| servers.contains(&server.config));
        for config in servers {
            if !running.iter().any(|server| server.config == *config) {
                running.push(Server::start(
                    config.clone(),
                    self.clients.clone(),
                    self.spawn.clone(),
                ));
            }
        }
        running.sort_by(|a, b| a.config.name.cmp(&b.config.name));
    }

    /// Sorted by server and name. A server that is down keeps its last list, so that the prompt
    /// stays the same.
    pub async fn tools(&self, wanted: impl Fn(&str) -> bool + Send) -> Vec<Arc<RemoteTool>> {
        let lists: Vec<_> = lock(&self.running)
            .iter()
            .filter(|server| wanted(&server.config.name))
            .map(Server::tools)
            .collect();
        futures_util::future::join_all(lists).await.concat()
    }

    pub fn health(&self) -> Vec<Health> {
        lock(&self.running).iter().map(Server::health).collect()
    }
}
