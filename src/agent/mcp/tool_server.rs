//! An MCP server that gives the gateway's tools to a coding agent, for one stage.
//!
//! Every agent can start a server over stdio, so it is told to start this binary. That process only
//! relays between its pipes and a loopback port of the gateway.

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use subtle::ConstantTimeEq;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::base::random;
use crate::model::ToolSpec;

/// The hidden subcommand that makes this binary the relay.
pub const RELAY_SUBCOMMAND: &str = "__tools";
/// The relay's environment variable that holds [`ToolServer::ticket`].
pub const TICKET_VARIABLE: &str = "BOTFLEET_TOOLS";
const MAX_CONNECTIONS: usize = 16;
/// How much one connection may send in all.
const MAX_RECEIVED_BYTES: u64 = 64 << 20;
const TOKEN_TIMEOUT: Duration = Duration::from_secs(5);

/// Answers a call, given the tool's name and its JSON arguments.
pub type ToolHandler =
    Arc<dyn Fn(String, String) -> BoxFuture<'static, Result<String, String>> + Send + Sync>;

/// A running server. Dropping it closes the port.
pub struct ToolServer {
    /// All that a relay needs to connect: `token@address`.
    pub ticket: String,
    pub port: u16,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct ToolService {
    tools: Vec<Tool>,
    handler: ToolHandler,
}

impl ToolServer {
    pub async fn start(specs: &[&ToolSpec], handler: ToolHandler) -> io::Result<Self> {
        let service = ToolService {
            tools: specs.iter().map(|spec| to_mcp_tool(spec)).collect(),
            handler,
        };
        let token = random::id() + &random::id();
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let ticket = format!("{token}@{address}");

        let task = tokio::spawn(service.accept_connections(listener, token));
        Ok(Self {
            ticket,
            port: address.port(),
            _task: AbortOnDropHandle::new(task),
        })
    }
}

fn to_mcp_tool(spec: &ToolSpec) -> Tool {
    let schema = spec.parameters.to_value();
    let schema = schema.as_object().cloned().unwrap_or_default();
    Tool::new(spec.name.clone(), spec.description.clone(), schema)
}

impl ToolService {
    async fn accept_connections(self, listener: TcpListener, token: String) {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            // Connections that have ended do not count.
            while connections.try_join_next().is_some() {}
            if connections.len() < MAX_CONNECTIONS {
                connections.spawn(self.clone().serve_connection(stream, token.clone()));
            }
        }
    }

    /// A connection has to begin with the token.
    async fn serve_connection(self, mut stream: TcpStream, token: String) {
        let mut received = vec![0; token.len()];
        let read = tokio::time::timeout(TOKEN_TIMEOUT, stream.read_exact(&mut received)).await;
        let is_correct = bool::from(received.ct_eq(token.as_bytes()));
        if !matches!(read, Ok(Ok(_))) || !is_correct {
            return;
        }

        let (reader, writer) = stream.into_split();
        let Ok(session) = self.serve((reader.take(MAX_RECEIVED_BYTES), writer)).await else {
            return;
        };
        // It makes no difference why the session ends.
        let _ = session.waiting().await;
    }
}

impl ServerHandler for ToolService {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = serde_json::Value::from(call.arguments.unwrap_or_default()).to_string();
        let result = match (self.handler)(call.name.into(), arguments).await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        };
        Ok(result.into())
    }
}

/// Runs the relay if this process was started as one, and otherwise returns `None`.
pub fn relay_main() -> Option<ExitCode> {
    if std::env::args_os().nth(1)? != RELAY_SUBCOMMAND {
        return None;
    }
    if let Err(error) = relay() {
        eprintln!("botfleet: the stage is over: {error}");
        return Some(ExitCode::FAILURE);
    }
    Some(ExitCode::SUCCESS)
}

fn relay() -> io::Result<()> {
    let ticket = std::env::var(TICKET_VARIABLE).map_err(io::Error::other)?;
    let (token, address) = ticket.split_once('@').ok_or(io::ErrorKind::InvalidInput)?;
    let mut reader = std::net::TcpStream::connect(address)?;
    let mut writer = reader.try_clone()?;
    writer.write_all(token.as_bytes())?;

    std::thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut writer)?;
        writer.shutdown(std::net::Shutdown::Write)
    });
    io::copy(&mut reader, &mut io::stdout())?;
    Ok(())
}
