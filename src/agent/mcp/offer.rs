//! The other way round: the gateway's tools, offered to a coding agent for one stage.
//!
//! Every agent can start a server over stdio, so it is given this binary as one. That relays to a
//! loopback port.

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

pub const SUBCOMMAND: &str = "__tools";
/// Holds [`Offer::ticket`].
pub const VARIABLE: &str = "BOTFLEET_TOOLS";
const MAX_CONNECTIONS: usize = 16;
const MAX_BYTES: u64 = 64 << 20;
const TOKEN_WAIT: Duration = Duration::from_secs(5);

/// Is given a tool's name and its arguments.
pub type Answerer =
    Arc<dyn Fn(String, String) -> BoxFuture<'static, Result<String, String>> + Send + Sync>;

/// Dropping it closes the port.
pub struct Offer {
    /// The token and the address.
    pub ticket: String,
    pub port: u16,
    _serving: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Counter(Vec<Tool>, Answerer);

impl Offer {
    pub async fn open(specs: &[&ToolSpec], answerer: Answerer) -> io::Result<Self> {
        let tool = |spec: &&ToolSpec| {
            Tool::new(
                spec.name.clone(),
                spec.description.clone(),
                spec.parameters
                    .to_value()
                    .as_object()
                    .cloned()
                    .unwrap_or_default(),
            )
        };
        let (counter, token) = (
            Counter(specs.iter().map(tool).collect(), answerer),
            random::id() + &random::id(),
        );
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let ticket = format!("{token}@{address}");
        let serving = async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while connections.try_join_next().is_some() {}
                if connections.len() < MAX_CONNECTIONS {
                    connections.spawn(counter.clone().attend(stream, token.clone()));
                }
            }
        };
        Ok(Self {
            ticket,
            port: address.port(),
            _serving: AbortOnDropHandle::new(tokio::spawn(serving)),
        })
    }
}

impl Counter {
    async fn attend(self, mut stream: TcpStream, token: String) -> Option<()> {
        let mut shown = vec![0; token.len()];
        tokio::time::timeout(TOKEN_WAIT, stream.read_exact(&mut shown))
            .await
            .ok()?
            .ok()?;
        bool::from(shown.ct_eq(token.as_bytes())).then_some(())?;
        let (from, to) = stream.into_split();
        self.serve((from.take(MAX_BYTES), to))
            .await
            .ok()?
            .waiting()
            .await
            .ok()
            .map(drop)
    }
}

impl ServerHandler for Counter {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.0.clone()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = serde_json::Value::from(call.arguments.unwrap_or_default()).to_string();
        let result = match (self.1)(call.name.into(), arguments).await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        };
        Ok(result.into())
    }
}

/// Plays the relay, if this process was started as one.
pub fn relay_main() -> Option<ExitCode> {
    let outcome = (std::env::args_os().nth(1)? == SUBCOMMAND).then(relay)?;
    Some(
        outcome
            .inspect_err(|error| eprintln!("botfleet: the stage is over: {error}"))
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS),
    )
}

fn relay() -> io::Result<()> {
    let ticket = std::env::var(VARIABLE).map_err(io::Error::other)?;
    let (token, address) = ticket.split_once('@').ok_or(io::ErrorKind::InvalidInput)?;
    let mut from = std::net::TcpStream::connect(address)?;
    let mut to = from.try_clone()?;
    to.write_all(token.as_bytes())?;
    std::thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut to).and_then(|_| to.shutdown(std::net::Shutdown::Write))
    });
    io::copy(&mut from, &mut io::stdout()).map(drop)
}
