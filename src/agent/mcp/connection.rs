//! One connection to a server, from the handshake until it fails.

use std::sync::{Arc, OnceLock};

use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientInitializeError, NotificationContext, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::transport::{DynamicTransportError, Transport};
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::base::secret::redact;
use crate::base::text;

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
pub const MESSAGE_TOO_LARGE: &str = "it sent a message of over 4 MiB";
const MAX_PROBLEM_CHARS: usize = 1000;

/// Whether a server can be called.
#[derive(Clone)]
pub enum ServerState {
    Starting,
    Up(Peer<RoleClient>, Arc<ConnectionSignals>),
    Down { problem: String, failures: u32 },
}

/// What the transport, the calls and the server's task tell one another about a connection.
#[derive(Default)]
pub struct ConnectionSignals {
    pub tools_changed: Notify,
    /// A call got no answer, so the server may be stuck or gone.
    pub needs_ping: Notify,
    problem: OnceLock<String>,
    failed: CancellationToken,
}

impl ConnectionSignals {
    /// Ends the connection. Returns the first problem that was reported, since that is the cause.
    pub fn fail(&self, problem: &str) -> String {
        let first = self.problem.get_or_init(|| redact_and_truncate(problem));
        self.failed.cancel();
        first.clone()
    }

    /// Why the connection has failed, if it has.
    pub fn problem(&self) -> Option<&str> {
        self.problem.get().map(String::as_str)
    }

    pub async fn wait_for_failure(&self) -> String {
        self.failed.cancelled().await;
        self.problem().unwrap_or_default().into()
    }
}

/// Introduces the gateway to a server, and receives the server's notifications.
pub struct GatewayClient {
    signals: Arc<ConnectionSignals>,
}

impl ClientHandler for GatewayClient {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(
            ClientCapabilities::default(),
            Implementation::new("botfleet", env!("CARGO_PKG_VERSION")),
        )
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.signals.tools_changed.notify_one();
    }
}

pub async fn handshake(
    transport: impl Transport<RoleClient> + 'static,
    signals: &Arc<ConnectionSignals>,
) -> Result<RunningService<RoleClient, GatewayClient>, String> {
    let client = GatewayClient {
        signals: signals.clone(),
    };
    rmcp::serve_client(client, transport)
        .await
        .map_err(|error| match error {
            ClientInitializeError::TransportError { error, .. } => describe_transport_error(&error),
            error => error.to_string(),
        })
}

/// The cause of `error`, without the SDK's wrapping.
pub fn describe_error(error: &ServiceError) -> String {
    let problem = match error {
        ServiceError::McpError(error) => error.message.to_string(),
        ServiceError::TransportSend(error) => describe_transport_error(error),
        ServiceError::TransportClosed => "the connection closed".into(),
        error => error.to_string(),
    };
    redact_and_truncate(&problem)
}

fn describe_transport_error(error: &DynamicTransportError) -> String {
    let cause = &error.error;
    match cause.downcast_ref::<StreamableHttpError<std::io::Error>>() {
        Some(StreamableHttpError::Client(client_error)) => client_error.to_string(),
        _ => cause.to_string(),
    }
}

fn redact_and_truncate(problem: &str) -> String {
    text::truncate_end(&redact(problem), MAX_PROBLEM_CHARS)
}
