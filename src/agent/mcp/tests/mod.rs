//! Tests of the MCP client against fake servers, and the helpers that they share.

mod http;
mod stdio;

use std::process::Stdio;
use std::time::Duration;

use crate::agent::mcp::{McpServers, SpawnedServer};
use crate::base::secret::Secret;
use crate::config::{McpServer, McpTransport};

fn config(transport: McpTransport) -> McpServer {
    McpServer {
        name: "s".into(),
        transport,
        timeout: Duration::from_secs(20),
        tools: None,
    }
}

fn start(config: McpServer) -> McpServers {
    let servers = McpServers::new(Default::default(), std::sync::Arc::new(spawn));
    servers.configure(&[config]);
    servers
}

fn spawn(
    program: &str,
    arguments: &[String],
    env: &[(String, Secret)],
) -> std::io::Result<SpawnedServer> {
    let mut command = tokio::process::Command::new(program);
    command
        .args(arguments)
        .envs(env.iter().map(|(name, value)| (name, value.expose())))
        .kill_on_drop(true);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    Ok(SpawnedServer {
        stdin: child.stdin.take().unwrap(),
        stdout: child.stdout.take().unwrap(),
        stderr: child.stderr.take().unwrap(),
        process_guard: Box::new(child),
    })
}

async fn wait_until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait)
        .await
        .unwrap();
}

#[track_caller]
fn assert_contains(text: String, expected: &str) {
    assert!(text.contains(expected), "{text:.500}");
}
