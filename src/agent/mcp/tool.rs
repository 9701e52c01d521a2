//! One tool of a server, and a call to it.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ResourceContents, Tool,
};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::watch;
use tokio::time::timeout;

use super::link::{self, Link};
use super::schema;
use super::server::State;
use crate::base::secret::redact;
use crate::base::text;
use crate::config::McpServer;
use crate::model::ToolSpec;

pub const LONGEST_RESULT: usize = 50_000;
const LONGEST_DESCRIPTION: usize = 2000;
/// How long a call waits for a server that is being restarted.
const RESTART_WAIT: Duration = Duration::from_secs(10);
/// After this many failures in a row, a call does not wait.
const HOPELESS: u32 = 4;

pub struct RemoteTool {
    pub spec: ToolSpec,
    pub read_only: bool,
    /// Only when the server says so explicitly.
    pub destructive: bool,
    pub server: String,
    /// The name that the server knows it by.
    pub original: String,
    timeout: Duration,
    state: watch::Receiver<State>,
}

impl RemoteTool {
    pub(super) fn new(server: &McpServer, tool: &Tool, state: watch::Receiver<State>) -> Self {
        let hints = tool.annotations.clone().unwrap_or_default();
        let destructive = hints.destructive_hint == Some(true);
        let description = tool
            .description
            .as_deref()
            .or(tool.title.as_deref())
            .unwrap_or(&tool.name);
        Self {
            spec: ToolSpec {
                name: schema::name(&server.name, &tool.name),
                description: text::head(&redact(description.trim()), LONGEST_DESCRIPTION),
                parameters: schema::parameters(&tool.input_schema).into(),
            },
            read_only: hints.read_only_hint == Some(true) && !destructive,
            destructive,
            server: server.name.clone(),
            original: tool.name.to_string(),
            timeout: server.timeout,
            state,
        }
    }

    /// Both outcomes are text for the model. Dropping the future cancels the request, and no call
    /// is ever repeated.
    pub async fn call(&self, arguments: &str) -> Result<String, String> {
        let arguments = serde_json::from_str(if arguments.trim().is_empty() {
            "{}"
        } else {
            arguments
        })
        .map_err(|error| format!("The arguments must be one JSON object: {error}"))?;
        let server = &self.server;
        let (peer, link) = self.connection().await.map_err(|problem| {
            format!("The MCP server {server} is not available, so the call was not made: {problem}")
        })?;
        let request = CallToolRequestParams::new(self.original.clone()).with_arguments(arguments);
        let answer = tokio::select! {
            biased;
            answer = timeout(self.timeout, peer.call_tool_once(request)) => answer.ok(),
            _ = link.failure() => None,
        };
        let problem = match answer {
            Some(Ok(CallToolResponse::Complete(result))) => return render(&result),
            Some(Ok(_)) => {
                return Err("The tool asked for a kind of follow-up that is not supported.".into());
            }
            Some(Err(error @ ServiceError::McpError(_))) => return Err(link::explain(&error)),
            Some(Err(error)) => link::explain(&error),
            None => format!("no answer within {} s", self.timeout.as_secs()),
        };
        link.doubted.notify_one();
        let problem = link.problem().unwrap_or(&problem);
        Err(format!(
            "The call to the MCP server {server} failed, and may or may not have taken effect: \
             {problem}"
        ))
    }

    async fn connection(&self) -> Result<(Peer<RoleClient>, Arc<Link>), String> {
        let mut state = self.state.clone();
        let is_settled = |state: &State| match state {
            State::Starting => false,
            State::Up(_, link) => link.problem().is_none(),
            State::Down { failures, .. } => *failures >= HOPELESS,
        };
        _ = timeout(RESTART_WAIT.min(self.timeout), state.wait_for(is_settled)).await;
        if state.has_changed().is_err() {
            return Err("its configuration was changed or removed".into());
        }
        let state = state.borrow().clone();
        match state {
            State::Starting => Err("it is still starting".into()),
            State::Up(peer, link) => link
                .problem()
                .map(String::from)
                .map_or(Ok((peer, link)), Err),
            State::Down { problem, .. } => Err(problem),
        }
    }
}

fn render(result: &CallToolResult) -> Result<String, String> {
    let mut blocks: Vec<_> = result.content.iter().map(describe).collect();
    if !result
        .content
        .iter()
        .any(|block| matches!(block, ContentBlock::Text(_)))
    {
        blocks.extend(result.structured_content.iter().map(ToString::to_string));
    }
    let whole = blocks.join("\n");
    // Before the cut, which could leave half of a secret unrecognised.
    let whole = redact(&whole);
    let text = match whole.chars().count() {
        0 => "(no output)".into(),
        1..=LONGEST_RESULT => whole.into_owned(),
        count => format!(
            "{}\n[cut: the whole has {count} characters]",
            text::head(&whole, LONGEST_RESULT)
        ),
    };
    if result.is_error == Some(true) {
        Err(text)
    } else {
        Ok(text)
    }
}

fn describe(block: &ContentBlock) -> String {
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
