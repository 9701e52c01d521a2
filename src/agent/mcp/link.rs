//! One connection to a server, from the handshake until it breaks.

use std::sync::{Arc, OnceLock};

use rmcp::model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientInitializeError, NotificationContext, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::transport::{DynamicTransportError, Transport};
use rmcp::{ClientHandler, RoleClient, ServiceError};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::base::secret::redact;
use crate::base::text;

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
pub const TOO_LARGE: &str = "it sent a message of over 4 MiB";
const LONGEST_PROBLEM: usize = 1000;

/// What the transport, the calls and the server's task tell one another about a connection.
#[derive(Default)]
pub struct Link {
    pub tools_changed: Notify,
    /// A call got no answer, so the server may be stuck or gone.
    pub doubted: Notify,
    problem: OnceLock<String>,
    broken: CancellationToken,
}

impl Link {
    /// Ends the connection. The first problem is the cause, and is the one returned.
    pub fn fail(&self, problem: &str) -> String {
        let first = self.problem.get_or_init(|| tidy(problem));
        self.broken.cancel();
        first.clone()
    }

    pub fn problem(&self) -> Option<&str> {
        self.problem.get().map(String::as_str)
    }

    pub async fn failure(&self) -> String {
        self.broken.cancelled().await;
        self.problem().unwrap_or_default().into()
    }
}

pub struct Handler(Arc<Link>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        ClientConfig::new(
            ClientCapabilities::default(),
            Implementation::new("botfleet", env!("CARGO_PKG_VERSION")),
        )
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.tools_changed.notify_one();
    }
}

pub type Session = RunningService<RoleClient, Handler>;

pub async fn handshake(
    transport: impl Transport<RoleClient> + 'static,
    link: &Arc<Link>,
) -> Result<Session, String> {
    rmcp::serve_client(Handler(link.clone()), transport)
        .await
        .map_err(|error| match error {
            ClientInitializeError::TransportError { error, .. } => explain_transport(&error),
            error => error.to_string(),
        })
}

pub fn explain(error: &ServiceError) -> String {
    tidy(&match error {
        ServiceError::McpError(error) => error.message.to_string(),
        ServiceError::TransportSend(error) => explain_transport(error),
        ServiceError::TransportClosed => "the connection closed".into(),
        error => error.to_string(),
    })
}

fn explain_transport(error: &DynamicTransportError) -> String {
    match error
        .error
        .downcast_ref::<StreamableHttpError<std::io::Error>>()
    {
        Some(StreamableHttpError::Client(cause)) => cause.to_string(),
        _ => error.error.to_string(),
    }
}

fn tidy(problem: &str) -> String {
    text::head(&redact(problem), LONGEST_PROBLEM)
}
