//! A tool on an MCP server: how it is described to the model, and how it is called.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ResourceContents, Tool,
};
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio::time::timeout;

use super::connection::{ConnectionSignals, ServerState, describe_error};
use super::schema;
use crate::base::secret::redact;
use crate::base::text;
use crate::config::McpServer;
use crate::model::ToolSpec;

pub const MAX_RESULT_CHARS: usize = 50_000;
const MAX_DESCRIPTION_CHARS: usize = 2000;
/// How long a call waits for a server that is being restarted.
const RESTART_TIMEOUT: Duration = Duration::from_secs(10);
/// After this many failures in a row, a call does not wait.
const MAX_AWAITED_FAILURES: u32 = 4;

/// One of the tools that a server has listed.
pub struct RemoteTool {
    pub spec: ToolSpec,
    pub read_only: bool,
    /// True only if the server says so explicitly.
    pub destructive: bool,
    pub server: String,
    /// The name that the server knows it by.
    pub remote_name: String,
    /// The server's names for the arguments that the model knows by others.
    remote_arguments: HashMap<String, String>,
    timeout: Duration,
    state: watch::Receiver<ServerState>,
}

impl RemoteTool {
    pub(super) fn new(
        server: &McpServer,
        tool: &Tool,
        state: watch::Receiver<ServerState>,
    ) -> Self {
        let hints = tool.annotations.clone().unwrap_or_default();
        let destructive = hints.destructive_hint == Some(true);
        let description = tool
            .description
            .as_deref()
            .or(tool.title.as_deref())
            .unwrap_or(&tool.name);
        let mut parameters = schema::parameters(&tool.input_schema);
        let remote_arguments = schema::rename_arguments(&mut parameters);
        Self {
            spec: ToolSpec {
                name: schema::tool_name(&server.name, &tool.name),
                description: text::truncate_end(&redact(description.trim()), MAX_DESCRIPTION_CHARS),
                parameters: parameters.into(),
            },
            read_only: hints.read_only_hint == Some(true) && !destructive,
            destructive,
            server: server.name.clone(),
            remote_name: tool.name.to_string(),
            remote_arguments,
            timeout: server.timeout,
            state,
        }
    }

    /// Both the result and the error are text for the model. Dropping the future cancels the
    /// request, and no call is ever repeated.
    pub async fn call(&self, arguments: &str) -> Result<String, String> {
        let arguments = if arguments.trim().is_empty() {
            "{}"
        } else {
            arguments
        };
        let mut arguments: Map<String, Value> = serde_json::from_str(arguments)
            .map_err(|error| format!("The arguments must be one JSON object: {error}"))?;
        for (name, remote_name) in &self.remote_arguments {
            if let Some(value) = arguments.remove(name) {
                arguments.insert(remote_name.clone(), value);
            }
        }

        let server = &self.server;
        let (peer, signals) = self.wait_for_connection().await.map_err(|problem| {
            format!("The MCP server {server} is not available, so the call was not made: {problem}")
        })?;

        let request =
            CallToolRequestParams::new(self.remote_name.clone()).with_arguments(arguments);
        let answer = tokio::select! {
            biased;
            answer = timeout(self.timeout, peer.call_tool_once(request)) => answer.ok(),
            _ = signals.wait_for_failure() => None,
        };
        let problem = match answer {
            Some(Ok(CallToolResponse::Complete(result))) => return render_result(&result),
            Some(Ok(_)) => {
                return Err("The tool asked for a kind of follow-up that is not supported.".into());
            }
            Some(Err(error @ ServiceError::McpError(_))) => return Err(describe_error(&error)),
            Some(Err(error)) => describe_error(&error),
            None => format!("no answer within {} s", self.timeout.as_secs()),
        };

        signals.needs_ping.notify_one();
        let problem = signals.problem().unwrap_or(&problem);
        Err(format!(
            "The call to the MCP server {server} failed, and may or may not have taken effect: \
             {problem}"
        ))
    }

    async fn wait_for_connection(
        &self,
    ) -> Result<(Peer<RoleClient>, Arc<ConnectionSignals>), String> {
        let mut state = self.state.clone();
        let settled = state.wait_for(|state| !is_worth_waiting(state));
        // If the time runs out, the state says why.
        let _ = timeout(RESTART_TIMEOUT.min(self.timeout), settled).await;
        if state.has_changed().is_err() {
            return Err("its configuration was changed or removed".into());
        }

        let state = state.borrow().clone();
        match state {
            ServerState::Starting => Err("it is still starting".into()),
            ServerState::Up(peer, signals) => match signals.problem() {
                Some(problem) => Err(problem.into()),
                None => Ok((peer, signals)),
            },
            ServerState::Down { problem, .. } => Err(problem),
        }
    }
}

/// Whether the server is not usable, but may soon be.
fn is_worth_waiting(state: &ServerState) -> bool {
    match state {
        ServerState::Starting => true,
        ServerState::Up(_, signals) => signals.problem().is_some(),
        ServerState::Down { failures, .. } => *failures < MAX_AWAITED_FAILURES,
    }
}

fn render_result(result: &CallToolResult) -> Result<String, String> {
    let mut blocks: Vec<_> = result.content.iter().map(render_block).collect();
    let has_text = result
        .content
        .iter()
        .any(|block| matches!(block, ContentBlock::Text(_)));
    if !has_text && let Some(structured) = &result.structured_content {
        blocks.push(structured.to_string());
    }

    // Secrets are masked first, since half of one would not be recognised after truncation.
    let joined = blocks.join("\n");
    let masked = redact(&joined);
    let text = match masked.chars().count() {
        0 => "(no output)".into(),
        1..=MAX_RESULT_CHARS => masked.into_owned(),
        count => format!(
            "{}\n[cut: the whole has {count} characters]",
            text::truncate_end(&masked, MAX_RESULT_CHARS)
        ),
    };
    if result.is_error == Some(true) {
        Err(text)
    } else {
        Ok(text)
    }
}

fn render_block(block: &ContentBlock) -> String {
    match block {
        ContentBlock::Text(block) => block.text.clone(),
        ContentBlock::Image(image) => format!("[an image ({}), not shown]", image.mime_type),
        ContentBlock::ResourceLink(link) => format!("[{}]({})", link.name, link.uri),
        ContentBlock::Resource(embedded) => match &embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("{uri}:\n{text}"),
            _ => "[a binary file, not shown]".into(),
        },
        _ => "[content other than text, not shown]".into(),
    }
}
